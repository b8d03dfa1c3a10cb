// Play audio and video from segments, fetching only those just ahead of where the player is.

/* global STREAM */
const SECONDS_AHEAD = 12;
const SECONDS_BEHIND = 30;
const RETRY_MS = 5000;

/** @type {(target: EventTarget, ...types: string[]) => Promise<unknown>} */
function next(target, ...types) {
  const heard = new AbortController();
  return new Promise((resolve) => types.forEach((type) => target.addEventListener(type, resolve, heard))).finally(() => heard.abort());
}

/**
 * @param {typeof STREAM} stream
 * @returns {MediaSource | undefined} nothing if this browser cannot play the segments
 */
function sourceFor({ player, tracks, hash }) {
  /** An iPhone has only the managed kind. @type {typeof MediaSource | undefined} */
  const Source = globalThis.MediaSource ?? Reflect.get(globalThis, "ManagedMediaSource");
  const types = tracks.map((track) => track.types.find((type) => Source?.isTypeSupported(type)));
  if (!Source || types.includes(undefined)) return undefined;
  // That kind opens only for a player that cannot be sent to another device.
  if (!globalThis.MediaSource) player.disableRemotePlayback = true;
  const source = new Source();
  const opened = () => {
    if (source.sourceBuffers.length) return;
    source.duration = Math.max(...tracks.map(({ ends }) => ends[ends.length - 1]));
    const finished = new Set();
    /** @type {(track: Track, isLast: boolean) => void} */
    const report = (track, isLast) => {
      finished[isLast ? "add" : "delete"](track);
      const isIdle = [...source.sourceBuffers].every((buffer) => !buffer.updating);
      if (finished.size === tracks.length && isIdle && source.readyState === "open") source.endOfStream();
    };
    const buffers = types.map((type) => source.addSourceBuffer(String(type)));
    const [, clock = ""] = /[#&]t=(?:npt:)?([\d:.]+)/.exec(hash) ?? [];
    if (clock) player.currentTime = clock.split(":").reduce((seconds, part) => 60 * seconds + Number(part), 0);
    // It ends with an exception once the player has let go of the source.
    tracks.forEach((track, at) => feed(player, buffers[at], track, types[at] === "audio/mpeg", report).catch(() => {}));
  };
  source.addEventListener("sourceopen", opened);
  return source;
}

/** The samples of an MP4 segment, which are in its last box. @param {Bytes} segment */
function samplesOf(segment) {
  const view = new DataView(segment.buffer, segment.byteOffset);
  let at = 0;
  while (view.getUint32(at) && at + view.getUint32(at) < segment.length) at += view.getUint32(at);
  return segment.subarray(at + 8);
}

/** @type {(player: HTMLMediaElement, buffer: SourceBuffer, track: Track, isBare: boolean, report: Function) => Promise<void>} */
async function feed(player, buffer, track, isBare, report) {
  const { prefix, ends } = track;
  /** @param {number} number */
  const append = async (number) => {
    const segment = await STREAM.load(new URL(prefix + number)).catch(() => null);
    if (!segment) {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      return next(player, "timeupdate", "seeking", "play").then(() => false);
    }
    if (isBare) buffer.timestampOffset = ends[number - 2] ?? 0;
    buffer.appendBuffer(isBare ? samplesOf(segment.bytes) : segment.bytes);
    return next(buffer, "updateend").then(() => true);
  };
  while (!isBare && !(await append(0)));
  /** The segments that were appended since the last jump. */
  let [first, upcoming] = [0, 0];
  // A managed source drops what it likes when memory is short, and the player then finds a gap.
  if (!globalThis.MediaSource) {
    player.addEventListener("waiting", () => {
      const [{ buffered }, soon] = [buffer, player.currentTime + 0.5];
      const isHeld = Array.from({ length: buffered.length }).some((_, at) => buffered.start(at) <= soon && soon <= buffered.end(at));
      if (!isHeld && soon < ends[upcoming - 1]) first = Infinity;
    });
  }
  for (;;) {
    const now = player.currentTime;
    const current = Math.max(0, ends.findLastIndex((end) => end <= now - 0.2) + 1);
    if (current < first || current > upcoming) first = upcoming = Math.min(current, ends.length - 1);
    report(track, upcoming === ends.length);
    const ahead = player.paused && !player.autoplay ? 1 : SECONDS_AHEAD;
    if (upcoming === ends.length || (ends[upcoming - 1] ?? 0) > now + ahead) {
      await next(player, "timeupdate", "seeking", "play", "waiting");
    } else if (ends[first + 1] < now - SECONDS_BEHIND) {
      buffer.remove(0, ends[first++]);
      await next(buffer, "updateend");
    } else if (await append(upcoming + 1)) {
      upcoming++;
    }
  }
}

/** In a sandbox WebKit opens a source only as an object, which the others refuse. @param {typeof STREAM} stream */
function attach({ player, source }) {
  try {
    player.srcObject = /** @type {any} */ (source);
  } catch {
    return;
  }
  // The object would go before any other address that the player is given.
  const watch = new MutationObserver(() => {
    watch.disconnect();
    if (player.srcObject === source) player.srcObject = null;
  });
  watch.observe(player, { attributeFilter: ["data-veil-src"], subtree: true });
}

STREAM.source = sourceFor(STREAM);
STREAM.attach = () => attach(STREAM);
