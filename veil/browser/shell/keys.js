// The user's key: how it rests under her password, and the keys that are derived from it.

/* global SETTINGS */
import { fromBase64url } from "../shared/base64.js";
import { aesKey, concat, fromHex, hpkeSeal, macKey } from "./crypto.js";
import { toBase64url } from "../shared/base64.js";
import { randomBytes, seal, unseal, utf8 } from "./crypto.js";
import { Problem } from "./problem.js";

export const KEY_RECORD = "veil.key";
const ITERATIONS = 600_000;
const RECORD_PURPOSE = utf8("hushkit veil 1 user key");

/**
 * @typedef {object} Keys
 * @property {CryptoKey} name
 * @property {CryptoKey} nonce
 * @property {CryptoKey} response
 * @property {CryptoKey} storage
 * @property {CryptoKey} storageName
 * @property {string} server its public key
 * @property {string} wrapped the name and response keys, readable by the server alone
 * @property {string | null} record what rests on disk; null for a key that is in memory only
 */

export function storedRecord() {
  try {
    return localStorage.getItem(KEY_RECORD);
  } catch {
    return null;
  }
}

export const temporaryKeys = () => derive(randomBytes(32), null);

/**
 * Open the stored key, or create it if there is none.
 * @param {string} password
 */
export async function unlockKeys(password) {
  return navigator.locks.request(KEY_RECORD, async () => {
    const record = storedRecord();
    return record === null ? create(password) : derive(await open(record, password), record);
  });
}

/** @param {string} password */
async function create(password) {
  const [user, salt] = [randomBytes(32), randomBytes(16)];
  const sealed = await seal(await stretch(password, salt, ITERATIONS), user, RECORD_PURPOSE);
  const fields = { iterations: ITERATIONS, salt: toBase64url(salt), sealed: toBase64url(sealed) };
  const record = JSON.stringify({ format: 1, ...fields });
  try {
    localStorage.setItem(KEY_RECORD, record);
  } catch {
    throw new Problem("This browser lets Veil store nothing. Leave the password empty.");
  }
  return derive(user, record);
}

/**
 * @param {string} record
 * @param {string} password
 */
async function open(record, password) {
  let key, sealed;
  try {
    const fields = JSON.parse(record);
    if (fields.format !== 1) throw new RangeError("unknown format");
    key = await stretch(password, fromBase64url(fields.salt), fields.iterations);
    sealed = fromBase64url(fields.sealed);
  } catch {
    throw new Problem("The stored key cannot be read. Leave the password empty, or erase everything.");
  }
  return unseal(key, sealed, RECORD_PURPOSE).catch(() => {
    throw new Problem("That password is wrong. Try again, or leave it empty to go on without it.");
  });
}

/**
 * @param {string} password
 * @param {Bytes} salt
 * @param {number} iterations
 */
async function stretch(password, salt, iterations) {
  const bytes = utf8(password.normalize("NFKC"));
  const material = await crypto.subtle.importKey("raw", bytes, "PBKDF2", false, ["deriveKey"]);
  bytes.fill(0);
  const slow = { name: "PBKDF2", hash: "SHA-256", salt, iterations };
  const result = { name: "AES-GCM", length: 256 };
  return crypto.subtle.deriveKey(slow, material, result, false, ["encrypt", "decrypt"]);
}

/**
 * @param {Bytes} user
 * @param {string | null} record
 * @returns {Promise<Keys>}
 */
async function derive(user, record) {
  const root = await crypto.subtle.importKey("raw", user, "HKDF", false, ["deriveBits"]);
  const raw = await Promise.all(
    ["name", "nonce", "response", "storage", "storage name"].map(async (purpose) => {
      const info = utf8(`hushkit veil 1 ${purpose}`);
      const step = { name: "HKDF", hash: "SHA-256", salt: utf8(""), info };
      return new Uint8Array(await crypto.subtle.deriveBits(step, root, 256));
    }),
  );
  const [name, nonce, response, storage, storageName] = raw;
  const shared = concat(name, response);
  const wrapped = await hpkeSeal(fromHex(SETTINGS.serverKey), utf8("hushkit veil 1 keys"), shared);
  const keys = {
    name: await aesKey(name),
    nonce: await macKey(nonce),
    response: await aesKey(response),
    storage: await aesKey(storage),
    storageName: await macKey(storageName),
    server: SETTINGS.serverKey,
    wrapped: toBase64url(wrapped),
    record,
  };
  for (const bytes of [user, shared, ...raw]) bytes.fill(0);
  return keys;
}

/**
 * The keys lie outside the JavaScript heap, and only using them touches their memory.
 * @param {Keys} keys
 */
export function* exercise(keys) {
  for (const key of [keys.name, keys.response, keys.storage]) yield seal(key, utf8(""));
  for (const key of [keys.nonce, keys.storageName]) yield crypto.subtle.sign("HMAC", key, utf8(""));
}
