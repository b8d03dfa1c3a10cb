// A static site's form, sealed to its publisher. `formats/mail.py` has the other half.

import { toBase64 } from "../shared/base64.js";
import { fromHex, hpkeSeal, paddedJson, utf8 } from "./crypto.js";
import { exchange } from "./exchange.js";
import { Problem } from "./problem.js";

const LEAST_BYTES = 4096;
const MOST_BYTES = 512 << 10;

/** @typedef {{page: string, entries: [string, string | File][]}} Letter */

/**
 * @param {import("./keys.js").Keys} keys
 * @param {import("./loader.js").Loader} loader
 * @param {Letter} letter
 */
export async function postLetter(keys, { site, options }, { page, entries }) {
  const tooLarge = new Problem("That is too much to send at once. Nothing was sent.");
  const [fields, files] = [/** @type {string[][]} */ ([]), /** @type {object[]} */ ([])];
  for (const [field, value] of entries) {
    if (typeof value === "string") fields.push([field, value]);
    else if (value.size > MOST_BYTES) throw tooLarge;
    else if (value.name) files.push({ field, name: value.name, content: toBase64(new Uint8Array(await value.arrayBuffer())) });
  }
  const plain = paddedJson({ format: 1, page, fields, files }, LEAST_BYTES);
  if (plain.length > MOST_BYTES) throw tooLarge;
  const message = toBase64(await hpkeSeal(fromHex(options.inbox ?? ""), utf8("hushkit veil 1 message"), plain));
  plain.fill(0);
  const { header } = await exchange(keys, { type: "post", site, message });
  if (!header.delivered) throw new Problem("The site cannot take more messages just now. Nothing was sent.");
}
