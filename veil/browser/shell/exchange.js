// Ask by a blinded name, decrypt the response, and check its hashes. `formats/layouts.py` says what
// a response holds.

/* global SETTINGS */
import { toBase64url } from "../shared/base64.js";
import { mac, paddedJson, concat, seal, sha256, unseal, utf8 } from "./crypto.js";
import { Problem, UNREACHABLE, fill } from "./problem.js";

const SIZE_BYTES = 32;
const TOP_BIT = 2 ** 31;
const TIMEOUT_MS = 120_000;
const TAMPERED =
  "Part of this site was damaged or tampered with, so Veil did not use it. Try again later.";

/**
 * @typedef {import("./keys.js").Keys} Keys
 * @typedef {{header: any, bodies: Map<string, Bytes>, spares?: Promise<Content | void>}} Content
 */

/**
 * @param {Keys} keys
 * @param {{type: string, [field: string]: unknown}} request
 * @param {boolean} [stable] give the same name each time, so that the browser's cache can answer
 * @returns {Promise<Content>}
 */
export async function exchange(keys, request, stable = false) {
  const plain = paddedJson({ format: 1, ...request }, stable ? 512 : SETTINGS.decoys ? 8192 : 1024);
  const nonce = stable ? await mac(keys.nonce, plain) : undefined;
  const name = await seal(keys.name, plain, undefined, nonce);
  const cache = stable && keys.record !== null ? "default" : "no-store";
  const read = request.compact ? readCompact : readWhole;
  try {
    return await send(keys, name, stable, cache, read);
  } catch (error) {
    if (cache === "no-store") throw error;
    // What was damaged may be the browser's cached copy.
    return send(keys, name, stable, "reload", read);
  }
}

/**
 * @param {Keys} keys
 * @param {Bytes} name
 * @param {boolean} inUrl
 * @param {RequestCache} cache
 * @param {typeof readWhole} read
 */
async function send(keys, name, inUrl, cache, read) {
  const stalled = new AbortController();
  const timer = setTimeout(() => stalled.abort(), TIMEOUT_MS);
  const common = { headers: { "Veil-Key": keys.wrapped }, cache, signal: stalled.signal };
  let response;
  try {
    response = await (inUrl
      ? fetch(`v1/b/${toBase64url(name)}`, common)
      : fetch("v1/b", { ...common, method: "POST", body: name }));
    clearTimeout(timer);
    if (response.ok) return await read(keys, name, response);
  } catch (error) {
    throw error instanceof Problem ? error : new Problem(UNREACHABLE);
  }
  if (response.status === 503) {
    throw new Problem("Veil's server cannot reach its sites just now. Try again in a few minutes.");
  }
  throw new Problem(fill("Veil's server refused (error {}). Reload and try again.", response.status));
}

/** @type {(keys: Pick<Keys, "response">, name: Bytes, response: Response) => Promise<Content>} */
const readWhole = async (keys, name, response) => open(keys, name, new Uint8Array(await response.arrayBuffer()));

/**
 * The content of a compact response, as soon as it is here. The padding is read to its end all the
 * same, or the connection would show where it began.
 * @type {typeof readWhole}
 */
function readCompact(keys, name, response) {
  const reader = /** @type {ReadableStream<Bytes>} */ (response.body).getReader();
  let rest = utf8("");
  /** @param {number} size */
  const take = async (size) => {
    const chunks = [rest];
    for (let count = rest.length; count < size; ) {
      const { value } = await reader.read();
      if (!value) throw new Problem(TAMPERED);
      chunks.push(value);
      count += value.length;
    }
    const joined = concat(...chunks);
    rest = joined.subarray(size);
    return joined.subarray(0, size);
  };
  const drain = async () => {
    while (!(await reader.read()).done);
  };
  /** @type {(label: string) => Promise<Content>} */
  const next = async (label) => {
    const size = numberIn(await unsealed(keys, concat(utf8("size" + label), name), await take(SIZE_BYTES)));
    const content = open(keys, concat(utf8(label), name), await take(size % TOP_BIT));
    const spares = (size < TOP_BIT ? drain() : next("spare")).catch(() => {});
    return { ...(await content), spares: size < TOP_BIT ? undefined : spares };
  };
  return next("");
}

/** @param {Bytes} plain */
const numberIn = (plain) => new DataView(plain.buffer).getUint32(0);

/** @type {(keys: Pick<Keys, "response">, name: Bytes, sealed: Bytes) => Promise<Bytes>} */
const unsealed = (keys, name, sealed) =>
  unseal(keys.response, sealed, name).catch(() => {
    throw new Problem(TAMPERED);
  });

/** @param {Bytes} packed */
async function inflate(packed) {
  // Not through a blob, which a browser may keep in a file.
  const source = new ReadableStream({ start: (into) => (into.enqueue(packed), into.close()) });
  const reader = source.pipeThrough(new DecompressionStream("deflate-raw")).getReader();
  const chunks = [];
  for (let next; !(next = await reader.read()).done; ) chunks.push(next.value);
  const whole = concat(...chunks);
  for (const spent of [packed, ...chunks]) spent.fill(0);
  return whole;
}

/**
 * @param {Pick<Keys, "response">} keys
 * @param {Bytes} name
 * @param {Bytes} sealed
 */
export async function open(keys, name, sealed) {
  const plain = await unsealed(keys, name, sealed);
  const length = numberIn(plain);
  let at = 4 + (length % TOP_BIT);
  const head = plain.subarray(4, at);
  const header = JSON.parse(new TextDecoder().decode(length < TOP_BIT ? head : await inflate(head)));
  /** @type {Map<string, Bytes>} */
  const bodies = new Map();
  /** @type {{id: string, hash: string, size: number, deflated?: boolean}[]} */
  const parts = header.parts ?? [];
  const checks = parts.map(async ({ id, hash, size, deflated }) => {
    const bytes = plain.slice(at, (at += size));
    if ((await sha256(bytes)) !== hash) throw new Problem(TAMPERED);
    bodies.set(id, deflated ? await inflate(bytes) : bytes);
  });
  await Promise.all(checks).finally(() => plain.fill(0));
  return { header, bodies };
}
