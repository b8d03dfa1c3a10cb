// Recordings that the compiler has cut into segments. Their player comes apart from the runtime.

import { context } from "./context.js";
import { blobAddress, loadExact, textOf } from "./resources.js";

export const PLAYLIST = "application/x-veil-playlist";
const NativeFunction = Function;

/**
 * @param {HTMLMediaElement} player
 * @param {Resource} playlist
 * @param {string} hash of the address that the player was given, which may name a time
 * @returns {Promise<() => string | undefined>} to call if the player still wants it; gives its address
 */
export async function streamAddress(player, playlist, hash) {
  /** @type {typeof STREAM} */
  const stream = { player, hash, tracks: JSON.parse(textOf(playlist)), load: loadExact };
  new NativeFunction("STREAM", await context.channel.call("extension", "streams"))(stream);
  if (stream.source) return () => (stream.attach?.(), blobAddress(/** @type {MediaSource} */ (stream.source), playlist.url + hash));
  const whole = await loadExact(new URL(playlist.url));
  return () => whole && blobAddress(new Blob([whole.bytes], { type: whole.type }), playlist.url) + hash;
}
