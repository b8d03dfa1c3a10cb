// One unlocked session: its pages and their history. The browser's own history gets only integers,
// whose meaning is in this object and ends with it.

import { touch } from "../shared/heap.js";
import { Bridge, canShow, fileName } from "./bridge.js";
import { ask, askToLeave, askToSave, dismissDialogs } from "./dialogs.js";
import { providedBy } from "./extensions.js";
import { exercise } from "./keys.js";
import { postLetter } from "./mail.js";
import { Problem, explain, fill } from "./problem.js";
import { SiteLoader } from "./site.js";
import { Vault } from "./vault.js";

/**
 * @typedef {Place & {document: object}} Entry entries of one `document` need no loading
 * @typedef {object} View
 * @property {(sending: boolean) => void} loading
 * @property {() => Promise<unknown>} ready the cage can take a page
 * @property {(port: MessagePort | null) => void} show without a port, the cage is not used
 * @property {() => void} loaded
 * @property {() => void} settled a load ended and changed nothing
 * @property {() => void} left
 * @property {() => void} resume
 * @property {() => void} exit
 */

export class Tab {
  /** @type {Map<number, Entry>} */
  #entries = new Map();
  // Numbers from before a reload must mean nothing now. They count the steps from this one.
  #firstNumber = crypto.getRandomValues(new Uint32Array(1))[0];
  /** That of the entry which is shown. */
  #number = 0;
  #lastNumber = 0;
  /** @type {Resource[]} */
  #shown = [];
  /** @type {Entry | null} */
  #current = null;
  /** @type {Bridge | import("../remote/screen.js").Screen | null} */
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
  async open(url, how = "push", fromOutside = false) {
    const attempt = ++this.#attempts;
    const site = url.hostname;
    const loader = this.#loader?.site === site ? this.#loader : new SiteLoader(this.keys, site, this.vault);
    const asked = `https://${site}${url.pathname}${url.search}`;
    if (how === "push" && loader === this.#loader && this.#bridge && "visit" in this.#bridge && this.#bridge.isOpen) {
      // A new visit to the remote browser would have none of this one's cookies.
      this.#bridge.visit(asked + url.hash);
      return this.#view.resume();
    }
    this.#view.loading(!!loader.calls?.isSending);
    const ready = this.#view.ready();
    const loading = loader.loadPage(asked, fromOutside).then(async (resources) => (loader.isRemote || (await ready), resources));
    const resources = await loading.catch((error) => {
      if (attempt === this.#attempts) throw error;
      return [];
    });
    if (attempt !== this.#attempts) return;
    const [page] = resources;
    if (!page) throw new Problem(fill("{} has no page at {}. Check the address.", site, url.pathname));
    if (page.status === 204 || page.status === 205) return this.#view.settled();
    if (new URL(page.url).hostname !== site || !canShow(page)) {
      this.#view.settled();
      if (this.leadsOut(new URL(page.url), loader)) return;
      const [file] = loader.options.downloads && !loader.calls ? await loader.load([asked], true) : [page];
      askToSave(page.name ?? fileName(page.url), file.bytes.slice(), !!loader.options.downloads);
      return;
    }
    await this.#leavePage();
    if (attempt !== this.#attempts) return;
    // A reload, or a form that was sent to the page's own address, starts with empty fields.
    if (how === this.#current) how.fields = undefined;
    if (loader !== this.#loader) this.#loader?.scrub();
    this.#loader = loader;
    const address = page.url.includes("#") ? page.url : page.url + url.hash;
    const entry = typeof how === "object" ? how : { url: address, document: {} };
    // A dynamic site may redirect where it did not before.
    if (loader.calls) entry.url = address;
    this.#enter(entry, typeof how === "object" ? null : how);
    await this.#show(entry, loader, resources);
  }

  /** @type {(entry: Entry, loader: SiteLoader, resources: Resource[], answers?: Answer[]) => Promise<void>} */
  async #show({ url, state, scroll, fields }, loader, resources, answers) {
    const { port1, port2 } = new MessageChannel();
    this.#shown = resources;
    /** @type {Bridge | import("../remote/screen.js").Screen} */
    const bridge = loader.isRemote
      ? new (providedBy("remote"))(this.keys, loader, this.#host())
      : new Bridge(port1, this.#host(), loader);
    this.#bridge = bridge;
    this.#view.show(loader.isRemote ? null : port2);
    await bridge.start({ url, state, scroll, fields, answers, ahead: this.#lastNumber - this.#number }, resources);
  }

  /**
   * Run the page again from its start, with the answers to what it asked while it loaded.
   * @param {Answer[]} answers
   */
  #restart(answers) {
    this.#bridge?.close();
    if (this.#current && this.#loader) this.#show(this.#current, this.#loader, this.#shown, answers);
  }

  async #leavePage() {
    const [bridge, entry] = [this.#bridge, this.#current];
    this.#bridge = null;
    const { scroll, fields } = (await bridge?.leave()) ?? {};
    if (bridge && entry) Object.assign(entry, { scroll, fields });
  }

  /**
   * @param {Entry} entry
   * @param {"push" | "replace" | null} how
   */
  #enter(entry, how) {
    const isOurs = this.#entries.has(history.state);
    if (how === "push" || !isOurs) history.pushState((this.#lastNumber = (isOurs ? history.state : this.#firstNumber) + 1), "");
    this.#current = entry;
    this.#entries.set((this.#number = history.state), entry);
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
      post: (letter) => this.#post(letter),
      restart: (answers) => this.#restart(answers),
      exit: this.#view.exit,
      vault: this.vault,
    };
  }

  /** @param {import("./mail.js").Letter} letter */
  async #post(letter) {
    if (!this.#loader) return false;
    this.#view.loading(true);
    try {
      await postLetter(this.keys, this.#loader, letter);
      ask("Your message was sent", "Only the site's publisher can read it.");
      return true;
    } catch (error) {
      ask("This form cannot be sent", explain(error));
      return false;
    } finally {
      this.#view.settled();
    }
  }

  /** @param {URL} url */
  leadsOut(url, loader = this.#loader) {
    if (url.origin === `https://${loader?.site}`) return false;
    const exits = loader?.options.exit_links ?? [];
    if (exits.some((link) => url.href.startsWith(link))) this.#view.exit();
    else askToLeave(url, () => this.#follow(url, "push", true));
    return true;
  }

  /** @param {Destination} destination */
  async #navigate({ url, replace, method }) {
    if (method) {
      ask("This form cannot be sent", "This copy of the site can only be read. Nothing was sent.");
    } else if (!this.leadsOut(new URL(url))) {
      const again = replace && this.#current?.url === url ? this.#current : null;
      await this.#follow(new URL(url), again ?? (replace ? "replace" : "push"));
    }
  }

  /**
   * @param {URL} url
   * @param {"push" | "replace" | Entry} how
   */
  async #follow(url, how, fromOutside = false) {
    const attempt = this.#attempts + 1;
    await this.open(url, how, fromOutside).catch((error) => {
      this.#view.settled();
      ask("The page did not open", explain(error));
    });
    // If a step through the history showed nothing new, the next must start from what is shown.
    const astray = this.#current && this.#entries.has(history.state) ? this.#number - history.state : 0;
    if (astray && attempt === this.#attempts) history.go(astray);
  }

  reload() {
    if (this.#current) this.#follow(new URL(this.#current.url), this.#current);
  }

  /** The visitor went back or forward. */
  async traverse() {
    const [from, to] = [this.#current, this.#entries.get(history.state)];
    if (to === from && this.#bridge) {
      this.#attempts++;
      return this.#view.settled();
    }
    dismissDialogs();
    if (!to) {
      this.#attempts++;
      await this.#leavePage();
      this.#current = null;
      this.#view.left();
    } else if (this.#bridge && from?.document === to.document) {
      this.#attempts++;
      this.#enter(to, null);
      this.#view.resume();
      const place = { url: to.url, state: to.state, scroll: to.scroll, ahead: this.#lastNumber - this.#number };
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
    this.#shown = [];
    this.vault.scopes.clear();
    this.#current = this.#bridge = this.#loader = null;
  }
}
