"""Where a broker is, and how to log in to it."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as paho

from hushkit.common.errors import PeerError, UsageError
from hushkit.common.net.address import Address, is_loopback
from hushkit.common.net.tls import client_context

_PORTS = {"mqtt": 1883, "mqtts": 8883}
# After a restart the broker may lack the revocation lists, until we are back with them.
_MOST_RECONNECT_SECONDS = 5


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(
        cls,
        url: str,
        *,
        username: str | None = None,
        password: str | None = None,
        authority: Path | None = None,
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> Self:
        try:
            parts = urlsplit(url.strip())
            port = _PORTS[parts.scheme] if parts.port is None else parts.port
            valid = parts.scheme in _PORTS and port and parts.path in ("", "/")
        except (ValueError, KeyError):
            valid = False
        if not valid or not parts.hostname:
            # Not repeated here, since it may hold a password.
            raise UsageError("--broker is not a URL", hint="Write mqtt://HOST:PORT or mqtts://...")
        if parts.scheme == "mqtt" and (authority or certificate or key):
            raise UsageError("the TLS flags need a broker that starts with mqtts://")
        username = username or (parts.username and unquote(parts.username))
        password = password or (parts.password and unquote(parts.password))
        if password and not username:
            raise UsageError("a password needs a user name", hint="Pass -u too.")
        tls = _context(authority, certificate, key) if parts.scheme == "mqtts" else None
        return cls(parts.hostname, port, tls, username, password)

    @property
    def url(self) -> str:
        return f"{'mqtts' if self.tls else 'mqtt'}://{Address(self.host, self.port)}"

    def prepare(self, client: paho.Client) -> None:
        client.reconnect_delay_set(max_delay=_MOST_RECONNECT_SECONDS)
        if self.username:
            client.username_pw_set(self.username, self.password)
        if client.password and not self.tls and not is_loopback(self.host):
            raise UsageError(
                f"the password would travel to {self.url} in the clear",
                hint="Use mqtts://, with --tls-ca if a private authority signed its certificate.",
            )
        if self.tls:
            client.tls_set_context(self.tls)

    def connect(self, client: paho.Client, **options: Any) -> None:
        self.prepare(client)
        try:
            client.connect(self.host, self.port, **options)
        except OSError as error:
            untrusted = isinstance(error, ssl.SSLCertVerificationError)
            hint = "Is it running there" + (", with TLS?" if self.tls else "?")
            raise PeerError(
                f"cannot reach the broker at {self.url}: {error.strerror or error}",
                hint="Name its authority with --tls-ca." if untrusted else hint,
            ) from error


def _context(authority: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    context = client_context(authority)
    if (certificate is None) != (key is None):
        raise UsageError("--tls-cert and --tls-key go together", hint="Pass both, or neither.")
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise UsageError(f"cannot use the certificate {certificate}: {error}") from error
    return context
