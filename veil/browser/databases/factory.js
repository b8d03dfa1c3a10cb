// `indexedDB` and its connections. The browser's own would write a site's data to the disk.

import { IDBCursor, IDBCursorWithValue } from "./cursors.js";
import { Target, expose, failure, fire, later, make, nameList, need, own, startTimer } from "./events.js";
import { IDBKeyRange, asKeyPath, checkedKey, compare, isKeyPath } from "./keys.js";
import { eraseDatabase, loadDatabase, recordsUnder } from "./records.js";
import { catchUp, claim, release } from "./sharing.js";
import { IDBIndex, IDBObjectStore, IDBRecord, edited, storeHandle } from "./stores.js";
import { alter, removeRows } from "./tables.js";
import { IDBRequest, IDBTransaction, abort, begin, enqueue, errorEvent } from "./transactions.js";

/** @type {Map<string, any>} */
const databases = new Map();
/** Requests to open or delete one database take turns. @type {Map<string, Promise<unknown>>} */
const turns = new Map();
const nextTask = () => new Promise((resolve) => later(() => resolve(null)));

class IDBVersionChangeEvent extends Event {
  /**
   * @param {string} type
   * @param {any} [init]
   */
  constructor(type, init = {}) {
    super(type, init);
    this.oldVersion = init.oldVersion ?? 0;
    this.newVersion = init.newVersion ?? null;
  }
}
expose(IDBVersionChangeEvent, "");

class IDBOpenDBRequest extends IDBRequest {}
expose(IDBOpenDBRequest, "", "blocked upgradeneeded");

/** @type {(db: any, settings: object) => any} */
function transact(db, settings) {
  const work = own(begin(db, { identity: Math.random(), durability: "default", ...settings }));
  work.handleOf = (/** @type {any} */ table) => storeHandle(work, table);
  return work;
}

/** @param {object} db */
function upgradeOf(db) {
  const { upgrade } = own(db);
  need(upgrade, "InvalidStateError");
  need(upgrade.phase === "active", "TransactionInactiveError");
  return upgrade;
}

class IDBDatabase extends Target {
  get objectStoreNames() {
    const { upgrade, database, names } = own(this);
    return nameList(upgrade ? database.tables.keys() : names);
  }

  /** @type {(name: unknown, options?: any) => unknown} */
  createObjectStore(name, options) {
    const [work, { database }] = [upgradeOf(this), own(this)];
    const [keyPath, autoIncrement] = [options?.keyPath == null ? null : asKeyPath(options.keyPath), !!options?.autoIncrement];
    need(keyPath === null || isKeyPath(keyPath), "SyntaxError");
    need(!database.tables.has(String(name)), "ConstraintError");
    need(!autoIncrement || !(keyPath === "" || Array.isArray(keyPath)), "InvalidAccessError");
    const empty = { next: 1, rows: [], indexes: new Map(), filled: new Set(), deleted: false };
    const table = { ...empty, id: Math.random(), name: String(name), keyPath, autoIncrement, madeBy: work.identity };
    alter(work, database, { tables: edited(database.tables, undefined, table) });
    work.undo.push(() => (table.deleted = true));
    return storeHandle(work, table);
  }

  /** @param {unknown} name */
  deleteObjectStore(name) {
    const [work, { database }] = [upgradeOf(this), own(this)];
    const table = database.tables.get(String(name));
    need(table, "NotFoundError");
    alter(work, database, { tables: edited(database.tables, table.name) });
    alter(work, table, { deleted: true });
    enqueue(work, null, () => removeRows(work, table, {}));
  }

  /** @type {(stores: unknown, mode?: string, options?: any) => unknown} */
  transaction(stores, mode = "readonly", options = {}) {
    const { upgrade, closed, database } = own(this);
    const [names, durability] = [[...new Set([asKeyPath(stores)].flat())], options?.durability ?? "default"];
    need(/^(readonly|readwrite|versionchange)$/.test(mode) && /^(default|strict|relaxed)$/.test(durability), "TypeError");
    need(!upgrade && !closed, "InvalidStateError");
    need(names.every((name) => database.tables.has(name)), "NotFoundError");
    need(names.length, "InvalidAccessError");
    need(mode !== "versionchange", "TypeError");
    return transact(this, { names, mode, durability }).self;
  }

  close() {
    const state = own(this);
    state.closed = true;
    state.database.connections.delete(this);
    state.database.onIdle?.();
  }
}
expose(IDBDatabase, "name version", "abort close error versionchange");

/**
 * Ask the other connections to close, and wait until they have.
 * @type {(database: any, request: object, newVersion: number | null) => Promise<void>}
 */
