"""The two-phase operations: write, change who has access, and remove."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from hushkit.common.console.sizes import format_size
from hushkit.common.errors import PeerError, UsageError
from hushkit.common.net.messages import MalformedError, encode
from hushkit.ghostor.client.home import Home
from hushkit.ghostor.client.sources import Source
from hushkit.ghostor.client.transfer import Piece, Progress, Worker, fetch, send
from hushkit.ghostor.client.visit import Attempts, Visit
from hushkit.ghostor.protocol.content import Buffer, Content, ContentKey, Listing
from hushkit.ghostor.protocol.digests import Access, Change, Digest, Kind
from hushkit.ghostor.protocol.header import (
    Capabilities,
    Member,
    read_header,
    read_memo,
    slots_for,
    write_header,
)
from hushkit.ghostor.protocol.messages import Reason, Receipt, RefusedError, Terms
from hushkit.ghostor.protocol.primitives import NOTHING, Signer, derive
from hushkit.ghostor.transport import UnreachableError

_UPLOADS = 3
_UNCONFIRMED, _MOST_UNCONFIRMED = "unconfirmed writes", 64


class OvertakenError(Exception):
    """Another write took effect since this one began."""


def check_size(home: Home, source: Source) -> None:
    """Before a long upload that could only fail."""
    with home.link() as link:
        most = link.call("terms", None, Terms).max_bytes
    if source.size > most:
        raise UsageError(f"this server holds at most {format_size(most)} under one name")


def _upload(
    visit: Visit, signer: Signer, key: ContentKey, source: Source, progress: Progress | None
) -> Listing:
    def read(worker: Worker, piece: Piece) -> Buffer:
        return source.parts[piece.number].read(piece.position, worker.plain)

    check_size(visit.home, source)
    items = [part.item for part in source.parts]
    return Listing(source.shape, send(visit, signer, key, items, read, progress))


def _commit(
    visit: Visit, kind: Kind, key: Signer, prepared: Digest, version: int, **parts: Any
) -> Digest:
    content: Content | None = parts.get("content")
    change = Change(prepared.index, prepared.hash, version, content.hash if content else NOTHING)
    try:
        return visit.perform(kind, key, change, **parts).digest
    except UnreachableError as error:
        hint = "The change may or may not have been made. Look before you repeat it."
        raise UnreachableError(error.message, hint=hint) from None


def _unconfirmed(home: Home) -> list[bytes]:
    """The hashes of this user's writes that were not answered, and may have taken effect."""
    return home.state.setting(_UNCONFIRMED, list[bytes]) or []


def write(
    visit: Visit,
    source: Source,
    base: int | None,
    progress: Progress | None,
    rebase: Callable[[], int] | None,
) -> tuple[Digest, Listing]:
    """Replace version `base`, or else the version that is there when this begins.

    If another is there at first, `rebase` says which may be replaced instead. A write of this
    user's whose answer was lost is no conflict.
    """
    listing, sealed_for, uploads = source.inline(), None, 0
    chunked = listing is None
    for attempt in Attempts():
        with attempt.forgiving():
            visit.open()
            key = visit.writer()
            if base not in (None, visit.last.version) and (
                visit.last.data not in _unconfirmed(visit.home)
            ):
                if rebase is None:
                    raise OvertakenError
                base, rebase = rebase(), None
                continue
            base, rebase = visit.last.version, None
            # First, so that nothing is encrypted under keys that the server has not signed for.
            prepared = visit.perform(Kind.PREPARE, key).digest
            if prepared.version != base:
                raise OvertakenError
            if listing is None or (chunked and sealed_for != visit.access):
                listing = _upload(visit, key, visit.content_key, source, progress)
                sealed_for, uploads = visit.access, uploads + 1
                continue
            content = visit.content_key.seal(listing)
            try:
                digest = _commit(visit, Kind.COMMIT, key, prepared, base + 1, content=content)
            except BaseException as error:
                missing = isinstance(error, RefusedError) and error.reason == Reason.MISSING
                if not missing or uploads >= _UPLOADS or not chunked:
                    hashes = [*_unconfirmed(visit.home), content.hash]
                    visit.home.state.set(_UNCONFIRMED, hashes[-_MOST_UNCONFIRMED:])
                    raise
                sealed_for = None
                continue
            if digest.took_effect:
                break
    assert listing is not None
    return digest, listing


def rekey(
    visit: Visit,
    owner: Signer,
    edit: Callable[[list[Member]], list[Member]],
    replacement: Source | None,
    progress: Progress | None,
) -> Digest:
    """New keys for `edit`'s members, and the content encrypted again, while writers wait."""
    basis: tuple[Access, bytes] | None = None
    for attempt in Attempts():
        with attempt.forgiving():
            visit.open()
            memo = read_memo(visit.header, owner)
            try:
                members = sorted(edit(memo.members), key=encode)
            except UsageError:
                # A receipt for the list that was shown, in case it is an old one.
                visit.perform(Kind.GET, Signer(visit.keys.read))
                raise
            if members == memo.members and replacement is None:
                return visit.perform(Kind.GET, Signer(visit.keys.read)).digest
            lease = visit.perform(Kind.LEASE, owner)
            if basis != (visit.access, lease.digest.data):
                # The same change gets the same keys, so that it resumes if it was interrupted.
                seed = derive(
                    owner.seed, "rekey", encode((visit.access, lease.digest.data, members))
                )
                keys, sealing = Capabilities.from_seed(seed), visit.home.identity.public.sealing
                generation, memo = visit.access.generation + 1, replace(memo, members=members)
                header = write_header(owner, sealing, generation, keys, memo)
                key = ContentKey(keys.content)
                if replacement:
                    listing = replacement.inline() or _upload(
                        visit, owner, key, replacement, progress
                    )
                else:
                    listing = _encrypt_again(visit, owner, key, lease, progress)
                basis = (visit.access, lease.digest.data)
                if listing.inline is None:
                    continue
            version = lease.digest.version + (replacement is not None)
            access, content = read_header(header, owner.public)[1], key.seal(listing)
            parts = {"access": access, "header": header, "content": content}
            digest = _commit(visit, Kind.REKEY, owner, lease.digest, version, **parts)
            break
    visit.home.state.pad(owner.public, slots_for(len(members)) - len(members) - 1)
    return digest


def _encrypt_again(
    visit: Visit, owner: Signer, key: ContentKey, lease: Receipt, progress: Progress | None
) -> Listing:
    def read(worker: Worker, piece: Piece) -> Buffer:
        return fetch(visit, worker, listing.items, piece)

    try:
        listing = visit.listing_in(lease)
        if listing.inline is not None:
            return listing
        return replace(listing, items=send(visit, owner, key, listing.items, read, progress))
    except PeerError as error:
        missing = isinstance(error, RefusedError) and error.reason == Reason.MISSING
        if missing or isinstance(error, MalformedError):
            hint = "Access is unchanged. If a writer spoilt it, use `unshare --replace-with PATH`."
            raise PeerError(error.message, hint=hint) from None
        raise


def delete(visit: Visit, owner: Signer) -> None:
    for attempt in Attempts():
        with attempt.forgiving():
            visit.open()
            lease = visit.perform(Kind.LEASE, owner).digest
            _commit(visit, Kind.DELETE, owner, lease, lease.version + 1)
            return
