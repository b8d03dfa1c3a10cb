// IndexedDB's events, which rise from a request to its transaction and its database. Outside the
// DOM the browser gives a script's own targets no such path.

/** @type {(name: string, message?: string) => DOMException} */
export const failure = (name, message = name) => new DOMException(message, name);

/** @type {(condition: unknown, name: string) => void} */
export function need(condition, name) {
  if (!condition) throw name === "TypeError" ? new TypeError("Invalid argument") : failure(name);
}

export const startTimer = setTimeout.bind(globalThis);

/** @type {(() => void)[]} */
const tasks = [];
/** @type {MessageChannel | undefined} */
let ticker;

/** @param {() => void} task runs in a task of its own, sooner than a timer's */
export function later(task) {
  ticker ??= new MessageChannel();
  ticker.port1.onmessage ??= () => tasks.shift()?.();
  tasks.push(task);
  ticker.port2.postMessage(0);
}

/** Each object's private state. @type {WeakMap<object, any>} */
const states = new WeakMap();
/** @param {object} object */
export const own = (object) => states.get(object) ?? need(false, "TypeError");

/** @type {(Class: any, state: object) => any} */
export function make(Class, state) {
  const made = Class.prototype instanceof EventTarget ? Reflect.construct(EventTarget, [], Class) : Object.create(Class.prototype);
  states.set(made, Object.assign(state, { self: made, listeners: [], handlers: {} }));
  return made;
}

/**
 * Give a class its name, its attributes, which are read from the state, and its `on` handlers.
 * @type {(Class: any, attributes: string, events?: string) => void}
 */
export function expose({ prototype, name }, attributes, events = "") {
  const usual = { configurable: true, enumerable: true };
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
  for (const key of attributes.match(/\w+/g) ?? []) {
    Object.defineProperty(prototype, key, { ...usual, get() { return own(this)[key]; } });
  }
  for (const type of events.match(/\w+/g) ?? []) {
    Object.defineProperty(prototype, `on${type}`, {
      ...usual,
      get() { return own(this).handlers[type] ?? null; },
      set(handler) {
        const { handlers } = own(this);
        /** @param {Event} event */
        const call = (event) => handlers[type]?.call(this, event) === false && event.preventDefault();
        if (!(type in handlers)) this.addEventListener(type, call);
        handlers[type] = typeof handler === "function" ? handler : null;
      },
    });
  }
}

/**
 * @param {any} target
 * @param {Event} event
 * @returns {boolean} whether a listener threw
 */
export function fire(target, event) {
  const path = [];
  for (let at = target; at; at = own(at).parent) path.push(at);
  /** @param {Record<string, unknown>} facts */
  const set = (facts) => Object.entries(facts).forEach(([key, value]) => Object.defineProperty(event, key, { value, configurable: true }));
  let [threw, silenced] = [false, false];
  set({ target, stopImmediatePropagation: () => ((silenced = true), event.stopPropagation()) });
  const rising = (event.bubbles ? path : [target]).map((at) => [at, false]);
  for (const [at, capture] of [...[...path].reverse().map((at) => [at, true]), ...rising]) {
    if (event.cancelBubble) break;
    set({ currentTarget: at, eventPhase: at === target ? 2 : capture ? 1 : 3 });
    for (const entry of [...own(at).listeners]) {
      if (silenced || entry.type !== event.type || entry.capture !== capture || !own(at).listeners.includes(entry)) continue;
      if (entry.once) at.removeEventListener(entry.type, entry.listener, capture);
      try {
        if (typeof entry.listener === "function") entry.listener.call(at, event);
        else entry.listener.handleEvent(event);
      } catch (error) {
        threw = true;
        reportError(error);
      }
    }
  }
  set({ currentTarget: null, eventPhase: 0 });
  return threw;
}

/** @param {any} options */
const captures = (options) => !!(typeof options === "object" ? options?.capture : options);

export class Target extends EventTarget {
  /** @type {EventTarget["addEventListener"]} */
  addEventListener(type, listener, options) {
    const { once, signal } = Object(options);
    if (!listener || signal?.aborted) return;
    this.removeEventListener(type, listener, options);
    own(this).listeners.push({ type, listener, once, capture: captures(options) });
    signal?.addEventListener("abort", () => this.removeEventListener(type, listener, options));
  }

  /** @type {EventTarget["removeEventListener"]} */
  removeEventListener(type, listener, options) {
    /** @param {any} entry */
    const differs = (entry) => entry.type !== type || entry.listener !== listener || entry.capture !== captures(options);
    own(this).listeners = own(this).listeners.filter(differs);
  }

  /** @param {Event} event */
  dispatchEvent(event) {
    fire(this, event);
    return !event.defaultPrevented;
  }
}

/** @param {Iterable<string>} names */
export function nameList(names) {
  const sorted = [...names].sort();
  const methods = {
    length: sorted.length,
    contains: (/** @type {unknown} */ name) => sorted.includes(String(name)),
    item: (/** @type {number} */ at) => sorted[at] ?? null,
  };
  const prototype = Object.create(globalThis.DOMStringList?.prototype ?? Object.prototype, Object.getOwnPropertyDescriptors(methods));
  prototype[Symbol.iterator] = Array.prototype.values;
  return Object.assign(Object.create(prototype), sorted);
}
