// Give an element the file that it names, as soon as the shell has delivered it.

import { NOWHERE, isLocal, reportBlocked, tryResolve, wrapMethod, wrapProperty } from "./context.js";
import { getReal, setReal, track, withoutRewriting } from "./native.js";
import { declareCycles } from "./network.js";
import { addressOf, obtain, textOf } from "./resources.js";

const CANDIDATE = /([^\s,]\S*?)(?:,+(?=\s|$)|(?=\s|$)((?:\([^)]*\)|[^,])*))/g;
const LAZY_MARGIN = "1250px";

/** @typedef {{done: boolean, work?: Promise<unknown>}} Filling */
/** @type {WeakMap<Element, Map<string, Filling>>} */
const fillings = new WeakMap();
/** Scripts get their addresses in the order in which they asked. @type {Promise<unknown>} */
let lastScript = Promise.resolve();
/** @type {Set<string>} */
const sprites = new Set();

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

/** @param {string} value */
const candidatesOf = (value) => [...value.matchAll(CANDIDATE)].map(([, url, size]) => [url, size ?? ""]);

/**
 * The real value for an attribute, if all of its files are at hand.
 * @param {string} name
 * @param {string} value
 * @param {string | null} [absentAs]
 */
export function realValue(name, value, absentAs = null) {
  /** @param {string} reference */
  const real = (reference) => {
    const url = tryResolve(reference);
    return isLocal(reference) ? reference : ((url && addressOf(url)) ?? absentAs);
  };
  if (name !== "srcset") return real(value);
  const candidates = candidatesOf(value).map(([reference, size]) => [real(reference), size]);
  if (candidates.some(([address]) => address === null)) return null;
  return candidates.map((candidate) => candidate.join(" ")).join(", ");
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
  const references = name === "srcset" ? candidatesOf(value).map(([url]) => url) : [value];
  const urls = references.filter((reference) => !isLocal(reference)).map((url) => tryResolve(url) ?? url);
  const [resource] = await Promise.all(urls.map((url) => obtain(url)));
  await previous;
  if (tag === "use" && resource) return () => useSprite(element, resource, value);
  if (tag === "object" || tag === "embed") return () => resource && replacePlugin(element, resource, value);
  if (tag === "link" && !/stylesheet/i.test(getReal(element, "rel") ?? "")) {
    return () => element.dispatchEvent(new Event(resource ? "load" : "error"));
  }
  return () => {
    const real = realValue(name, value, NOWHERE);
    declareCycles(urls[0]);
    if (real !== getReal(element, name)) setReal(element, name, real);
    if (tag === "source" && element.parentNode instanceof HTMLMediaElement) element.parentNode.load();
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
 * `<use>` reaches only into its own origin, so the drawing is copied into the page.
 * @param {Element} element
 * @param {Resource} resource
 * @param {string} value
 */
function useSprite(element, resource, value) {
  if (!sprites.has(resource.url)) {
    sprites.add(resource.url);
    const parse = () => new DOMParser().parseFromString(textOf(resource), "image/svg+xml");
    const drawing = withoutRewriting(parse).documentElement;
    setReal(drawing, "style", "position:absolute;width:0;height:0;overflow:hidden");
    setReal(drawing, "aria-hidden", "true");
    document.documentElement.append(drawing);
  }
  setReal(element, "href", tryResolve(value)?.hash ?? "");
}

/**
 * A sandbox allows no `<object>` or `<embed>`, but an image or a frame can show most of them.
 * @param {Element} element
 * @param {Resource} resource
 * @param {string} value
 */
function replacePlugin(element, resource, value) {
  const tag = resource.type.startsWith("image/") ? "img" : resource.type === "text/html" ? "iframe" : null;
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
