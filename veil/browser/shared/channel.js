/** Calls in both directions over a MessagePort. */
export class Channel {
  #port;
  #next = 1;
  /** @type {Map<number, {resolve: (value: any) => void, reject: (error: Error) => void}>} */
  #waiting = new Map();

  /**
   * @param {MessagePort} port
   * @param {Record<string, (argument: any) => unknown>} handlers
   */
  constructor(port, handlers) {
    this.#port = port;
    port.onmessage = async ({ data: { id, method, value, error } }) => {
      if (method === undefined) {
        const caller = this.#waiting.get(id);
        this.#waiting.delete(id);
        if (error === undefined) caller?.resolve(value);
        else caller?.reject(new Error(error));
      } else if (Object.hasOwn(handlers, method)) {
        try {
          const result = await handlers[method](value);
          if (id) port.postMessage({ id, value: result });
        } catch (failure) {
          if (!id) throw failure;
          port.postMessage({ id, error: failure instanceof Error ? failure.message : "failed" });
        }
      }
    };
  }

  /**
   * @param {string} method
   * @param {unknown} [value]
   * @returns {Promise<any>}
   */
  call(method, value) {
    const id = this.#next++;
    this.#port.postMessage({ id, method, value });
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  /**
   * @param {string} method
   * @param {unknown} [value]
   * @param {Transferable[]} [transfer]
   */
  tell(method, value, transfer = []) {
    this.#port.postMessage({ method, value }, transfer);
  }

  close() {
    this.#port.close();
  }
}
