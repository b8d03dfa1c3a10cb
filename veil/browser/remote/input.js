// What the visitor does to the stub, as events for the remote browser.

const MOST_CHARACTERS = 100_000;
const LINE_PIXELS = 40;

/** @typedef {(event: object) => void} Send */

/** @param {MouseEvent | KeyboardEvent} event */
const modifiers = (event) => +event.altKey + 2 * +event.ctrlKey + 4 * +event.metaKey + 8 * +event.shiftKey;

/**
 * @param {HTMLElement} surface
 * @param {HTMLTextAreaElement} keyboard
 * @param {Send} send
 * @param {AbortSignal} signal
 */
export function watchPointers(surface, keyboard, send, signal) {
  const options = { passive: false, signal };
  /** @type {(action: string, event: MouseEvent, more: object) => void} */
  const mouse = (action, event, more) =>
    send({ type: "mouse", action, x: event.clientX, y: event.clientY, modifiers: modifiers(event), ...more });
  /** @param {{clientX: number, clientY: number}} point */
  const focusAt = ({ clientX, clientY }) => {
    // An input method shows its candidates beside the field that has the focus.
    Object.assign(keyboard.style, { left: `${clientX}px`, top: `${clientY}px` });
    keyboard.focus({ preventScroll: true });
  };

  let held = "none";
  /** @param {MouseEvent} event */
  const pressed = (event) => {
    const button = ["left", "", "right"][event.button];
    if (!button) return;
    event.preventDefault();
    focusAt(event);
    held = button;
    mouse("mousePressed", event, { button, clicks: Math.min(event.detail || 1, 3) });
  };
  /** @param {MouseEvent} event */
  const released = (event) => {
    if (held === "none") return;
    mouse("mouseReleased", event, { button: held, clicks: Math.min(event.detail || 1, 3) });
    held = "none";
  };
  /** @param {MouseEvent} event */
  const moved = (event) => {
    if (held !== "none" || event.target === surface) mouse("mouseMoved", event, { button: held });
  };
  /** @param {WheelEvent} event */
  const wheeled = (event) => {
    event.preventDefault();
    const unit = [1, LINE_PIXELS, innerHeight][event.deltaMode];
    mouse("mouseWheel", event, { dx: event.deltaX * unit, dy: event.deltaY * unit });
  };
  /** @type {(action: string) => (event: TouchEvent) => void} */
  const touched = (action) => (event) => {
    event.preventDefault();
    if (action === "touchEnd") focusAt(event.changedTouches[0]);
    const touches = action === "touchCancel" ? [] : action === "touchEnd" ? event.changedTouches : event.touches;
    const points = [...touches].slice(0, 10).map((at) => [Math.abs(at.identifier) % 2 ** 30, at.clientX, at.clientY]);
    send({ type: "touch", action, points });
  };
  surface.addEventListener("mousedown", pressed, options);
  addEventListener("mouseup", released, options);
  addEventListener("mousemove", moved, options);
  surface.addEventListener("wheel", wheeled, options);
  // The browser's own menu would offer to save the picture.
  surface.addEventListener("contextmenu", (event) => event.preventDefault(), options);
  surface.addEventListener("touchstart", touched("touchStart"), options);
  surface.addEventListener("touchmove", touched("touchMove"), options);
  surface.addEventListener("touchend", touched("touchEnd"), options);
  surface.addEventListener("touchcancel", touched("touchCancel"), options);
}

/**
 * Whether this browser must have the key: to compose, to paste, or for its history and zoom.
 * @param {KeyboardEvent} event
 */
function staysHere(event) {
  const { key, keyCode } = event;
  if (!key || event.isComposing || keyCode === 229 || /^(Dead|Process|Unidentified|Paste|F[56]|F1[12])$/.test(key)) return true;
  if (event.shiftKey && key === "Insert") return true;
  if (event.altKey && !event.ctrlKey) return /^Arrow(Left|Right)$/.test(key);
  return (event.ctrlKey || event.metaKey) && !event.altKey && (keyCode === 86 || /^[lr0+=[\]-]$/.test(key));
}

/**
 * @param {HTMLTextAreaElement} keyboard
 * @param {Send} send
 * @param {AbortSignal} signal
 */
export function watchKeys(keyboard, send, signal) {
  /** @type {(action: string, text: string) => void} */
  const write = (action, text) => send({ type: "text", action, text: text.slice(0, MOST_CHARACTERS).replace(/\p{Cs}/gu, "") });
  /** @param {KeyboardEvent} event */
  const keyed = (event) => {
    if (staysHere(event)) return;
    event.preventDefault();
    const { key, code, keyCode, repeat } = event;
    // AltGr, which some systems report as Control with Alt, makes letters.
    const command = event.metaKey || (event.ctrlKey && !event.altKey);
    const text = command ? "" : key === "Enter" ? "\r" : [...key].length === 1 ? key : "";
    const down = event.type === "keydown";
    send({ type: "key", down, key, code, number: keyCode & 255, text, repeat, modifiers: modifiers(event) });
  };
  /**
   * Text that came without a key: from a phone's keyboard, dictation or a list of emoji.
   * @param {InputEvent} event
   */
  const entered = (event) => {
    if (event.isComposing || /composition/i.test(event.inputType)) return;
    event.preventDefault();
    /** @type {Record<string, object>} */
    const keys = {
      deleteContentBackward: { key: "Backspace", code: "Backspace", number: 8 },
      insertLineBreak: { key: "Enter", code: "Enter", number: 13, text: "\r" },
    };
    const key = keys[event.inputType];
    if (key) for (const down of [true, false]) send({ type: "key", down, ...key });
    else if (event.data) write("insert", event.data);
  };
  /** @param {CompositionEvent} event */
  const composed = ({ data }) => {
    write(data ? "insert" : "compose", data);
    keyboard.value = "";
  };
  /** @param {ClipboardEvent} event */
  const pasted = (event) => {
    event.preventDefault();
    write("paste", event.clipboardData?.getData("text/plain") ?? "");
  };
  keyboard.addEventListener("keydown", keyed, { signal });
  keyboard.addEventListener("keyup", keyed, { signal });
  keyboard.addEventListener("beforeinput", entered, { signal });
  keyboard.addEventListener("compositionupdate", ({ data }) => write("compose", data), { signal });
  keyboard.addEventListener("compositionend", composed, { signal });
  keyboard.addEventListener("paste", pasted, { signal });
}
