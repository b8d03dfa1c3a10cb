// Give an element the file that it names, as soon as the shell has delivered it.

import { chooseCandidate, imageWithRivals } from "./candidates.js";
import { NOWHERE, isLocal, reportBlocked, tryResolve, wrapMethod, wrapProperty } from "./context.js";
import { PLAYLIST, streamAddress } from "./media.js";
import { getReal, setReal, track } from "./native.js";
import { declareCycles } from "./network.js";
import { addressOf, obtain, spriteAddress } from "./resources.js";

const LAZY_MARGIN = "1250px";
const POLL_MS = 8;

/** @typedef {{done: boolean, work?: Promise<unknown>}} Filling */
/** @type {WeakMap<Element, Map<string, Filling>>} */
const fillings = new WeakMap();
/** Scripts get their addresses in the order in which they asked. @type {Promise<unknown>} */
let lastScript = Promise.resolve();

/**
 * The latest request for each of an element's attributes.
 * @param {Element} element
 */
export function pendingOn(element) {
  const pending = fillings.get(element) ?? new Map();
  fillings.set(element, pending);
  return pending;
}

/** @param {Element} element */
const waitingOn = (element) => [...(fillings.get(element)?.values() ?? [])].filter(({ done }) => !done);

export const imagesOnTheirWay = () =>
  [...document.images]
    .filter((image) => image.loading !== "lazy" && !image.complete)
    .map(async (image) => {
      await Promise.all(waitingOn(image).map(({ work }) => work));
      // By asking, since an image that a script changes meanwhile may have no event.
      do await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      while (!image.complete && image.isConnected && image.loading !== "lazy");
    });

/**
 * The real value for an attribute, if all of its files are at hand.
 * @param {string} name
 * @param {string} value
 * @param {string | null} [absentAs]
 */
export function realValue(name, value, absentAs = null) {
  const url = name === "srcset" ? null : tryResolve(value);
  return isLocal(value) && url ? value : ((url && addressOf(url)) ?? absentAs);
}

/** @type {Set<Element>} */
const responsive = new Set();

/**
 * Give an image with several candidates the one that it needs now.
 * @param {Element} image
 */
function fillResponsive(image) {
  /** @type {Filling} */
  const filling = { done: false };
  const isLazy = () => getReal(image, "loading") === "lazy";
  const isCurrent = () => pendingOn(image).get("srcset") === filling;
  const work = async () => {
    await null;
    if (isLazy() && image.isConnected) await nearViewport(image);
    const chosen = isCurrent() ? chooseCandidate(image) : undefined;
    if (chosen && !isLocal(chosen.reference)) await obtain(tryResolve(chosen.reference) ?? "");
    filling.done = true;
    if (!chosen || !isCurrent()) return;
    const real = `${realValue("src", chosen.reference, NOWHERE)} ${chosen.density}x`;
    for (const element of [image, ...(chosen.owner.closest("picture")?.children ?? [])]) {
      const wanted = element === chosen.owner ? real : null;
      if (getReal(element, "srcset") !== wanted) setReal(element, "srcset", wanted);
    }
  };
  responsive.add(image);
  pendingOn(image).set("srcset", filling).set("src", filling);
  filling.work = work();
  if (!isLazy()) track(filling.work);
}

export function watchViewport() {
  let timer = 0;
  const refill = () => responsive.forEach((image) => (image.isConnected ? fillResponsive(image) : responsive.delete(image)));
  const changed = () => (clearTimeout(timer), (timer = setTimeout(refill, 100)));
  addEventListener("resize", changed);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changed);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 */
