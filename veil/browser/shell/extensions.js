// Code that only some sites need, which comes with the first page that does.

import { Problem } from "./problem.js";

const NAMES = ["databases", "forwarding", "quirks", "remote", "streams"];

/** @type {Map<string, string>} */
export const extensions = new Map();

/** @param {Map<string, Bytes>} bodies the parts of a response */
export function keepExtensions(bodies) {
  for (const name of NAMES) if (bodies.has(name)) extensions.set(name, new TextDecoder().decode(bodies.get(name)));
}

/** @type {Record<string, any>} */
const started = {};

/**
 * The class that an extension of the shell itself provides. The shell's policy names these scripts
 * by their hashes, and lets no other run.
 * @param {"forwarding" | "remote"} name
 */
export function providedBy(name) {
  /** @type {any} */
  const script = Object.assign(document.createElement("script"), { text: extensions.get(name) ?? "" });
  started[name] ??= document.head.appendChild(script).provides;
  if (!started[name]) throw new Problem("The site has just been updated. Try again.");
  return started[name];
}
