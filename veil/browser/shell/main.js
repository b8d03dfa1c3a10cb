// The shell: the one document that holds the key. Its title, icon and URL never change.

/* global SETTINGS */
import { PERMISSIONS } from "../shared/frames.js";
import { alsoWalk } from "../shared/heap.js";
import { watchPresence } from "../shared/presence.js";
import { forgetBlocked } from "./debug.js";
import { ask, byId, closeDialog } from "./dialogs.js";
import { KEY_RECORD, storedRecord, temporaryKeys, unlockKeys } from "./keys.js";
import { exchange } from "./loader.js";
import { Problem, explain } from "./problem.js";
import { Tab } from "./tab.js";

const SPARE_DELAY_MS = 100;
const state = document.body.dataset;

/** @type {Tab | null} */
let tab = null;
/** @type {Promise<import("./keys.js").Keys> | null} */
let temporary = null;
let cage = makeCage();
let pageLoaded = false;
let lastActive = Date.now();
// Counts submissions and locks, so that a slow unlocking cannot outlive either.
let turn = 0;

function makeCage() {
  const frame = document.createElement("iframe");
  Object.assign(frame, { id: "cage", title: "Page", src: "v1/cage", allow: PERMISSIONS, inert: true });
  const ready = new Promise((resolve) => frame.addEventListener("load", resolve));
  document.body.append(frame);
  /** @type {(message: string, ports?: MessagePort[]) => void} */
  const send = (message, ports = []) =>
    void ready.then(() => frame.contentWindow?.postMessage(message, "*", ports));
  return { frame, send, used: false };
}

function emptyCage() {
  cage.frame.remove();
  cage = makeCage();
  pageLoaded = false;
}

/** @param {string} [message] */
function showDoor(message = "") {
  const unlocked = tab?.keys.record != null;
  byId("door").hidden = false;
  cage.frame.inert = true;
  byId("message").textContent = message;
  byId("resume").hidden = !tab?.address;
  byId("lock").hidden = !tab;
  byId("password-help").textContent = unlocked
    ? "Unlocked. There is no need to type it again."
    : "Leave it empty, and nothing is stored. With a password, sites can keep your settings, encrypted.";
}

function showPage() {
  byId("door").hidden = byId("directory").hidden = true;
  byId("directory").replaceChildren();
  byId("address").value = byId("message").textContent = "";
  const stub = byId("keyboard");
  cage.frame.inert = !!byId("screen");
  (stub ?? cage.frame).focus();
}

function resume() {
  showPage();
  state.state = pageLoaded ? "loaded" : "loading";
  cage.send("focus");
}

/** @type {import("./tab.js").View} */
const view = {
  loading: () => (state.state = "loading"),
  show(port) {
    pageLoaded = false;
    if (port) cage.send("open", [port]);
    else if (cage.used) emptyCage();
    cage.used = !!port;
    showPage();
  },
  loaded() {
    pageLoaded = true;
    state.state = "loaded";
    state.loads = String(Number(state.loads ?? 0) + 1);
    setTimeout(() => cage.send("prepare"), SPARE_DELAY_MS);
  },
  settled: () => (state.state = !tab?.address ? "open" : pageLoaded ? "loaded" : "loading"),
  left() {
    emptyCage();
    state.state = "open";
    showDoor();
  },
  activity: () => (lastActive = Date.now()),
  exit() {
    lock();
    location.replace(SETTINGS.exitUrl);
  },
};

/**
 * Forget the keys, the pages and the history.
 * @param {string} [message]
 */
function lock(message) {
  turn++;
  tab?.close();
  tab = temporary = null;
  emptyCage();
  closeDialog();
  forgetBlocked();
  byId("form").reset();
  byId("directory").replaceChildren();
  state.state = "locked";
  showDoor(message);
}

/** @param {string} typed */
function parseAddress(typed) {
  const bare = typed.trim().replace(/^https?:\/\//i, "");
  if (bare.startsWith("/") || !URL.canParse(`https://${bare}`)) {
    throw new Problem("Type a site's address, like example.org or example.org/page.html.");
  }
  return new URL(`https://${bare}`);
}

async function go() {
  const thisTurn = ++turn;
  try {
    const url = parseAddress(byId("address").value);
    const password = byId("password").value;
    byId("password").value = byId("message").textContent = "";
    state.state = "loading";
    if (password || !tab) {
      const keys = await (password ? unlockKeys(password) : (temporary ??= temporaryKeys()));
      if (thisTurn !== turn) return;
      if (!tab || tab.keys.record !== keys.record) {
        if (tab?.address) emptyCage();
        tab?.close();
        tab = new Tab(keys, view);
      }
    }
    await tab.open(url);
  } catch (error) {
    if (thisTurn !== turn) return;
    state.state = "error";
    showDoor(explain(error));
  }
}

async function browse() {
  const { header } = await exchange(await temporaryKeys(), { type: "directory" });
  /** @type {{name: string, description: string}[]} */
  const sites = header.directory ?? [];
  const items = sites.map(({ name, description }) => {
    const [item, button, title] = ["li", "button", "b"].map((tag) => document.createElement(tag));
    title.textContent = name;
    button.append(title, description);
    button.addEventListener("click", () => {
      byId("address").value = name;
      go();
    });
    item.append(button);
    return item;
  });
  byId("directory").replaceChildren(...(items.length ? items : ["No site has asked to be listed."]));
  byId("directory").hidden = false;
}

async function erase() {
  lock();
  localStorage.clear();
  const cleared = await fetch("v1/erase", { method: "POST" }).catch(() => null);
  const cache = cleared?.ok ? "" : " The server did not answer, so encrypted cached files remain.";
  showDoor(`Erased.${cache} The browser's history still shows that Veil was opened.`);
}

/** @type {Record<string, () => void>} */
const clicks = {
  exit: view.exit,
  lock: () => lock(),
  resume,
  browse: () => browse().catch((error) => showDoor(explain(error))),
  erase() {
    const text = "This removes the key, and all that sites have saved with it. It cannot be undone.";
    ask("Erase everything?", text, "", { Erase: erase });
  },
  menu() {
    closeDialog();
    showDoor();
    byId("address").value = tab?.address?.replace("https://", "") ?? "";
    byId("address").focus();
  },
};
for (const [id, act] of Object.entries(clicks)) byId(id).addEventListener("click", act);

byId("form").addEventListener("submit", (/** @type {Event} */ event) => {
  event.preventDefault();
  go();
});
addEventListener("popstate", () => tab?.traverse());
addEventListener("pagehide", () => lock());
addEventListener("storage", ({ key }) => {
  const erased = (key === null || key === KEY_RECORD) && storedRecord() !== tab?.keys.record;
  if (erased && tab?.keys.record) lock();
});
watchPresence(view.activity, view.exit);
alsoWalk(() => tab?.walk() ?? []);

// By the clock, since timers stand still while a computer sleeps.
setInterval(() => {
  const inUse = tab || byId("address").value || byId("password").value;
  if (!inUse) view.activity();
  else if (Date.now() - lastActive > 1000 * SETTINGS.idleSeconds) lock("Locked after a time without use.");
}, 1000);

showDoor(isSecureContext ? "" : "Veil works only at an https:// address.");
if (isSecureContext) temporary = temporaryKeys();
