/** A failure whose message is written for the visitor. */
export class Problem extends Error {}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Problem ? error.message : `Veil failed in this browser (${error}).`;
}
