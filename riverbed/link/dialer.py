"""Open links to Riverbed servers, attest them, and keep them for the next request."""

import asyncio
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self, TypeVar
from weakref import WeakValueDictionary

from cryptography import x509

from hushkit.common.errors import Error, PeerError, UsageError
from hushkit.common.net.address import Address, is_loopback
from hushkit.common.net.tls import client_context
from hushkit.riverbed.attestation.appraisal import appraise
from hushkit.riverbed.attestation.evidence import (
    AttestationError,
    Complaint,
    Credentials,
    Dispute,
    Evidence,
    Hello,
    Message,
)
from hushkit.riverbed.attestation.updates import is_genuine
from hushkit.riverbed.attestation.verifier import Report, Verifier
from hushkit.riverbed.link.messages import Service
from hushkit.riverbed.link.streams import SocketStream, Stream, Tasks, TlsStream
from hushkit.riverbed.link.wire import PATH, PROTOCOL, SMTP_VERB, Channel, Link, key_digest
from hushkit.riverbed.policy.hosts import split_host
from hushkit.riverbed.policy.model import Trust

ATTESTATION_SECONDS = 24 * 3600
ATTESTATION_TIMEOUT = 120
IDLE_SECONDS = 120
_MAX_IDLE_LINKS = 64
_MAX_ATTESTATIONS = 4096
_GATEWAY_FAILURES = (b"HTTP/1.1 502", b"HTTP/1.1 503", b"HTTP/1.1 504")

Key = TypeVar("Key")


class Target(NamedTuple):
    """Where to connect, and the name that the certificate there must carry."""

    host: str
    port: int
    protocol: Service
    name: str

    @classmethod
    def at(cls, host: str, port: int, protocol: Service = "http") -> Self:
        # A link needs TLS, so what was meant for port 80 goes to 443.
        return cls(host, 443 if port == 80 and not is_loopback(host) else port, protocol, host)

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, _, rest = text.strip().lower().rpartition("://")
        try:
            host, port = split_host(rest.partition("/")[0])
        except ValueError as error:
            raise UsageError(str(error), hint="Write HOST, HOST:PORT or a URL.") from None
        return cls.at(host, port or 25, "smtp") if scheme == "smtp" else cls.at(host, port or 443)

    def __str__(self) -> str:
        return str(Address(self.host, self.port))


@dataclass(frozen=True)
class Attestation:
    report: Report
    at: float


class DialedLink(Link):
    """`server_key` is set once the link has been attested."""

    server_key: bytes

    def __init__(self, target: Target, socket: SocketStream, stream: TlsStream) -> None:
        certificate = x509.load_der_x509_certificate(stream.session.getpeercert(True) or b"")
        super().__init__(stream, key_digest(certificate))
        self.target = target
        self.socket = socket
        self.idle_timer: asyncio.TimerHandle | None = None


