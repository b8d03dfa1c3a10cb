"""The root: a site's whole table of contents, which its publisher signs as one document.

A file's key is its decoded path and its query (`/a b.css?v=1`). A file taken in from a third
party has its origin in front.
"""

import hashlib
import re
from collections.abc import Container, Mapping
from typing import Annotated, Literal, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import msgspec

from hushkit.common.errors import UsageError

MAX_OBJECT_BYTES = 128 << 20
MAX_SITE_BYTES = 4 << 30
MAX_FILES = 50_000
MAX_ROOT_BYTES = 32 << 20
MAX_RULES = 2000
MAX_DESCRIPTION = 200
_MAX_REDIRECTS = 10

HTML = "text/html"
CSS = "text/css"
SCRIPT = "text/javascript"
SVG = "image/svg+xml"
PLAYLIST = "application/x-veil-playlist"

# Compiled text holds OPEN, an index into its entry's `refs`, CLOSE. Both are noncharacters.
OPEN, CLOSE = "\ufdd0", "\ufdd1"
IMPORT_PREFIX = "import:"

Hash = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Size = Annotated[int, msgspec.Meta(ge=0, le=MAX_OBJECT_BYTES)]

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_NAME = re.compile(rf"(?:{_LABEL}\.)*(?![0-9]+\Z){_LABEL}")


class Entry(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    hash: Hash
    type: Annotated[str, msgspec.Meta(pattern=r"\A[\w.+-]{1,100}/[\w.+-]{1,100}\Z")]
    source: Hash | None = None
    """The file before compiling, for scripts that fetch it as data."""
    refs: list[str] = []
    """What the placeholders stand for: URLs, or module specifiers after `import:`."""
    needs: list[str] = []
    """URLs that must be at hand before this file is used."""
    mutate: bool = True
    viewer: str = ""
    """The key of a page that shows this file, which a browser could only download."""
    playlist: str = ""
    """The key of a list of segments, which a player gets in place of the whole file."""


LiveMode = Literal["forward", "gateway", "remote"]


class Live(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What visitors are told of a dynamic site, which has no entries."""

    mode: LiveMode
    key: Hash | None = None
    """The X25519 key of the publisher's gateway or remote browser."""


class Upstream(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Where the server forwards to: the first origin, and for files the others."""

    origins: Annotated[list[str], msgspec.Meta(min_length=1, max_length=64)]
    no_mutate: list[str] = []


class Options(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    cache: bool = False
    downloads: bool = False
    description: Annotated[str, msgspec.Meta(max_length=MAX_DESCRIPTION)] | None = None
    """Puts the site in the server's directory."""
    aliases: list[str] = []
    """Other origins under which the site refers to itself."""
    exit_links: list[str] = []
    live: Live | None = None
    databases: bool = True
    """False if no script of the site names IndexedDB or the Cache API."""
    inbox: str | None = None
    """The X25519 key to which forms are sealed. It is empty until the site is published."""
    quirks: bool = True
    """False if every page starts with the modern doctype."""


class Rule(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A line of `_redirects`. A 3xx moves the address, and any other status keeps it."""

    pattern: Annotated[str, msgspec.Meta(max_length=1000)]
    target: Annotated[str, msgspec.Meta(max_length=2000)]
    status: Literal[200, 301, 302, 303, 307, 308, 404, 410] = 301
    force: bool = False
    """It holds even where there is a file."""


class Root(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    format: Literal[1]
    name: str
    options: Options
    entries: Annotated[dict[str, Entry], msgspec.Meta(max_length=MAX_FILES)]
    redirects: Annotated[dict[str, str], msgspec.Meta(max_length=MAX_FILES)]
    objects: dict[Hash, Size]
    upstream: Upstream | None = None
    rules: Annotated[list[Rule], msgspec.Meta(max_length=MAX_RULES)] = []

    def __post_init__(self) -> None:
        used = {digest for entry in self.entries.values() for digest in (entry.hash, entry.source)}
        if used - {None} != self.objects.keys():
            raise ValueError("the entries and the objects do not match")
        if sum(self.objects.values()) > MAX_SITE_BYTES:
            raise ValueError("the site is larger than 4 GiB")


class Found(NamedTuple):
    key: str
    moved_to: str | None
    """The key that the address should show, after a redirect."""
    status: int = 200


def object_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checked_name(name: str) -> str:
    """Return a site's name as browsers spell a host."""
    try:
        spelled = name.strip().encode("idna").decode().lower()
    except UnicodeError:
        spelled = ""
    if len(spelled) > 253 or not _NAME.fullmatch(spelled):
        raise UsageError(f"{name!r} is not a site name", hint="Write a host name: example.org.")
    return spelled


def checked_exit_link(link: str) -> str:
    """The start of a URL as browsers spell it. Any other would never match, and nobody be told."""
    parts = re.fullmatch(r"([a-z]+:(?://[^/?#]*)?)(.*)", link.strip(), re.IGNORECASE)
    if parts is None:
        raise UsageError(
            f"the exit link {link!r} is not a URL",
            hint="Write it as the site's link does: https://weather.example/.",
        )
    return parts[1].lower() + parts[2]


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default_port)}"


def key_of(url: str, name: str, aliases: Container[str] = ()) -> str:
    parts = urlsplit(url)
    origin = origin_of(url)
    own = origin == f"https://{name}" or origin in aliases
    path = (unquote(parts.path, errors="replace") or "/").replace("?", "%3F")
    query = quote(parts.query, safe="!$%&()*+,/:;=?@[\\]^`{|}")
    return ("" if own else origin) + path + (f"?{query}" if query else "")


def url_of(key: str, name: str) -> str:
    path, mark, query = key.partition("?")
    spelled = quote(path, safe="!$&'()*+,/:;=@[]").replace("%253F", "%3F")
    return (f"https://{name}" if key.startswith("/") else "") + spelled + mark + query


def find(key: str, keys: Container[str], redirects: Mapping[str, str]) -> Found | None:
    """Look a key up as static web servers do: index pages, folders, and `.html` left off."""
    moved_to = None
    for _ in range(_MAX_REDIRECTS):
        path, mark, query = key.partition("?")
        if key in keys:
            return Found(key, moved_to)
        if key in redirects:
            key = moved_to = redirects[key]
            continue
        endings = ("", "index.html", "index.htm") if path.endswith("/") else ("", ".html")
        for ending in endings:
            if path + ending in keys:
                return Found(path + ending, moved_to)
        if path in redirects:
            key = moved_to = redirects[path]
        elif any(f"{path}/{index}" in keys for index in ("", "index.html", "index.htm")):
            key = moved_to = f"{path}/{mark}{query}"
        else:
            break
    return None
