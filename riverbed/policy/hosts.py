"""Host names in one spelling, and the patterns that policies match them with."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Self

from hushkit.common.net.address import Address

_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_LONGEST_SPELLING = 1000
_LOCALHOST = {"localhost", "127.0.0.1", "::1"}


def canonical_host(text: str) -> str:
    """Lower case, ASCII, no closing dot. Raises ValueError for what is no name or address."""
    if len(text) > _LONGEST_SPELLING:
        raise ValueError(f"{text[:60]!r}... is not a host name")
    text = text.removeprefix("[").removesuffix("]") if text.startswith("[") else text
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        pass
    else:
        return str(getattr(address, "ipv4_mapped", None) or address)
    try:
        name = (text.lower() if text.isascii() else _ascii_name(text)).removesuffix(".")
    except ValueError:
        name = ""
    # A resolver reads "127.1" and "0x7f000001" as addresses.
    if len(name) > 253 or not _NAME.fullmatch(name) or _NUMBER.fullmatch(name.split(".")[-1]):
        raise ValueError(f"{text!r} is not a host name")
    return name


def _ascii_name(text: str) -> str:
    """As browsers spell it. Python's own codec makes `ss` of `ß`, which names another site."""
    from yarl import URL

    return URL.build(host=text).raw_host or ""


def split_host(text: str) -> tuple[str, int | None]:
    """Read `HOST` or `HOST:PORT`."""
    host, colon, port = text.rpartition(":")
    if not colon or (":" in host and not host.endswith("]")):
        return canonical_host(text), None
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 65536):
        raise ValueError(f"{text!r} is not a host name, or a name and a port")
    return canonical_host(host), int(port)


def same_host(one: str, other: str) -> bool:
    return one == other or {one, other} <= _LOCALHOST


def is_address(host: str) -> bool:
    return ":" in host or host.split(".")[-1].isdigit()


@dataclass(frozen=True)
class HostPattern:
    """A host, or `*.host` for names one label below it as in TLS; on one port or all."""

    host: str
    wildcard: bool = False
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if re.fullmatch(r"[\d.]+/\d+", text):
            raise ValueError(f"{text!r} is a range; list each address")
        if "/" in text:
            raise ValueError(f"{text!r} is a URL; write the host name alone")
        rest = text.removeprefix("*.")
        if "*" in rest:
            raise ValueError(f"{text!r} is not a pattern; write one like *.example.com")
        host, port = split_host(rest)
        if rest != text and is_address(host):
            raise ValueError(f"{text!r} puts a wildcard on an address")
        return cls(host, rest != text, port)

    def matches(self, host: str, port: int | None) -> bool:
        """With `port` None, say whether some port of the host matches."""
        if None not in (port, self.port) and port != self.port:
            return False
        return host.partition(".")[2] == self.host if self.wildcard else same_host(host, self.host)

    def __str__(self) -> str:
        host = f"*.{self.host}" if self.wildcard else self.host
        return host if self.port is None else str(Address(host, self.port))
