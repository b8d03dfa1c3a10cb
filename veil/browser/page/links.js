// Links and forms, which act through the shell once the page's own handlers have had their say.

import { encodeForm } from "../forwarding/requests.js";
import { written } from "./attributes.js";
import { context, define, isLocal, reportBlocked, resolve, tryResolve, wrapMethod } from "./context.js";
import { chooseFiles } from "./fields.js";
import { frameNamed, sendFrame } from "./frames.js";
import { navigate } from "./location.js";
import { once } from "./journal.js";
import { relativeNamed } from "./kin.js";
import { guarded } from "./late-code.js";
import { getReal } from "./native.js";
import { nativeFetch } from "./network.js";
import { loadExact } from "./resources.js";

/** @type {WeakSet<Event>} */
const claimed = new WeakSet();
/** The forms on their way, with what each holds. @type {WeakMap<HTMLFormElement, string>} */
const sending = new WeakMap();
const DOUBLE_CLICK_MS = 500;
let wasClicked = false;

/**
 * Do `act` in place of the browser's default action, after the event's last handler.
 * @param {Event} event
 * @param {() => void} act
 */
function replaceDefault(event, act) {
  if (claimed.has(event)) return;
  claimed.add(event);
  const path = event.bubbles ? event.composedPath() : event.composedPath().slice(0, 1);
  const listening = new AbortController();
  const finish = () => {
    listening.abort();
    if (event.defaultPrevented) return;
    event.preventDefault();
    act();
  };
  for (const target of event.composedPath()) {
    for (const capture of [true, false]) {
      const last = !capture && target === path.at(-1);
      const check = (/** @type {Event} */ seen) => seen === event && (last || event.cancelBubble) && finish();
      target.addEventListener(event.type, check, { capture, signal: listening.signal });
    }
  }
  // A handler that silences the rest may still cancel the event afterwards.
  const { preventDefault, stopImmediatePropagation } = Event.prototype;
  define(event, "stopImmediatePropagation", () => {
    let cancelled = event.defaultPrevented;
    listening.abort();
    stopImmediatePropagation.call(event);
    preventDefault.call(event);
    define(event, "preventDefault", () => (cancelled = true));
    setTimeout(() => cancelled || act());
  });
  define(event, "stopPropagation", () => {
    // Listeners added to the target that is being visited now would come too late.
    const tooLate = event.eventPhase === Event.CAPTURING_PHASE && event.currentTarget === window;
    if (tooLate) event.stopImmediatePropagation();
    else Event.prototype.stopPropagation.call(event);
  });
}

/**
 * @param {URL} url
 * @param {string | null} given the `target` attribute
 * @param {string} [method]
 * @param {Destination["form"]} [form]
 */
function go(url, given, method, form) {
  const name = given ?? document.querySelector("base")?.target ?? "";
  const frame = name && (frameNamed(name) ?? relativeNamed(name));
  if (frame && !method && url.origin === context.url.origin) {
    sendFrame(frame.id, url);
    return;
  }
  const own = name === "" || name === "_self" || name === window.name || (window.parent === window);
  return navigate(url, { target: own ? "self" : name === "_parent" ? "parent" : "top", method, form });
}

/**
 * @param {Element} link
 * @param {string} reference
 */
async function follow(link, reference) {
  const url = tryResolve(reference);
  if (!url) return;
  const download = getReal(link, "download");
  if (url.protocol === "javascript:") {
    if (context.strict) return;
    const code = getReal(link, "data-veil-code");
    (0, eval)(code ?? guarded(decodeURIComponent(url.href.slice(url.protocol.length))));
  } else if (/^(blob|data):/.test(url.protocol) && isLocal(reference)) {
    const content = await (await nativeFetch(reference)).arrayBuffer();
    context.channel.tell("download", { name: download || "download", content });
  } else if (download !== null && url.origin === context.url.origin) {
    const file = await loadExact(url);
    if (file) context.channel.tell("download", { name: download, url: url.href, content: file.bytes });
    else navigate(url);
  } else {
    go(url, getReal(link, "target"));
  }
}

