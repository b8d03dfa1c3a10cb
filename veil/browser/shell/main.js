// The shell: the one document that holds the key. Its title, icon and URL never change.

/* global SETTINGS */
import { alsoWalk } from "../shared/heap.js";
import { Cage } from "./cage.js";
import { forgetBlocked } from "./debug.js";
import { ask, byId, dismissDialogs, focusPage } from "./dialogs.js";
import { exchange } from "./exchange.js";
import { leaveAtOnce, watchForExit } from "./exit.js";
import { clearPassword, isConfirmed, parseAddress, say } from "./form.js";
import { KEY_RECORD, storedRecord, temporaryKeys, unlockKeys } from "./keys.js";
import { explain } from "./problem.js";
import { greetProviders } from "./providers.js";
import { eraseRecords } from "./records.js";
import { Tab } from "./tab.js";

const SPARE_DELAY_MS = 100;
const state = document.body.dataset;
const otherTabs = new BroadcastChannel("erased");

/** @type {Tab | null} */
let tab = null;
/** @type {Promise<import("./keys.js").Keys> | null} */
let temporary = null;
let cage = new Cage();
let pageLoaded = false;
let lastActive = Date.now();
// Counts submissions and locks, so that a slow unlocking cannot outlive either.
let turn = 0;

function emptyCage() {
  cage.frame.remove();
  cage = new Cage();
  pageLoaded = false;
}

/** @type {(next: string, doing?: string) => void} */
function setState(next, doing = "Loading…") {
  state.state = next;
  byId("status").textContent = next === "loading" ? doing : "";
}

/** @type {(message?: string, isError?: boolean) => void} */
function showDoor(message = "", isError = false) {
  byId("door").hidden = false;
  cage.frame.inert = true;
  say(message, isError);
  byId("resume").hidden = !tab?.address;
  byId("lock").hidden = !tab;
  byId("password-help").textContent = tab?.keys.record
    ? "Unlocked. There is no need to type it again."
    : "Leave it empty, and nothing is stored. With a password, sites can keep your settings, encrypted.";
  // An address that is typed blindly must not land in the password's field.
  if (!byId("door").contains(document.activeElement)) byId(storedRecord() && !tab ? "password" : "address").focus();
}

function showPage() {
  byId("door").hidden = byId("directory").hidden = true;
  byId("directory").replaceChildren();
  byId("address").value = "";
  clearPassword();
  say("");
  cage.frame.inert = !!byId("screen");
  focusPage();
}

/** @type {import("./tab.js").View} */
const view = {
  loading: (sending) => setState("loading", sending ? "Sending…" : undefined),
  ready() {
    if (cage.hasFailed) emptyCage();
    return cage.ready;
  },
  show(port) {
    pageLoaded = false;
    delete state.docked;
    if (port) cage.send("open", [port]);
    else if (cage.used) emptyCage();
    cage.used = !!port;
    showPage();
  },
  loaded() {
    pageLoaded = true;
    setState("loaded");
    state.loads = String(Number(state.loads ?? 0) + 1);
    setTimeout(() => cage.send("prepare"), SPARE_DELAY_MS);
  },
  resume() {
    showPage();
    view.settled();
  },
  settled: () => setState(!tab?.address ? "open" : pageLoaded ? "loaded" : "loading"),
  left() {
    emptyCage();
    setState("open");
    showDoor();
  },
  exit: () => leaveAtOnce(lock),
};

function closeTab() {
  tab?.close();
  tab = null;
  if (cage.used) emptyCage();
  dismissDialogs();
  forgetBlocked();
}

/**
 * Forget the keys, the pages and the history.
 * @param {string} [message]
 */
function lock(message) {
  turn++;
  closeTab();
  temporary = null;
  byId("form").reset();
  clearPassword();
  byId("directory").replaceChildren();
  setState("locked");
  showDoor(message);
}

/** The password stays in its field until it has worked, so a second tap on Go means the same. */
async function go() {
  const thisTurn = ++turn;
  try {
    const url = parseAddress();
    const password = byId("password").value;
    if (password && storedRecord() === null && !isConfirmed(url)) return setState("confirming");
    say("");
    setState("loading");
    if (password || !tab) {
      const keys = await (password ? unlockKeys(password) : (temporary ??= temporaryKeys())).catch((error) => {
        // She is told that she can go on without it, and must then not see what it protects.
        if (thisTurn === turn && tab?.keys.record) closeTab();
        throw error;
      });
      if (thisTurn !== turn) return;
      clearPassword();
      if (!tab || tab.keys.record !== keys.record) {
        closeTab();
        tab = new Tab(keys, view);
      }
    }
    await tab.open(url);
  } catch (error) {
    if (thisTurn !== turn) return;
    setState("error");
    showDoor(explain(error), true);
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
  const none = Object.assign(document.createElement("li"), { textContent: "No site has asked to be listed." });
  byId("directory").replaceChildren(...(items.length ? items : [none]));
  byId("directory").hidden = false;
}

async function erase() {
  lock();
  otherTabs.postMessage(null);
  await eraseRecords();
  const cleared = await fetch("v1/erase", { method: "POST" }).catch(() => null);
  const cache = cleared?.ok ? [] : ["The server did not answer, so encrypted cached files remain."];
  showDoor(["Erased.", ...cache, "The browser's history still shows that Veil was opened."].join(" "));
}

/** @type {Record<string, () => void>} */
const clicks = {
  lock: () => lock(),
  resume: view.resume,
  browse: () => browse().catch((error) => showDoor(explain(error), true)),
  erase() {
    const text = "This removes the key, and all that sites have saved with it. It cannot be undone.";
    ask("Erase everything?", text, "", { "Erase": erase });
  },
  menu() {
    dismissDialogs();
    byId("address").value = tab?.address?.replace("https://", "") ?? "";
    showDoor();
  },
};
for (const [id, act] of Object.entries(clicks)) byId(id).addEventListener("click", act);

byId("form").addEventListener("submit", (/** @type {Event} */ event) => {
  event.preventDefault();
  go();
});
addEventListener("popstate", () => tab?.traverse());
addEventListener("pagehide", () => lock());
otherTabs.onmessage = () => lock();
addEventListener("storage", ({ key }) => {
  const erased = (key === null || key === KEY_RECORD) && storedRecord() !== tab?.keys.record;
  if (erased && tab?.keys.record) lock();
});
watchForExit(() => (lastActive = Date.now()), view.exit);
alsoWalk(() => tab?.walk() ?? []);

// By the clock, since timers stand still while a computer sleeps.
setInterval(() => {
  const inUse = tab || byId("address").value || byId("password").value;
  if (!inUse) lastActive = Date.now();
  else if (Date.now() - lastActive > 1000 * SETTINGS.idleSeconds) lock("Locked after a time without use.");
}, 1000);

showDoor(isSecureContext ? "" : "Veil works only at an https:// address.", true);
if (isSecureContext) temporary = temporaryKeys();
greetProviders();

if (SETTINGS.watch) {
  let known = "";
  setInterval(async () => {
    const revision = await fetch("v1/revision").then((reply) => reply.text(), () => known);
    if (known && revision !== known) tab?.reload();
    known = revision;
  }, 500);
}
