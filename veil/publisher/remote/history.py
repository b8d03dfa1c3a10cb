"""A tab's history as the visitor's shell knows it: positions, and addresses that it cannot read."""

import base64
import os
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hushkit.veil.publisher.remote.tabs import Tab, is_ours

_LONGEST_ADDRESS = 8192
_PADDING = 256


class Place(NamedTuple):
    position: int
    url: str


class Bookmarks:
    def __init__(self) -> None:
        self._cipher = AESGCM(AESGCM.generate_key(256))

    def seal(self, url: str) -> str:
        plain = url.encode()[:_LONGEST_ADDRESS]
        nonce = os.urandom(12)
        sealed = self._cipher.encrypt(nonce, plain + bytes(-len(plain) % _PADDING), None)
        return base64.b64encode(nonce + sealed).decode()

    def open(self, bookmark: str) -> str | None:
        try:
            sealed = base64.b64decode(bookmark)
            return self._cipher.decrypt(sealed[:12], sealed[12:], None).rstrip(b"\0").decode()
        except (InvalidTag, ValueError):
            return None


class History:
    """Positions go by the entries' ids, since Chromium drops the oldest of fifty."""

    def __init__(self, tab: Tab, first: int) -> None:
        self.tab = tab
        self.first = first
        self._positions: dict[int, int] = {}
        self._current: int | None = None
        self._next: int | None = first

    async def read(self) -> list[Place]:
        """The places that are new since the last call, or else the current one."""
        history = await self.tab.history()
        entries = history["entries"]
        past = entries[: history["currentIndex"] + 1]
        past = [e for e in past if e["url"] not in ("about:blank", "") and not is_ours(e["url"])]
        replaced = self._current not in {entry["id"] for entry in entries}
        position = self._positions.get(self._current or 0, self.first) - replaced
        places = []
        for entry in past:
            if entry["id"] not in self._positions:
                position, self._next = position + 1 if self._next is None else self._next, None
                self._positions[entry["id"]] = position
                places.append(Place(position, entry["url"]))
        kept = {entry["id"] for entry in entries}
        self._positions = {key: at for key, at in self._positions.items() if key in kept}
        if not past:
            return []
        self._current = past[-1]["id"]
        return places or [Place(self._positions[past[-1]["id"]], past[-1]["url"])]

    async def go(self, place: Place) -> str | None:
        """Return to a place, or load its address anew. Return the error, if that fails."""
        if self._positions:
            for entry in (await self.tab.history())["entries"]:
                if (self._positions.get(entry["id"]), entry["url"]) == place:
                    await self.tab.call("Page.navigateToHistoryEntry", entryId=entry["id"])
                    return None
        self._next = place.position
        error: str | None = (await self.tab.call("Page.navigate", url=place.url)).get("errorText")
        return error
