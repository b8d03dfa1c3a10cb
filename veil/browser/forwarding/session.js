// The keys of a visit to a dynamic site, which are wrapped to whoever may read that visit.

import { toBase64url } from "../shared/base64.js";
import { aesKey, fromHex, hpkeSeal, paddedJson, randomBytes, seal, utf8 } from "../shell/crypto.js";

/**
 * @typedef {object} Session
 * @property {CryptoKey} request
 * @property {CryptoKey} response
 * @property {{key: string, name: string, session: string}} greeting all that the server is told
 */

/**
 * @param {import("../shell/keys.js").Keys} keys
 * @param {string} site
 * @param {SiteOptions} options
 * @returns {Promise<Session>}
 */
export async function openSession(keys, site, options) {
  const secret = randomBytes(64);
  const recipient = fromHex(options.live?.key ?? keys.server);
  const [request, response, wrapped, name] = await Promise.all([
    aesKey(secret.subarray(0, 32)),
    aesKey(secret.subarray(32)),
    hpkeSeal(recipient, utf8("hushkit veil 1 keys"), secret),
    seal(keys.name, paddedJson({ format: 1, site }, 512)),
  ]);
  secret.fill(0);
  return { request, response, greeting: { key: keys.wrapped, name: toBase64url(name), session: toBase64url(wrapped) } };
}
