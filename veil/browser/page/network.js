// `fetch`, `XMLHttpRequest` and `import()`, answered from the site's root: the paper's AJAX map.

import { contents, forward } from "../forwarding/requests.js";
import { described } from "../shared/responses.js";
import { context, isLocal, reportBlocked, resolve, scope, wrapMethod } from "./context.js";
import { resolveSpecifier } from "./import-map.js";
import { once } from "./journal.js";
import { addressOf, blobAddress, heldResource, loadExact, obtain } from "./resources.js";
import { revoke, takeCycleMap } from "./resources.js";

export const nativeFetch = fetch.bind(globalThis);
const SUBMITTING_MS = 2000;
const NO_SERVER = "a published copy has no server to send this to";

/**
 * @typedef {{status: number, statusText: string, url: string, type: string, bytes: Bytes,
 *   headers?: [string, string][], redirected?: boolean}} Reply
 * @param {URL} url
 * @param {string} method
 * @param {Resource | undefined} resource
 * @returns {Reply | null} null where a browser would have had a network error
 */
function answerWith(url, method, resource) {
  const nothing = { url: url.href, type: "text/plain", bytes: new Uint8Array() };
  if (resource) {
    const bytes = method === "HEAD" ? nothing.bytes : resource.bytes;
    return { status: 200, statusText: "OK", url: resource.url, type: resource.type, bytes };
  }
  if (url.origin !== context.url.origin) return null;
  return isRead(method)
    ? { ...nothing, status: 404, statusText: "Not Found" }
    : { ...nothing, status: 405, statusText: "Method Not Allowed" };
}

/** @param {string} method */
const isRead = (method) => method === "GET" || method === "HEAD";

/**
 * @param {URL} url
 * @param {Request} request
 * @returns {Promise<Reply | null>}
 */
async function answer(url, request) {
  const { method } = request;
  if (context.providers.includes(url.origin)) return context.channel.call("provider", { url: url.href, method, ...(await contents(request)) });
  // Without its query, which may hold the time.
  const key = `${method} ${url.origin}${url.pathname}`;
  if (context.forwards) return once(key, () => forward(url, request));
  if (method === "POST" && context.inbox) {
    const isSubmitted = performance.now() - context.submittedAt < SUBMITTING_MS;
    const reply = once(key, () => (isSubmitted ? post(url, request) : undefined));
    if (reply) return reply;
  }
  if (!isRead(method)) reportBlocked(url, NO_SERVER);
  const resource = isRead(method) ? await loadExact(url).catch(() => null) : undefined;
  return resource === null ? null : answerWith(url, method, resource);
}

/**
 * A form that a script sends in the browser's place.
 * @type {(url: URL, request: Request) => Promise<Reply | null>}
 */
async function post(url, request) {
  const entries = await request.clone().formData().then((fields) => [...fields], async () => [["body", await request.text()]]);
  const sent = await context.channel.call("post", { page: context.url.href, entries });
  return sent ? { status: 200, statusText: "OK", url: url.href, type: "application/json", bytes: Uint8Array.of(123, 125) } : null;
}

/** @type {typeof fetch} */
export async function veilFetch(input, init) {
  const request = new Request(input, init);
  if (/^(data|blob):/.test(request.url)) return nativeFetch(request);
  const { signal } = request;
  signal.throwIfAborted();
  const aborted = new Promise((done) => signal.addEventListener("abort", done));
  const found = await Promise.race([answer(resolve(request.url), request), aborted.then(() => null)]);
  signal.throwIfAborted();
  if (!found) throw new TypeError("Failed to fetch");
  const headers = found.headers ?? { "Content-Type": found.type, "Content-Length": String(found.bytes.length) };
  const { status, statusText } = found;
  const response = new Response([204, 205, 304].includes(status) ? null : found.bytes, { status, statusText, headers });
  return described(response, { url: found.url, redirected: !!found.redirected, type: "basic" });
}

const NativeRequest = XMLHttpRequest;

/** Once the answer is here, the browser reads it from a blob and so does all else as usual. */
class VeilRequest extends NativeRequest {
  /** @type {{method: string, url: URL, async: boolean, headers: Headers} | null} */
  #wish = null;
  /** @type {Reply | null} */
  #answer = null;
  #waiting = false;

  /** @type {(method: string, url: string | URL, async?: boolean) => void} */
  open(method, url, async = true) {
    const local = /^(data|blob):/.test(String(url)) && isLocal(String(url));
    this.#wish = local ? null : { method: String(method).toUpperCase(), url: resolve(url), async, headers: new Headers() };
    this.#answer = null;
    this.#waiting = false;
    super.open(method, local ? url : "data:,", async);
  }

  /** @type {(name: string, value: string) => void} */
  setRequestHeader(name, value) {
    super.setRequestHeader(name, value);
    this.#wish?.headers.append(name, value);
  }