/** @param {Event} event */
function clicked(event) {
  if (!(event instanceof MouseEvent) || event.button > 1) return;
  if (event.isTrusted && event.detail > 1 && !wasClicked) {
    // The rest of a double click that began on the page before this one.
    event.preventDefault();
    return Event.prototype.stopImmediatePropagation.call(event);
  }
  wasClicked ||= event.isTrusted;
  const [first] = event.composedPath();
  if (first instanceof HTMLInputElement && first.type === "file" && event.type === "click") {
    return replaceDefault(event, () => chooseFiles(first));
  }
  for (const node of event.composedPath()) {
    if (!(node instanceof Element) || !/^(a|area)$/.test(node.localName)) continue;
    const reference = () => written(node, "href") ?? written(node, "xlink:href");
    if (reference() === null || (node instanceof HTMLElement && node.isContentEditable)) continue;
    replaceDefault(event, () => follow(node, reference() ?? ""));
    return;
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [button]
 */
function submit(form, button) {
  /** @param {string} name */
  const setting = (name) => (button && written(button, `form${name}`)) ?? written(form, name);
  const url = resolve(setting("action") || context.url);
  if (url.protocol === "javascript:") return navigate(url);
  if (setting("method")?.toLowerCase() === "post") {
    if (context.forwards || context.inbox) {
      const fields = new FormData(form, button);
      const described = JSON.stringify([url, ...fields], (_, value) => (value instanceof File ? [value.name, value.size] : value));
      if (sending.get(form) === described) return;
      sending.set(form, described);
      const send = () =>
        context.inbox
          ? post(form, fields, url)
          : encodeForm(fields, setting("enctype")).then((encoded) => go(url, setting("target"), "POST", encoded));
      const sent = once(`form ${url}`, send);
      const paused = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK_MS));
      return void Promise.allSettled([sent, paused]).then(() => sending.get(form) === described && sending.delete(form));
    }
    reportBlocked(url, "a published copy has no server to post a form to");
    return go(url, setting("target"), "POST");
  }
  const fields = [...new FormData(form, button)];
  const pairs = fields.map(([name, value]) => [name, value instanceof File ? value.name : value]);
  url.search = new URLSearchParams(pairs).toString();
  go(url, setting("target"));
}

/**
 * Send a form to the publisher, and go on to its `action` if the site has such a page.
 * @type {(form: HTMLFormElement, fields: FormData, action: URL) => Promise<void>}
 */
async function post(form, fields, action) {
  if (!(await context.channel.call("post", { page: context.url.href, entries: [...fields] }))) return;
  HTMLFormElement.prototype.reset.call(form);
  const [next] = action.href === context.url.href ? [] : await context.channel.call("load", { urls: [action.href], exact: true });
  if (next?.type === "text/html") navigate(action);
}

/** @type {(form: Element, button?: Element | null) => boolean} */
const closesDialog = (form, button) =>
  ((button && getReal(button, "formmethod")) ?? getReal(form, "method"))?.toLowerCase() === "dialog";

/** @param {Event} event */
function submitted(event) {
  const form = event.composedPath()[0];
  if (!event.isTrusted || !(event instanceof SubmitEvent) || !(form instanceof HTMLFormElement)) return;
  context.submittedAt = performance.now();
  if (!closesDialog(form, event.submitter)) replaceDefault(event, () => submit(form, event.submitter));
}

/** @param {EventTarget} root */
export function watchLinks(root) {
  root.addEventListener("click", clicked, true);
  root.addEventListener("auxclick", clicked, true);
  root.addEventListener("submit", submitted, true);
}

/** @param {string} [header] the page's `Refresh` header, which goes before its tag */
export function followRefresh(header) {
  const pragma = document.querySelector('meta[data-veil-http-equiv="refresh" i]');
  const content = header ?? (pragma && getReal(pragma, "content")) ?? "";
  const [, seconds, reference] = /^\s*([\d.]+)[\s;,]*(?:url\s*=\s*)?["']?([^"']*)/i.exec(content) ?? [];
  const url = seconds && tryResolve(reference);
  // Browsers run no code from here, so apps may fill it with an address that a stranger chose.
  if (!url || url.protocol === "javascript:") return;
  setTimeout(() => navigate(url, { replace: true }), 1000 * Number(seconds));
}

export function installLinks() {
  watchLinks(window);
  wrapMethod(HTMLFormElement.prototype, "submit", (original, form) =>
    closesDialog(form) ? original.call(form) : void submit(form),
  );
  wrapMethod(HTMLInputElement.prototype, "showPicker", (show, input) =>
    input.type === "file" ? void chooseFiles(input) : show.call(input),
  );
  // A link that is in no document can still be clicked by a script.
  for (const { prototype } of [HTMLAnchorElement, HTMLAreaElement, HTMLInputElement]) {
    for (const name of ["click", "dispatchEvent"]) {
      wrapMethod(prototype, name, (original, link, args) => {
        if (!link.isConnected) watchLinks(link);
        return original.apply(link, args);
      });
    }
  }
}
