// A page's runtime. It starts in a blank frame, waits for its port, and then writes the page over
// itself. It has no key, no storage and no network: only what the shell hands it.

import { Channel } from "../shared/channel.js";
import { alsoWalk, markAsSensitive, scrub, touch } from "../shared/heap.js";
import { watchPresence } from "../shared/presence.js";
import { installAttributes } from "./attributes.js";
import { context, define, reportBlocked, scope, tryResolve } from "./context.js";
import { installDialogs } from "./dialogs.js";
import { installDisguises } from "./disguises.js";
import { imagesOnTheirWay, installElements, watchViewport } from "./elements.js";
import { enteredFields, restoreFields, watchFields } from "./fields.js";
import { answerFrames, frameLoaded, framesOnTheirWay, moveFrame, restartFrame, watchFrames } from "./frames.js";
import { checkBar, installGuards } from "./guards.js";
import { addImportMap } from "./import-map.js";
import { hear, installKin } from "./kin.js";
import { followRefresh, installLinks } from "./links.js";
import { installLocation, restartInnerFrame, scrollPosition, showFragment, stopRealNavigations, traverse } from "./location.js";
import { blockingReferences, decodeEntities, installMarkup, rewriteMarkup } from "./markup.js";
import { PLAYLIST } from "./media.js";
import { holdModules, runHeldModules } from "./modules.js";
import { getReal, setReal, unfinished } from "./native.js";
import { installNetwork, veilFetch } from "./network.js";
import { installPopups } from "./popups.js";
import { walkRenderer } from "./renderer.js";
import { addressOf, hold, linkedText, obtain, obtainImports, releaseResources } from "./resources.js";
import { awaitsMap, heldResources, takeCycleMap, textOf, walkResources } from "./resources.js";
import { installServiceWorkers } from "./service-workers.js";
import { addOwnRule, forbidScrollAnchors, installStyles } from "./styles.js";
import { acceptChanges, installStorage } from "./storage.js";
import { installWatch, watchDocument } from "./watch.js";
import { installWindows } from "./windows.js";
import { installWorkers } from "./workers.js";

const BASE = /<base ([^>]*?)href="\ufdd0\ufdd1"([^>]*)>/;
const IMPORT_MAP = /<script [^>]*data-veil-type="([^"]*)"[^>]*>([^]*?)<\/script>/g;
const DOCTYPE = /^(?:\s|<!--(?:(?!-->)[^])*-->|<\?[^>]*>)*<!doctype[^>]*>/i;
const BLANK_BASE = '<base href="about:blank">';
const NO_SCRIPTS = `<meta http-equiv="Content-Security-Policy" content="script-src 'none'">`;
const SETTLING_ROUNDS = 4;

const { write } = Document.prototype;
const NativeFunction = Function;
const realParent = parent;
const verbatim = installMarkup();
installNetwork();
installAttributes();
installElements();
installStyles();
installWorkers();
installDisguises();
installServiceWorkers();

/** @type {string | null} */
let declaredBase = null;
context.base = () => {
  const element = document.head?.querySelector("base[data-veil-href]");
  const reference = (element && getReal(element, "data-veil-href")) ?? declaredBase;
  return (reference && tryResolve(reference, context.url.href)?.href) || context.url.href;
};

/** @param {Resource} page */
async function compiledMarkup(page) {
  const text = textOf(page);
  const twin = /data-veil-href="([^"]*)"/.exec(BASE.exec(text)?.[0] ?? "");
  context.strict = /data-veil-strict/.test(BASE.exec(text)?.[0] ?? "");
  declaredBase = twin && decodeEntities(twin[1]);
  for (const [, type, map] of text.includes("data-veil-type") ? text.matchAll(IMPORT_MAP) : []) {
    if (decodeEntities(type).trim().toLowerCase() === "importmap") addImportMap(map, context.base());
  }
  await obtainImports(page, context.base());
  const isHeld = [page, ...heldResources()].some((file) => awaitsMap(file, file === page ? context.base() : file.url));
  const linked = linkedText(page, context.base(), isHeld ? holdModules(page, text) : text);
  // Modules that load later may be in cycles too, and the one import map must know them now.
  for (const { type, refs, asked } of isHeld ? [] : heldResources()) {
    if (type === "text/javascript" && refs.length) addressOf(asked);
  }
  return linked;
}

