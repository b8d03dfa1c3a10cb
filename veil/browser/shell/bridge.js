// The shell's end of one page's or frame's port. The site and the storage scope are fixed here
// when the port is made, so nothing that a page says can reach another's.

/* global SETTINGS */
import { Channel } from "../shared/channel.js";
import { noteBlocked } from "./debug.js";
import { ask, askForFiles, askForPage, askToSave } from "./dialogs.js";
import { extensions } from "./extensions.js";
import { Locks } from "./locks.js";
import { explain, isProblem } from "./problem.js";
import { askProvider } from "./providers.js";

const MOST_NESTED = 8;
const LEAVING_MS = 300;
const SHOWN_TYPES = /^(text\/(html|plain|markdown)|application\/(json|x-veil-playlist)|image\/|audio\/|video\/)/;

/**
 * @typedef {object} Host what a page may ask of its tab
 * @property {(destination: Destination) => Promise<void>} navigate
 * @property {(url: URL) => boolean} leadsOut shows the warning, if the link is to be warned of
 * @property {(place: Place, replace: boolean, from: [number, number]) => void} record
 * @property {() => void} loaded
 * @property {(answers: Answer[]) => void} restart
 * @property {(letter: import("./mail.js").Letter) => Promise<boolean>} post
 * @property {() => void} exit
 * @property {import("./vault.js").Vault} vault
 */

/** @param {Resource} resource */
export const canShow = (resource) => SHOWN_TYPES.test(resource.type);

