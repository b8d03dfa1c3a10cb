// Requests, and the transactions that run them in order and then commit or roll back.

import { Target, expose, failure, fire, later, make, nameList, need, own, startTimer } from "./events.js";
import { changesOf, commit } from "./records.js";
import { claim, release } from "./sharing.js";

export class IDBRequest extends Target {
  get readyState() {
    return own(this).done ? "done" : "pending";
  }

  get result() {
    need(own(this).done, "InvalidStateError");
    return own(this).result;
  }

  get error() {
    need(own(this).done, "InvalidStateError");
    return own(this).error ?? null;
  }
}
expose(IDBRequest, "source transaction", "success error");

export const errorEvent = () => new Event("error", { bubbles: true, cancelable: true });

export class IDBTransaction extends Target {
  get objectStoreNames() {
    const { mode, names, db } = own(this);
    return mode === "versionchange" && !own(this).names ? db.objectStoreNames : nameList(names);
  }

  /** @param {unknown} name */
  objectStore(name) {
    const state = own(this);
    need(state.phase !== "finished", "InvalidStateError");
    const table = state.database.tables.get(String(name));
    need(table && (!state.names || state.names.includes(String(name))), "NotFoundError");
    return state.handleOf(table);
  }

  abort() {
    need(/active/.test(own(this).phase), "InvalidStateError");
    abort(own(this), null);
  }

  commit() {
    need(own(this).phase === "active", "InvalidStateError");
    own(this).phase = "committing";
  }
}
expose(IDBTransaction, "mode durability db error", "abort complete error");

/** @type {Set<any>} */
const active = new Set();

/** It ends with its task. A script's timer may run before the next step, but not before this one. @param {any} state */
function activate(state) {
  state.phase = "active";
  if (!active.size) {
    startTimer(() => {
      for (const each of active) if (each.phase === "active") each.phase = "inactive";
      active.clear();
    });
  }
  active.add(state);
}

/**
 * @param {any} db the connection
 * @param {object} settings `names` is null for an upgrade, which reaches every store
 */
export function begin(db, settings) {
  const { database } = own(db);
  const log = { undo: [], written: new Map() };
  /** @type {any} */
  const state = { ...log, db, parent: db, database, error: null, queue: [], handles: new Map(), ...settings };
  const transaction = make(IDBTransaction, state);
  activate(state);
  database.transactions.push(state);
  claim(database).then(() => ((state.hasTurn = true), wake(state)));
  wake(state);
  return transaction;
}

/** @param {any} state */
function wake(state) {
  if (!state.isAwake) later(() => step(state));
  state.isAwake = true;
}

/** @param {any} state */
function mustWait(state) {
  const { transactions } = state.database;
  /** @param {any} other */
  const conflicts = (other) =>
    (other.mode !== "readonly" || state.mode !== "readonly") &&
    (!other.names || !state.names || other.names.some((/** @type {string} */ name) => state.names.includes(name)));
  return transactions.slice(0, transactions.indexOf(state)).some(conflicts);
}

/** A transaction is active from one of its events until its next step, and so through promises. @param {any} state */
function step(state) {
  state.isAwake = false;
  if (state.phase === "active") state.phase = "inactive";
  if (state.phase === "finished" || state.isSaving || !state.hasTurn || mustWait(state)) return;
  if (state.database.isOutdated) return abort(state, failure("AbortError"));
  const next = state.queue.shift();
  if (!next) return void save(state);
  const { request, operation } = next;
  let [result, error] = [undefined, /** @type {any} */ (undefined)];
  try {
    result = operation();
  } catch (thrown) {
    error = thrown;
  }
  if (request) Object.assign(own(request), { done: true, result, error });
  const isCommitting = state.phase === "committing";
  if (error && (!request || isCommitting)) {
    if (request) state.queue.unshift(next);
    return abort(state, error);
  }
  if (!isCommitting && request) activate(state);
  const event = error ? errorEvent() : new Event("success");
  const threw = request && fire(request, event);
  if (threw && state.phase === "active") abort(state, failure("AbortError"));
  else if (error && !event.defaultPrevented && state.phase !== "finished") abort(state, error);
  wake(state);
}

/** @param {any} state */
async function save(state) {
  Object.assign(state, { phase: "committing", isSaving: true });
  try {
    if (state.mode !== "readonly") commit(await changesOf(state.database, state.written));
  } catch (error) {
    return abort(state, error);
  }
  state.phase = "finished";
  later(() => finish(state, new Event("complete")));
}

/** @type {(state: any, error: unknown) => void} */
export function abort(state, error) {
  for (const undo of state.undo.reverse()) undo();
  Object.assign(state, { phase: "finished", error });
  for (const { request } of state.queue.splice(0)) {
    if (!request) continue;
    later(() => {
      Object.assign(own(request), { done: true, result: undefined, error: failure("AbortError") });
      fire(request, errorEvent());
    });
  }
  later(() => finish(state, new Event("abort", { bubbles: true })));
}

/** @type {(state: any, event: Event) => void} */
function finish(state, event) {
  const { database } = state;
  database.transactions.splice(database.transactions.indexOf(state), 1);
  if (!state.names) Object.assign(own(state.db), { upgrade: null, names: [...database.tables.keys()] });
  state.names ??= own(state.db).names;
  // A later upgrade may rename what these stand for.
  for (const [{ name }, handle] of state.handles) own(handle).lastName = name;
  fire(state.self, event);
  state.onFinished?.(event.type === "complete");
  database.transactions.forEach(wake);
  release(database);
  database.onIdle?.();
}

/**
 * @param {any} state a transaction's
 * @param {object | null} source null for work of which no script hears
 * @param {() => unknown} operation
 * @param {any} [request] one that a cursor uses again
 */
export function enqueue(state, source, operation, request) {
  request ??= source && make(IDBRequest, { source, transaction: state.self, parent: state.self });
  if (request) own(request).done = false;
  state.queue.push({ request, operation });
  return request;
}

/** @type {(state: any, writing?: boolean) => void} */
export function needActive(state, writing = false) {
  need(state.phase === "active", "TransactionInactiveError");
  need(!writing || state.mode !== "readonly", "ReadOnlyError");
}

/** A value's getters must not use the transaction. @type {(state: any, value: unknown) => any} */
export function cloned(state, value) {
  state.phase = "inactive";
  try {
    return structuredClone(value);
  } finally {
    if (state.phase === "inactive") state.phase = "active";
  }
}
