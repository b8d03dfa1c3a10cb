// Load one site's files, and remember them in memory while the visitor stays there.

/* global SETTINGS */
import { utf8 } from "./crypto.js";
import { exchange } from "./exchange.js";
import { extensions, keepExtensions } from "./extensions.js";
import { Problem, fill } from "./problem.js";

const MEMORY_BYTES = 96 << 20;
const HELD_NAMED = 200;
const HELD_PREFIX = 16;
const MOST_ANSWERS = 1000;
const LEAST_FETCHES = 4;
const PAUSE_MS = 500;
// How long after the server last named a revision its answers are used again. A script may poll.
const ANSWERS_LAST_MS = 300_000;
const EXACT_ANSWERS_LAST_MS = 10_000;

/**
 * @typedef {import("./keys.js").Keys} Keys
 * @typedef {(Resource & {id: string})[]} Listing
 * @typedef {"page" | "part" | "exact"} Kind
 */

/** A mutated object must not stand in for an exact one. @type {(id: string, exact: boolean) => string} */
const slotOf = (id, exact) => id + (exact ? "=" : "");

export class Loader {
  /** @type {SiteOptions} */
  options = {};
  /** @type {Map<string, Bytes>} */
  objects = new Map();
  /** By a kind and a URL. @type {Map<string, Listing>} */
  #answers = new Map();
  #revision = "";
  #confirmed = 0;
  /** Spares that are on their way. @type {unknown} */
  #arriving;
  #keys;
  #requests = 0;
  #pause = 0;

  /**
   * @param {Keys} keys
   * @param {string} site
   */
  constructor(keys, site) {
    this.#keys = keys;
    this.site = site;
  }

