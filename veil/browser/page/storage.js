// `localStorage`, `sessionStorage` and cookies. The page works on a copy, and tells the shell.

import { applyChange } from "../shared/areas.js";
import { context, define, scope, wrapMethod, wrapProperty } from "./context.js";
import { installDatabases } from "./databases.js";
import { enter } from "./journal.js";

const MOST_COOKIE_BYTES = 4096;

/** @type {Areas} */
let areas;
/** @type {string | undefined} */
let databasesCode;
/** Those who hold a copy of the databases: the page and its workers. @type {Set<(changes: Change[]) => void>} */
export const copies = new Set();

/** @param {Change} change */
function commit(...change) {
  const [name, key, value] = change;
  const area = areas[name];
  const before = (key === null ? [...area.keys()] : [key]).map((each) => /** @type {const} */ ([each, area.get(each) ?? null]));
  if (!applyChange(areas, change)) throw new DOMException("The storage is full", "QuotaExceededError");
  context.channel.tell("store", [change]);
  enter({ undo: () => before.forEach(([each, old]) => (area.get(each) ?? null) === value && commit(name, each, old)) });
}

/** @type {WeakMap<object, AreaName>} */
const names = new WeakMap();

/** They are the prototype's, where libraries look for them and wrap them. */
function installStorageMethods() {
  /** @type {Record<string, (name: AreaName, key: any, value: unknown) => unknown>} */
  const methods = {
    getItem: (name, key) => areas[name].get(String(key)) ?? null,
    key: (name, index) => [...areas[name].keys()][index >>> 0] ?? null,
    removeItem: (name, key) => commit(name, String(key), null),
    clear: (name) => commit(name, null, null),
    setItem: (name, key, value) => commit(name, String(key), String(value)),
  };
  for (const [method, act] of Object.entries(methods)) {
    wrapMethod(Storage.prototype, method, (original, storage, given) => {
      if (given.length < original.length) throw new TypeError("Not enough arguments");
      return act(/** @type {AreaName} */ (names.get(storage)), given[0], given[1]);
    });
  }
  // Libraries tell a page's other parts of a change in this way, and the browser takes only its own areas.
  scope.StorageEvent = new Proxy(StorageEvent, {
    construct(Native, given, Derived) {
      const area = given[1]?.storageArea;
      if (!names.has(area)) return Reflect.construct(Native, given, Derived);
      const event = Reflect.construct(Native, [given[0], { ...given[1], storageArea: null }], Derived);
      define(event, "storageArea", area);
      return event;
    },
  });
}

/** @param {AreaName} name */
function makeStorage(name) {
  const area = areas[name];
  const storage = new Proxy(Object.create(Storage.prototype), {
    get: (inherited, key) => (key === "length" ? area.size : (inherited[key] ?? area.get(String(key)))),
    set: (_, key, value) => (commit(name, String(key), String(value)), true),
    defineProperty: (_, key, { value }) => (commit(name, String(key), String(value)), true),
    has: (inherited, key) => key in inherited || area.has(String(key)),
    deleteProperty: (_, key) => (commit(name, String(key), null), true),
    ownKeys: () => [...area.keys()],
    getOwnPropertyDescriptor(_, key) {
      const value = area.get(String(key));
      const flags = { enumerable: true, configurable: true, writable: true };
      return value === undefined ? undefined : { value, ...flags };
    },
  });
  names.set(storage, name);
  return storage;
}

function readCookies() {
  const here = context.url.pathname;
  return [...areas.cookies.values(), ...areas.sessionCookies.values()]
    .map((cookie) => JSON.parse(cookie))
    .filter(({ expires }) => expires === null || expires > Date.now())
    .filter(({ path }) => here === path || here.startsWith(path.replace(/\/?$/, "/")))
    .sort((a, b) => b.path.length - a.path.length)
    .map(({ name, value }) => (name ? `${name}=${value}` : value))
    .join("; ");
}

/** @param {string} line */
function writeCookie(line) {
  const [pair, ...rest] = line.split(";").map((part) => {
    const at = part.indexOf("=");
    return [part.slice(0, Math.max(at, 0)).trim(), part.slice(at + 1).trim()];
  });
  const [name, value] = pair;
  if (!(name + value) || new TextEncoder().encode(name + value).length > MOST_COOKIE_BYTES) return;
  const settings = new Map(rest.map(([key, setting]) => [key.toLowerCase(), setting]));
  const folder = context.url.pathname.replace(/\/[^/]*$/, "") || "/";
  const path = settings.get("path")?.startsWith("/") ? settings.get("path") : folder;
  const byAge = Date.now() + 1000 * parseInt(settings.get("max-age") ?? "");
  const expires = [byAge, Date.parse(settings.get("expires") ?? "")].find(Number.isFinite) ?? null;
  const key = JSON.stringify([name, path]);
  const home = expires === null ? "sessionCookies" : "cookies";
  const kept = expires === null || expires > Date.now();
  const strict = settings.get("samesite")?.toLowerCase() === "strict" || undefined;
  for (const area of /** @type {const} */ (["cookies", "sessionCookies"])) {
    if (kept && area === home) commit(area, key, JSON.stringify({ name, value, path, expires, strict }));
    else if (areas[area].has(key)) commit(area, key, null);
  }
}

/**
 * @param {Change[]} changes by another frame, a worker, or a dynamic site's server
 * @param {unknown} [author] one of `copies`
 */
export function acceptChanges(changes, author) {
  for (const change of changes) {
    const [name, key, newValue] = change;
    const oldValue = areas[name].get(key ?? "") ?? null;
    applyChange(areas, change);
    if ((name !== "local" && name !== "session") || (key !== null && oldValue === newValue)) continue;
    dispatchEvent(new StorageEvent("storage", { key, oldValue, newValue, url: context.url.href, storageArea: window[`${name}Storage`] }));
  }
  for (const copy of copies) if (copy !== author) copy(changes);
}

/** @type {(changes: Change[], author: unknown) => void} */
export function shareChanges(changes, author) {
  context.channel.tell("store", changes);
  acceptChanges(changes, author);
}

/** What a new worker needs of `installDatabases`. */
export const databasesNow = () => databasesCode && { code: databasesCode, areas: { databases: areas.databases } };

/** @param {Start} start */
export function installStorage({ storage: stored, databases }) {
  [areas, databasesCode] = [stored, databases];
  if (databases) {
    /** @type {(changes: Change[]) => void} */
    const own = installDatabases(databases, areas, (changes) => shareChanges(changes, own));
    copies.add(own);
  }
  installStorageMethods();
  define(window, "localStorage", makeStorage("local"));
  define(window, "sessionStorage", makeStorage("session"));
  wrapProperty(Document.prototype, "cookie", {
    get: (target) => (target === document ? readCookies() : ""),
    set: (target, line) => target === document && writeCookie(String(line)),
  });
}
