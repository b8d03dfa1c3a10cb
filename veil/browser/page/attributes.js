// Attributes that hold addresses. What a script writes goes to a `data-veil-` twin and is read back
// from there; the real attribute gets what the browser may see. `compiler/markup.py` does the same
// to a page's own markup.

import { NOWHERE, context, isLocal, reportBlocked, tryResolve, wrapMethod, wrapProperty } from "./context.js";
import { fill, pendingOn } from "./elements.js";
import { syncFrame } from "./frames.js";
import { URL_PARTS } from "./location.js";
import { getReal, setReal } from "./native.js";

/** @typedef {"resource" | "link" | "frame" | "hidden"} Kind */
/** @type {Record<string, Kind>} */
const SVG_RESOURCE = { href: "resource", "xlink:href": "resource" };
/** @type {Map<string, Record<string, Kind>>} */
export const KINDS = new Map(
  Object.entries(/** @type {Record<string, Record<string, Kind>>} */ ({
    a: { href: "link", "xlink:href": "link", ping: "hidden" },
    area: { href: "link", ping: "hidden" },
    audio: { src: "resource" },
    base: { href: "hidden" },
    button: { formaction: "hidden" },
    embed: { src: "resource", name: "hidden" },
    feimage: SVG_RESOURCE,
    form: { action: "hidden" },
    frame: { src: "hidden", name: "hidden" },
    iframe: { src: "frame", srcdoc: "frame", name: "hidden" },
    image: SVG_RESOURCE,
    img: { src: "resource", srcset: "resource" },
    input: { src: "resource", formaction: "hidden" },
    link: { href: "resource", integrity: "hidden", imagesrcset: "hidden" },
    meta: { "http-equiv": "hidden" },
    object: { data: "resource", name: "hidden" },
    script: { src: "resource", integrity: "hidden" },
    source: { src: "resource", srcset: "resource" },
    track: { src: "resource" },
    use: SVG_RESOURCE,
    video: { src: "resource", poster: "resource" },
  })),
);
const PREFIX = "data-veil-";
const RUN_SCRIPTS = ":not([nomodule]):is(:not([type]), [type$=script i]), [type=module i]";
const XLINK = "http://www.w3.org/1999/xlink";

/** @param {string} name */
export const twinOf = (name) => PREFIX + name.replace("xlink:", "");

/** @param {string} reference */
export const hasScheme = (reference) => /^[\0- ]*[a-z][a-z\d+.\t\n\r-]*:/i.test(reference);

/**
 * @param {string} tag
 * @param {string} name
 */
export function kindOf(tag, name) {
  const kinds = KINDS.get(tag.toLowerCase());
  return kinds && Object.hasOwn(kinds, name) ? kinds[name] : undefined;
}

/**
 * The attribute as the page wrote it.
 * @param {Element} element
 * @param {string} name
 */
export function written(element, name) {
  const kind = kindOf(element.localName, name);
  const twin = getReal(element, twinOf(name));
  return kind === "frame" || element.localName === "base" ? twin : (twin ?? getReal(element, name));
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string | null} value
 */
export function bind(element, name, value) {
  const kind = kindOf(element.localName, name);
  const harmless =
    value === null ||
    (kind === "link" && !hasScheme(value)) ||
    (kind === "resource" && name !== "srcset" && isLocal(value));
  pendingOn(element).delete(name);
  setReal(element, twinOf(name), harmless ? null : value);
  // SVG takes a plain `href`, which needs no namespace.
  const real = name === "xlink:href" ? "href" : name;
  if (real !== name) element.removeAttributeNS(XLINK, "href");
  if (kind === "link") setReal(element, "data-veil-code", null);
  if (kind === "frame") queueMicrotask(() => syncFrame(/** @type {HTMLIFrameElement} */ (element)));
  else if (element.localName === "base") setReal(element, real, "about:blank");
  else if (harmless) setReal(element, real, value);
  else if (kind === "link") setReal(element, real, "about:blank");
  else if (kind === "resource") fill(element, real, value);
  else setReal(element, real, null);
}

/**
 * Deal with whatever reached an element without passing through `bind`.
 * @param {Element} element
 */
