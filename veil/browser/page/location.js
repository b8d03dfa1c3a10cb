// The address and the history that scripts see. The frame's real ones never change.

import { context, define, reportBlocked, resolve, tryResolve, withoutHash, wrapProperty } from "./context.js";
import { indirectEval } from "./late-code.js";

export const URL_PARTS = ["protocol", "host", "hostname", "port", "pathname", "search", "hash"];
const TARGET = "data-veil-target";
// What WebKit keeps of a tab's history, and what Chromium and Firefox do.
const MOST_ENTRIES = navigator.vendor.startsWith("Apple") ? 100 : 50;

/** @type {unknown} */
let state = null;
let length = 1;
let ahead = 0;

/** @returns {[number, number]} */
export const scrollPosition = () => [scrollX, scrollY];

/**
 * @param {URL} url
 * @param {unknown} newState
 * @param {boolean} replace
 */
function record(url, newState, replace) {
  state = structuredClone(newState ?? null);
  context.url = url;
  if (!replace) [length, ahead] = [Math.min(length - ahead + 1, MOST_ENTRIES), 0];
  context.channel.tell("record", { place: { url: url.href, state }, replace, from: scrollPosition() });
}

/**
 * Mark and scroll to what the hash names, or else to a remembered position.
 * @param {[number, number]} [position]
 */
export function showFragment(position) {
  const raw = context.url.hash.slice(1);
  let names = [raw];
  try {
    names = [raw, decodeURIComponent(raw)];
  } catch {
    // Then only the raw spelling can match.
  }
  const find = (/** @type {string} */ name) =>
    document.getElementById(name) ?? document.querySelector(`a[name="${CSS.escape(name)}"]`);
  const target = raw ? names.map(find).find(Boolean) : null;
  document.querySelector(`[${TARGET}]`)?.removeAttribute(TARGET);
  target?.setAttribute(TARGET, "");
  if (position) {
    scrollTo({ left: position[0], top: position[1], behavior: "instant" });
  } else if (target) {
    for (let around = target.parentElement; around; around = around.parentElement) {
      if (around instanceof HTMLDetailsElement && !target.closest("summary")) around.open = true;
    }
    target.scrollIntoView();
  } else if (context.url.href.endsWith("#") || raw === "top") {
    scrollTo(0, 0);
  }
  return target;
}

/** @param {string} oldURL */
function announce(oldURL) {
  const newURL = context.url.href;
  dispatchEvent(new PopStateEvent("popstate", { state }));
  if (oldURL !== newURL && withoutHash(oldURL) === withoutHash(newURL)) {
    setTimeout(() => dispatchEvent(new HashChangeEvent("hashchange", { oldURL, newURL })));
  }
}

/** So that Tab goes on from there, as after a real jump. @param {HTMLElement} target */
function moveFocusTo(target) {
  if (target.tabIndex >= 0 || target.hasAttribute("tabindex")) {
    target.focus({ preventScroll: true });
    return;
  }
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.blur();
  target.removeAttribute("tabindex");
}

/**
 * @param {unknown} reference
 * @param {Omit<Destination, "url">} [how]
 */
export function navigate(reference, how = {}) {
  const url = tryResolve(reference);
  if (!url) throw new DOMException("The address is not valid", "SyntaxError");
  const oldURL = context.url.href;
  const here = (how.target ?? "self") === "self" && !how.method;
  if (url.protocol === "javascript:") {
    if (!context.strict) indirectEval(decodeURIComponent(url.href.slice(url.protocol.length)));
  } else if (here && url.href.includes("#") && withoutHash(url) === withoutHash(oldURL)) {
    if (url.href !== oldURL) record(url, null, how.replace ?? false);
    const target = showFragment();
    if (target) moveFocusTo(/** @type {HTMLElement} */ (target));
    if (url.href !== oldURL) announce(oldURL);
  } else {
    // A redirect during loading takes the page's place, or Back would only bounce forward again.
    const redirect = document.readyState !== "complete" && !navigator.userActivation?.isActive;
    const replace = how.replace || (here && (redirect || url.href === oldURL));
    return context.channel.call("navigate", { ...how, replace, url: url.href, from: oldURL });
  }
}

/** @param {Place} place */
export function traverse(place) {
  const [oldURL, from] = [context.url.href, scrollPosition()];
  context.url = new URL(place.url);
  state = place.state ?? null;
  ahead = place.ahead ?? 0;
  showFragment(place.scroll);
  announce(oldURL);
  return from;
}

