// Each site's storage and cookies. What lasts is one padded, encrypted record under a keyed name.

import { applyChange } from "../shared/areas.js";
import { fromBase64url, mac, paddedJson, seal, toBase64url, toHex, unseal, utf8 } from "./crypto.js";
import { storedRecord } from "./keys.js";

const LEAST_RECORD_BYTES = 4096;
/** @type {AreaName[]} */
const LASTING = ["local", "cookies"];

/** @returns {Areas} */
const emptyAreas = () => ({
  local: new Map(),
  session: new Map(),
  cookies: new Map(),
  sessionCookies: new Map(),
});

export class Vault {
  /** @type {Map<string, Areas>} */
  scopes = new Map();
  /** @type {Map<string, Change[]>} */
  #unsaved = new Map();
  /** @type {Set<string>} */
  #queued = new Set();
  #keys;
  #onFailure;

  /**
   * @param {import("./keys.js").Keys} keys
   * @param {(message: string) => void} onFailure
   */
  constructor(keys, onFailure) {
    this.#keys = keys;
    this.#onFailure = onFailure;
  }

  /**
   * A scope is a site's name, followed by the origin of each foreign frame on the way in.
   * @param {string} scope
   */
  async read(scope) {
    const areas = this.#areas(scope);
    if (this.#keys.record !== null) await this.#synchronise(scope);
    return areas;
  }

  /** @param {string} scope */
  #areas(scope) {
    const areas = this.scopes.get(scope) ?? emptyAreas();
    this.scopes.set(scope, areas);
    return areas;
  }

  /**
   * @param {string} scope
   * @param {Change} change
   */
  change(scope, change) {
    const [name, key, value] = change;
    const areas = this.#areas(scope);
    const isText = (/** @type {unknown} */ part) => part === null || typeof part === "string";
    if (!Object.hasOwn(areas, name) || !isText(key) || !isText(value)) return;
    if (!applyChange(areas, change) || this.#keys.record === null || !LASTING.includes(name)) return;
    const unsaved = this.#unsaved.get(scope) ?? [];
    this.#unsaved.set(scope, unsaved);
    unsaved.push(change);
    if (!this.#queued.has(scope)) this.#synchronise(scope);
  }

  /**
   * Replay our changes on the stored record, so that two tabs do not undo each other's.
   * @param {string} scope
   */
  #synchronise(scope) {
    this.#queued.add(scope);
    return navigator.locks.request("veil.vault", async () => {
      this.#queued.delete(scope);
      const name = `veil.${toHex(await mac(this.#keys.storageName, utf8(scope)))}`;
      const stored = await this.#open(name);
      const unsaved = this.#unsaved.get(scope) ?? [];
      const count = unsaved.length;
      for (const change of unsaved) applyChange(stored, change);
      if (count && (await this.#save(name, stored))) unsaved.splice(0, count);
      for (const change of unsaved) applyChange(stored, change);
      for (const area of LASTING) this.#areas(scope)[area] = stored[area];
    });
  }

  /** @param {string} name */
  async #open(name) {
    const areas = emptyAreas();
    const record = localStorage.getItem(name);
    if (record === null) return areas;
    try {
      const plain = await unseal(this.#keys.storage, fromBase64url(record), utf8(name));
      const fields = JSON.parse(new TextDecoder().decode(plain));
      for (const area of LASTING) areas[area] = new Map(fields[area]);
    } catch {
      this.#onFailure("What this site had saved here is damaged, so it starts afresh.");
      localStorage.removeItem(name);
    }
    return areas;
  }

  /**
   * @param {string} name
   * @param {Areas} areas
   */
  async #save(name, areas) {
    const fields = { format: 1, local: [...areas.local], cookies: [...areas.cookies] };
    const sealed = await seal(this.#keys.storage, paddedJson(fields, LEAST_RECORD_BYTES), utf8(name));
    // After "erase everything", in this tab or another, nothing may come back.
    if (storedRecord() !== this.#keys.record) return false;
    try {
      localStorage.setItem(name, toBase64url(sealed));
      return true;
    } catch {
      this.#onFailure("This browser has no room left, so the site's latest data was not saved.");
      return false;
    }
  }
}
