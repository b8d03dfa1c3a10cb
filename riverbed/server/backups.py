"""Back universes up while the server runs, each under a key of its own that `forget` destroys.

A file is `_MAGIC`, a salt, and framed pieces in ChaCha20-Poly1305. Each nonce counts the piece,
and marks the last, which is empty. Inside are a framed `_Manifest` and the layer's archive.
"""

import asyncio
import hmac
import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from hushkit.common.errors import PeerError, UsageError
from hushkit.common.host.files import private_directory, replacing, write_atomically
from hushkit.common.net.framing import frame, next_frame
from hushkit.common.net.messages import decode, encode
from hushkit.common.net.streams import Source
from hushkit.riverbed.protocol.messages import Ticket
from hushkit.riverbed.protocol.tickets import Claim
from hushkit.riverbed.server.archive import packed, unpack
from hushkit.riverbed.server.custody import OPEN
from hushkit.riverbed.server.registry import Registry
from hushkit.riverbed.server.sandbox.layers import erase
from hushkit.riverbed.server.store import Record, Trail
from hushkit.riverbed.server.universe import Universe

SUFFIX = ".backup"
_MAGIC = b"riverbed backup 1\n"
_KEY_BYTES = _SALT_BYTES = 32
_MAX_PIECE_BYTES = 64 << 20


class _Manifest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    record: Record
    # The newest first.
    tickets: list[Ticket]
    trails: list[Trail]
    # Replaced policies and withdrawn invitations.
    superseded: list[str] = []


def _cipher(key: bytes, salt: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(hmac.digest(key, _MAGIC + salt, "sha256"))


def _nonce(number: int, is_last: bool) -> bytes:
    return number.to_bytes(11) + bytes([is_last])


def _key(path: Path) -> bytes | None:
    key = path.read_bytes() if path.exists() else b""
    return key if len(key) == _KEY_BYTES and any(key) else None


async def back_up(universe: Universe, folder: Path) -> None:
    """Its app is stopped meanwhile, and its requests wait."""
    store, name = universe.host.store, universe.record.id
    async with universe.turn:
        universe.check_current()
        if universe.in_ram or universe.record.home:
            raise UsageError("it has no files on this server's disk")
        await universe.interrupt("it was backed up", drain=True)
        tickets = [claim.ticket for claim in await store.claims(name)]
        known = _Manifest(universe.record, tickets, store.trails(name), store.superseded(name))
        manifest = frame(encode(known))
        key_file, salt = universe.host.backup_key(name), os.urandom(_SALT_BYTES)
        if not (key := _key(key_file)):
            write_atomically(key_file, key := os.urandom(_KEY_BYTES), secret=True)
        cipher = _cipher(key, salt)

        def write() -> None:
            with replacing(private_directory(folder) / f"{name}{SUFFIX}", secret=True) as file:
                file.write(_MAGIC + salt)
                pieces = itertools.chain([manifest], packed(universe.layer), [b""])
                for number, piece in enumerate(pieces):
                    file.write(frame(cipher.encrypt(_nonce(number, not piece), piece, None)))

        await asyncio.to_thread(write)


def _opened(file: BinaryIO, key: bytes) -> Iterator[bytes]:
    if file.read(len(_MAGIC)) != _MAGIC:
        raise UsageError("it is not a backup of version 1")
    cipher = _cipher(key, file.read(_SALT_BYTES))
    try:
        for number in itertools.count():
            sealed = next_frame(file, limit=_MAX_PIECE_BYTES) or b""
            yield cipher.decrypt(_nonce(number, len(sealed) == 16), sealed, None)
    except (InvalidTag, PeerError):
        raise UsageError("it is damaged, or its key is another") from None


class _Pieces(Source):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        super().__init__()
        self._pieces = pieces

    async def _receive(self) -> bytes:
        await asyncio.sleep(0)
        return next(self._pieces)


async def restore(registry: Registry, path: Path) -> None:
    """A universe that exists gets its old files, and keeps the policy that it has now."""
    name, store = path.stem, registry.host.store
    if not _key(key_file := registry.host.backup_key(name)):
        raise UsageError("its key is gone, as after `forget`, or is not in --backup-keys")
    with path.open("rb") as file:
        source = _Pieces(_opened(file, key_file.read_bytes()))
        manifest: _Manifest = decode(await source.read_frame(limit=_MAX_PIECE_BYTES), _Manifest)
        known = registry.open if name == OPEN else registry.universes.get(name)
        universe = known or registry.universe(replace(manifest.record, id=name))
        claims = [Claim.of(ticket) for ticket in manifest.tickets]
        async with universe.turn:
            universe.check_current()
            if universe.in_ram or universe.record.home:
                raise UsageError("it no longer has files on this server's disk")
            layer = universe.layer
            try:
                await unpack(source, layer.draft, 1 << 62)
                await source.read()
                await universe.interrupt("it was restored", drain=True)
                async with store.changing() as change:
                    if not known:
                        if any(registry.find(claim)[0] for claim in claims):
                            raise UsageError("its user has made a new universe since")
                        change.save(universe.record)
                        for digest in manifest.superseded:
                            change.supersede(name, digest)
                        for claim in reversed(claims):
                            change.seat(claim, name, since=0)
                        for trail in manifest.trails:
                            change.add_trail(name, trail)
                        registry.add(change, universe)
                await asyncio.to_thread(layer.draft.move_to, layer.rollback)
                await asyncio.to_thread(layer.rollback.move_to, layer)
            finally:
                await asyncio.to_thread(erase, layer.draft.path)