/** @param {(reference: unknown, replace: boolean) => void} go */
export function makeLocation(go) {
  const made = {
    get href() {
      return context.url.href;
    },
    set href(reference) {
      go(reference, false);
    },
    get origin() {
      return context.url.origin;
    },
    assign: (/** @type {unknown} */ reference) => go(reference, false),
    replace: (/** @type {unknown} */ reference) => go(reference, true),
    reload: () => context.channel.tell("navigate", { url: context.url.href, replace: true }),
    toString: () => context.url.href,
  };
  for (const part of URL_PARTS) {
    Object.defineProperty(made, part, {
      enumerable: true,
      get: () => Reflect.get(context.url, part),
      set(value) {
        const url = new URL(context.url);
        Reflect.set(url, part, part === "hash" ? String(value).replace(/^#?/, "#") : value);
        if (part !== "hash" || url.hash !== context.url.hash) go(url, false);
      },
    });
  }
  return Object.setPrototypeOf(made, Location.prototype);
}

export const virtualLocation = makeLocation((reference, replace) => void navigate(reference, { replace }));

const { stop, queueMicrotask } = window;
const { replaceState } = History.prototype;

/**
 * Code that the compiler never saw can assign to the real `location`. The cage would block that,
 * but Chromium would then save the address of its error page. So it is cancelled once it has begun.
 */
export function stopRealNavigations() {
  addEventListener("beforeunload", (event) => {
    if (!event.isTrusted) return;
    event.stopImmediatePropagation();
    queueMicrotask(() => stop());
    reportBlocked("location", "a script that was not compiled tried to leave the page");
  });
  // A change of the real hash cannot be cancelled, only taken back before it is saved.
  addEventListener("popstate", (event) => {
    const { hash, href } = location;
    if (!event.isTrusted || !hash) return;
    event.stopImmediatePropagation();
    replaceState.call(history, null, "", withoutHash(href));
    navigate(withoutHash(context.url) + hash);
  });
}

/**
 * WebKit loads no frame whose address two frames around it were made with, and all are
 * `about:srcdoc`. So there an inner frame starts again, with its depth as a query.
 * @returns {boolean} whether it does
 */
export function restartInnerFrame() {
  let depth = 0;
  for (let view = parent; view !== top; view = view.parent) depth++;
  if (depth < 2 || location.search || !navigator.vendor.startsWith("Apple")) return false;
  location.replace(`about:srcdoc?${depth}`);
  return true;
}

/** @param {Start} start */
export function installLocation(start) {
  state = start.state ?? null;
  length = start.historyLength;
  ahead = start.ahead ?? 0;
  /** @type {(replace: boolean) => (state: unknown, title: unknown, reference?: unknown) => void} */
  const change = (replace) => (newState, _title, reference) => {
    const url = reference == null ? context.url : resolve(reference);
    if (url.origin !== context.url.origin) {
      throw new DOMException("The address has another origin", "SecurityError");
    }
    record(url, newState, replace);
  };
  const go = (delta = 0) => (delta ? context.channel.tell("go", delta) : virtualLocation.reload());
  const methods = { pushState: change(false), replaceState: change(true), go };
  Object.assign(History.prototype, methods, { back: () => go(-1), forward: () => go(1) });
  wrapProperty(History.prototype, "state", { get: () => state });
  wrapProperty(History.prototype, "length", { get: () => length });

  /** @type {(value: () => string) => Parameters<typeof wrapProperty>[2]} */
  const ours = (value) => ({ get: (self, original) => (self === document ? value() : original()) });
  // A document that a script has parsed takes the frame's real address.
  for (const name of ["URL", "documentURI"]) {
    wrapProperty(Document.prototype, name, {
      get: (self, original) => (self === document || original().startsWith("about:srcdoc") ? context.url.href : original()),
    });
  }
  wrapProperty(Document.prototype, "referrer", ours(() => ""));
  wrapProperty(Document.prototype, "domain", { ...ours(() => context.url.hostname), set() {} });
  wrapProperty(Node.prototype, "baseURI", { get: () => context.base() });
  define(virtualLocation, "ancestorOrigins", start.ancestors);
  define(window, "origin", context.url.origin);
  // Chromium keeps a frame's real name in its session file.
  define(window, "name", start.name ?? "");
}
