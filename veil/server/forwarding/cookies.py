"""A visitor's cookies for the length of one call. Between calls only her shell has them."""

import re
import time
from collections.abc import Iterable
from http.cookiejar import http2time  # type: ignore[attr-defined]

from hushkit.veil.formats.forwarding import Cookie

_MOST_CHARACTERS = 4096
_MOST_CHANGES = 180
_LONGEST_SECONDS = 400 * 24 * 3600
_UNSENDABLE = re.compile(r"[\x00-\x1f\x7f;\ud800-\udfff]")


class Jar:
    def __init__(self, cookies: Iterable[Cookie]) -> None:
        self._cookies = {(c.name, c.path): c for c in cookies if _is_sendable(c)}
        self._changes: dict[tuple[str, str], Cookie] = {}

    @property
    def changes(self) -> list[Cookie]:
        return list(self._changes.values())

    def header(self, path: str) -> str:
        sent = [c for c in self._cookies.values() if c.seconds != 0 and _covers(c.path, path)]
        sent.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(f"{c.name}={c.value}" if c.name else c.value for c in sent)

    def receive(self, line: str, path: str) -> None:
        """Follow RFC 6265, where `http.cookies` drops lines that browsers accept.

        A site is one origin and its cookies go nowhere else, so Domain, Secure and SameSite
        have nothing left to decide.
        """
        pair, *rest = line.split(";")
        name, value = pair.split("=", 1) if "=" in pair else ("", pair)
        settings = {k.strip().lower(): v.strip() for k, _, v in (s.partition("=") for s in rest)}
        scope = settings.get("path", "")
        if not scope.startswith("/"):
            scope = path.rpartition("/")[0] or "/"
        cookie = Cookie(name.strip(), value.strip(), scope, "httponly" in settings, _life(settings))
        if _is_sendable(cookie) and len(self._changes) < _MOST_CHANGES:
            self._cookies[cookie.name, scope] = self._changes[cookie.name, scope] = cookie


def _is_sendable(cookie: Cookie) -> bool:
    text = cookie.name + cookie.value + cookie.path
    return len(text) <= _MOST_CHARACTERS and not _UNSENDABLE.search(text)


def _covers(scope: str, path: str) -> bool:
    return path == scope or path.startswith(scope.removesuffix("/") + "/")


def _life(settings: dict[str, str]) -> int | None:
    if re.fullmatch(r"-?[0-9]{1,30}", settings.get("max-age", "")):
        seconds = int(settings["max-age"])
    elif re.search(r"\b1[0-9]{3}\b", settings.get("expires", "")):
        # The parser below knows no date before 1970, which is how many apps delete a cookie.
        seconds = 0
    else:
        try:
            seconds = int(http2time(settings.get("expires", "")) - time.time())
        except (TypeError, ValueError):
            return None
    return min(max(seconds, 0), _LONGEST_SECONDS)
