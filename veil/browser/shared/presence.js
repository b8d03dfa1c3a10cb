const EXIT_KEYS = ["Escape", "Shift"];
const EXIT_PRESSES = 3;
const EXIT_WITHIN_MS = 2000;
const ACTIVITY_EVERY_MS = 500;

/**
 * Watch this window for signs of the visitor, and for the keys of the quick exit. Call it before
 * any other script runs, so that none can swallow the events.
 * @param {() => void} onActivity
 * @param {() => void} onExit
 */
export function watchPresence(onActivity, onExit) {
  let reported = -Infinity;
  /** @param {Event} event */
  const active = (event) => {
    if (event.isTrusted && event.timeStamp - reported > ACTIVITY_EVERY_MS) {
      reported = event.timeStamp;
      onActivity();
    }
  };
  for (const type of ["keydown", "pointerdown", "pointermove", "wheel", "input"]) {
    addEventListener(type, active, { capture: true, passive: true });
  }

  /** @type {KeyboardEvent[]} */
  let presses = [];
  /** @param {KeyboardEvent} event */
  const pressed = (event) => {
    if (event.repeat || !event.isTrusted) return;
    presses = [...presses, event].slice(-EXIT_PRESSES);
    const counts = (/** @type {KeyboardEvent} */ press) =>
      press.key === event.key && event.timeStamp - press.timeStamp < EXIT_WITHIN_MS;
    if (EXIT_KEYS.includes(event.key) && presses.filter(counts).length === EXIT_PRESSES) onExit();
  };
  addEventListener("keydown", pressed, true);
  // Shift with a click selects text, and is no call to leave.
  addEventListener("pointerdown", () => (presses = []), true);
}
