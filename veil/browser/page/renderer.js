// The renderer's side of heap walking. The paper adds and removes invisible tags, which a page's
// observers and selectors would notice. Asking where each node lies reads the same memory.

import { touch } from "../shared/heap.js";

export function* walkRenderer() {
  const nodes = document.createTreeWalker(document, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  for (let node = nodes.nextNode(); node; node = nodes.nextNode()) {
    if (node instanceof Text) {
      touch(node.data);
      range.selectNodeContents(node);
      yield range.getClientRects();
    } else if (node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement) {
      yield touch(node.value);
    } else if (node instanceof Element) {
      yield node.getClientRects();
    }
  }
}
