"""Calls to a dynamic site and their replies. `browser/forwarding/` has the other half.

The shell names the site to the blinding server in a blinded name. It seals the call under the
keys of a session, which it wraps to whoever compiles: the server, or the publisher's gateway. A
call and a reply have the layout of `VisitorKeys.seal`, and a reply is bound to its call's nonce.
"""

import struct
from typing import Annotated, Literal

import msgspec

from hushkit.common.net.messages import MalformedError, decode_json
from hushkit.veil.formats.layouts import padded_size
from hushkit.veil.formats.visits import Part, Resource, Url

CALL_ROUTE = "/v1/forward"
NAME_HEADER = "Veil-Name"
SESSION_HEADER = "Veil-Session"
# The answer when the site's root has changed since the shell read it. Nothing was forwarded.
STALE = 409
MAX_UPLOAD_BYTES = 32 << 20
MAX_DELIVERED_BYTES = 64 << 20
MAX_CALL_BYTES = padded_size(MAX_UPLOAD_BYTES + 1) + 64
MAX_REPLY_BYTES = padded_size(MAX_DELIVERED_BYTES + 1) + 64
NONCE_BYTES = 12

Headers = list[tuple[str, str]]
Failure = Literal["unreachable", "too large", "redirects"]


class Addressee(msgspec.Struct):
    format: Literal[1]
    site: str


class Cookie(msgspec.Struct):
    name: str
    value: str
    path: str
    http_only: bool = False
    seconds: int | None = None
    """How long it lasts: None for the session, and 0 once it is deleted."""
    strict: bool | msgspec.UnsetType = msgspec.UNSET
    """`SameSite=Strict`: the shell keeps it back when another site has led here."""


class Call(msgspec.Struct):
    format: Literal[1]
    kind: Literal["page", "parts", "exact", "fetch"]
    """A page and parts are compiled. A page and a fetch are one URL, answered at any status."""
    urls: Annotated[list[Url], msgspec.Meta(min_length=1, max_length=64)]
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "GET"
    headers: Annotated[Headers, msgspec.Meta(max_length=100)] = []
    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_UPLOAD_BYTES)] = 0
    """The length of the body, which follows this header."""
    referrer: Url = ""
    cookies: Annotated[list[Cookie], msgspec.Meta(max_length=400)] = []
    held: Annotated[list[str], msgspec.Meta(max_length=512)] = []
    follow: bool = True
    compress: bool = False


class Head(msgspec.Struct):
    status: int
    reason: str
    headers: Headers
    file_name: str | None
    redirected: bool


class Reply(msgspec.Struct):
    format: Literal[1]
    resources: list[Resource] = []
    parts: list[Part] = []
    cookies: list[Cookie] = []
    head: Head | None = None
    failure: Failure | None = None


def decode_call(plain: bytes) -> tuple[Call, bytes]:
    end = 4 + struct.unpack(">I", plain[:4].ljust(4))[0]
    call: Call = decode_json(plain[4:end], Call, "the call")
    if end + call.size > len(plain):
        raise MalformedError("the call is shorter than it says")
    return call, plain[end : end + call.size]