/** @param {string} url */
export function fileName(url) {
  const name = new URL(url).pathname.split("/").pop() || "download";
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

export class Bridge {
  /** @type {Map<number, Bridge>} */
  #frames = new Map();
  #host;
  #loader;
  #scope;
  #origins;
  #parent;
  /** What all of a page's frames share. @type {{bridges: Set<Bridge>, locks: Locks}} */
  #page;
  /** What it last said of its own frames. @type {unknown} */
  #household;

  /**
   * @param {MessagePort} port
   * @param {Host} host
   * @param {import("./site.js").SiteLoader} loader
   * @param {{bridge: Bridge, id: number, origin: string}} [parent]
   */
  constructor(port, host, loader, parent) {
    this.#host = host;
    this.#parent = parent;
    this.#page = parent ? parent.bridge.#page : { bridges: new Set(), locks: new Locks() };
    /** @type {string[]} */
    const around = parent ? parent.bridge.#origins : [];
    /** @type {string} */
    const outer = parent ? parent.bridge.#scope : loader.site;
    this.#origins = [parent?.origin ?? `https://${loader.site}`, ...around];
    this.#scope = !parent || parent.origin === around[0] ? outer : `${outer} ${parent.origin}`;
    this.#loader = this.#scope === loader.site ? loader : loader.anonymous();
    /** @type {Channel} */
    this.channel = new Channel(port, {
      load: ({ urls, exact }) => this.#load(urls.map(String), exact === true),
      store: (changes) => this.#tellKin("stored", changes.filter((/** @type {Change} */ change) => host.vault.change(this.#scope, change))),
      lock: (name) => this.#lock(JSON.stringify([this.#scope, name])),
      unlock: (ticket) => this.#page.locks.release(this, ticket),
      announce: (news) => ((this.#household = news.household ?? this.#household), this.#tellKin("announced", news)),
      extension: (name) => extensions.get(name),
      gone: () => this.close(),
      provider: (request) => (this.#scope === loader.site ? askProvider(request) : null),
      navigate: (destination) => this.#navigate(this.#loader.calls?.announce(destination) ?? destination),
      forward: (request) => this.#forward(request),
      record: ({ place, replace, from }) => parent || host.record(place, replace, from),
      go: (delta) => history.go(Number(delta)),
      frame: (request) => this.#openFrame(request),
      download: ({ name, url, content }) => askToSave(String(name || fileName(url)), content, !!loader.options.downloads),
      blocked: noteBlocked,
      loaded: () => (parent ? parent.bridge.channel.tell("frameLoaded", parent.id) : host.loaded()),
      post: (letter) => this.#scope === loader.site && host.post(letter),
      ask: askForPage,
      files: askForFiles,
      restart: (answers) => (parent ? parent.bridge.channel.tell("frameRestarted", { id: parent.id, answers }) : host.restart(answers)),
      covered: () => (document.body.dataset.docked = ""),
      exit: host.exit,
    });
  }

  /**
   * @param {Place & Partial<Start>} place
   * @param {Resource[]} resources
   */
  async start(place, resources) {
    const { site, options } = this.#loader;
    const databases = options.databases === false ? undefined : extensions.get("databases");
    const storage = await this.#host.vault.read(this.#scope);
    const households = /** @type {any[]} */ (this.#kin().flatMap((bridge) => bridge.#household ?? []));
    const surroundings = { historyLength: history.length, ancestors: this.#origins.slice(1), households, providers: SETTINGS.providers };
    /** @type {Start} */
    const start = { ...place, site, options, resources, storage, databases, quirks: extensions.get("quirks"), ...surroundings };
    this.channel.tell("start", start);
    this.#page.bridges.add(this);
    this.#host.vault.watchers.add(this.#watch);
  }

  /** @type {(scope: string, changes: Change[]) => unknown} */
  #watch = (scope, changes) => scope === this.#scope && this.channel.tell("stored", changes);

  /** @param {string} name */
  #lock(name) {
    return this.#page.locks.take(this, name, (ended) => this.#host.vault.hold(this.#scope, name, ended));
  }

  /** The page's other frames that have this one's origin and storage. Sandboxed frames have none. */
  #kin() {
    const isKin = (/** @type {Bridge} */ other) => other !== this && other.#scope === this.#scope;
    return this.#origins[0] === "null" ? [] : [...this.#page.bridges].filter(isKin);
  }

  /** @type {(method: string, news: unknown) => void} */
  #tellKin(method, news) {
    for (const { channel } of this.#kin()) channel.tell(method, news);
  }

  /**
   * @param {string[]} urls
   * @param {boolean} exact
   */
  async #load(urls, exact, isPage = false) {
    try {
      return await (isPage ? this.#loader.loadPage(urls[0]) : this.#loader.load(urls, exact));
    } catch (error) {
      if (isProblem(error)) ask("Part of the page did not load", explain(error));
      throw error;
    }
  }

  /** @param {Submission & {from: string, follow: boolean}} request */
  async #forward(request) {
    if (this.#scope !== this.#loader.site || !this.#loader.calls) return null;
    const { answer, changes } = await this.#loader.calls.fetch(request);
    this.channel.tell("stored", changes);
    this.#tellKin("stored", changes);
    return answer;
  }

  /** @param {Destination} destination */
  #navigate(destination) {
    const parent = this.#parent;
    const url = new URL(destination.url);
    // A foreign or sandboxed frame must not post as the site.
    if (destination.method && this.#scope !== this.#loader.site) return;
    if (!parent || destination.target === "top" || destination.method) {
      return this.#host.navigate(destination);
    } else if (destination.target === "parent") {
      parent.bridge.#navigate({ ...destination, target: "self" });
    } else if (url.origin === parent.origin || !this.#host.leadsOut(url)) {
      parent.bridge.channel.tell("frameMoved", { id: parent.id, url: url.href });
    }
  }

  /** @param {{id: number, port: MessagePort, url: string, markup?: string, name: string,
   *   opaque: boolean, scriptless: boolean, answers?: Answer[], popup: boolean}} request */
  async #openFrame({ id, port, url, markup, name, opaque, scriptless, answers, popup }) {
    if (this.#origins.length > MOST_NESTED) {
      this.channel.tell("frameLoaded", id);
      return;
    }
    const resources = markup === undefined ? await this.#load([url], false, true).catch(() => []) : [];
    // The origin is that of the file that was found, whatever the frame's parent claims.
    const address = new URL(resources[0]?.url ?? url);
    address.hash = new URL(url).hash;
    const inherited = markup ? this.#origins[0] : "null";
    const origin = opaque ? "null" : resources.length ? address.origin : inherited;
    const bridge = new Bridge(port, this.#host, this.#loader, { bridge: this, id, origin });
    this.#frames.get(id)?.close();
    this.#frames.set(id, bridge);
    if (markup === undefined && !resources.length) {
      noteBlocked({ page: this.#origins[0], url, reason: "missing" });
    }
    await bridge.start({ url: address.href, markup, name, scriptless, answers, popup }, resources);
  }

  /**
   * Let the page save its state and scrub its memory.
   * @returns {Promise<Partial<Place> | undefined>} how far it was scrolled, and what was typed
   */
  async leave() {
    const late = new Promise((resolve) => setTimeout(resolve, LEAVING_MS));
    const kept = await Promise.race([this.channel.call("leave").catch(() => {}), late]);
    this.close();
    return kept;
  }

  close() {
    this.channel.close();
    this.#page.bridges.delete(this);
    this.#host.vault.watchers.delete(this.#watch);
    this.#page.locks.release(this);
    for (const frame of this.#frames.values()) frame.close();
  }
}