class Dialer:
    def __init__(self, authority: Path | None = None) -> None:
        self.latest: dict[Target, Attestation] = {}
        self._authority = authority
        self._private_roots = client_context(authority) if authority else None
        # The inner certificate is self-signed; the quote is what vouches for its key.
        self._inner = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._inner.minimum_version = ssl.TLSVersion.TLSv1_3
        self._inner.check_hostname = False
        self._inner.verify_mode = ssl.CERT_NONE
        self._idle: dict[Target, list[DialedLink]] = defaultdict(list)
        # By TLS key, which a server makes anew at each start: a restart ends the day early.
        self._attested: dict[tuple[bytes, Trust], Attestation] = {}
        self._turns: WeakValueDictionary[Target, asyncio.Lock] = WeakValueDictionary()
        self._tasks = Tasks()

    @cached_property
    def _outer(self) -> ssl.SSLContext:
        return self._private_roots or client_context()

    async def attested(self, target: Target, trust: Trust) -> DialedLink:
        """A link to a server that meets `trust`. Pass it to `channel` or `release`."""
        link = self._reuse(target)
        if link and self._recall(link, trust):
            return link
        async with _blaming(target):
            link = link or await self._dial(target)
            try:
                async with self._turns.setdefault(target, asyncio.Lock()):
                    if not self._recall(link, trust):
                        await self._attest(link, trust)
            except BaseException:
                link.socket.close()
                raise
        return link

    async def inspect(self, target: Target) -> Report:
        """Verify a server's evidence, and judge nothing."""
        async with _blaming(target):
            link = await self._dial(target)
            try:
                return await _verified(link, wants_processes=True)
            finally:
                link.socket.close()

    def _recall(self, link: DialedLink, trust: Trust) -> bool:
        known = self._attested.get((link.tls_key, trust))
        if known is None or not 0 <= time.time() - known.at < ATTESTATION_SECONDS:
            return False
        _remember(self.latest, link.target, known)
        link.server_key = known.report.configuration.server_key or b""
        return True

    async def _attest(self, link: DialedLink, trust: Trust) -> None:
        try:
            report = await _verified(link, wants_processes=trust.needs_processes)
        except AttestationError as failure:
            link.tell(Complaint(failure.predicate))
            raise
        try:
            appraise(report, trust)
        except AttestationError as failure:
            dispute = await link.ask(Complaint(failure.predicate[:2000]), Dispute)
            _appraise_again(report, trust, dispute)
        attestation = Attestation(report, time.time())
        _remember(self._attested, (link.tls_key, trust), attestation)
        _remember(self.latest, link.target, attestation)
        link.server_key = report.configuration.server_key or b""

    async def _dial(self, target: Target) -> DialedLink:
        socket = await SocketStream.connect(target.host, target.port)
        try:
            opener = self._open_smtp if target.protocol == "smtp" else self._open_http
            stream = await TlsStream.start(await opener(socket, target), self._inner)
            return DialedLink(target, socket, stream)
        except BaseException:
            socket.close()
            raise

    def _needs_certificate(self, target: Target) -> bool:
        on_trial = target.host.endswith(".localhost") and self._authority is None
        return not (is_loopback(target.host) or on_trial)

    async def _open_http(self, stream: Stream, target: Target) -> Stream:
        if self._needs_certificate(target):
            stream = await TlsStream.start(stream, self._outer, target.name)
        request = f"GET {PATH} HTTP/1.1\r\nHost: {Address(target.name, target.port)}\r\n"
        stream.send(f"{request}Connection: Upgrade\r\nUpgrade: {PROTOCOL}\r\n\r\n".encode())
        if (start := await stream.peek(12)) != b"HTTP/1.1 101":
            if start in _GATEWAY_FAILURES:
                raise ConnectionRefusedError(f"its reverse proxy answered {start[-3:].decode()}")
            if start == b"HTTP/1.1 426":
                raise AttestationError(
                    f"it did not get the request for {PROTOCOL}, or speaks another version",
                    "Riverbed server",
                    hint="A reverse proxy in front of it must pass the Upgrade header on.",
                )
            raise AttestationError("it is not a Riverbed server", "Riverbed server")
        await stream.read_until(b"\r\n\r\n", limit=16384)
        return stream

    async def _open_smtp(self, stream: Stream, target: Target) -> Stream:
        async def command(line: str, code: bytes) -> None:
            stream.send(line.encode())
            if not (await read_smtp_reply(stream)).startswith(code):
                raise AttestationError("it is not a Riverbed server", "Riverbed server")

        await command("", b"220")
        await command("EHLO riverbed.invalid\r\n", b"250")
        if self._needs_certificate(target):
            await command("STARTTLS\r\n", b"220")
            stream = await TlsStream.start(stream, self._outer, target.name)
        await command(f"{SMTP_VERB} {PROTOCOL}\r\n", b"220")
        return stream

    def channel(self, link: DialedLink, opening: Message) -> Channel:
        """Closing the channel gives the link back."""
        return Channel(link, opening, lambda channel: self._tasks.start(self._free(link, channel)))

    async def _free(self, link: DialedLink, channel: Channel) -> None:
        try:
            await asyncio.wait_for(channel.wait_until_gone(), 5)
        except BaseException:
            link.socket.close()
            raise
        self.release(link)

    def release(self, link: DialedLink) -> None:
        idle = self._idle[link.target]
        if len(idle) >= _MAX_IDLE_LINKS:
            self._retire(idle[0])
        self._idle[link.target].append(link)
        link.idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire, link)

    def _take(self, link: DialedLink) -> None:
        if link.idle_timer:
            link.idle_timer.cancel()
        self._idle[link.target].remove(link)
        if not self._idle[link.target]:
            del self._idle[link.target]

    def _retire(self, link: DialedLink) -> None:
        self._take(link)
        link.socket.close()

    def _reuse(self, target: Target) -> DialedLink | None:
        while target in self._idle:
            link = self._idle[target][-1]
            self._take(link)
            if not link.socket.ended:
                return link
            link.socket.close()
        return None

    async def close(self) -> None:
        await self._tasks.stop()
        for link in [link for links in self._idle.values() for link in links]:
            self._retire(link)


def _remember(table: dict[Key, Attestation], key: Key, attestation: Attestation) -> None:
    table[key] = attestation
    if len(table) > _MAX_ATTESTATIONS:
        del table[next(iter(table))]


async def read_smtp_reply(stream: Stream) -> bytes:
    """Return the last line of a reply."""
    for _ in range(100):
        if (line := await stream.read_until(b"\n", limit=4096))[3:4] != b"-":
            return line
    raise PeerError("an SMTP reply has too many lines")


async def _verified(link: Link, *, wants_processes: bool) -> Report:
    credentials = await link.ask(Hello(), Credentials)
    verifier = Verifier(credentials, link.tls_key, wants_processes=wants_processes)
    return verifier.check(await link.ask(verifier.challenge, Evidence))


def _appraise_again(report: Report, trust: Trust, dispute: Dispute) -> None:
    try:
        appraise(report, trust, dispute.updates)
    except AttestationError as failure:
        vendors = {each.vendor for each in dispute.updates if is_genuine(each)} - trust.vendors
        if vendors and failure.predicate.startswith(("TRUSTED-SERVER-STACK", "TRUSTED-APP")):
            failure.hint = (
                "The server disputes this with updates signed by a vendor whom the policy does "
                f"not name: {', '.join(sorted(vendors)[:3])}. Get a newer policy, or add that "
                "key as TRUSTED-VENDOR if you know whose it is."
            )
        raise


@asynccontextmanager
async def _blaming(target: Target) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ATTESTATION_TIMEOUT):
            yield
    except AttestationError as error:
        message = f"{target} failed attestation: {error.message}"
        raise AttestationError(message, error.predicate, hint=error.hint) from None
    except ssl.SSLCertVerificationError as error:
        raise PeerError(
            f"the certificate of {target} is not trusted: {error.verify_message}",
            hint="Pass --tls-ca if a private authority signed it.",
        ) from None
    except OSError as error:
        reason = error.strerror or str(error) or "it did not answer in time"
        raise PeerError(f"cannot reach a Riverbed server at {target}: {reason}") from None
    except (Error, ValueError) as error:
        raise PeerError(f"{target} could not be attested: {error}") from None
