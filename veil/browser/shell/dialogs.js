// What the shell says on top of a page. A page's text only ever enters as `textContent`.

/** @type {(id: string) => any} */
export const byId = (id) => document.getElementById(id);

/** @type {HTMLDialogElement} */
const dialog = byId("dialog");
const TRACES = "Veil cannot hide this.";
/** @type {Record<string, [string, string, string]>} */
const OUTSIDE = {
  "tel:": ["Call this number?", "A call shows in the phone's call log and on its bill.", "Call"],
  "sms:": ["Text this number?", "A text stays on the phone and shows on its bill.", "Write a text"],
  "mailto:": ["Write to this address?", "An email stays in the sent folder.", "Write an email"],
  "https:": ["Leave Veil?", "That site will be in this browser's history.", "Open it anyway"],
};

/**
 * @param {string} title
 * @param {string} text
 * @param {string} [target]
 * @param {Record<string, () => void>} [choices]
 */
export function ask(title, text, target = "", choices = {}) {
  byId("dialog-title").textContent = title;
  byId("dialog-text").textContent = text;
  byId("dialog-target").textContent = target.slice(0, 500);
  const harmless = Object.keys(choices).length ? "Cancel" : "Close";
  const buttons = Object.entries({ [harmless]: () => {}, ...choices }).map(([label, act]) => {
    const button = Object.assign(document.createElement("button"), { textContent: label });
    button.addEventListener("click", () => {
      closeDialog();
      act();
    });
    return button;
  });
  buttons[0].className = "main";
  byId("dialog-choices").replaceChildren(...buttons);
  // A modal dialog disables all that is outside it, and the way out must stay in reach.
  dialog.append(byId("bar"));
  if (!dialog.open) dialog.showModal();
  buttons[0].focus();
}

export function closeDialog() {
  dialog.close();
  document.body.prepend(byId("bar"));
  for (const id of ["title", "text", "target", "choices"]) byId(`dialog-${id}`).replaceChildren();
}

dialog.addEventListener("close", () => dialog.open || closeDialog());

/**
 * Show where a link leads before anything is opened.
 * @param {URL} url
 * @param {() => void} openInVeil
 */
export function askToLeave(url, openInVeil) {
  const isWeb = url.protocol === "http:" || url.protocol === "https:";
  const wording = OUTSIDE[isWeb ? "https:" : url.protocol];
  if (!wording) {
    ask("This link cannot be opened", "It is meant for another program.", url.href);
    return;
  }
  const [title, trace, action] = wording;
  const open = () => void window.open(url, "_blank", "noopener,noreferrer");
  const choices = isWeb ? { "Try it in Veil": openInVeil, [action]: open } : { [action]: open };
  const target = isWeb ? url.href : url.href.slice(url.protocol.length).replaceAll("%20", " ");
  ask(title, `${trace} ${TRACES} If you can, use another device.`, target, choices);
}

/**
 * @param {string} name
 * @param {BlobPart} content
 * @param {boolean} allowed
 */
export function askToSave(name, content, allowed) {
  if (allowed) {
    const text = `The file will stay on this computer, and in its list of downloads. ${TRACES}`;
    ask("Save this file?", text, name, { Save: () => save(name, content) });
  } else {
    ask("Downloads are off", "A saved file would show that you were here.", name);
  }
}

/**
 * @param {string} name
 * @param {BlobPart} content
 */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
