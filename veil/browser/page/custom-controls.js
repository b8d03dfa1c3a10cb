// Custom elements that act as form controls. Browsers save their values whatever `autocomplete`
// says, so the values stay here and join a form only when its data is read.

import { wrapMethod } from "./context.js";

/** @type {WeakMap<ElementInternals, Element>} */
const hosts = new WeakMap();
/** @type {WeakMap<Element, string | File | FormData | null>} */
const values = new WeakMap();

/** @param {EventTarget} root */
export function watchFormData(root) {
  /** @param {any} event */
  const complete = ({ target, formData }) => {
    for (const control of target.elements ?? []) {
      const [name, value] = [control.getAttribute("name"), values.get(control)];
      if (value == null || control.matches(":disabled")) continue;
      if (value instanceof FormData) value.forEach((part, key) => formData.append(key, part));
      else if (name) formData.append(name, value);
    }
  };
  root.addEventListener("formdata", complete, true);
}

export function installCustomControls() {
  wrapMethod(HTMLElement.prototype, "attachInternals", (attach, host) => {
    const internals = attach.call(host);
    hosts.set(internals, host);
    return internals;
  });
  wrapMethod(ElementInternals.prototype, "setFormValue", (_, internals, [value]) => {
    const host = hosts.get(internals);
    if (host) values.set(host, value);
  });
  watchFormData(window);
}
