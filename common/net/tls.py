"""TLS contexts from the `--tls-cert`, `--tls-key` and `--tls-ca` flags."""

import ssl
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from hushkit.common.errors import UsageError
from hushkit.common.net.address import is_loopback


class ServerTls:
    """A server's certificate, replaceable while connections stay open."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = (certificate, key)
        self.context = self._current = self._load()
        self.context.sni_callback = self._use_current

    @classmethod
    def from_flags(cls, certificate: Path | None, key: Path | None) -> Self | None:
        if certificate is None and key is None:
            return None
        if certificate is None or key is None:
            raise UsageError("--tls-cert and --tls-key go together", hint="Pass both, or neither.")
        return cls(certificate, key)

    def reload(self) -> None:
        """Read the files again. If they are bad, raise and keep the certificate in use."""
        self._current = self._load()

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        _present(context, *self._files)
        return context

    def _use_current(self, connection: ssl.SSLSocket | ssl.SSLObject, *_unused: object) -> None:
        connection.context = self._current


def client_context(authority: Path | None = None) -> ssl.SSLContext:
    """Verify servers against `authority` alone, or else against the system's roots."""
    if authority is None:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    _trust(context, authority)
    return context


def mutual_context(certificate: Path, key: Path, peer: Path, *, server: bool) -> ssl.SSLContext:
    """Both sides prove who they are. `peer` is the other's certificate, or its private CA."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # The certificate names the party, wherever it connects from.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    _present(context, certificate, key)
    _trust(context, peer)
    return context


def checked_url(url: str) -> str:
    """Return a service's URL without a closing slash; refuse plain HTTP beyond this machine."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"{url!r} is not a URL", hint="Write one like https://host:7001.")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise UsageError(
            f"{url} is not on this machine, and would be reached without TLS",
            hint="Use https://, with --tls-ca if a private authority signed its certificate.",
        )
    return parts.geturl().rstrip("/")


def _present(context: ssl.SSLContext, certificate: Path, key: Path) -> None:
    try:
        # An empty password makes an encrypted key fail, where OpenSSL would prompt.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise UsageError(
            f"cannot use the certificate {certificate} with the key {key}: {error}",
            hint="Both must be PEM files that belong together, the key without a password.",
        ) from error


def _trust(context: ssl.SSLContext, certificate: Path) -> None:
    try:
        context.load_verify_locations(certificate)
    except OSError as error:
        raise UsageError(f"cannot read a PEM certificate from {certificate}: {error}") from error
