// One unlocked session: its pages and their history. The browser's own history gets only integers,
// whose meaning is in this object and ends with it.

import { SiteLoader } from "../forwarding/loader.js";
import { Screen } from "../remote/screen.js";
import { touch } from "../shared/heap.js";
import { Bridge, canShow, fileName } from "./bridge.js";
import { ask, askToLeave, askToSave } from "./dialogs.js";
import { exercise } from "./keys.js";
import { Problem, explain } from "./problem.js";
import { Vault } from "./vault.js";

/**
 * @typedef {Place & {document: object}} Entry entries of one `document` need no loading
 * @typedef {object} View
 * @property {() => void} loading
 * @property {(port: MessagePort | null) => void} show without a port, the cage is not used
 * @property {() => void} loaded
 * @property {() => void} settled a load ended and changed nothing
 * @property {() => void} left
 * @property {() => void} activity
 * @property {() => void} exit
 */

export class Tab {
  /** @type {Map<number, Entry>} */
  #entries = new Map();
  // Numbers from before a reload must mean nothing now.
  #nextNumber = crypto.getRandomValues(new Uint32Array(1))[0];
  /** @type {Entry | null} */
  #current = null;
  /** @type {Bridge | Screen | null} */
  #bridge = null;
  /** @type {SiteLoader | null} */
  #loader = null;
  #attempts = 0;
  #view;

  /**
   * @param {import("./keys.js").Keys} keys
   * @param {View} view
   */
  constructor(keys, view) {
    this.keys = keys;
    this.#view = view;
    this.vault = new Vault(keys, (message) => ask("Storage", message));
  }

  get address() {
    return this.#current?.url ?? null;
  }

  /**
   * @param {URL} url
   * @param {"push" | "replace" | Entry} how an entry, to return to it
   */
  async open(url, how = "push") {
    const attempt = ++this.#attempts;
    const site = url.hostname;
    const loader = this.#loader?.site === site ? this.#loader : new SiteLoader(this.keys, site, this.vault);
    const asked = `https://${site}${url.pathname}${url.search}`;
    this.#view.loading();
    const resources = await loader.loadPage(asked).catch((error) => {
      if (attempt === this.#attempts) throw error;
      return [];
    });
    if (attempt !== this.#attempts) return;
    const [page] = resources;
    if (!page) throw new Problem(`${site} has no page at ${url.pathname}. Check the address.`);
    if (page.status === 204 || page.status === 205) return this.#view.settled();
    if (new URL(page.url).hostname !== site || !canShow(page)) {
      this.#view.settled();
      if (this.leadsOut(new URL(page.url), loader)) return;
      const [file] = loader.options.downloads && !loader.forwards ? await loader.load([asked], true) : [page];
      askToSave(page.name ?? fileName(page.url), file.bytes.slice(), !!loader.options.downloads);
      return;
    }
    await this.#leavePage();
    if (attempt !== this.#attempts) return;
    if (loader !== this.#loader) this.#loader?.scrub();
    this.#loader = loader;
    const address = page.url.includes("#") ? page.url : page.url + url.hash;
    const entry = typeof how === "object" ? how : { url: address, document: {} };
    // A dynamic site may redirect where it did not before.
    if (loader.forwards) entry.url = address;
    this.#enter(entry, typeof how === "object" ? null : how);
    const { port1, port2 } = new MessageChannel();
    this.#bridge = loader.isRemote ? new Screen(this.keys, this.#host(), loader) : new Bridge(port1, this.#host(), loader);
    this.#view.show(loader.isRemote ? null : port2);
    await this.#bridge.start({ url: entry.url, state: entry.state, scroll: entry.scroll }, resources);
  }

  async #leavePage() {
    const [bridge, entry] = [this.#bridge, this.#current];
    this.#bridge = null;
    if (bridge && entry) entry.scroll = await bridge.leave();
  }

  /**
   * @param {Entry} entry
   * @param {"push" | "replace" | null} how
   */
  #enter(entry, how) {
    this.#current = entry;
    if (how === "replace" && this.#entries.has(history.state)) {
      this.#entries.set(history.state, entry);
    } else if (how) {
      this.#entries.set(++this.#nextNumber, entry);
      history.pushState(this.#nextNumber, "");
    }
  }

  /** @returns {import("./bridge.js").Host} */
  #host() {
    return {
      navigate: (destination) => this.#navigate(destination),
      leadsOut: (url) => this.leadsOut(url),
      record: ({ url, state }, replace, from) => {
        const current = this.#current;
        // An entry decides which site is loaded on return, so a page may write only its own.
        if (!current || new URL(url).origin !== new URL(current.url).origin) return;
        current.scroll = from;
        this.#enter({ url, state, document: current.document }, replace ? "replace" : "push");
      },
      loaded: this.#view.loaded,
      activity: this.#view.activity,
      exit: this.#view.exit,
      vault: this.vault,
    };
  }

  /** @param {URL} url */
  leadsOut(url, loader = this.#loader) {
    if (url.origin === `https://${loader?.site}`) return false;
    const exits = loader?.options.exit_links ?? [];
    if (exits.some((link) => url.href.startsWith(link))) this.#view.exit();
    else askToLeave(url, () => this.#follow(url, "push"));
    return true;
  }

  /** @param {Destination} destination */
  #navigate({ url, replace, method }) {
    if (method) {
      ask("This form cannot be sent", "This copy of the site can only be read. Nothing was sent.");
    } else if (!this.leadsOut(new URL(url))) {
      const again = replace && this.#current?.url === url ? this.#current : null;
      this.#follow(new URL(url), again ?? (replace ? "replace" : "push"));
    }
  }

  /**
   * @param {URL} url
   * @param {"push" | "replace" | Entry} how
   */
  #follow(url, how) {
    this.open(url, how).catch((error) => {
      this.#view.settled();
      ask("The page did not open", explain(error));
    });
  }

  /** The visitor went back or forward. */
  async traverse() {
    const [from, to] = [this.#current, this.#entries.get(history.state)];
    if (!to) {
      this.#attempts++;
      await this.#leavePage();
      this.#current = null;
      this.#view.left();
    } else if (this.#bridge && from?.document === to.document) {
      this.#attempts++;
      this.#current = to;
      this.#view.settled();
      const place = { url: to.url, state: to.state, scroll: to.scroll };
      from.scroll = await this.#bridge.channel.call("traverse", place);
    } else {
      this.#follow(new URL(to.url), to);
    }
  }

  /** Touch the keys and all that is decrypted. */
  *walk() {
    yield* exercise(this.keys);
    for (const bytes of this.#loader?.objects.values() ?? []) yield touch(bytes);
    for (const entry of this.#entries.values()) yield touch(entry.url);
    for (const areas of this.vault.scopes.values()) {
      for (const area of Object.values(areas)) yield [...area.values()].forEach(touch);
    }
  }

  close() {
    this.#attempts++;
    this.#bridge?.close();
    this.#loader?.scrub();
    this.#entries.clear();
    this.vault.scopes.clear();
    this.#current = this.#bridge = this.#loader = null;
  }
}
