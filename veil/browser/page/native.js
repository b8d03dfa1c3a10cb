// The browser's own DOM methods, kept before the runtime replaces them.

const { getAttribute, setAttribute, removeAttribute, querySelectorAll } = Element.prototype;

/** @type {(element: Element, name: string) => string | null} */
export const getReal = (element, name) => getAttribute.call(element, name);

/** @type {(element: Element, name: string, value: string | null) => void} */
export const setReal = (element, name, value) => {
  if (value === null) removeAttribute.call(element, name);
  else setAttribute.call(element, name, value);
};

/** @type {(root: Element, selector: string) => NodeListOf<Element>} */
export const selectReal = (root, selector) => querySelectorAll.call(root, selector);

let verbatim = false;
/** Whether the runtime itself is passing markup to the browser. */
export const isVerbatim = () => verbatim;

/**
 * @template T
 * @param {() => T} action
 */
export function withoutRewriting(action) {
  verbatim = true;
  try {
    return action();
  } finally {
    verbatim = false;
  }
}

/** Work that the page's `loaded` state waits for. @type {Set<Promise<unknown>>} */
export const unfinished = new Set();

/** @param {Promise<unknown>} work */
export function track(work) {
  unfinished.add(work);
  const done = () => unfinished.delete(work);
  work.then(done, done);
}
