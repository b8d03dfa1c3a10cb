// The shell's calls to a dynamic site.

import { seal, utf8 } from "../shell/crypto.js";
import { open } from "../shell/exchange.js";
import { Problem, UNREACHABLE, fill } from "../shell/problem.js";
import { cookiesToSend, keepCookies } from "./cookies.js";
import { openSession } from "./session.js";

const MAX_UPLOAD_BYTES = 32 << 20;
const LEAST_CALL_BYTES = 4096;
const STALE = 409;
const ACCEPT_PAGE = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";
const IN_DOUBT = "What you sent may or may not have arrived.";
/** @type {Record<string, string>} */
const FAILURES = {
  unreachable: "The site did not answer.",
  "too large": "That page or file is too large for Veil.",
  redirects: "The site keeps redirecting, and never gives a page.",
  403: "This server no longer forwards to that site.",
  502: "A gateway on the way to the site did not answer.",
  503: "The site is very busy. Please try again in a moment.",
};

/** As the tab asks for it: without a hash, or the `?` of an empty query. @param {string} url */
function requested(url) {
  const { origin, pathname, search } = new URL(url);
  return origin + pathname + search;
}

/**
 * The layout and the sizes of `VisitorKeys.seal`.
 * @param {object} header
 * @param {Bytes} body
 */
function padded(header, body) {
  const text = utf8(JSON.stringify(header));
  const size = Math.max(LEAST_CALL_BYTES, 4 + text.length + body.length);
  const step = 2 ** (Math.ceil(Math.log2(size)) - 3);
  const plain = new Uint8Array(Math.ceil(size / step) * step);
  new DataView(plain.buffer).setUint32(0, text.length);
  plain.set(text, 4);
  plain.set(body, 4 + text.length);
  return plain;
}

export class Calls {
  #keys;
  #loader;
  #vault;
  /** @type {Promise<import("./session.js").Session> | null} */
  #session = null;
  /** @type {Submission | null} */
  #submission = null;
  #referrer = "";

  /**
   * @param {import("../shell/keys.js").Keys} keys
   * @param {import("../shell/site.js").SiteLoader} loader
   * @param {import("../shell/vault.js").Vault | null} vault null to send and keep no cookies
   */
  constructor(keys, loader, vault) {
    this.#keys = keys;
    this.#loader = loader;
    this.#vault = vault;
    this.site = loader.site;
  }

  get isSending() {
    return !!this.#submission;
  }

  /**
   * Take note of a navigation from the page `from`. A form's data goes with the load that follows.
   * @param {Destination} destination
   * @returns {Destination} where to go then
   */
  announce(destination) {
    const { url, target, method, form, from } = destination;
    if (!this.#vault || new URL(url).origin !== `https://${this.site}`) return destination;
    this.#referrer = from ?? "";
    this.#submission = method && form ? { ...form, method, url: requested(url) } : null;
    return this.#submission ? { url, target } : destination;
  }

  /**
   * @param {string} url
   * @param {boolean} [fromOutside] by another site's link
   * @returns {Promise<Resource[]>} a page or a frame, and what it needs
   */
  async loadPage(url, fromOutside = false) {
    const [submission, referrer] = [this.#submission, this.#referrer];
    this.#submission = null;
    const form = submission?.url === requested(url) ? submission : null;
    const headers = [["accept", ACCEPT_PAGE], ...(form?.headers ?? [])];
    const call = { kind: "page", urls: [url], method: form?.method, headers, referrer };
    const { resources, head } = await this.#call(call, form?.body, fromOutside);
    const refresh = new Map(head.headers).get("refresh");
    Object.assign(resources[0], { status: head.status, name: head.file_name, refresh });
    return resources;
  }

  /**
   * @param {string[]} urls
   * @param {boolean} [exact]
   */
  async load(urls, exact = false) {
    const referrer = `https://${this.site}/`;
    return (await this.#call({ kind: exact ? "exact" : "parts", urls, referrer })).resources;
  }

  /** @param {Submission & {from: string, follow: boolean}} request a script's */
  async fetch({ url, method, headers, body, from, follow }) {
    const call = { kind: "fetch", urls: [url], method, headers, referrer: from, follow };
    const { resources, head, changes } = await this.#call(call, body);
    return { answer: { ...head, url: resources[0].url, bytes: resources[0].bytes }, changes };
  }

  /**
   * @param {{kind: string, urls: string[], method?: string, headers?: string[][], referrer?: string}} call
   * @param {Bytes} [body]
   */
  async #call(call, body = utf8(""), fromOutside = false) {
    if (body.length > MAX_UPLOAD_BYTES) throw new Problem("Veil can send at most 32 MiB at once. Nothing was sent.");
    const exact = call.kind === "exact" || call.kind === "fetch";
    const { known, held } = this.#loader.holdings(exact);
    const about = [["accept-language", navigator.languages.join(",")], ["user-agent", navigator.userAgent]];
    const headers = [...about, ...(call.headers ?? [])];
    const cookies = this.#vault ? await cookiesToSend(this.#vault, this.site, fromOutside) : [];
    const plain = padded({ format: 1, ...call, headers, cookies, held, compress: true, size: body.length }, body);
    const doubt = /^(GET|HEAD)$/.test(call.method ?? "GET") ? "" : ` ${IN_DOUBT}`;
    const { header, bodies } = await this.#exchange(plain, doubt).finally(() => plain.fill(0));
    // A locked tab has no scopes, and a late reply must not give it any.
    const changes = this.#vault?.scopes.size ? keepCookies(this.#vault, this.site, header.cookies) : [];
    if (header.failure) throw new Problem(FAILURES[header.failure] + (header.failure === "unreachable" ? doubt : ""));
    return { resources: this.#loader.assemble(header.resources, new Map([...known, ...bodies]), exact), head: header.head, changes };
  }

  /**
   * @param {Bytes} plain
   * @param {string} doubt what to add if the call may have arrived
   * @returns {ReturnType<typeof open>}
   */
  async #exchange(plain, doubt, again = true) {
    const session = await (this.#session ??= openSession(this.#keys, this.site, this.#loader.options));
    const sealed = await seal(session.request, plain);
    const { key, name, session: wrapped } = session.greeting;
    const headers = { "Veil-Key": key, "Veil-Name": name, "Veil-Session": wrapped };
    let response, body;
    try {
      response = await fetch("v1/forward", { method: "POST", headers, body: sealed, cache: "no-store" });
      body = new Uint8Array(await response.arrayBuffer());
    } catch {
      throw new Problem(UNREACHABLE + doubt);
    }
    if (response.ok) return open(session, sealed.subarray(0, 12), body);
    if (response.status !== STALE || !again) {
      const refusal = fill("Veil's server refused (error {}). Reload and try again.", response.status);
      throw new Problem((FAILURES[response.status] ?? refusal) + (response.status === 502 ? doubt : ""));
    }
    // A gateway has a new key each time it starts.
    const { mode } = this.#loader.options.live ?? {};
    await this.#loader.refresh();
    this.#session = null;
    if (this.#loader.options.live?.mode !== mode) throw new Problem("The site has just been updated. Try again.");
    return this.#exchange(plain, doubt, false);
  }
}
