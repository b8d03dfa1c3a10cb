"""What a blinded name says, and the header of the response to it. Both are JSON."""

from typing import Annotated, Literal

import msgspec

from hushkit.common.net.messages import decode_json
from hushkit.veil.formats.mail import MAX_SEALED_BYTES
from hushkit.veil.formats.root import Hash, Options

MAX_REQUEST_BYTES = 1 << 20
HELD_PREFIX = 16
Url = Annotated[str, msgspec.Meta(max_length=8192)]


class Load(msgspec.Struct, tag="load"):
    """Asks for URLs of one site, with all that they need."""

    format: Literal[1]
    site: str
    urls: Annotated[list[Url], msgspec.Meta(max_length=64)]
    exact: bool = False
    """The files as the publisher wrote them, neither compiled nor mutated, and nothing more."""
    cache: bool = False
    """The visitor's key is a lasting one, so the browser's cache could be of use."""
    held: Annotated[list[str], msgspec.Meta(max_length=512)] = []
    """The first digits of the objects that the shell has in memory."""
    page: bool = False
    """The visitor is going there, so a site's `404.html` or `200.html` may stand in."""
    compact: bool = False
    """Compress the parts, and put the padding last."""
    spares: bool = False
    """A compact page's padding may carry other files of the site."""
    language: Annotated[str, msgspec.Meta(max_length=16)] | None = None
    """The shell's. It asks for the extensions that the answer needs, as parts under their names."""


class Fetch(msgspec.Struct, tag="fetch"):
    """Asks for one object that a `Load` named, or for a decoy to hide how many there were."""

    format: Literal[1]
    site: str
    id: Hash
    exact: bool
    decoy: int = 0
    compress: bool = False


class ListSites(msgspec.Struct, tag="directory"):
    format: Literal[1]


class Post(msgspec.Struct, tag="post"):
    """Leaves a sealed form in a site's mailbox."""

    format: Literal[1]
    site: str
    message: Annotated[bytes, msgspec.Meta(min_length=48, max_length=MAX_SEALED_BYTES)]


class Resource(msgspec.Struct, omit_defaults=True):
    asked: str
    url: str
    id: str
    type: str
    refs: list[str] = []


class Part(msgspec.Struct, omit_defaults=True):
    """One body of a response: a variant, whose hash is `hash`, of the object `id`."""

    id: str
    hash: str
    size: int
    deflated: bool = False


class Listing(msgspec.Struct):
    name: str
    description: str


class Header(msgspec.Struct, omit_defaults=True):
    format: Literal[1]
    options: Options | None = None
    """Absent if there is no such site."""
    resources: list[Resource] = []
    parts: list[Part] = []
    directory: list[Listing] = []
    delivered: bool = False
    revision: str = ""
    """While it stays the same, so do the answers to the same URLs."""
    spares: list[list[Resource]] = []
    """Files that were not asked for, each followed by what it needs."""


Request = Load | Fetch | ListSites | Post


def decode_request(plain: bytes) -> Request:
    request: Request = decode_json(plain, Request, "the request")
    return request
