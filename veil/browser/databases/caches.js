// The Cache API, in the same records as the databases.

import { described } from "../shared/responses.js";
import { fromBase64url, toBase64url } from "../shared/base64.js";
import { expose, make, need, own } from "./events.js";
import { backing, commit, keyOf, recordsUnder } from "./records.js";

/** @typedef {{ignoreSearch?: boolean, ignoreMethod?: boolean, ignoreVary?: boolean, cacheName?: string}} Options */

/** @param {any} given */
const asRequest = (given) => (given instanceof Request ? given : new Request(given));

/**
 * A cache's entries that answer a request, or without one all of them, oldest first.
 * @type {(cache: object, given?: unknown, options?: Options) => {key: string, entry: any}[]}
 */
function matching(cache, given, options = {}) {
  const { id } = own(cache);
  const all = recordsUnder("response", id).map(([[mark], text]) => ({ key: keyOf("response", id, mark), entry: JSON.parse(text) }));
  if (given === undefined) return all;
  const request = asRequest(given);
  const bare = (/** @type {string} */ url) => url.split(options.ignoreSearch ? /[?#]/ : "#")[0];
  return all.filter(({ entry }) => {
    const varying = (options.ignoreVary ? null : new Headers(entry.headers).get("vary")?.match(/[^\s,]+/g)) ?? [];
    const agrees = varying.every((name) => new Headers(entry.asked).get(name) === request.headers.get(name));
    return (options.ignoreMethod || request.method === "GET") && bare(entry.request) === bare(request.url) && agrees;
  });
}

/** @param {{entry: any}} found */
function responseOf({ entry: { body, status, statusText, headers, url, type, redirected } }) {
  const content = body === null ? null : fromBase64url(body);
  return described(status ? new Response(content, { status, statusText, headers }) : Response.error(), { url, type, redirected });
}

/** @type {(cache: object, pairs: [Request, Response][]) => Promise<void>} */
async function keep(cache, pairs) {
  const entries = await Promise.all(
    pairs.map(async ([request, response]) => {
      const { status, statusText, url, type, redirected, headers } = response;
      need(/^https?:/.test(request.url) && request.method === "GET" && status !== 206, "TypeError");
      need(!headers.get("vary")?.includes("*"), "TypeError");
      const body = response.body && toBase64url(new Uint8Array(await response.arrayBuffer()));
      return JSON.stringify({ request: request.url, asked: [...request.headers], headers: [...headers], body, status, statusText, url, type, redirected });
    }),
  );
  const replaced = pairs.flatMap(([request]) => matching(cache, request)).map(({ key }) => [key, null]);
  commit(/** @type {any} */ ([...replaced, ...entries.map((text) => [keyOf("response", own(cache).id, Math.random()), text])]));
}

class Cache {
  /** @type {(request: unknown, options?: Options) => Promise<Response | undefined>} */
  async match(request, options) {
    return matching(this, asRequest(request), options).slice(0, 1).map(responseOf)[0];
  }

  /** @type {(request?: unknown, options?: Options) => Promise<Response[]>} */
  async matchAll(request, options) {
    return matching(this, request, options).map(responseOf);
  }

  /** @type {(request?: unknown, options?: Options) => Promise<Request[]>} */
  async keys(request, options) {
    return matching(this, request, options).map(({ entry }) => new Request(entry.request, { headers: entry.asked }));
  }

  /** @type {(request: unknown, response: Response) => Promise<void>} */
  async put(request, response) {
    need(response instanceof Response, "TypeError");
    await keep(this, [[asRequest(request), response]]);
  }

  /** @param {unknown} request */
  add(request) {
    return this.addAll([request]);
  }

  /** @param {Iterable<unknown>} given */
  async addAll(given) {
    const requests = Array.from(given, asRequest);
    need(requests.every(({ method }) => method === "GET"), "TypeError");
    need(new Set(requests.map(({ url, headers }) => keyOf(url.split("#")[0], ...headers))).size === requests.length, "InvalidStateError");
    const responses = await Promise.all(requests.map((request) => fetch(request)));
    need(responses.every(({ ok }) => ok), "TypeError");
    await keep(this, requests.map((request, at) => [request, responses[at]]));
  }

  /** @type {(request: unknown, options?: Options) => Promise<boolean>} */
  async delete(request, options) {
    need(request !== undefined, "TypeError");
    const found = matching(this, asRequest(request), options);
    commit(found.map(({ key }) => [key, null]));
    return found.length > 0;
  }
}
expose(Cache, "");

class CacheStorage {
  /** @param {unknown} name */
  async open(name) {
    need(arguments.length, "TypeError");
    const key = keyOf("cache", String(name));
    if (!backing.read().has(key)) commit([[key, String(Math.random())]]);
    return make(Cache, { id: backing.read().get(key) });
  }

  /** @param {unknown} name */
  async has(name) {
    return backing.read().has(keyOf("cache", String(name)));
  }

  async keys() {
    return recordsUnder("cache").map(([[name]]) => name);
  }

  /** @param {unknown} name */
  async delete(name) {
    if (!(await this.has(name))) return false;
    const keys = matching(await this.open(name)).map(({ key }) => key);
    commit([...keys, keyOf("cache", String(name))].map((key) => [key, null]));
    return true;
  }

  /** @type {(request: unknown, options?: Options) => Promise<Response | undefined>} */
  async match(request, options = {}) {
    for (const name of await this.keys()) {
      const found = (options.cacheName ?? name) === name && (await (await this.open(name)).match(request, options));
      if (found) return found;
    }
  }
}
expose(CacheStorage, "");

export function installCaches() {
  for (const [name, value] of Object.entries({ Cache, CacheStorage, caches: make(CacheStorage, {}) })) {
    Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
  }
}
