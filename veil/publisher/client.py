"""Publish to a blinding server, and ask it about one's site."""

import http.client
import ipaddress
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from hushkit.common.crypto.keys import create_key_pair, load_private_key
from hushkit.common.errors import PeerError, UsageError
from hushkit.common.net.address import is_loopback
from hushkit.common.net.messages import MalformedError, decode_json
from hushkit.common.net.tls import checked_url, client_context
from hushkit.veil.compiler.site import Site
from hushkit.veil.formats import orders
from hushkit.veil.formats.mail import inbox_key
from hushkit.veil.formats.orders import Answer, Inquire, Publish, Unpublish, Upload, Usage
from hushkit.veil.formats.root import MAX_ROOT_BYTES, checked_name

_BATCH_BYTES = 8 << 20
_BATCH_OBJECTS = 500
_TIMEOUT_SECONDS = 600
_GENERIC_LABELS = {"www", "com", "org", "net", "gov", "edu", "info", "example", "test", "veil"}

_T = TypeVar("_T")


@dataclass(frozen=True)
class Publication:
    name: str
    files: int
    uploaded_objects: int
    uploaded_bytes: int
    warnings: list[str]


def generate_key(path: str | Path) -> Path:
    """Write a new publisher key to `path`, and return the path of its public half."""
    return create_key_pair(Path(path))


def _is_sites_own(host: str, name: str) -> bool:
    return f".{host.removesuffix('.')}".endswith(f".{name.removeprefix('www.')}")


def refuse_telling_server(server: str, name: str) -> None:
    """On loopback it is a trial, which no visitor makes."""
    host = urlsplit(checked_url(server)).hostname or ""
    spelled = host if host.isascii() else checked_name(host)
    if _is_sites_own(spelled, checked_name(name)) and not is_loopback(host):
        raise UsageError(
            f"the server's name, {host}, would show {name} in each visitor's history",
            hint="Use a server with a generic name that many sites share. If the site's name is "
            "no secret, pass --allow-telling-server.",
        )


def naming_warnings(server: str, name: str) -> list[str]:
    """The server's host stays in history and DNS, so it must not resemble the site's name."""
    host = urlsplit(server).hostname or ""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        labels = name.split(".")
        words = {label.replace("-", "") for label in labels[:-1] or labels} - _GENERIC_LABELS
        squeezed = re.sub(r"[.-]", "", host)
        telling = any(
            w in squeezed if len(w) > 3 else w in host.split(".")[:-1] for w in words - {"co"}
        )
        if telling or _is_sites_own(host, name):
            return [
                f"the server's name, {host}, identifies {name} and stays in each visitor's "
                "history; use a server with a generic name that many sites share"
            ]
    return []


def publish(
    site: Site,
    *,
    key: str | Path,
    server: str,
    tls_ca: str | Path | None = None,
    allow_telling_server: bool = False,
) -> Publication:
    """Upload the objects that the server lacks, and then replace the site in one step."""
    if not allow_telling_server:
        refuse_telling_server(server, site.name)
    connection = Connection(site.name, key, server, tls_ca)
    root = site._root
    if root.options.inbox is not None:
        public = inbox_key(connection.key, site.name).public_key().public_bytes_raw().hex()
        root = msgspec.structs.replace(
            root, options=msgspec.structs.replace(root.options, inbox=public)
        )
    order = Publish(connection.next_sequence(), root)
    missing = connection.order(order).missing
    if not set(missing) <= site._objects.keys():
        raise PeerError("the server asked for an object that is not part of the site")
    for batch in _batches([site._objects[digest] for digest in missing]):
        connection.order(Upload(batch))
    if missing and connection.order(order).missing:
        raise PeerError("the server lost objects during the upload", hint="Publish again.")
    uploaded = sum(len(site._objects[digest]) for digest in missing)
    warnings = naming_warnings(server, site.name)
    return Publication(site.name, len(site._root.entries), len(missing), uploaded, warnings)


