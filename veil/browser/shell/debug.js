// What pages were refused. At `/#debug` the list is shown, and can be saved for the compiler.

import { byId, save } from "./dialogs.js";

const MOST_LISTED = 1000;
/** @type {Map<string, {page: string, url: string, reason: string}>} */
const blocked = new Map();

/** @param {{page: unknown, url: unknown, reason: unknown}} report */
export function noteBlocked(report) {
  const [page, url, reason] = [report.page, report.url, report.reason].map((text) =>
    String(text).slice(0, 2000),
  );
  const line = `${url} (${reason}) on ${page}`;
  if (blocked.has(line) || blocked.size === MOST_LISTED) return;
  blocked.set(line, { page, url, reason });
  const item = Object.assign(document.createElement("li"), { textContent: line });
  Object.assign(item.dataset, { page, url, reason });
  byId("blocked").append(item);
}

export function forgetBlocked() {
  blocked.clear();
  byId("blocked").replaceChildren();
}

const showIfAsked = () => (byId("debug").hidden = location.hash !== "#debug");
showIfAsked();
addEventListener("hashchange", showIfAsked);
byId("save-blocked").addEventListener("click", () => {
  save("feedback.json", JSON.stringify({ format: 1, blocked: [...blocked.values()] }, null, 1));
});
