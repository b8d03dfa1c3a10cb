// Runs first in every protected page. The proxy cannot read what a browser sends to other sites
// by HTTPS, so a navigation there is turned, here, into one to the page that asks the user.
(() => {
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const { hosts = "", exempt = "", leave = "", cookies = "", windows, types } = script.dataset;
  script.remove();
  const page = /** @type {any} */ (window);
  const question = new URL(leave, location.href).href;
  const hasOneWindow = windows === "one";

  /** A method or getter as it is now, before the page can replace it.
   * @param {any} type @param {string} name @returns {(...given: any[]) => any} */
  function pristine(type, name) {
    const member = type && Object.getOwnPropertyDescriptor(type.prototype, name);
    return Function.prototype.call.bind(member?.get ?? member?.value ?? (() => {}));
  }
  const exec = pristine(RegExp, "exec");

  /** @param {string} text */
  const literal = (text) => text.replace(/\W/g, "\\$&");

  /** A pattern is a name, `*.name` for one label below it, or `.name` for any number.
   * @param {string} patterns */
  function anyOf(patterns) {
    const each = patterns.split(" ").filter(Boolean).map((pattern) => {
      if (pattern.startsWith("*.")) return `[\\w-]+${literal(pattern.slice(1))}`;
      return (pattern.startsWith(".") ? "[\\w.-]*" : "") + literal(pattern);
    });
    return `(?:${each.join("|") || "(?!)"})`;
  }
  const port = "(?::\\d+)?/";
  const own = `(?!${anyOf(exempt)}${port})(?:${literal(location.host)}/|${anyOf(hosts)}${port})`;
  const schemes = `about:|data:|javascript:${hasOneWindow ? "" : "|blob:"}`;
  const STAYS = new RegExp(`^(?:${schemes}|${literal(question)}|https?://${own})`);

  /** The address itself if it stays on the site, and else that of the question.
   * @param {unknown} address */
  function held(address) {
    const text = String(address);
    const url = URL.parse(text, document.baseURI);
    const stays = !url || url.protocol === "blob:" || exec(STAYS, url.href);
    return stays ? text : question + encodeURIComponent(url.href);
  }

  /** @param {any} owner @param {string} name @param {(original: any) => any} wrap */
  function replace(owner, name, wrap) {
    if (owner?.[name]) owner[name] = wrap(owner[name]);
  }

  // `location`, a refresh, and a link that opens in place.
  const destinationOf = pristine(page.NavigateEvent, "destination");
  const typeOf = pristine(page.NavigateEvent, "navigationType");
  const downloadOf = pristine(page.NavigateEvent, "downloadRequest");
  const urlOf = pristine(page.NavigationDestination, "url");
  const cancel = pristine(Event, "preventDefault");
  const BLOB = /^blob:/;
  /** @param {Event} event */
  function onNavigate(event) {
    const address = urlOf(destinationOf(event));
    const isBlob = exec(BLOB, address);
    if (typeOf(event) === "traverse" || exec(STAYS, address)) return;
    if (isBlob && (window !== top || downloadOf(event) !== null)) return;
    cancel(event);
    // A blob would be a document without a guard, so it is saved instead.
    const saving = Object.assign(document.createElement("a"), { href: address, download: "" });
    if (window === top) setTimeout(() => (isBlob ? saving.click() : location.assign(held(address))));
  }
  page.navigation?.addEventListener("navigate", onNavigate, true);

  /** A link that opens elsewhere fires no such event, so it points at the question meanwhile.
   * @param {unknown} target */
  function divert(target) {
    if (!(target instanceof Element) || !target.matches("a[href], area[href]")) return;
    const address = target.getAttribute("href") ?? "";
    const diverted = held(address);
    if (diverted === address) return;
    target.setAttribute("href", diverted);
    setTimeout(() => {
      if (target.getAttribute("href") === diverted) target.setAttribute("href", address);
    });
  }
  for (const type of ["click", "auxclick"]) {
    const onClick = (/** @type {Event} */ event) => event.composedPath().forEach(divert);
    // Twice, since the page's own handlers may set the address in between.
    for (const capture of [true, false]) addEventListener(type, onClick, capture);
  }
  for (const [owner, name] of /** @type {const} */ ([
    [HTMLElement.prototype, "click"],
    [EventTarget.prototype, "dispatchEvent"],
  ])) {
    replace(owner, name, (original) =>
      /** @this {unknown} @param {any[]} given */
      function (...given) {
        if (name === "click" || given[0]?.type === "click") divert(this);
        return original.apply(this, given);
      },
    );
  }

  /** A blank window has no guard of its own, so its opener gets a stand-in for it.
   * @param {any} real @param {string} setter @returns {any} */
  const standIn = (real, setter) =>
    new Proxy(
      {},
      {
        get(_, name) {
          if (name === "location") return standIn(real.location, "href");
          if (name === "assign" || name === "replace") {
            return (/** @type {unknown} */ address) => real[name](held(address));
          }
          return typeof real[name] === "function" ? real[name].bind(real) : real[name];
        },
        set: (_, name, value) => Reflect.set(real, name, name === setter ? held(value) : value),
      },
    );
  replace(page, "open", (open) => (/** @type {any[]} */ ...given) => {
    const [address = "", ...rest] = given;
    const opened = hasOneWindow
      ? openInPlace(address)
      : open.call(window, address && held(address), ...rest);
    const isBlank = !address || String(address).startsWith("about:");
    return opened && isBlank ? standIn(opened, "location") : opened;
  });

  /** @param {unknown} address */
  function openInPlace(address) {
    const go = (/** @type {unknown} */ to) =>
      page.top.navigation.navigate(new URL(held(to), document.baseURI));
    if (address && !String(address).startsWith("about:")) go(address);
    const place = Object.defineProperty({ assign: go, replace: go }, "href", { set: go });
    const opened = { closed: false, focus() {}, close() {} };
    return Object.defineProperty(opened, "location", { get: () => place, set: go });
  }

  // The proxy requires Trusted Types, so that a javascript: address comes past us. A page that
  // requires them itself must keep what that gives it, and may have a default policy of its own.
  let isTyped = types === "required";
  const isRequiredBy = (/** @type {Document} */ owner) =>
    [...owner.querySelectorAll("meta[http-equiv=content-security-policy i]")].some((meta) =>
      /require-trusted-types-for/i.test(meta.getAttribute("content") ?? ""),
    );
  const defaultOf = pristine(page.TrustedTypePolicyFactory, "defaultPolicy");

  /** @param {any} frame */
  function trustText(frame) {
    /** @type {any} */
    let own = null;
    /** @param {string} rule @returns {(text: string, ...rest: any[]) => string | null} */
    const passing = (rule) => (text, ...rest) => {
      isTyped ||= isRequiredBy(document);
      const isStrict = isTyped || !rest[1] || isRequiredBy(frame.document);
      const made = isStrict ? own?.[rule]?.(text, ...rest) : text;
      // A javascript: address yields no document.
      return made != null && rest[1] === "Location href" ? `${made}%0A;void 0` : made;
    };
    try {
      const factory = frame.trustedTypes;
      if (defaultOf(factory)) return;
      const rules = ["createHTML", "createScript", "createScriptURL"].map((r) => [r, passing(r)]);
      const ours = factory.createPolicy("default", Object.fromEntries(rules));
      Object.defineProperty(factory, "defaultPolicy", { get: () => own && ours });
      replace(factory, "createPolicy", (create) => (/** @type {any[]} */ ...given) => {
        if (given[0] !== "default" || own) return create.apply(factory, given);
        own = { ...given[1] };
        return ours;
      });
    } catch {
      // Another origin's frame, or the app's own CSP forbids any default policy.
    }
  }

  if (hasOneWindow) {
    trustText(window);
    const windowOf = pristine(HTMLIFrameElement, "contentWindow");
    for (const name of ["contentWindow", "contentDocument"]) {
      const get = pristine(HTMLIFrameElement, name);
      Object.defineProperty(HTMLIFrameElement.prototype, name, {
        get() {
          trustText(windowOf(this));
          return get(this);
        },
      });
    }
    const leavesFrame = (/** @type {any} */ element) => {
      const name = element.target || document.querySelector("base")?.target || "_self";
      return name !== "_self" && page[name]?.window !== (page[name] ?? null);
    };
    addEventListener("click", (event) => {
      const link = event.composedPath().find((each) => each instanceof HTMLAnchorElement);
      if (!link?.href || link.download || event.defaultPrevented || !leavesFrame(link)) return;
      event.preventDefault();
      openInPlace(link.href);
    });
    addEventListener("submit", (/** @type {any} */ { target: form }) => {
      if (leavesFrame(form)) form.target = "_self";
    });
  }

  // A cookie for a whole domain goes to hosts that have no policy.
  const isSafeDomain = (/** @type {string} */ domain) =>
    new RegExp(`^\\.?${anyOf(cookies)}$`).test(domain.trim().toLowerCase());
  const cookie = /** @type {any} */ (Object.getOwnPropertyDescriptor(Document.prototype, "cookie"));
  Object.defineProperty(Document.prototype, "cookie", {
    ...cookie,
    set(text) {
      const kept = String(text).replace(/;\s*domain\s*=([^;]*)/gi, (attribute, domain) =>
        isSafeDomain(domain) ? attribute : "",
      );
      cookie.set.call(this, kept);
    },
  });
  replace(page.CookieStore?.prototype, "set", (set) =>
    /** @this {unknown} @param {any} first @param {any[]} rest */
    function (first, ...rest) {
      const leaks = first?.domain && !isSafeDomain(String(first.domain));
      return set.call(this, leaks ? { ...first, domain: null } : first, ...rest);
    },
  );

  // These reach other hosts outside any Content-Security-Policy.
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection"]) delete page[name];
  const HINTS =
    "script[type=speculationrules i], meta[name=referrer i], link[rel*=preconnect i], " +
    "link[rel*=prefetch i], link[rel*=prerender i]";
  new MutationObserver((changes) => {
    for (const node of changes.flatMap((change) => [...change.addedNodes])) {
      if (!(node instanceof Element)) continue;
      for (const hint of node.matches(HINTS) ? [node] : node.querySelectorAll(HINTS)) hint.remove();
    }
  }).observe(document, { childList: true, subtree: true });
})();
