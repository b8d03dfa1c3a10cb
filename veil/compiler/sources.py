"""Where a site's files come from: a folder, or a web server."""

import gzip
import http.client
import mimetypes
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit

from bs4 import UnicodeDammit
from w3lib.encoding import html_to_unicode, resolve_encoding

from hushkit.common.errors import UsageError
from hushkit.common.net.tls import client_context
from hushkit.veil.compiler.private import holds_private_key, is_server_program
from hushkit.veil.formats.root import CLOSE, CSS, HTML, MAX_OBJECT_BYTES, OPEN, SCRIPT

UNKNOWN_TYPE = "application/octet-stream"
_TIMEOUT_SECONDS = 60
# Under such a domain, a page that declares nothing and is not UTF-8 is read as Windows-1252.
_WESTERN = "https://example.fr"
_TOO_LARGE = "larger than 128 MiB"

# Python's own table, not the machine's: the same folder must compile alike everywhere.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".apng": "image/apng",
    ".avif": "image/avif",
    ".cjs": SCRIPT,
    ".css": CSS,
    ".flac": "audio/flac",
    ".js": SCRIPT,
    ".m4a": "audio/mp4",
    ".map": "application/json",
    ".md": "text/markdown",
    ".mjs": SCRIPT,
    ".oga": "audio/ogg",
    ".ogg": "audio/ogg",
    ".ogv": "video/ogg",
    ".otf": "font/otf",
    ".ttf": "font/ttf",
    ".vtt": "text/vtt",
    ".wav": "audio/wav",
    ".webp": "image/webp",
    ".woff": "font/woff",
    ".woff2": "font/woff2",
    ".xhtml": HTML,
}
SYNONYMS = {
    "application/javascript": SCRIPT,
    "application/x-javascript": SCRIPT,
    "application/xhtml+xml": HTML,
}


class UnavailableError(Exception):
    """One file cannot be had. That is a finding, and the compiler carries on."""


@dataclass
class File:
    content: bytes
    type: str
    charset: str | None = None

    def decoded(self, of_page: str | None = None) -> tuple[str, str]:
        """The text and its encoding. A script or style sheet may be in that `of_page`."""
        if self.type == HTML:
            encoding, text = html_to_unicode(f"charset={self.charset}", self.content, url=_WESTERN)
        else:
            # Left without one, the library heeds a style sheet's `@charset`.
            legacy = of_page or (None if self.type == CSS else "windows-1252")
            labels = filter(None, (resolve_encoding(self.charset or ""), "utf-8", legacy))
            read = UnicodeDammit(self.content, user_encodings=list(labels))
            encoding, text = read.original_encoding or "", read.unicode_markup or ""
        return text.replace(OPEN, "\ufffd").replace(CLOSE, "\ufffd"), encoding


def type_by_name(path: str) -> str:
    return _TYPES.get(os.path.splitext(path)[1].lower(), UNKNOWN_TYPE)


class Folder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise UsageError(f"{path} is not a folder", hint="Pass the site's folder, or its URL.")
        self._top = path.resolve()
        self.paths = dict(self._walk(self._top, "/", {self._top}))

    def _walk(self, folder: Path, prefix: str, above: set[Path]) -> Iterator[tuple[str, Path]]:
        for child in sorted(folder.iterdir()):
            if child.name.startswith(".") and child.name != ".well-known":
                continue
            name = os.fsencode(child.name).decode(errors="replace").replace("?", "%3F")
            if child.is_file():
                yield prefix + name, child
            elif child.is_dir() and (target := child.resolve()) not in above:
                yield from self._walk(child, f"{prefix}{name}/", above | {target})

    def leads_outside(self, key: str) -> bool:
        return not self.paths[key].resolve().is_relative_to(self._top)

    def read(self, key: str) -> File:
        path = self.paths[key]
        try:
            if path.stat().st_size > MAX_OBJECT_BYTES:
                raise UnavailableError(_TOO_LARGE)
            content = path.read_bytes()
        except OSError as error:
            raise UnavailableError(error.strerror) from error
        kind = type_by_name(key)
        # A page may explain keys, and a library may read them.
        may_quote = kind in (HTML, CSS, SCRIPT)
        if holds_private_key(content, may_quote=may_quote):
            raise UnavailableError("it holds a private key")
        if kind != HTML and is_server_program(key, content):
            raise UnavailableError("it is a program for a web server, whose source is not public")
        return File(content, kind)


_downloads: ContextVar[dict[str, File | str]] = ContextVar("downloads")


@contextmanager
def downloading_once() -> Iterator[None]:
    """Within the block, a site that is compiled again is not fetched again."""
    token = _downloads.set({})
    try:
        yield
    finally:
        _downloads.reset(token)


def download(url: str) -> File | str:
    """Return the file, or the URL of a redirect: the caller decides whether that may be asked."""
    known = _downloads.get({})
    if url not in known:
        known[url] = _download(url)
    return known[url]


def _download(url: str) -> File | str:
    parts = urlsplit(url)
    target = quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe=_URL_SAFE)
    try:
        connection = _connect(parts.scheme, parts.netloc)
        try:
            connection.request("GET", target or "/", headers=_HEADERS)
            return _receive(connection.getresponse(), url)
        finally:
            connection.close()
    except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
        raise UnavailableError(str(error) or type(error).__name__) from error


_URL_SAFE = "!$%&'()*+,/:;=?@[]"
# Font services choose a format by this, and give unknown clients their largest.
_USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0 hushkit-veil"
_HEADERS = {"User-Agent": _USER_AGENT, "Accept": "text/html,*/*"}


def _connect(scheme: str, host: str) -> http.client.HTTPConnection:
    if scheme == "https":
        return http.client.HTTPSConnection(host, timeout=_TIMEOUT_SECONDS, context=client_context())
    return http.client.HTTPConnection(host, timeout=_TIMEOUT_SECONDS)


def _receive(response: http.client.HTTPResponse, url: str) -> File | str:
    if response.status in (301, 302, 303, 307, 308) and response.headers["Location"]:
        return urljoin(url, response.headers["Location"])
    if response.status != 200:
        raise UnavailableError(f"the server answered {response.status}")
    zipped = response.headers["Content-Encoding"] == "gzip"
    content = (gzip.GzipFile(fileobj=response) if zipped else response).read(MAX_OBJECT_BYTES + 1)
    if len(content) > MAX_OBJECT_BYTES:
        raise UnavailableError(_TOO_LARGE)
    if response.length:
        raise UnavailableError("the server cut the file short")
    kind = response.headers.get_content_type() if response.headers["Content-Type"] else None
    if kind in (None, UNKNOWN_TYPE) or not kind.replace("/", "").translate(_PUNCTUATION).isalnum():
        kind = type_by_name(urlsplit(url).path)
    return File(content, SYNONYMS.get(kind, kind), response.headers.get_content_charset())


_PUNCTUATION = str.maketrans("", "", ".+-_")
