"""Put `guard.js` first in a protected page, and disarm the tags that act before any script."""

import base64
import codecs
import hashlib
import re
import zlib
from html import escape
from importlib import resources

from hushkit.common.net.address import is_loopback
from hushkit.riverbed.client.policies import Protection, www_alias
from hushkit.riverbed.protocol.parsers import HttpError

_SOURCE = (resources.files("hushkit.riverbed.client") / "guard.js").read_bytes()
_SCRIPT = re.sub(rb"/\*\*.*?\*/|^ +|^ *//[^\n]*\n", b"", _SOURCE, flags=re.DOTALL | re.MULTILINE)
SCRIPT_HASH = b"'sha256-%s'" % base64.b64encode(hashlib.sha256(_SCRIPT).digest())

# A browser looks for the encoding only in this many bytes.
_START_BYTES = 1024
_LONGEST_TAG = 1 << 16
_LARGEST_PIECE = 64 << 20
# It ends only where a browser, too, is between tags. An escape could switch the encoding.
_ATTRIBUTES = rb"""(?:\s+[\w:-]+(?:=(?:"[^"\x1b]*"|'[^'\x1b]*'|[\w:.-]+))?)*+\s*>"""
_PROLOGUE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<!--(?:-?>|[^\x1b]*?--!?>)|<\?[^>\x1b]*>)*+(?:<!doctype[^>\x1b]*>)?"
    rb"(?:\s*<html%s)?(?:\s*<head%s)?" % (_ATTRIBUTES, _ATTRIBUTES),
    re.IGNORECASE,
)
_CHARSET = re.compile(rb"<meta\b[^>]*\bcharset\s*=\s*[\"']?([\w.:-]+)", re.IGNORECASE)
_TAG = re.compile(rb"<(?:link|meta|script)\b[^<>]*>", re.IGNORECASE)
_UNFINISHED = re.compile(rb"<(?:[a-z]{0,6}|(?:link|meta|script)\b[^<>]*)", re.IGNORECASE)
_HINT = re.compile(
    rb"\b(?:rel|name|type)\s*=\s*(?:[\"'][\w\s-]*?)?"
    rb"\b(preconnect|prefetch|prerender|speculationrules|referrer)\b",
    re.IGNORECASE,
)


def cookie_domains(protection: Protection) -> list[str]:
    """A cookie may be for a whole domain only if the policy covers every host in it."""
    site, cdns = protection.site, protection.policy.exempt_cdns
    leaky = any(f".{cdn.host}".endswith(f".{site}") for cdn in cdns)
    return [site, f".{site}"] if protection.policy.covers_subdomains and not leaky else []


def _guard(protection: Protection, leave: str, one_window: bool, own_policies: bytes) -> bytes:
    site, policy = protection.site, protection.policy
    hosts = [site, www_alias(site), *[f".{site}"] * policy.covers_subdomains]
    settings = {
        # Other ports of this machine are other services, and browsers reach them without us.
        "hosts": [] if is_loopback(site) else hosts,
        "exempt": [
            "*." * cdn.wildcard + cdn.host
            for cdn in policy.exempt_cdns
            if cdn.host != site or cdn.wildcard
        ],
        "cookies": cookie_domains(protection),
        "leave": [leave],
        "windows": ["one" if one_window else "any"],
        "types": ["required"] * (b"require-trusted-types-for" in own_policies.lower()),
    }
    data = "".join(f' data-{name}="{escape(" ".join(each))}"' for name, each in settings.items())
    return b"<script%s>%s</script>" % (data.encode(), _SCRIPT)


def _disarmed(tag: re.Match[bytes]) -> bytes:
    text = tag[0]
    while hint := _HINT.search(text):
        text = text[: hint.start(1)] + b"x" + text[hint.start(1) :]
    return text


class PageEditor:
    """Edits one HTML body as it flows. `own_policies` is the app's Content-Security-Policy."""

    def __init__(
        self,
        protection: Protection,
        leave: str,
        *,
        gzip: bool,
        one_window: bool = False,
        own_policies: bytes = b"",
    ) -> None:
        self._guard = _guard(protection, leave, one_window, own_policies)
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 16) if gzip else None
        self._held = b""
        self._first: bytes | None = b""
        self._wide: codecs.IncrementalDecoder | None = None

    def __call__(self, data: bytes, is_last: bool) -> bytes:
        text, self._held = self._held + self._narrowed(self._inflated(data), is_last), b""
        start = b""
        if self._guard:
            end = prologue.end() if (prologue := _PROLOGUE.match(text)) else 0
            rest = text[end:].lstrip()
            undecided = len(rest) < 16 or rest[:5].lower().startswith((b"<!", b"<?", b"<html"))
            if undecided and not is_last and len(text) < _LONGEST_TAG:
                self._held = text
                return b""
            charset = _CHARSET.search(text[:_START_BYTES])
            declaration = b'<meta charset="%s">' % charset[1] if charset else b""
            start, text, self._guard = text[:end] + declaration + self._guard, text[end:], b""
        at = text.rfind(b"<", -_LONGEST_TAG)
        if not is_last and at >= 0 and _UNFINISHED.fullmatch(text, at):
            text, self._held = text[:at], text[at:]
        return start + _TAG.sub(_disarmed, text)

    def _narrowed(self, data: bytes, is_last: bool) -> bytes:
        """UTF-16 becomes UTF-8, with the byte order mark that overrules any declaration."""
        mark = b""
        if self._first is not None:
            data = self._first = self._first + data
            if len(data) < 2 and not is_last:
                return b""
            self._first = None
            if data[:2] in (codecs.BOM_LE, codecs.BOM_BE) or 0 in data[:2]:
                name = "utf-16" if all(data[:2]) else "utf-16-le" if data[0] else "utf-16-be"
                self._wide, mark = codecs.getincrementaldecoder(name)("replace"), codecs.BOM_UTF8
        return mark + self._wide.decode(data, is_last).encode() if self._wide else data

    def _inflated(self, data: bytes) -> bytes:
        if self._inflater is None:
            return data
        try:
            text = self._inflater.decompress(data, _LARGEST_PIECE)
        except zlib.error:
            raise HttpError("its page is not in gzip, as it says") from None
        if self._inflater.unconsumed_tail:
            raise HttpError("its page expands without measure")
        return text