  /**
   * @param {string[]} urls
   * @param {boolean} [exact]
   * @returns {Promise<Resource[]>} those that exist, and what they need
   */
  async load(urls, exact = false, page = false) {
    const kind = page ? "page" : exact ? "exact" : "part";
    if (!exact) await this.#arriving;
    const { known, held } = this.holdings(exact);
    const recalled = this.#recall(kind, urls, known);
    if (recalled) return this.assemble(recalled, known, exact);
    const cache = this.#keys.record !== null;
    const about = { held: [...held, ...extensions.keys()], language: document.documentElement.lang };
    const request = { type: "load", site: this.site, urls, exact, page, cache, compact: true, spares: page, ...about };
    const { header, bodies, spares } = await exchange(this.#keys, request);
    if (SETTINGS.decoys) this.#countRequest();
    if (header.revision !== this.#revision) this.#answers.clear();
    [this.#revision, this.#confirmed] = [header.revision, Date.now()];
    if (!header.options) {
      const advice = this.site.startsWith("www.") ? "Try it without “www.”" : "Check the spelling.";
      throw new Problem(`${fill("No site called {} is published here.", this.site)} ${advice}`);
    }
    this.options = header.options;
    keepExtensions(bodies);
    /** @type {Listing} */
    const listed = header.resources ?? [];
    const wanted = [...new Set(listed.map(({ id }) => id))];
    const absent = wanted.filter((id) => id && !bodies.has(id) && !known.has(id));
    const atHand = new Map([...known, ...bodies, ...(await this.#fetchApart(absent, exact))]);
    const isCurrent = () => header.revision === this.#revision;
    if (!page && isCurrent()) for (const url of urls) this.#remember(kind, url, exact ? listed.filter(({ asked }) => asked === url) : listed);
    const kept = spares?.then((content) => content && isCurrent() && this.#keepSpares(content));
    if (kept) this.#arriving = Promise.race([kept, new Promise((resolve) => setTimeout(resolve, PAUSE_MS))]);
    return this.assemble(listed, atHand, exact);
  }

  /** @type {(kind: Kind, url: string, listed: Listing) => void} */
  #remember(kind, url, listed) {
    if (this.#answers.size === MOST_ANSWERS) this.#answers.clear();
    this.#answers.set(kind + url, listed);
  }

  /** @param {import("./exchange.js").Content} content */
  #keepSpares({ header, bodies }) {
    for (const [id, bytes] of bodies) this.objects.set(id, bytes);
    for (const listed of header.spares) {
      this.#remember(listed[0].type === "text/html" ? "page" : "part", new URL(listed[0].asked).href, listed);
    }
  }

  /**
   * The answer, if it is known for every URL. A page's is used once, so that a reload asks anew.
   * @type {(kind: Kind, urls: string[], known: Map<string, Bytes>) => Listing | undefined}
   */
  #recall(kind, urls, known) {
    const answers = new Set(urls.map((url) => this.#answers.get(kind + url)));
    if (kind === "page") this.#answers.delete(kind + urls[0]);
    const isRecent = Date.now() - this.#confirmed < (kind === "exact" ? EXACT_ANSWERS_LAST_MS : ANSWERS_LAST_MS);
    const listed = [...answers].flat();
    if (urls.length && isRecent && listed.every((resource) => resource && known.has(resource.id))) return /** @type {Listing} */ (listed);
  }

  /**
   * The objects that need not be sent again.
   * @param {boolean} exact
   */
  holdings(exact) {
    const usable = [...this.objects].filter(([slot]) => slot.endsWith("=") === exact);
    const known = new Map(usable.slice(-HELD_NAMED).map(([slot, bytes]) => [slot.replace("=", ""), bytes]));
    return { known, held: [...known.keys()].map((id) => id.slice(0, HELD_PREFIX)) };
  }

  /**
   * @param {Listing} listed
   * @param {Map<string, Bytes>} atHand
   * @param {boolean} exact
   * @returns {Resource[]}
   */
  assemble(listed, atHand, exact) {
    const resources = listed.map(({ asked, url, type, refs, id }) => {
      // A redirect out of the site has no content.
      if (!id) return { asked, url, type, refs: [], bytes: utf8("") };
      const bytes = atHand.get(id);
      if (!bytes) throw new Problem("The site has just been updated. Try again.");
      // A recording's segments and a dynamic site's replies would push out what pages share.
      if (!exact || !(this.options.live || url.includes("/.veil/"))) {
        this.objects.delete(slotOf(id, exact));
        this.objects.set(slotOf(id, exact), bytes);
      }
      return { asked, url, type, refs: refs ?? [], bytes };
    });
    this.#trim();
    return resources;
  }

  /**
   * Fetch objects one by one, among decoys that bring their number to a power of two.
   * @param {string[]} ids
   * @param {boolean} exact
   */
  async #fetchApart(ids, exact) {
    if (!ids.length) return [];
    const count = Math.max(LEAST_FETCHES, 2 ** Math.ceil(Math.log2(ids.length)));
    const requests = Array.from({ length: count }, (_, index) => {
      const decoy = index < ids.length ? 0 : index;
      return { type: "fetch", site: this.site, id: ids[index] ?? ids[0], exact, decoy, compress: true };
    });
    // In the order of the page, the decoys would stand out as the last ones.
    const shuffled = requests.map((request) => ({ request, rank: Math.random() }));
    shuffled.sort((a, b) => a.rank - b.rank);
    const replies = shuffled.map(({ request }) => exchange(this.#keys, request, true));
    return (await Promise.all(replies)).flatMap(({ bodies }) => [...bodies]);
  }

  #trim() {
    let size = 0;
    for (const [id, bytes] of [...this.objects].reverse()) {
      if (size + bytes.length > MEMORY_BYTES) this.objects.delete(id);
      else size += bytes.length;
    }
  }

  /** Once requests have paused, bring their number to a power of two with ones for nothing. */
  #countRequest() {
    this.#requests++;
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => {
      const wanted = Math.max(LEAST_FETCHES, 2 ** Math.ceil(Math.log2(this.#requests)));
      const decoy = { type: "load", site: this.site, urls: [], compact: true };
      for (; this.#requests < wanted; this.#requests++) exchange(this.#keys, decoy).catch(() => {});
      this.#requests = 0;
    }, PAUSE_MS);
  }

  scrub() {
    clearTimeout(this.#pause);
    for (const bytes of this.objects.values()) bytes.fill(0);
    this.objects.clear();
    this.#answers.clear();
    this.#revision = "";
  }
}