async function becomeAlone(database, request, newVersion) {
  const versions = { oldVersion: database.version, newVersion };
  for (const other of [...database.connections]) {
    // It ends after the listeners' promises, and before their timers.
    const task = new Promise((resolve) => startTimer(resolve));
    if (!own(other).closed) fire(other, new IDBVersionChangeEvent("versionchange", versions));
    await task;
  }
  if (database.connections.size) fire(request, new IDBVersionChangeEvent("blocked", versions));
  while (database.connections.size || database.transactions.length) {
    await new Promise((resolve) => (database.onIdle = resolve));
    await nextTask();
  }
}

/** @type {(database: any, request: object, wanted: number | undefined) => Promise<object>} */
async function connect(database, request, wanted) {
  const [oldVersion, version] = [database.version, wanted ?? (database.version || 1)];
  need(version >= oldVersion, "VersionError");
  if (version > oldVersion) await becomeAlone(database, request, version);
  const db = make(IDBDatabase, { database, name: database.name, version: oldVersion, names: [...database.tables.keys()] });
  database.connections.add(db);
  if (version === oldVersion) return db;
  const work = (own(db).upgrade = transact(db, { names: null, mode: "versionchange" }));
  for (const versioned of [database, own(db)]) alter(work, versioned, { version });
  Object.assign(own(request), { done: true, result: db, transaction: work.self });
  const finished = new Promise((resolve) => {
    work.onFinished = (/** @type {boolean} */ committed) => ((own(request).transaction = null), resolve(committed));
  });
  const threw = fire(request, new IDBVersionChangeEvent("upgradeneeded", { oldVersion, newVersion: version }));
  if (threw && work.phase === "active") abort(work, failure("AbortError"));
  const committed = await finished;
  await nextTask();
  if (committed && !own(db).closed) return db;
  db.close();
  throw failure("AbortError");
}

/** @type {(name: string) => Promise<any>} */
async function claimed(name) {
  const database = databases.get(name) ?? loadDatabase(name);
  databases.set(name, database);
  await claim(database);
  return database.isOutdated ? (release(database), claimed(name)) : database;
}

/** @param {string[]} keys of the records that another frame or worker has changed */
export function acceptChanges(keys) {
  for (const [name, database] of databases) {
    /** @param {number | null} newVersion */
    const event = (newVersion) => new IDBVersionChangeEvent("versionchange", { oldVersion: database.version, newVersion });
    if (!catchUp(database, keys, event)) databases.delete(name);
  }
}

/** @type {(name: string, act: (database: any, request: object) => Promise<[unknown, Event]>) => unknown} */
function inTurn(name, act) {
  const request = make(IDBOpenDBRequest, { source: null, transaction: null });
  const run = async () => {
    await nextTask();
    const database = await claimed(name);
    try {
      const [result, event] = await act(database, request);
      Object.assign(own(request), { done: true, result });
      fire(request, event);
    } catch (error) {
      Object.assign(own(request), { done: true, result: undefined, error });
      fire(request, errorEvent());
    }
    release(database);
  };
  turns.set(name, (turns.get(name) ?? Promise.resolve()).then(run));
  return request;
}

class IDBFactory {
  /** @param {any[]} given */
  open(...given) {
    const version = given[1] === undefined ? undefined : Math.trunc(Number(given[1]));
    need(given.length && (version === undefined || (version > 0 && Number.isSafeInteger(version))), "TypeError");
    return inTurn(String(given[0]), async (database, request) => [await connect(database, request, version), new Event("success")]);
  }

  /** @param {unknown[]} given */
  deleteDatabase(...given) {
    need(given.length, "TypeError");
    return inTurn(String(given[0]), async (database, request) => {
      await becomeAlone(database, request, null);
      eraseDatabase(database.name);
      databases.delete(database.name);
      return [undefined, new IDBVersionChangeEvent("success", { oldVersion: database.version })];
    });
  }

  async databases() {
    return recordsUnder("schema").map(([[name], text]) => ({ name, version: JSON.parse(text).version }));
  }

  /** @param {unknown[]} given */
  cmp(...given) {
    need(given.length > 1, "TypeError");
    return compare(checkedKey(given[0]), checkedKey(given[1]));
  }
}
expose(IDBFactory, "");

export function installIndexedDB() {
  const requests = { IDBRequest, IDBOpenDBRequest, IDBVersionChangeEvent, IDBTransaction };
  const stores = { IDBObjectStore, IDBIndex, IDBRecord, IDBCursor, IDBCursorWithValue, IDBKeyRange };
  for (const [name, value] of Object.entries({ IDBFactory, IDBDatabase, ...requests, ...stores, indexedDB: make(IDBFactory, {}) })) {
    Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
  }
}
