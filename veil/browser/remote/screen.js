// The stub of DOM hiding: the same for every site. It draws frames, and sends back events. No code
// of the site comes with them, so it needs no cage, and stands in the shell in a page's place.

import { openSession } from "../forwarding/session.js";
import { Problem } from "../shell/problem.js";
import { watchKeys, watchPointers } from "./input.js";
import { Link } from "./link.js";

const MAX_SIDE = 4096;
const AFRESH = " " + "If you reconnect, you start afresh, and may need to sign in again.";
/** @type {Record<string, string>} */
const ENDINGS = {
  busy: "Sorry, this site has as many visitors as it can take. Please try again in a few minutes.",
  idle: "The page was closed after a time without use." + AFRESH,
  crashed: "The site's browser has crashed." + AFRESH,
  closed: "The page has closed." + AFRESH,
  unreachable: "The site did not answer.",
  lost: "There is no connection to the site. Check yours, or try again later.",
  tampered: "What came from the site was damaged or tampered with, so Veil did not use it.",
};

/** @type {(tag: string, properties: object) => any} */
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** @param {Element} area */
function size({ clientWidth, clientHeight }) {
  const [width, height] = [clientWidth, clientHeight].map((side) => Math.min(Math.max(side, 1), MAX_SIDE));
  const scale = Math.min(Math.max(devicePixelRatio, 1), 2);
  return { type: "resize", width, height, scale, touch: matchMedia("(pointer: coarse)").matches };
}

/**
 * @param {Bytes} data
 * @returns {Promise<VideoFrame | ImageBitmap>}
 */
async function decode(data) {
  const type = "image/jpeg";
  // A blob takes a detour through another of the browser's processes.
  if (!globalThis.ImageDecoder) return createImageBitmap(new Blob([data], { type }));
  const decoder = new ImageDecoder({ data, type });
  return (await decoder.decode().finally(() => decoder.close())).image;
}

export class Screen {
  /** @type {HTMLElement} */
  #element = make("div", { id: "screen" });
  /** @type {HTMLCanvasElement} */
  #canvas = make("canvas", { role: "img", ariaLabel: "A picture of the page" });
  /** @type {HTMLTextAreaElement} */
  #keyboard = make("textarea", { id: "keyboard", ariaLabel: "Type into the page", inputMode: "none" });
  #watching = new AbortController();
  /** @type {Link | null} */
  #link = null;
  /** @type {{resolve: (value: null) => void, reject: (error: Error) => void} | null} */
  #starting = null;
  #url = "";
  #position = 0;
  #frames = 0;
  #host;
  #session;

  /** As a page's, for the tab. */
  channel = {
    call: async (/** @type {string} */ _method, /** @type {Place} */ place) => this.#go(place),
  };