export function fill(element, name, value) {
  /** @type {Filling} */
  const filling = { done: true };
  pendingOn(element).set(name, filling);
  // A template's own text, which its engine will replace.
  if (value.includes("{{")) return setReal(element, name, null);
  const image = imageWithRivals(element);
  if (image || name === "srcset") {
    if (!isLocal(getReal(element, name) ?? "") && !/^blob:/.test(getReal(element, name) ?? "")) setReal(element, name, null);
    return image ? fillResponsive(image) : void pendingOn(element).delete(name);
  }
  const ready = element.localName === "img" ? realValue(name, value) : null;
  if (ready !== null) return setReal(element, name, ready);
  if (!isLocal(getReal(element, name) ?? "") && !/^blob:/.test(getReal(element, name) ?? "")) {
    setReal(element, name, null);
  }
  filling.done = false;
  const current = () => pendingOn(element).get(name) === filling;
  const previous = element.localName === "script" ? lastScript : null;
  filling.work = deliver(element, name, value, previous).then((apply) => {
    filling.done = true;
    if (current()) apply();
  });
  if (previous) lastScript = filling.work;
  const optional = /^(audio|video|source)$/.test(element.localName) && name === "src";
  if (!optional && getReal(element, "loading") !== "lazy") track(filling.work);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 * @param {Promise<unknown> | null} previous
 * @returns {Promise<() => void>} what to do once the files are here
 */
async function deliver(element, name, value, previous) {
  // The script may not have set the element's other attributes yet.
  await null;
  const tag = element.localName;
  if (!isWanted(element, name)) return () => {};
  if (getReal(element, "loading") === "lazy" && element.isConnected) await nearViewport(element);
  if (imageWithRivals(element)) return () => fill(element, name, value);
  const url = tryResolve(value) ?? value;
  const resource = isLocal(value) ? undefined : await obtain(url);
  await previous;
  const player = tag === "source" ? element.parentNode : element;
  const stream = resource?.type === PLAYLIST && player instanceof HTMLMediaElement && (await streamAddress(player, resource, tryResolve(value)?.hash ?? ""));
  if (tag === "use" && resource) return () => setReal(element, "href", `${spriteAddress(resource)}${tryResolve(value)?.hash}`);
  if (tag === "object" || tag === "embed") return () => resource && replacePlugin(element, resource, value);
  if (tag === "link" && !/stylesheet/i.test(getReal(element, "rel") ?? "")) {
    return () => element.dispatchEvent(new Event(resource ? "load" : "error"));
  }
  return () => {
    const real = (stream && stream()) || realValue(name, value, NOWHERE);
    declareCycles(url);
    if (real !== getReal(element, name)) setReal(element, name, real);
    if (tag === "source" && player instanceof HTMLMediaElement) player.load();
  };
}

/**
 * Whether a browser would fetch this at all.
 * @param {Element} element
 * @param {string} name
 */
function isWanted(element, name) {
  if (element.localName === "link") return /stylesheet|preload/i.test(getReal(element, "rel") ?? "");
  const media = element.parentNode;
  if (element.localName !== "source" || name !== "src" || !(media instanceof HTMLMediaElement)) return true;
  const sources = [...media.querySelectorAll("source")];
  return sources.find(({ type }) => !type || media.canPlayType(type)) === element;
}

/** @param {Element} element */
function nearViewport(element) {
  return new Promise((resolve) => {
    const observer = new IntersectionObserver(
      (entries) => entries.some((entry) => entry.isIntersecting) && resolve(observer.disconnect()),
      { root: document, rootMargin: LAZY_MARGIN },
    );
    observer.observe(element);
  });
}

/**
 * A sandbox allows no `<object>` or `<embed>`, but an image or a frame can show most of them.
 * @param {Element} element
 * @param {Resource} resource
 * @param {string} value
 */
function replacePlugin(element, resource, value) {
  const tag = resource.type.startsWith("image/") ? "img" : /^(text\/html|application\/pdf)$/.test(resource.type) ? "iframe" : null;
  if (!tag) return reportBlocked(resource.url, "only images and pages can be embedded");
  const replacement = document.createElement(tag);
  for (const name of ["id", "class", "style", "width", "height", "title"]) {
    setReal(replacement, name, getReal(element, name));
  }
  if (tag === "iframe") setReal(replacement, "frameborder", "0");
  replacement.src = value;
  element.replaceWith(replacement);
}

export function installElements() {
  wrapProperty(HTMLImageElement.prototype, "complete", {
    get: (image, original) => !waitingOn(image).length && original(),
  });
  /** @type {Parameters<typeof wrapMethod>[2]} */
  const onceFilled = (original, element) => {
    const waiting = [element, ...element.children].flatMap(waitingOn).map(({ work }) => work);
    return waiting.length ? Promise.all(waiting).then(() => original.call(element)) : original.call(element);
  };
  wrapMethod(HTMLImageElement.prototype, "decode", onceFilled);
  wrapMethod(HTMLMediaElement.prototype, "play", onceFilled);
}
