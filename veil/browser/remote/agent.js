// Runs at the publisher, in each document of the remote browser, in a world that the site's
// scripts cannot see. It reports what a picture does not show.

/* global ORIGINS, veilAgent */
import { installPickers } from "./picker.js";

const UNPAINTED_MS = 300;
const UNTYPED = /^(button|checkbox|color|file|image|radio|range|reset|submit)$/;

/** @type {Record<string, string>} */
const told = {};

/** @type {(topic: string, detail: unknown) => void} */
function tellOfChange(topic, detail) {
  if (told[topic] !== String(detail)) veilAgent(`${topic} ${(told[topic] = String(detail))}`);
}

/** @param {unknown} node */
const takesText = (node) =>
  node instanceof HTMLInputElement
    ? !UNTYPED.test(node.type)
    : node instanceof HTMLTextAreaElement || (node instanceof HTMLElement && node.isContentEditable);

/** @param {Event} event */
function hovered(event) {
  const [node] = event.composedPath();
  if (!(node instanceof Element)) return;
  // The keyword alone: the address of a cursor's image is the site's text.
  const keyword = /[a-z-]+$/.exec(getComputedStyle(node).cursor)?.[0];
  tellOfChange("cursor", keyword === "auto" && takesText(node) ? "text" : keyword);
}

/** @param {any} event */
function navigating(event) {
  const url = new URL(event.destination.url);
  if (ORIGINS.includes(url.origin) || url.protocol === "about:" || !event.cancelable) return;
  event.preventDefault();
  if (window === top || !/^https?:$/.test(url.protocol)) veilAgent(`outside ${url}`);
}

function reportLoading() {
  const painted = new Promise((resolve) => {
    new PerformanceObserver(resolve).observe({ type: "paint", buffered: true });
    addEventListener("load", () => setTimeout(resolve, UNPAINTED_MS));
  });
  addEventListener("pageshow", () => painted.then(() => veilAgent("loaded page")));
}

addEventListener("mouseover", hovered, true);
addEventListener("focusin", (event) => tellOfChange("editing", takesText(event.composedPath()[0])), true);
addEventListener("focusout", () => tellOfChange("editing", false), true);
/** @param {Event} event */
function pasted(event) {
  // All visitors share this browser's clipboard. A visitor's own pasting comes as a script's event.
  if (!event.isTrusted) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
addEventListener("paste", pasted, true);
/** @type {any} */ (window).navigation?.addEventListener("navigate", navigating);
if (window === top && location.protocol !== "about:") reportLoading();
installPickers();