  /** @param {string} name */
  getResponseHeader(name) {
    return super.status && this.#answer?.headers ? new Headers(this.#answer.headers).get(name) : super.getResponseHeader(name);
  }

  getAllResponseHeaders() {
    const headers = super.status && this.#answer?.headers;
    return headers ? [...new Headers(headers)].map(([name, value]) => `${name}: ${value}\r\n`).join("") : super.getAllResponseHeaders();
  }

  /** @param {any} [body] */
  send(body) {
    const wish = this.#wish;
    if (this.#waiting) throw new DOMException("The request has been sent", "InvalidStateError");
    if (!wish || this.readyState !== this.OPENED) return super.send(body);
    if (wish.async) {
      this.#waiting = true;
      const { method, headers } = wish;
      answer(wish.url, new Request("data:,", { method, headers, body: isRead(method) ? null : body })).then((found) => {
        if (this.#wish === wish && this.#waiting) this.#deliver(found, true);
      });
      return;
    }
    const resource = isRead(wish.method) ? heldResource(wish.url) : undefined;
    if (!resource) reportBlocked(wish.url, isRead(wish.method) ? "synchronous" : NO_SERVER);
    this.#deliver(answerWith(wish.url, wish.method, resource), false);
  }

  /**
   * @param {Reply | null} found
   * @param {boolean} async
   */
  #deliver(found, async) {
    this.#answer = found;
    this.#waiting = false;
    const address = blobAddress(new Blob(found ? [found.bytes] : [], { type: found?.type }));
    // Reading a revoked blob is a network error.
    if (!found) revoke(address);
    this.addEventListener("loadend", () => revoke(address), { once: true });
    super.open("GET", address, async);
    super.send();
  }

  abort() {
    if (this.#waiting) this.#deliver(null, true);
    super.abort();
  }

  get status() {
    return super.status && (this.#answer?.status ?? super.status);
  }

  get statusText() {
    return super.status ? (this.#answer?.statusText ?? super.statusText) : "";
  }

  get responseURL() {
    return super.responseURL && (this.#answer?.url ?? super.responseURL);
  }
}

/** @type {(url: string, options: any) => Promise<unknown>} */
// @ts-ignore The checker's module setting is older than import attributes.
const nativeImport = (url, options) => import(url, options);

/** @param {string | null} own a module's address; null for a script inside the page */
export function importer(own) {
  return async (/** @type {unknown} */ specifier, /** @type {any} */ options) => {
    const url = resolveSpecifier(String(specifier), own ?? context.base());
    if (url && isLocal(url)) return nativeImport(url, options);
    if (!url || !(await obtain(url))) throw new TypeError(`Failed to import ${specifier}`);
    const address = /** @type {string} */ (addressOf(url));
    declareCycles(url);
    return nativeImport(address, options);
  };
}

/** @param {unknown} url */
export function declareCycles(url) {
  const map = takeCycleMap();
  if (!map) return;
  // Workers have no import maps, and Firefox takes none this late.
  reportBlocked(url, "synchronous");
  const script = scope.document?.createElement("script");
  if (script) document.head.appendChild(Object.assign(script, { type: "importmap", text: map })).remove();
}

/** @param {string | null} own */
export function meta(own) {
  const url = own ?? context.base();
  return { url, resolve: (/** @type {string} */ specifier) => resolveSpecifier(specifier, url) };
}

export function installNetwork() {
  scope.fetch = veilFetch;
  scope.XMLHttpRequest = VeilRequest;
  scope.Request = new Proxy(Request, {
    construct(Native, [input, init], Derived) {
      const kept = input instanceof Native || /^(data|blob):[^#]*$/.test(String(input));
      return Reflect.construct(Native, [kept ? input : resolve(input), init], Derived);
    },
  });
  URL.createObjectURL = (blob) => blobAddress(blob);
  URL.revokeObjectURL = revoke;
  // Firefox would collect a large body in a temporary file.
  wrapMethod(Response.prototype, "blob", async (_, response) => {
    const type = response.headers.get("Content-Type") ?? "";
    return new Blob([await response.arrayBuffer()], { type });
  });
  wrapMethod(scope.Navigator?.prototype, "sendBeacon", (_, __, [url, body]) => {
    veilFetch(url, { method: "POST", body }).catch(() => {});
    return context.forwards;
  });
  // The cage's policy does not cover WebRTC. The rest would throw, where scripts test for absence.
  const absent = /^(webkit)?RTC|^(indexedDB|caches|cookieStore|SharedWorker|navigation|Notification)$/;
  for (const name of Object.getOwnPropertyNames(scope)) if (absent.test(name)) delete scope[name];
  for (const name of ["serviceWorker", "storage", "locks", "mediaSession", "share", "credentials"]) {
    delete Object.getPrototypeOf(navigator)[name];
  }
}