def unpublish(name: str, *, key: str | Path, server: str, tls_ca: str | Path | None = None) -> None:
    """Take a site off the server, which deletes its objects."""
    connection = Connection(checked_name(name), key, server, tls_ca)
    connection.order(Unpublish(connection.next_sequence()))


def rollback(name: str, *, key: str | Path, server: str, tls_ca: str | Path | None = None) -> None:
    """Bring back the version before the last publish. Doing so again undoes it."""
    connection = Connection(checked_name(name), key, server, tls_ca)
    signed = connection.order(orders.Recall(int(time.time()))).previous
    if signed is None:
        raise UsageError(f"{server} holds no earlier version of {name}")
    # We are about to sign it, so it must be what we signed before.
    try:
        previous = orders.verify_order(
            signed, lambda _: connection.key.public_key(), connection.server_key
        ).action
    except PeerError:
        raise UsageError(
            "the earlier version was signed with another key", hint="Publish it again."
        ) from None
    if (
        not isinstance(previous, Publish)
        or connection.order(Publish(connection.next_sequence(), previous.root)).missing
    ):
        raise PeerError("the server has lost part of the earlier version", hint="Publish it again.")


def usage(name: str, *, key: str | Path, server: str, tls_ca: str | Path | None = None) -> Usage:
    """Ask the server for its account of a site."""
    return Connection(checked_name(name), key, server, tls_ca).usage()


def _batches(objects: list[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for content in objects:
        if batch and (size + len(content) > _BATCH_BYTES or len(batch) == _BATCH_OBJECTS):
            yield batch
            batch, size = [], 0
        batch.append(content)
        size += len(content)
    if batch:
        yield batch


class Connection:
    def __init__(self, name: str, key: str | Path, server: str, tls_ca: str | Path | None) -> None:
        self._name = name
        self.key = load_private_key(Path(key))
        self._server = checked_url(server)
        self._tls = client_context(Path(tls_ca) if tls_ca else None)
        self._headers: dict[str, str] = {}
        self._info = self._ask(orders.INFO_ROUTE, None, orders.ServerInfo)
        self.server_key = self._info.key

    def usage(self) -> Usage:
        answer = self.order(Inquire(int(time.time())))
        if answer.usage is None:
            raise PeerError(f"{self._server} gave no account of the site")
        return answer.usage

    def next_sequence(self) -> int:
        return max(self.usage().sequence + 1, self._info.time)

    def order(self, action: orders.Action) -> Answer:
        order = orders.Order(1, self.server_key, self._name, action)
        answer = self._ask(orders.ROUTE, orders.sign_order(order, self.key), Answer)
        if answer.ticket and re.fullmatch(r"[\w.]{1,200}", answer.ticket, re.ASCII):
            self._headers[orders.TICKET_HEADER] = answer.ticket
        return answer

    def _ask(self, route: str, body: bytes | None, kind: type[_T]) -> _T:
        parts = urlsplit(self._server)
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=_TIMEOUT_SECONDS, context=self._tls)
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_SECONDS)
        )
        try:
            method = "GET" if body is None else "POST"
            connection.request(method, parts.path + route, body, self._headers)
            response = connection.getresponse()
            content = response.read(2 * MAX_ROOT_BYTES)
        except (OSError, http.client.HTTPException) as error:
            raise PeerError(
                f"cannot reach {self._server}: {error}",
                hint="A site changes whole or not at all, so it is safe to try again.",
            ) from error
        finally:
            connection.close()
        try:
            answer: _T | None = decode_json(content, kind)
        except MalformedError:
            answer = None
        if isinstance(answer, Answer) and answer.refusal is not None:
            refused = f"{self._server} refused: {answer.refusal}"
            if response.status == HTTPStatus.UNAUTHORIZED:
                hint = f"Its operator must pass --publisher {self._name}=KEY.pub."
                raise orders.UnknownPublisherError(refused, hint=hint)
            raise PeerError(refused)
        if answer is None or response.status != HTTPStatus.OK:
            raise PeerError(
                f"{self._server} did not answer as a blinding server (HTTP {response.status})"
            )
        return answer
