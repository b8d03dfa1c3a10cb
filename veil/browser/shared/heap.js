// Heap walking. A system swaps out the memory that was used least recently, so reading secrets
// again and again keeps them in RAM.

const WALK_EVERY_MS = 2000;
const SLICE_MS = 4;
// Half of the smallest page, so that even two-byte strings are read in every page.
const STRIDE = 2048;

/** @type {Map<unknown, boolean>} */
const marked = new Map();
/** @type {(() => Iterable<unknown>)[]} */
const otherWalks = [];
const later = setTimeout.bind(globalThis);
// Keeps the compiler from dropping reads whose results are unused.
const sink = new Uint8Array(1);
let walking = false;

/**
 * Keep `value` out of swap, and scrub it when the page ends.
 * @template T
 * @param {T} value
 * @param {boolean | {recursive?: boolean}} [options] whether to include all that it reaches
 * @returns {T}
 */
export function markAsSensitive(value, options = {}) {
  const recursive = typeof options === "boolean" ? options : (options.recursive ?? true);
  marked.set(value, recursive || marked.get(value) === true);
  startWalking();
  return value;
}

/** @param {() => Iterable<unknown>} walk does a little work for each item that it yields */
export function alsoWalk(walk) {
  otherWalks.push(walk);
  startWalking();
}

function startWalking() {
  if (!walking) later(() => advance(walkAll()), WALK_EVERY_MS);
  walking = true;
}

/** @param {Iterator<unknown>} walk */
function advance(walk) {
  const until = performance.now() + SLICE_MS;
  while (performance.now() < until) {
    if (walk.next().done) {
      later(() => advance(walkAll()), WALK_EVERY_MS);
      return;
    }
  }
  later(() => advance(walk), 4 * SLICE_MS);
}

function* walkAll() {
  for (const value of reachable()) yield touch(value);
  for (const walk of otherWalks) yield* walk();
}

/** @param {unknown} value */
export function touch(value) {
  if (typeof value === "string") {
    for (let at = 0; at < value.length; at += STRIDE) sink[0] ^= value.charCodeAt(at);
    return;
  }
  const bytes = bytesOf(value);
  if (bytes?.length) {
    for (let at = 0; at < bytes.length; at += STRIDE) sink[0] ^= bytes[at];
    sink[0] ^= bytes[bytes.length - 1];
  }
}

/** @param {unknown} value */
function bytesOf(value) {
  try {
    if (value instanceof ArrayBuffer) return new Uint8Array(value);
    if (!ArrayBuffer.isView(value)) return null;
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  } catch {
    // A detached buffer, or a window of another origin.
    return null;
  }
}

/**
 * What an object holds. Getters are not called, since they could do anything.
 * @param {any} value
 * @returns {unknown[]}
 */
function contents(value) {
  if (Object(value) !== value || bytesOf(value)) return [];
  try {
    const own = Reflect.ownKeys(value).map((key) => Object.getOwnPropertyDescriptor(value, key)?.value);
    if (value instanceof Map) return [...own, ...value.keys(), ...value.values()];
    return value instanceof Set ? [...own, ...value] : own;
  } catch {
    return [];
  }
}

function* reachable() {
  const seen = new Set();
  const waiting = [];
  for (const [value, recursive] of [...marked]) {
    if (recursive) waiting.push(value);
    else yield* [value, ...contents(value).filter((held) => Object(held) !== held)];
  }
  while (waiting.length) {
    const value = waiting.pop();
    if (seen.has(value)) continue;
    if (Object(value) === value) seen.add(value);
    yield value;
    for (const held of contents(value)) waiting.push(held);
  }
}

/** Zero every marked buffer and empty every marked object. Strings cannot be overwritten. */
export function scrub() {
  const values = [...reachable()];
  marked.clear();
  for (const value of /** @type {any[]} */ (values)) {
    const bytes = bytesOf(value);
    try {
      if (bytes) bytes.fill(0);
      else if (value instanceof Map || value instanceof Set) value.clear();
      else if (Array.isArray(value)) value.length = 0;
      else if (typeof value === "object" && value && !Object.hasOwn(value, "constructor")) {
        for (const key of Object.keys(value)) Reflect.deleteProperty(value, key);
      }
    } catch {
      // Frozen, or of another origin.
    }
  }
}
