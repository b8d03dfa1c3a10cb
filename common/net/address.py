"""`HOST:PORT`, as flags spell it, and sockets that listen or connect there."""

import ipaddress
import socket
from typing import NamedTuple, Self

from hushkit.common.errors import UsageError


def is_loopback(host: str) -> bool:
    """Judge by the text alone: what a name resolves to is for others to change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, colon, port = text.strip().rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        well_formed = colon and port.isascii() and port.isdigit() and len(port) <= 5
        if not well_formed or int(port) > 65535 or "/" in host or (":" in host and not bracketed):
            raise UsageError(
                f"{text!r} is not an address",
                hint="Write HOST:PORT, such as 127.0.0.1:7001 or [::1]:7001.",
            )
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def open_listener(address: Address, *, encrypted: bool) -> socket.socket:
    """Bind and listen, refusing to offer plain text beyond this machine."""
    if not encrypted and not is_loopback(address.host):
        raise UsageError(
            f"listening on {address} needs TLS",
            hint="Pass --tls-cert and --tls-key, or listen on 127.0.0.1.",
        )
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {address}: {error.strerror}",
            hint="Choose another --listen address; port 0 picks a free one.",
        ) from error


def bound_address(listener: socket.socket) -> Address:
    return Address(*listener.getsockname()[:2])