  /**
   * @param {import("../shell/keys.js").Keys} keys
   * @param {import("../shell/loader.js").Loader} loader
   * @param {import("../shell/bridge.js").Host} host
   */
  constructor(keys, { site, options }, host) {
    this.#host = host;
    this.#session = openSession(keys, site, options);
    for (const name of ["autocomplete", "autocapitalize", "autocorrect"]) this.#keyboard.setAttribute(name, "off");
    this.#keyboard.spellcheck = false;
    this.#element.append(this.#canvas, this.#keyboard);
    document.getElementById("stage")?.append(this.#element);
  }

  /**
   * Settles with the first frame, or with the refusal that comes in its place.
   * @type {(place: Place, resources: Resource[]) => Promise<unknown>}
   */
  start(place) {
    const link = (this.#link = new Link(this.#session, (header, body) => this.#receive(header, body)));
    const send = link.send.bind(link);
    const { signal } = this.#watching;
    send(size(this.#element));
    this.#go(place);
    watchPointers(this.#canvas, this.#keyboard, send, signal);
    watchKeys(this.#keyboard, send, signal);
    const resizing = new ResizeObserver(() => this.#element.clientHeight && send(size(this.#element)));
    resizing.observe(this.#element);
    signal.addEventListener("abort", () => resizing.disconnect());
    return new Promise((resolve, reject) => (this.#starting = { resolve, reject }));
  }

  get isOpen() {
    return !this.#watching.signal.aborted;
  }

  /** @param {string} url an address of the same site, which the visitor has typed */
  visit(url) {
    const place = { url, state: { position: this.#position + 1 } };
    this.#host.record(place, false, [0, 0]);
    this.#go(place);
  }

  /**
   * @param {Place} place
   * @returns {undefined}
   */
  #go({ url, state }) {
    const { position = 0, bookmark = null } = /** @type {any} */ (state) ?? {};
    const { pathname, search, hash } = new URL(url);
    this.#url = url;
    this.#position = position;
    this.#link?.send({ type: "go", position, bookmark, path: pathname + search + hash });
  }

  /**
   * @param {any} header
   * @param {Bytes} body
   */
  async #receive(header, body) {
    if (header.type === "frame") await this.#draw(header, body);
    else if (header.type === "moved") this.#moved(header);
    else if (header.type === "hint") this.#hinted(header);
    else if (header.reason === "exit") this.#host.exit();
    else this.#end(ENDINGS[header.reason] ?? ENDINGS.lost);
  }

  /**
   * @param {{width: number, height: number, loaded: boolean, at?: [number, number]}} frame
   * @param {Bytes} jpeg
   */
  async #draw({ width, height, loaded, at }, jpeg) {
    const picture = await decode(jpeg);
    if (this.#watching.signal.aborted) return picture.close();
    const canvas = this.#canvas;
    const [wide, high] = "displayWidth" in picture ? [picture.displayWidth, picture.displayHeight] : [picture.width, picture.height];
    if (!at && (canvas.width !== wide || canvas.height !== high)) Object.assign(canvas, { width: wide, height: high });
    Object.assign(canvas.style, { width: `${Number(width)}px`, height: `${Number(height)}px` });
    canvas.getContext("2d", { alpha: false })?.drawImage(picture, ...(at ?? [0, 0]));
    picture.close();
    this.#element.dataset.frames = String(++this.#frames);
    this.#link?.send({ type: "drawn" });
    if (loaded) this.#host.loaded();
    this.#starting?.resolve(null);
    this.#starting = null;
  }

  /** @param {{position: number, bookmark: string}} move */
  #moved({ position, bookmark }) {
    const steps = position - this.#position;
    if (steps < 0) return history.go(steps);
    this.#position = position;
    this.#host.record({ url: this.#url, state: { position, bookmark } }, steps === 0, [0, 0]);
  }

  /** @param {{cursor?: string, editing?: boolean}} hint */
  #hinted({ cursor, editing }) {
    if (cursor !== undefined && /^[a-z-]+$/.test(cursor)) this.#canvas.style.cursor = cursor;
    // A phone shows its keyboard only while the remote page has a field to type in.
    if (editing !== undefined) this.#keyboard.inputMode = editing ? "text" : "none";
  }

  /** @param {string} message */
  #end(message) {
    const starting = this.#starting;
    this.#starting = null;
    this.#stop();
    const button = make("button", { id: "reconnect", className: "main", textContent: "Reconnect" });
    button.addEventListener("click", () => this.#host.navigate({ url: this.#url, replace: true }));
    this.#element.replaceChildren(make("p", { role: "alert", textContent: message }), button);
    this.#element.className = "ended";
    document.body.dataset.state = "error";
    document.getElementById("status")?.replaceChildren();
    button.focus();
    starting?.reject(new Problem(message));
  }

  #stop() {
    this.#watching.abort();
    this.#link?.close();
    this.#starting?.resolve(null);
    this.#canvas.width = this.#canvas.height = 0;
    this.#keyboard.value = "";
  }

  /** @returns {Promise<undefined>} */
  async leave() {
    this.close();
  }

  close() {
    this.#stop();
    this.#element.remove();
  }
}
