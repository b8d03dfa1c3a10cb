// Which of an image's candidates a browser would fetch. Left to the browser, each would have to be
// delivered first, and it would then take the largest.

import { getReal } from "./native.js";

const CANDIDATE = /([^ \t\n\f\r,][^ \t\n\f\r]*?)(?:,+(?![^ \t\n\f\r])|(?![^ \t\n\f\r])((?:\([^)]*\)?|[^,])*))/g;
// A width, perhaps with a height, or else a density. A candidate with any other is left out.
const DESCRIPTORS = /^ ?(?:(?:0*[1-9]\d*h )?(0*[1-9]\d*)w|(0*[1-9]\d*)w 0*[1-9]\d*h|((?:-(?=0x))?\d*\.?\d+(?:[eE][+-]?\d+)?)x)? ?$/;
const SIZE = /^\s*(?:([^]*\))\s+)?([a-z]+\([^]*\)|[^\s()]+)\s*$/i;
const DRAWN_TYPES = /^\s*image\/(a?png|avif|gif|jpe?g|svg\+xml|webp|bmp|x-icon)/i;

/** @typedef {{owner: Element, reference: string, density: number}} Candidate */

/** @type {(element: Element, name: string) => string | null} */
const written = (element, name) => getReal(element, `data-veil-${name}`);

/** @param {Element} element an image, or a source that stands before one */
export function imageWithRivals(element) {
  const inPicture = element.parentElement?.localName === "picture";
  if (element.localName === "source") return inPicture ? element.parentElement?.querySelector("img") : null;
  return element.localName === "img" && (inPicture || written(element, "srcset")) ? element : null;
}

/**
 * A media query can compare any length with the window's width, and nothing enters the page.
 * @param {string} length
 */
function pixels(length) {
  let [low, high] = [0, 16384];
  while (high - low > 0.25) {
    const guess = (low + high) / 2;
    if (matchMedia(`(min-width: calc(100vw + ${length} - ${guess}px))`).matches) high = guess;
    else low = guess;
  }
  return Math.round(high);
}

/** @type {(owner: Element, image: Element) => number} */
function slotWidth(owner, image) {
  for (const size of (getReal(owner, "sizes") ?? "").match(/(?:\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|[^,])+/g) ?? []) {
    const [, condition, length] = SIZE.exec(size) ?? [];
    if (length === "auto" && getReal(image, "loading") === "lazy" && image.clientWidth) return image.clientWidth;
    const isLength = length && !length.includes("%") && CSS.supports("margin-left", length) && length !== "auto";
    if (isLength && (!condition || matchMedia(condition).matches)) return pixels(length);
  }
  return innerWidth;
}

/** @param {Element} owner */
const listedOn = (owner) =>
  [...(written(owner, "srcset") ?? "").matchAll(CANDIDATE)].flatMap(([, reference, descriptors = ""]) => {
    const found = DESCRIPTORS.exec(descriptors.replace(/[ \t\n\f\r]+/g, " "));
    return found ? { reference, width: Number(found[1] ?? found[2]), density: Number(found[3] ?? 1) } : [];
  });

/**
 * @param {Element} image
 * @returns {Candidate | undefined}
 */
export function chooseCandidate(image) {
  const siblings = image.parentElement?.localName === "picture" ? [...image.parentElement.children] : [image];
  const fits = (/** @type {Element} */ source) =>
    source.localName === "source" &&
    listedOn(source).length &&
    DRAWN_TYPES.test(getReal(source, "type")?.trim() || "image/png") &&
    matchMedia(getReal(source, "media") ?? "").matches;
  const owner = siblings.slice(0, siblings.indexOf(image)).find(fits) ?? image;
  const listed = listedOn(owner);
  const byWidth = listed.some(({ width }) => width);
  const slot = byWidth ? Math.max(1, slotWidth(owner, image)) : 1;
  const candidates = listed.map(({ reference, width, density }) => ({ owner, reference, density: width ? width / slot : density }));
  const plain = written(image, "src") ?? getReal(image, "src");
  if (owner === image && plain && !byWidth) candidates.push({ owner, reference: plain, density: 1 });
  candidates.sort((a, b) => a.density - b.density);
  const enough = Math.min(devicePixelRatio, candidates.at(-1)?.density ?? 0);
  return candidates.find(({ density }) => density >= enough);
}
