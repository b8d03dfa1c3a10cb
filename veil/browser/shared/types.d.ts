// Set by `documents.py` around the modules that it joins.
declare const SETTINGS: { serverKey: string; idleSeconds: number; exitUrl: string; watch: boolean; decoys: boolean; providers: string[] };
declare const STORAGE: object;
declare const PAGE: {
  doctype: string;
  addOwnRule: (rule: string) => void;
  setReal: (element: Element, name: string, value: string) => void;
};
declare const STREAM: {
  player: HTMLMediaElement;
  hash: string;
  tracks: Track[];
  load: (url: URL) => Promise<Resource | undefined>;
  source?: MediaSource;
  attach?: () => void;
};
declare function WORKER_RUNTIME(): void;
declare function RUNTIME(): void;

type Bytes = Uint8Array<ArrayBuffer>;

interface SiteOptions {
  cache?: boolean;
  downloads?: boolean;
  aliases?: string[];
  exit_links?: string[];
  inbox?: string;
  databases?: boolean;
  live?: { mode: "forward" | "gateway" | "remote"; key?: string };
}

/** A file of a site, decrypted and checked. */
interface Resource {
  asked: string;
  url: string;
  type: string;
  refs: string[];
  bytes: Bytes;
  /** Of a dynamic site's page: its HTTP status, the name to save it under, and its `Refresh` header. */
  status?: number;
  name?: string | null;
  refresh?: string;
}

/** A recording's picture or sound: its possible types, where its segments are, and when each ends. */
interface Track {
  types: string[];
  prefix: string;
  ends: number[];
}

type AreaName = "local" | "session" | "cookies" | "sessionCookies" | "databases";
type Areas = Record<AreaName, Map<string, string>>;
/** Sets a key, removes it if the value is null, or empties the area if the key is. */
type Change = [area: AreaName, key: string | null, value: string | null];

/** A place in the history, as a page sees it. */
interface Place {
  url: string;
  state?: unknown;
  scroll?: [number, number];
  /** What the visitor had entered, by each control's description. */
  fields?: Map<string, unknown>;
  /** How many entries come after it, all of which a new one takes the place of. */
  ahead?: number;
}

/** A page's question or request, and what came of it. */
type Answer = { key?: string; value?: unknown };

/** All that a new page or frame is given. */
interface Start extends Place {
  site: string;
  options: SiteOptions;
  resources: Resource[];
  storage: Areas;
  /** The code of `databases/main.js`, if the site may use it. */
  databases?: string;
  /** That of `quirks/main.js`, likewise. */
  quirks?: string;
  historyLength: number;
  /** The origins of the frames around this one, nearest first. */
  ancestors: string[];
  households: import("../page/kin.js").Household[];
  providers: string[];
  /** The markup of a frame that has no address of its own. */
  markup?: string;
  /** The frame's own `sandbox` attribute allows no scripts. */
  scriptless?: boolean;
  name?: string;
  answers?: Answer[];
  /** The frame stands for a window that its parent opened. */
  popup?: boolean;
}

interface Destination {
  url: string;
  replace?: boolean;
  target?: "self" | "parent" | "top";
  method?: string;
  form?: Pick<Submission, "headers" | "body">;
  /** The address of the page that is being left. */
  from?: string;
}

/** A form or a script's request, on its way to a dynamic site. */
interface Submission {
  url: string;
  method: string;
  headers: string[][];
  body: Bytes;
}