export function syncAttributes(element) {
  const tag = element.localName.toLowerCase();
  for (const [name, kind] of Object.entries(KINDS.get(tag) ?? {})) {
    const [real, twin] = [getReal(element, name), getReal(element, twinOf(name))];
    if (kind === "frame") {
      const stray = real !== null && (name === "src" || !real.includes("function RUNTIME"));
      if (stray) bind(element, name, real);
      if (stray && name === "src") setReal(element, name, null);
      syncFrame(/** @type {HTMLIFrameElement} */ (element));
    } else if (real !== null && kind === "hidden") {
      if (real !== "about:blank") bind(element, name, real);
    } else if (real !== null && !isLocal(real) && !/^(blob|data):/.test(real)) {
      if (kind === "resource" || hasScheme(real)) bind(element, name, real);
    } else if (kind === "resource" && twin !== null && name !== "xlink:href") {
      const filled = real ?? getReal(element, "xlink:href");
      const unfilled = filled === null || filled === NOWHERE;
      if (!unfilled || pendingOn(element).has(name)) continue;
      // A script runs only once, so one that the page was written without is not worth a request.
      if (tag !== "script" || filled === null) fill(element, name, twin);
      else if (element.matches(RUN_SCRIPTS)) reportBlocked(tryResolve(twin) ?? twin, "missing");
    }
  }
}

/**
 * The name that `bind` knows this attribute by, if it is one of ours. Template engines that walk an
 * element's attributes write to the twin.
 * @param {Element} element
 * @param {unknown} given
 */
function bound(element, given) {
  if (!KINDS.has(element.localName) && element.localName !== "feImage") return null;
  const name = String(given).toLowerCase().replace(PREFIX, "");
  return kindOf(element.localName, name) ? name : null;
}

function wrapAttributeMethods() {
  const { prototype } = Element;
  /** @type {Record<string, (element: Element, name: string, value: unknown) => unknown>} */
  const actions = {
    getAttribute: written,
    hasAttribute: (element, name) => written(element, name) !== null,
    setAttribute: (element, name, value) => bind(element, name, String(value)),
    removeAttribute: (element, name) => bind(element, name, null),
  };
  for (const [method, act] of Object.entries(actions)) {
    wrapMethod(prototype, method, (original, element, args) => {
      const name = bound(element, args[0]);
      return name ? act(element, name, args[1]) : original.apply(element, args);
    });
    if (method === "removeAttribute") continue;
    wrapMethod(prototype, `${method}NS`, (original, element, args) => {
      const name = bound(element, args[1]);
      return name ? act(element, name, args[2]) : original.apply(element, args);
    });
  }
}

/** @param {Element} element */
const addressOn = (element, name = "href") => {
  const value = written(element, name);
  const base = element.localName === "base" ? context.url.href : undefined;
  // Parsing a whole picture would be slow.
  return value === null || (name !== "href" && /^(blob|data):[^#]*$/.test(value)) ? null : tryResolve(value, base);
};

function wrapProperties() {
  /** @type {Record<string, string>} */
  const spelling = { formaction: "formAction", imagesrcset: "imageSrcset", "http-equiv": "httpEquiv" };
  const addresses = ["src", "href", "poster", "data", "action", "formaction"];
  for (const [tag, kinds] of KINDS) {
    const made = tag === "audio" || tag === "video" ? null : document.createElement(tag);
    for (const name of Object.keys(kinds)) {
      const media = name === "src" ? HTMLMediaElement : HTMLVideoElement;
      const owner = made ? Object.getPrototypeOf(made) : media.prototype;
      wrapProperty(owner, spelling[name] ?? name, {
        get(element) {
          const url = addresses.includes(name) ? addressOn(element, name) : null;
          return url?.href ?? written(element, name) ?? (/action/.test(name) || tag === "base" ? context.url.href : "");
        },
        set: (element, value) => bind(element, name, String(value)),
      });
    }
  }
  for (const { prototype } of [HTMLAnchorElement, HTMLAreaElement]) {
    for (const part of [...URL_PARTS, "origin", "username", "password"]) {
      wrapProperty(prototype, part, {
        get: (link) => Reflect.get(addressOn(link) ?? {}, part) ?? (part === "protocol" ? ":" : ""),
        set(link, value) {
          const url = addressOn(link);
          if (url && Reflect.set(url, part, value)) bind(link, "href", url.href);
        },
      });
    }
    wrapMethod(prototype, "toString", (_, link) => link.href);
  }
}

export function installAttributes() {
  wrapAttributeMethods();
  wrapProperties();
  window.Audio = new Proxy(Audio, {
    construct: (Native, [src]) => Object.assign(new Native(), src === undefined ? {} : { src }),
  });
}