/** @param {Resource} file */
function viewerMarkup(file) {
  const [kind] = file.type.split("/");
  if (file.type === PLAYLIST) return rewriteMarkup(`<video controls style="max-width:100%" src="${file.asked.replaceAll("&", "&amp;").replaceAll('"', "%22")}"></video>`);
  if (kind === "image") return `<img style="max-width:100%" alt="" src="${addressOf(file.asked)}">`;
  if (kind === "audio" || kind === "video") {
    return `<${kind} controls style="max-width:100%" src="${addressOf(file.asked)}"></${kind}>`;
  }
  const text = textOf(file).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<pre style="white-space:pre-wrap">${text}</pre>`;
}

/** @param {Start} start */
async function markupFor({ markup, resources }) {
  const [page] = resources;
  if (markup !== undefined) {
    await Promise.all(blockingReferences(markup).map((reference) => obtain(tryResolve(reference) ?? "")));
    return BLANK_BASE + rewriteMarkup(markup);
  }
  if (!page) return BLANK_BASE;
  if (page.type !== "text/html") return BLANK_BASE + viewerMarkup(page);
  const linked = await compiledMarkup(page);
  const cycles = takeCycleMap();
  const map = cycles ? `<script type="importmap">${cycles}</${"script"}>` : "";
  return linked.replace(BASE, (_, before, after) => `<base ${before}href="about:blank"${after}>${map}`);
}

/** @param {Start} start */
async function begin(start) {
  Object.assign(context, { url: new URL(start.url), site: start.site, aliases: start.options.aliases ?? [] });
  context.forwards = !!start.options.live;
  context.providers = start.providers;
  context.inbox = !!start.options.inbox;
  hold(start.resources);
  installStorage(start);
  installLocation(start);
  installKin(start);
  installWindows();
  const exit = () => context.channel.tell("exit");
  const veil = { fetch: veilFetch, markAsSensitive, storage: localStorage, exit };
  Object.assign(scope, { veil, veilFetch, markAsSensitive });
  const text = await markupFor(start);
  const own = DOCTYPE.exec(text)?.[0] ?? "";
  // A `srcdoc` is in standards mode without asking.
  const doctype = own || (start.markup === undefined ? "" : "<!doctype html>");
  const markup = doctype + (start.scriptless ? NO_SCRIPTS : "") + text.slice(own.length);

  // Opening the document drops every listener, so ours are added after it.
  document.open();
  watchPresence();
  installDialogs(start.answers);
  installGuards(!start.ancestors.length);
  installPopups(!!start.popup, realParent);
  watchFields();
  watchViewport();
  answerFrames();
  watchFrames(document);
  installLinks();
  installWatch();
  stopRealNavigations();
  forbidScrollAnchors();
  addEventListener("securitypolicyviolation", ({ blockedURI, effectiveDirective }) => {
    const mended = /^(img|font|style|media)/.test(effectiveDirective) || /^about/.test(blockedURI);
    if (!mended && !start.scriptless) reportBlocked(blockedURI, `the cage's ${effectiveDirective} rule`);
  });
  document.addEventListener("readystatechange", () => parsed(start, doctype), { once: true });
  addEventListener("load", holdLoad, { once: true });
  addEventListener("load", () => setTimeout(() => loaded(start)), { once: true });
  addEventListener("pagehide", (event) => event.isTrusted && !left && (scrubAll(), context.channel.tell("gone")));
  write.call(document, verbatim(markup));
  document.close();
  alsoWalk(walkResources);
  alsoWalk(walkRenderer);
  alsoWalk(() => Object.values(start.storage).flatMap((area) => [...area.values()].map(touch)));
}

/**
 * @param {Start} start
 * @param {string} doctype
 */
function parsed(start, doctype) {
  watchDocument();
  runHeldModules();
  if (start.quirks && !/<!doctype html>$/i.test(doctype)) new NativeFunction("PAGE", start.quirks)({ doctype, addOwnRule, setReal });
  if (start.scroll || context.url.hash) showFragment(start.scroll);
  if (start.ancestors.length) return;
  focus();
  /** @type {HTMLElement | null} */ (document.querySelector("[autofocus]"))?.focus();
}

/**
 * The browser does not know of the images and frames that the shell has yet to deliver. Scripts
 * expect them by now, and measure them.
 * @param {Event} event
 */
function holdLoad(event) {
  const loading = [...framesOnTheirWay(), ...imagesOnTheirWay()];
  if (!loading.length) return;
  event.stopImmediatePropagation();
  Promise.allSettled(loading).then(() => dispatchEvent(new Event("load")));
}

/** @param {Start} start */
async function loaded(start) {
  for (let round = 0; round < SETTLING_ROUNDS && unfinished.size; round++) {
    await Promise.allSettled(unfinished);
  }
  if (start.scroll && !scrollY) showFragment(start.scroll);
  restoreFields(start.fields);
  if (!start.ancestors.length) checkBar();
  context.channel.tell("loaded");
  followRefresh(start.resources[0]?.refresh);
}

let left = false;

function scrubAll() {
  left = true;
  releaseResources();
  scrub();
}

function leave() {
  const kept = { scroll: scrollPosition(), fields: enteredFields() };
  define(document, "visibilityState", "hidden");
  document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
  for (const type of ["beforeunload", "pagehide", "unload"]) dispatchEvent(new Event(type));
  scrubAll();
  return kept;
}

/** @param {any} news from another frame of the site */
const announced = (news) => (news.move ? moveFrame(news.move) : hear(news));

addEventListener("message", ({ source, data, ports }) => {
  if (source !== realParent || data !== "start" || context.channel) return;
  const handlers = { start: begin, traverse, leave, frameLoaded, stored: acceptChanges, announced };
  context.channel = new Channel(ports[0], { ...handlers, frameMoved: moveFrame, frameRestarted: restartFrame });
});
watchPresence();
if (!restartInnerFrame()) realParent.postMessage("veil:blank", "*");
