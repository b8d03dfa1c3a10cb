// A transaction's handles on object stores and indexes.

import { DIRECTIONS, checkedCount, openCursor, rowAfter } from "./cursors.js";
import { expose, make, nameList, need, own } from "./events.js";
import { IDBKeyRange, asKey, asKeyPath, asRange, checkedKey, inject, isKeyPath, valueAt } from "./keys.js";
import { alter, fillIndex, putRow, removeRows, span } from "./tables.js";
import { cloned, enqueue, needActive } from "./transactions.js";

/** @typedef {import("./tables.js").Row} Row */

/** @type {(handle: object, writing?: boolean) => any} */
function usable(handle, writing = false) {
  const state = own(handle);
  need(!state.table.deleted && !state.index?.deleted, "InvalidStateError");
  needActive(state.work, writing);
  return state;
}

/** @param {object} handle */
function upgrading(handle) {
  need(own(handle).work.mode === "versionchange", "InvalidStateError");
  return usable(handle);
}

/** @type {(map: Map<string, any>, without?: string, named?: {name: string}) => Map<string, any>} */
export const edited = (map, without, named) =>
  new Map([...[...map].filter(([name]) => name !== without), .../** @type {any} */ (named ? [[named.name, named]] : [])]);

export class IDBRecord {}
expose(IDBRecord, "key primaryKey value");

/** @type {Record<string, (row: Row) => unknown>} */
const SHOWN = {
  value: ({ value }) => structuredClone(value),
  key: ({ primary }) => asKey(primary),
  record: (row) => make(IDBRecord, { key: asKey(row.key), primaryKey: SHOWN.key(row), value: SHOWN.value(row) }),
};

/** @type {(handle: object, shown: string, given: unknown[]) => unknown} */
function getOne(handle, shown, given) {
  need(given.length, "TypeError");
  const [{ work, rows }, range] = [usable(handle), asRange(given[0], true)];
  return enqueue(work, handle, () => {
    const row = rowAfter(rows(), { range, direction: "next" }, undefined);
    return row && SHOWN[shown](row);
  });
}

/** @type {(handle: object, shown: string, first: any, count?: unknown) => unknown} */
function getMany(handle, shown, first, count) {
  const isKeyLike = first instanceof IDBKeyRange || first instanceof Date || Array.isArray(first) || first?.byteLength !== undefined;
  const options = shown === "record" || (Object(first) === first && !isKeyLike) ? (first ?? {}) : { query: first, count };
  const [most, direction] = [checkedCount(options.count === undefined ? 0 : options.count) || Infinity, options.direction ?? "next"];
  need(DIRECTIONS.includes(direction), "TypeError");
  const [{ work, rows }, range] = [usable(handle), asRange(options.query)];
  return enqueue(work, handle, () => {
    const found = [];
    for (let row; found.length < most && (row = rowAfter(rows(), { range, direction }, row)); ) found.push(row);
    return found.map(SHOWN[shown]);
  });
}

/** @type {(source: object, withValue: boolean, query: unknown, direction?: string) => unknown} */
function walk(source, withValue, query, direction = "next") {
  need(DIRECTIONS.includes(direction), "TypeError");
  const { work, table, index, rows } = usable(source);
  return openCursor(withValue, { work, table, index, rows, source, direction, range: asRange(query) });
}

class Readable {
  get name() {
    return own(this).lastName ?? (own(this).index ?? own(this).table).name;
  }

  set name(given) {
    const [name, { work, table, index }] = [String(given), upgrading(this)];
    const [renamed, holder, field] = index ? [index, table, "indexes"] : [table, work.database, "tables"];
    const old = renamed.name;
    if (name === old) return;
    need(!holder[field].has(name), "ConstraintError");
    renamed.name = name;
    // What this upgrade has made keeps its last name if the upgrade fails.
    if (renamed.madeBy !== work.identity) work.undo.push(() => (renamed.name = old));
    alter(work, holder, { [field]: edited(holder[field], old, renamed) });
  }

  /** @param {unknown[]} given */
  get(...given) {
    return getOne(this, "value", given);
  }

  /** @param {unknown[]} given */
  getKey(...given) {
    return getOne(this, "key", given);
  }

  /** @type {(query?: unknown, count?: unknown) => unknown} */
  getAll(query, count) {
    return getMany(this, "value", query, count);
  }

  /** @type {(query?: unknown, count?: unknown) => unknown} */
  getAllKeys(query, count) {
    return getMany(this, "key", query, count);
  }

  /** @param {unknown} [options] */
  getAllRecords(options) {
    return getMany(this, "record", options);
  }

  /** @param {unknown} [query] */
  count(query) {
    const [{ work, rows }, range] = [usable(this), asRange(query)];
    return enqueue(work, this, () => span(rows(), range).reduce((start, end) => end - start));
  }

  /** @type {(query?: unknown, direction?: string) => unknown} */
  openCursor(query, direction) {
    return walk(this, true, query, direction);
  }

