// The stub's encrypted line to the publisher. `formats/remoting.py` has the other half.

import { paddedJson, seal, unseal, utf8 } from "../shell/crypto.js";

const LEAST_EVENT_BYTES = 512;

export class Link {
  #socket = new WebSocket(new URL("v1/remote", location.href.replace(/^http/, "ws")));
  #session;
  #sent = 0;
  /** @type {Promise<unknown>} */
  #sending;
  #closed = false;

  /**
   * @param {Promise<import("../forwarding/session.js").Session>} session
   * @param {(header: any, body: Bytes) => unknown} onMessage called for one message at a time
   */
  constructor(session, onMessage) {
    const socket = this.#socket;
    this.#session = session;
    socket.binaryType = "arraybuffer";
    const opened = new Promise((resolve) => socket.addEventListener("open", resolve));
    this.#sending = opened.then(async () => socket.send(JSON.stringify((await session).greeting)));

    let received = 0;
    /** @type {Promise<unknown>} */
    let receiving = Promise.resolve();
    /** @param {string} reason */
    const end = (reason) => this.#closed || onMessage({ type: "end", reason }, utf8(""));
    /** @param {ArrayBuffer} data */
    const read = async (data) => {
      const plain = await unseal((await session).response, new Uint8Array(data), utf8(String(received++)));
      const start = 4 + new DataView(plain.buffer).getUint32(0);
      const header = JSON.parse(new TextDecoder().decode(plain.subarray(4, start)));
      if (!this.#closed) await onMessage(header, plain.subarray(start, start + (header.size ?? 0)));
      plain.fill(0);
    };
    socket.onmessage = ({ data }) => (receiving = receiving.then(() => read(data)).catch(() => end("tampered")));
    socket.onclose = () => receiving.then(() => end("lost"));
  }

  /** @param {object} event */
  send(event) {
    const plain = paddedJson({ format: 1, number: this.#sent++, event }, LEAST_EVENT_BYTES);
    const sealed = this.#session.then(({ request }) => seal(request, plain)).finally(() => plain.fill(0));
    this.#sending = this.#sending.then(async () => {
      const message = await sealed;
      if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(message);
    });
  }

  close() {
    this.#closed = true;
    this.#socket.close();
  }
}
