// Old pages rely on quirks mode, which Chromium never gives a `srcdoc` frame. These are the quirks
// that move most of a page. They come only with a site that has such a page, and run once it is parsed.

/* global PAGE */
const { addOwnRule, setReal } = PAGE;
const SPACED = ":is(p, h1, h2, h3, h4, h5, h6, ul, ol, dl, blockquote, pre)";
// In a layer, so that any rule of the page wins.
const RULES = `@layer {
  table { font-size: medium; font-style: normal; font-variant: normal; font-weight: normal;
    line-height: normal; white-space: normal; text-align: start }
  form { margin-bottom: 1em }
  [data-veil-first] { margin-top: 0 }
  [data-veil-last] { margin-bottom: 0 }
}`;
const NO_GAP_UNDER_IMAGES = `@layer {
  :is(td, td > a:only-child) > img:only-child:not([align]) { vertical-align: top }
}`;

/** @param {string} doctype as the page spells it, or empty */
function emulateQuirks(doctype) {
  if (document.compatMode === "BackCompat") return;
  const quirky = new DOMParser().parseFromString(doctype, "text/html").compatMode === "BackCompat";
  if (quirky || /transitional|frameset/i.test(doctype)) addOwnRule(NO_GAP_UNDER_IMAGES);
  if (!quirky) return;
  addOwnRule(RULES);
  collapseMargins();
  fillHeights();
}

/** A body or a cell swallows the default margins at its edges. */
function collapseMargins() {
  const isBlank = (/** @type {Node | null} */ node) => !node?.textContent?.trim();
  for (const element of document.querySelectorAll(`:is(body, td, th) > ${SPACED}`)) {
    if (!element.previousElementSibling && isBlank(element.previousSibling)) setReal(element, "data-veil-first", "");
    const inCell = element.parentElement !== document.body;
    if (inCell && !element.nextElementSibling && isBlank(element.nextSibling)) setReal(element, "data-veil-last", "");
  }
}

/** A height in percent looks past ancestors that have none, as far as the window. */
function fillHeights() {
  const { body } = document;
  if (!body?.computedStyleMap) return;
  const heightOf = (/** @type {Element} */ element) => String(element.computedStyleMap().get("height"));
  const { marginTop, marginBottom } = getComputedStyle(body);
  /** @type {[Element, string][]} */
  const filling = [];
  for (const element of [body, ...body.querySelectorAll(":not(tr, td, th, svg *)")]) {
    const share = /^([\d.]+)%$/.exec(heightOf(element))?.[1];
    if (!share || /absolute|fixed/.test(getComputedStyle(element).position)) continue;
    let around = element.parentElement;
    while (around && heightOf(around) === "auto" && !around.matches("td, th")) around = around.parentElement;
    if (!around) filling.push([element, share]);
  }
  for (const [element, share] of filling) setReal(element, "data-veil-height", share);
  for (const share of new Set(filling.map(([, share]) => share))) {
    const height = `calc((100vh - ${marginTop} - ${marginBottom}) * ${share} / 100)`;
    addOwnRule(`[data-veil-height="${share}"] { height: ${height} !important }`);
  }
}

emulateQuirks(PAGE.doctype);