  /** @type {(query?: unknown, direction?: string) => unknown} */
  openKeyCursor(query, direction) {
    return walk(this, false, query, direction);
  }
}

export class IDBIndex extends Readable {}
expose(IDBIndex, "objectStore keyPath multiEntry unique");

/** @type {(store: object, overwrite: boolean, given: any[]) => unknown} */
function write(store, overwrite, given) {
  need(given.length, "TypeError");
  const { work, table } = usable(store, true);
  const { keyPath, autoIncrement } = table;
  need(given[1] === undefined ? keyPath !== null || autoIncrement : keyPath === null, "DataError");
  let key = given[1] === undefined ? undefined : checkedKey(given[1]);
  const value = cloned(work, given[0]);
  if (keyPath !== null) {
    const found = valueAt(value, keyPath);
    if (found !== undefined) key = checkedKey(found);
    else need(autoIncrement && inject(value, keyPath), "DataError");
  }
  return enqueue(work, store, () => {
    if (key === undefined) {
      need(table.next <= 2 ** 53, "ConstraintError");
      key = table.next;
      if (keyPath !== null) inject(value, keyPath, key);
    }
    putRow(work, table, key, value, overwrite);
    if (autoIncrement && typeof key === "number" && key >= table.next) {
      alter(work, table, { next: key >= 2 ** 53 ? Infinity : Math.floor(key) + 1 });
    }
    return asKey(key);
  });
}

export class IDBObjectStore extends Readable {
  get indexNames() {
    const { table } = own(this);
    return nameList(table.deleted ? [] : table.indexes.keys());
  }

  /** @param {unknown[]} given */
  put(...given) {
    return write(this, true, given);
  }

  /** @param {unknown[]} given */
  add(...given) {
    return write(this, false, given);
  }

  /** @param {unknown[]} given */
  delete(...given) {
    need(given.length, "TypeError");
    const [{ work, table }, range] = [usable(this, true), asRange(given[0], true)];
    return enqueue(work, this, () => removeRows(work, table, range));
  }

  clear() {
    const { work, table } = usable(this, true);
    return enqueue(work, this, () => removeRows(work, table, {}));
  }

  /** @param {unknown} name */
  index(name) {
    const { work, table } = own(this);
    need(!table.deleted && work.phase !== "finished", "InvalidStateError");
    const index = table.indexes.get(String(name));
    need(index, "NotFoundError");
    const { keyPath, multiEntry, unique } = index;
    const state = { work, table, index, rows: () => index.rows, objectStore: this, keyPath: structuredClone(keyPath), multiEntry, unique };
    if (!work.handles.has(index)) work.handles.set(index, make(IDBIndex, state));
    return work.handles.get(index);
  }

  /** @type {(name: unknown, path: unknown, options?: any) => unknown} */
  createIndex(name, path, options) {
    const [{ work, table }, keyPath] = [upgrading(this), asKeyPath(path)];
    const flags = { unique: !!options?.unique, multiEntry: !!options?.multiEntry };
    const index = { name: String(name), keyPath, ...flags, rows: [], deleted: false, madeBy: work.identity };
    need(!table.indexes.has(index.name), "ConstraintError");
    need(isKeyPath(keyPath), "SyntaxError");
    need(!(index.multiEntry && Array.isArray(keyPath)), "InvalidAccessError");
    alter(work, table, { indexes: edited(table.indexes, undefined, index) });
    work.undo.push(() => (index.deleted = true));
    // In its turn, since earlier requests are not yet held to it.
    enqueue(work, null, () => (alter(work, table, { filled: new Set(table.filled) }), fillIndex(table, index)));
    return this.index(index.name);
  }

  /** @param {unknown} name */
  deleteIndex(name) {
    const { work, table } = upgrading(this);
    const index = table.indexes.get(String(name));
    need(index, "NotFoundError");
    alter(work, table, { indexes: edited(table.indexes, index.name) });
    alter(work, index, { deleted: true });
    enqueue(work, null, () => alter(work, table, { filled: new Set([...table.filled].filter((other) => other !== index)) }));
  }
}
expose(IDBObjectStore, "transaction keyPath autoIncrement");

// Libraries look for methods on each class's own prototype.
for (const { prototype } of [IDBIndex, IDBObjectStore]) {
  const { constructor, ...shared } = Object.getOwnPropertyDescriptors(Readable.prototype);
  if (constructor) Object.defineProperties(prototype, shared);
}

/** @type {(work: any, table: import("./tables.js").Table) => any} */
export function storeHandle(work, table) {
  const { keyPath, autoIncrement } = table;
  const state = { work, table, rows: () => table.rows, transaction: work.self, keyPath: structuredClone(keyPath), autoIncrement };
  if (!work.handles.has(table)) work.handles.set(table, make(IDBObjectStore, state));
  return work.handles.get(table);
}
