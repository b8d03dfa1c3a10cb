// Frames inside a page. Each is a sandboxed `srcdoc` with this same runtime and its own port, since
// a real `src` would be written to the browser's session file.

/* global RUNTIME */
import { PERMISSIONS, SANDBOX, blankPage } from "../shared/frames.js";
import { context, define, isLocal, tryResolve } from "./context.js";
import { announceFrames } from "./kin.js";
import { getReal, setReal, track, withoutRewriting } from "./native.js";
import { nativeFetch } from "./network.js";

/**
 * @typedef {object} Frame
 * @property {number} id
 * @property {HTMLIFrameElement} element
 * @property {string} origin
 * @property {string} shown the attributes that it was opened for
 * @property {(() => void) | null} onLoaded set while it is loading
 * @property {Promise<unknown>} [loading]
 * @property {(() => void) | null} onBlank gives its runtime a port
 * @property {(answers: Answer[]) => void} [restart]
 */

const LONGEST_LOAD_MS = 10_000;

/** @type {Map<number, Frame>} */
const frames = new Map();

/** @param {(frame: Frame) => boolean} test */
function findFrame(test) {
  for (const frame of frames.values()) if (test(frame)) return frame;
}

/** @param {unknown} view */
export const frameOf = (view) =>
  view ? findFrame(({ element }) => element.contentWindow === view) : undefined;

/** @param {string} name */
export const frameNamed = (name) =>
  findFrame(({ element }) => element.isConnected && getReal(element, "data-veil-name") === name);

/**
 * Load what the element's attributes name, unless it shows that already.
 * @param {HTMLIFrameElement} element
 */
export async function syncFrame(element) {
  const [src, srcdoc] = [getReal(element, "data-veil-src"), getReal(element, "data-veil-srcdoc")];
  const shown = JSON.stringify([src, srcdoc]);
  let frame = findFrame((candidate) => candidate.element === element);
  if (!element.isConnected || element.ownerDocument !== document || frame?.shown === shown) return;
  if (src?.includes("{{")) return;
  frame ??= { id: Math.random(), element, origin: "null", shown, onLoaded: null, onBlank: null };
  frame.shown = shown;
  frames.set(frame.id, frame);
  if (srcdoc !== null) {
    open(frame, context.base(), srcdoc);
  } else if (src && /^\s*(data|blob):/i.test(src)) {
    open(frame, context.base(), await (await nativeFetch(src)).text());
  } else if (src && !isLocal(src) && !/^\s*javascript:/i.test(src)) {
    open(frame, tryResolve(src)?.href ?? "about:invalid");
  }
}

/**
 * What the page's own `sandbox` attribute allows. Ours takes its place, so it is kept beside it.
 * @param {HTMLIFrameElement} element
 */
function ownSandbox(element) {
  const real = getReal(element, "sandbox");
  const kept = real === SANDBOX ? getReal(element, "data-veil-sandbox") : null;
  const own = kept ?? real ?? "allow-same-origin allow-scripts";
  setReal(element, "data-veil-sandbox", own);
  return own.toLowerCase().split(/\s+/);
}

/**
 * @param {Frame} frame
 * @param {string} url
 * @param {string} [markup]
 * @param {Answer[]} [answers]
 */
function open(frame, url, markup, answers) {
  const { element, id } = frame;
  frame.restart = (given) => open(frame, url, markup, given);
  const allowed = ownSandbox(element);
  const opaque = !allowed.includes("allow-same-origin");
  const scriptless = !allowed.includes("allow-scripts") || (context.strict && markup !== undefined);
  frame.origin = opaque ? "null" : markup === undefined ? new URL(url).origin : context.url.origin;
  frame.onLoaded?.();
  frame.loading = new Promise((resolve) => {
    frame.onLoaded = () => resolve(null);
    // A frame that is taken out meanwhile never reports.
    setTimeout(resolve, LONGEST_LOAD_MS);
  });
  track(frame.loading);
  frame.onBlank = () => {
    const { port1, port2 } = new MessageChannel();
    const [name, popup] = [getReal(element, "data-veil-name") ?? "", getReal(element, "data-veil-popup") !== null];
    announce();
    context.channel.tell("frame", { id, port: port1, url, markup, name, opaque, scriptless, answers, popup }, [port1]);
    element.contentWindow?.postMessage("start", "*", [port2]);
  };
  // A frame that is put in anew adds nothing to the browser's history.
  const place = document.createComment("");
  element.replaceWith(place);
  setReal(element, "sandbox", SANDBOX);
  setReal(element, "allow", PERMISSIONS);
  setReal(element, "loading", null);
  withoutRewriting(() => setReal(element, "srcdoc", blankPage(RUNTIME)));
  place.replaceWith(element);
  // The frame's real name is empty, so the browser does not find it by that.
  const name = getReal(element, "data-veil-name");
  if (name && !Object.hasOwn(window, name) && !(name in EventTarget.prototype)) {
    const set = (/** @type {unknown} */ value) => define(window, name, value);
    Object.defineProperty(window, name, { get: () => frameNamed(name)?.element.contentWindow ?? undefined, set, configurable: true });
  }
}

function announce() {
  announceFrames((view) => {
    const frame = frameOf(view);
    return frame && { id: frame.id, origin: frame.origin, name: getReal(frame.element, "data-veil-name") };
  });
}

/** Send one of the site's frames elsewhere, whichever frame holds it. @type {(id: number, url: URL) => void} */
export function sendFrame(id, url) {
  if (frames.has(id)) moveFrame({ id, url: url.href });
  else context.channel.tell("announce", { move: { id, url: url.href } });
}

/** @param {{id: number, url: string}} move */
export function moveFrame({ id, url }) {
  const frame = frames.get(id);
  if (frame?.element.isConnected) open(frame, url);
}

/** @param {{id: number, answers: Answer[]}} restart */
export const restartFrame = ({ id, answers }) => frames.get(id)?.restart?.(answers);

/** @param {number} id */
export function frameLoaded(id) {
  const frame = frames.get(id);
  if (!frame) return;
  frame.onLoaded?.();
  frame.onLoaded = null;
  announce();
  frame.element.dispatchEvent(new Event("load"));
}

/**
 * Hide the loading of the blank page from scripts.
 * @param {Document | ShadowRoot} root
 */
export function watchFrames(root) {
  /** @param {Event} event */
  const loaded = (event) => {
    const element = event.target;
    if (!event.isTrusted || !(element instanceof HTMLIFrameElement)) return;
    const named = ["data-veil-src", "data-veil-srcdoc"].some((name) => getReal(element, name));
    if (named) event.stopImmediatePropagation();
  };
  root.addEventListener("load", loaded, true);
}

/** A frame's runtime announces itself each time it starts, as it does when its element is moved. */
export function answerFrames() {
  /** @param {MessageEvent} event */
  const answer = (event) => {
    if (event.data !== "veil:blank") return;
    event.stopImmediatePropagation();
    frameOf(event.source)?.onBlank?.();
  };
  addEventListener("message", answer, true);
}

export const framesOnTheirWay = () => [...frames.values()].filter((frame) => frame.onLoaded).map((frame) => frame.loading);
