// The page's own import map. The browser never sees it: each import is resolved here.

import { context, tryResolve } from "./context.js";

/** A name without an address is forbidden. @type {Map<string, Map<string, string | undefined>>} */
const scopes = new Map();

/** @type {(specifier: string, base: string) => string | undefined} */
const asUrl = (specifier, base) =>
  /^(\.{0,2}\/|[a-z][a-z\d+.-]*:)/i.test(specifier) ? tryResolve(specifier, base)?.href : undefined;

/** @type {(prefix: string, text: string) => boolean} */
const covers = (prefix, text) => prefix === text || (prefix.endsWith("/") && text.startsWith(prefix));

/** @param {Map<string, unknown>} map */
const longestFirst = (map) => [...map.keys()].sort((a, b) => b.length - a.length);

/**
 * @param {string} text
 * @param {string} base
 */
export function addImportMap(text, base) {
  /** @type {(scope: string, entries: object) => void} */
  const add = (scope, entries) => {
    const names = scopes.get(scope) ?? new Map();
    scopes.set(scope, names);
    // Within one map the last of two spellings counts, and among maps the first.
    for (const [name, target] of Object.entries(entries).reverse()) {
      const [key, url] = [asUrl(name, base) ?? name, asUrl(String(target), base)];
      if (!names.has(key)) names.set(key, key.endsWith("/") && !url?.endsWith("/") ? undefined : url);
    }
  };
  try {
    const map = JSON.parse(text);
    add("", map.imports ?? {});
    for (const [scope, entries] of Object.entries(map.scopes ?? {})) {
      add(new URL(scope, base).href, entries);
    }
  } catch {
    // Browsers ignore a malformed map too, and the compiler has reported it.
  }
}

/** @type {WeakSet<Element>} */
const read = new WeakSet();

/** @param {Element} script one that a script has added */
export function readImportMap(script) {
  if (!read.has(script)) addImportMap(script.textContent ?? "", context.base());
  read.add(script);
}

/**
 * @param {string} specifier
 * @param {string} referrer
 */
export function resolveSpecifier(specifier, referrer) {
  globalThis.document?.querySelectorAll('script[type="importmap" i]').forEach(readImportMap);
  const url = asUrl(specifier, referrer);
  const wanted = url ?? specifier;
  for (const scope of longestFirst(scopes)) {
    const names = scopes.get(scope);
    if (!names || (scope && !covers(scope, referrer))) continue;
    const name = longestFirst(names).find((candidate) => covers(candidate, wanted));
    if (name === undefined || (name !== wanted && url && !/^https?:/.test(url))) continue;
    const target = names.get(name);
    const found = target && name !== wanted ? tryResolve(wanted.slice(name.length), target)?.href : target;
    return target && found?.startsWith(target) ? found : undefined;
  }
  return url;
}
