// A loader for any site. It learns from the root that a site is dynamic, and then sends calls.

import { utf8 } from "./crypto.js";
import { providedBy } from "./extensions.js";
import { Loader } from "./loader.js";

export class SiteLoader extends Loader {
  #keys;
  #vault;
  /** @type {import("../forwarding/calls.js").Calls | undefined} */
  #calls;

  /**
   * @param {import("./keys.js").Keys} keys
   * @param {string} site
   * @param {import("./vault.js").Vault | null} vault null to send and keep no cookies
   */
  constructor(keys, site, vault) {
    super(keys, site);
    this.#keys = keys;
    this.#vault = vault;
  }

  get isRemote() {
    return this.options.live?.mode === "remote";
  }

  /** @returns {import("../forwarding/calls.js").Calls | undefined} only for a site that is forwarded */
  get calls() {
    if (!this.options.live || this.isRemote) return undefined;
    return (this.#calls ??= new (providedBy("forwarding"))(this.#keys, this, this.#vault));
  }

  /** For a frame that is not the site's own, which must neither read nor post as the visitor. */
  anonymous() {
    if (!this.calls) return this;
    const { options, objects } = this;
    return Object.assign(new SiteLoader(this.#keys, this.site, null), { options, objects });
  }

  /** Ask for the site's options alone. */
  refresh() {
    return super.load([]);
  }

  /**
   * @param {string} url
   * @param {boolean} [fromOutside] by another site's link
   * @returns {Promise<Resource[]>} a page or a frame, and what it needs
   */
  async loadPage(url, fromOutside = false) {
    const resources = this.calls ? [] : await super.load([url], false, true);
    if (this.isRemote) return [{ asked: url, url, type: "text/html", refs: [], bytes: utf8("") }];
    return this.calls?.loadPage(url, fromOutside) ?? resources;
  }

  /**
   * @param {string[]} urls
   * @param {boolean} [exact]
   */
  load(urls, exact = false) {
    return this.calls?.load(urls, exact) ?? super.load(urls, exact);
  }
}
