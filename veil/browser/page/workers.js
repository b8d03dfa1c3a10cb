// `Worker`, for the page. Each starts with the runtime of `worker.js`, and then loads its script.

/* global WORKER_RUNTIME */
import { Channel } from "../shared/channel.js";
import { context, isLocal, reportBlocked, resolve, scope } from "./context.js";
import { nativeFetch } from "./network.js";
import { blobAddress, heldResources, obtain } from "./resources.js";

const NativeWorker = Worker;
const MOST_REPLAYED = 64;
let runtimeAddress = "";

class VeilWorker extends EventTarget {
  /** @type {((event: Event) => void) | null} */
  onmessage = null;
  /** @type {((event: Event) => void) | null} */
  onerror = null;
  /** @type {Worker | null} */
  #worker = null;
  /** @type {[unknown, Transferable[]][]} */
  #unsent = [];
  /**
   * `importScripts` cannot wait for a fetch. Until a worker has spoken, it can be started over
   * with the script that it lacked, and be sent these messages again.
   * @type {unknown[] | null}
   */
  #replay = [];
  #ended = false;
  #start;

  /**
   * @param {unknown} reference
   * @param {WorkerOptions} [options]
   */
  constructor(reference, options = {}) {
    super();
    const local = isLocal(String(reference));
    const entry = local ? `${context.url.origin}/.veil-worker` : resolve(reference).href;
    // At once, since a script may revoke its blob as soon as the worker is made.
    const own = local ? nativeFetch(String(reference)).then((answer) => answer.arrayBuffer()) : null;
    this.#start = async () => {
      const bytes = own && new Uint8Array(await own);
      if (!bytes && !(await obtain(entry))) throw new Error("no such script");
      const resources = heldResources().filter(({ type }) => !/^(image|video|audio|font)/.test(type));
      if (bytes) resources.push({ asked: entry, url: entry, type: "text/javascript", refs: [], bytes });
      const url = local ? context.base() : entry;
      this.#launch({ url, entry, resources, isModule: options.type === "module" }, options.name);
    };
    this.addEventListener("message", (event) => this.onmessage?.(event));
    this.addEventListener("error", (event) => this.onerror?.(event));
    this.#start().catch(() => this.dispatchEvent(new Event("error")));
  }

  /**
   * @param {object} start
   * @param {string} [name]
   */
  #launch(start, name) {
    if (this.#ended) return;
    runtimeAddress ||= blobAddress(new Blob([WORKER_RUNTIME], { type: "text/javascript" }));
    const worker = (this.#worker = new NativeWorker(runtimeAddress, { name }));
    const { port1, port2 } = new MessageChannel();
    new Channel(port1, {
      load: (request) => context.channel.call("load", request),
      forward: (request) => context.channel.call("forward", request),
      blocked: ({ url, reason }) => reportBlocked(url, reason),
      spoke: () => (this.#replay = null),
      absent: (urls) => this.#startOver(worker, urls),
    });
    worker.onmessage = ({ data, ports }) => {
      this.dispatchEvent(new MessageEvent("message", { data, ports: [...ports] }));
    };
    worker.onerror = (event) => {
      event.preventDefault();
      const { message, lineno } = event;
      const relay = () => this.#worker === worker && this.dispatchEvent(new ErrorEvent("error", { message, lineno }));
      // The cause may be a script that a fresh start will have.
      setTimeout(relay, this.#replay ? 100 : 0);
    };
    worker.postMessage({ ...start, site: context.site, aliases: context.aliases, forwards: context.forwards }, [port2]);
    for (const [message, transfer] of this.#unsent.splice(0)) this.postMessage(message, transfer);
  }

  /**
   * @param {Worker} worker
   * @param {string[]} urls
   */
  async #startOver(worker, urls) {
    if (this.#worker !== worker) return;
    const replay = this.#replay;
    if (!replay) return urls.forEach((url) => reportBlocked(url, "synchronous"));
    const relay = worker.onmessage;
    /** @type {MessageEvent[]} */
    const withheld = [];
    worker.onmessage = (event) => withheld.push(event);
    this.#worker = null;
    if ((await Promise.all(urls.map((url) => obtain(url)))).every(Boolean)) {
      worker.terminate();
      this.#unsent.unshift(...replay.map((message) => /** @type {[unknown, []]} */ ([message, []])));
      this.#replay = [];
      await this.#start();
    } else if (!this.#ended) {
      Object.assign((this.#worker = worker), { onmessage: relay });
      for (const event of withheld) relay?.call(worker, event);
      for (const [message, transfer] of this.#unsent.splice(0)) this.postMessage(message, transfer);
      this.dispatchEvent(new ErrorEvent("error", { message: `Failed to load ${urls[0]}` }));
    }
  }

  /**
   * @param {unknown} message
   * @param {any} [options]
   */
  postMessage(message, options) {
    /** @type {Transferable[]} */
    const transfer = Array.isArray(options) ? options : (options?.transfer ?? []);
    if (!this.#worker) {
      this.#unsent.push(structuredClone([message, transfer], { transfer }));
      return;
    }
    if (transfer.length || this.#replay?.length === MOST_REPLAYED) this.#replay = null;
    this.#replay?.push(structuredClone(message));
    this.#worker.postMessage(message, transfer);
  }

  terminate() {
    this.#ended = true;
    this.#worker?.terminate();
  }
}

export function installWorkers() {
  scope.Worker = VeilWorker;
}
