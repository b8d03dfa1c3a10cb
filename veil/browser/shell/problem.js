/** A failure whose message is written for the visitor. */
export class Problem extends Error {}

/** By its name, since each extension has a copy of the class. @type {(error: any) => error is Problem} */
export const isProblem = (error) => error?.constructor.name === "Problem";

/** @param {unknown} error */
export function explain(error) {
  return isProblem(error) ? error.message : fill("Veil failed in this browser ({}).", error);
}

export const UNREACHABLE = "Veil's server cannot be reached. Check the connection and try again.";

/**
 * Sentences are translated whole, so what varies in one is put in afterwards, at each `{}`.
 * @type {(sentence: string, ...parts: unknown[]) => string}
 */
export const fill = (sentence, ...parts) => sentence.replace(/\{\}/g, () => String(parts.shift()));
