"""The user's interface to their files."""

import io
import os
import threading
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, Self, overload

from hushkit.common.console.messages import warn
from hushkit.common.crypto.identity import PublicId
from hushkit.common.crypto.phrase import phrase_of, recover_key
from hushkit.common.errors import UsageError
from hushkit.ghostor.client import (
    background,
    catalogue,
    conflicts,
    identity,
    saving,
    verifier,
    wallet,
    writing,
)
from hushkit.ghostor.client.copies import Copies
from hushkit.ghostor.client.home import Home, Wishes
from hushkit.ghostor.client.sources import Data, Source
from hushkit.ghostor.client.state import Entry
from hushkit.ghostor.client.transfer import Progress
from hushkit.ghostor.client.visit import NoAccessError, RemovedError, Visit
from hushkit.ghostor.errors import Denied
from hushkit.ghostor.protocol.content import Listing, Mode, Shape
from hushkit.ghostor.protocol.digests import Digest
from hushkit.ghostor.protocol.header import MAX_NAME_BYTES, Member, read_memo
from hushkit.ghostor.protocol.invitation import Invitation, read_invitation, write_invitation
from hushkit.ghostor.protocol.messages import Reason, RefusedError
from hushkit.ghostor.protocol.notes import NoteKey
from hushkit.ghostor.protocol.primitives import NOTHING, Signer

Right = Literal["read", "write"]
Place = str | os.PathLike[str]
_READS = 4


@dataclass(frozen=True)
class Name:
    """One of a user's names, as it was when they last used it."""

    name: str
    kind: Literal["file", "folder", "unfinished", "unavailable"]
    size: int | None
    owned: bool
    unverified: int


@dataclass(frozen=True)
class File:
    """An entry of a folder."""

    path: str
    size: int
    is_folder: bool


class User:
    """The user whose key and names are in the folder `state`. Threads may share one.

    The first time, give `server` and `witnesses`: their keys are pinned. With `phrase`, the user
    is the one whose recovery phrase that is, and their names are fetched.
    """

    def __init__(
        self,
        state: Place,
        *,
        server: str | None = None,
        witnesses: Sequence[str] | None = None,
        quorum: int | None = None,
        proxy: str | None = None,
        tls_ca: Place | None = None,
        phrase: str | None = None,
    ) -> None:
        folder = Path(state).absolute()
        if phrase is not None:
            recover_key(folder / identity.KEY_FILE, phrase)
        authority = str(Path(tls_ca).absolute()) if tls_ca else None
        self._home = Home(folder, Wishes(server, witnesses, quorum, proxy, authority))
        self._state = self._home.state
        self.id = str(self._home.identity.public)
        if phrase is not None:
            catalogue.recover(self._home)

    def __repr__(self) -> str:
        return f"<ghostor.User {self.id[:15]}… of {self._home.pins.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._state.close()

    @property
    def phrase(self) -> str:
        """The 24 words that bring this user back. Whoever has them is this user."""
        return phrase_of(self._home.folder / identity.KEY_FILE)

    @property
    def server_key(self) -> str:
        return str(NoteKey.of_server(self._home.server))

    @property
    def tokens(self) -> int:
        return wallet.balance(self._home)

    def _begin(self) -> None:
        self._home.check_standing()
        background.catch_up(self._home)

    def _entry(self, name: str) -> Entry:
        if not (found := self._state.entries(_title(name))):
            raise UsageError(f"you have nothing named {name!r}", hint="`ls` lists your names.")
        return found[0]

    @contextmanager
    def _visit(self, entry: Entry, *, checked: bool = True) -> Iterator[Visit]:
        try:
            with Visit(self._home, entry.locator, checked=checked) as visit:
                yield visit
        except Denied as error:
            if isinstance(error, NoAccessError):
                self._state.lost_access(entry.title)
            raise type(error)(f"{entry.title!r}: {error.message}", hint=error.hint) from None

    def _owner(self, entry: Entry) -> Signer:
        if not entry.owned or entry.counter is None:
            raise Denied(f"{entry.title!r}: only its owner can see or change who has access")
        return self._home.owner(entry.counter)[0]

    def names(self, *, unverified: bool = False) -> list[Name]:
        """With `unverified`, it asks nobody, and works though the server has cheated."""
        if not unverified:
            self._begin()
        waiting = self._state.unverified()
        return [
            Name(e.title, _KINDS[e.shape], e.size, e.owned, waiting.get(e.locator.name, 0))
            for e in self._state.entries()
        ]

    def put(
        self,
        name: str,
        data: Data,
        *,
        if_unchanged: bool | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Create or replace `name` with bytes, or with the file or folder at a `Path`.

        Raises Conflict if another write ends while this one runs or, with `if_unchanged`, if one
        has ended since this user last got or put the name. By default that applies once they have
        got it, since `data` may then be an edit of what they read. A version that they never
        had is saved in the state folder before it is replaced, unless `if_unchanged` is False.
        """
        title, source = _title(name), Source.of(data, self._home.folder)
        self._begin()
        try:
            stored = self._put(title, source, if_unchanged, progress)
        except RemovedError:
            if not self._entry(title).owned:
                raise
            # By this user, on another machine: the name is free.
            self._state.forget(title)
            stored = self._put(title, source, if_unchanged, progress)
        if isinstance(source.origin, Path):
            copies = Copies(self._state, self._entry(title).locator.name, source.origin)
            present = copies.of(*stored)
            copies.record(present, copies.departed(present))
            self._state.sync(source.origin, title)

    def _put(
        self, title: str, source: Source, if_unchanged: bool | None, progress: Progress | None
    ) -> tuple[Listing, bytes]:
        """Return what was stored, and the key of its chunks' ids."""
        if not self._state.entries(title):
            inline = source.inline()
            if inline is None:
                writing.check_size(self._home, source)
            if not catalogue.create(self._home, title, inline or catalogue.UNFINISHED, None):
                # Made meanwhile, or on another machine: that is no version to replace unseen.
                if self._entry(title).shape != Shape.UNFINISHED:
                    raise conflicts.keep_ours(self._home, title, source)
            elif inline:
                return inline, NOTHING
        entry = self._entry(title)
        guarded = entry.got if if_unchanged is None else if_unchanged

        def rebase() -> int:
            if guarded and visit.last.version != entry.seen:
                raise writing.OvertakenError
            return conflicts.keep_theirs(visit, title)

        with self._visit(entry) as visit:
            try:
                base = None if if_unchanged is False else entry.had
                digest, listing = writing.write(visit, source, base, progress, rebase)
            except writing.OvertakenError:
                raise conflicts.keep_ours(self._home, title, source) from None
        self._state.saw(title, digest.version, listing, "put")
        return listing, visit.keys.content

    @overload
    def get(
        self,
        name: str,
        *,
        path: str | None = None,
        progress: Progress | None = None,
        unverified: bool = False,
        peek: bool = False,
    ) -> bytes: ...

    @overload
    def get(
        self,
        name: str,
        *,
        output: Place | BinaryIO,
        path: str | None = None,
        progress: Progress | None = None,
        unverified: bool = False,
        peek: bool = False,
    ) -> None: ...

    def get(
        self,
        name: str,
        *,
        output: Place | BinaryIO | None = None,
        path: str | None = None,
        progress: Progress | None = None,
        unverified: bool = False,
        peek: bool = False,
    ) -> bytes | None:
        """Return a file's bytes, or save a file or folder at `output`.

        `path` picks something inside a folder. `unverified` takes what a cheating server has left.
        A `peek` does not count as having seen the version, for a later `put`.
        """
        if not unverified:
            self._begin()
        if isinstance(output, str | os.PathLike) and saving.is_device(Path(output)):
            with open(output, "wb") as stream:
                return self.get(name, output=stream, path=path, unverified=unverified, peek=peek)
        entry, failed = self._entry(name), None
        for attempt in range(1, _READS + 1):
            with self._visit(entry, checked=not unverified) as visit:
                digest, whole = visit.read()
                if failed and failed[0] == digest.data:
                    raise failed[1]
                listing, memory = saving.select(whole, path), io.BytesIO()
                try:
                    if isinstance(output, str | os.PathLike):
                        inside = saving.inner_path(path)
                        copies = Copies(self._state, entry.locator.name, Path(output), inside)
                        saving.save(visit, listing, copies, progress, trusted=not unverified)
                        if listing is whole:
                            self._state.sync(Path(output), entry.title)
                    else:
                        saving.pour(visit, listing, output or memory, progress)
                    break
                except RefusedError as error:
                    # The version may have been replaced, and its chunks deleted.
                    repeatable = output is None or isinstance(output, str | os.PathLike)
                    if error.reason != Reason.MISSING or not repeatable or attempt == _READS:
                        raise
                    failed = (digest.data, error)
        news = digest.version > entry.had or not entry.got or entry.shape is None
        if listing is whole and news and not (unverified or peek):
            self._state.saw(entry.title, digest.version, whole, "got")
        return memory.getvalue() if output is None else None

    def files(self, name: str) -> list[File]:
        """What the folder `name` holds now."""
        self._begin()
        with self._visit(self._entry(name)) as visit:
            listing = saving.select(visit.read()[1], None)
        return [
            File(os.fsdecode(item.path) or name, item.size, item.mode == Mode.FOLDER)
            for item in listing.items
        ]

    def remove(self, name: str) -> None:
        """Delete what this user owns, for everyone. Forget what was shared with them."""
        self._begin()
        entry = self._entry(name)
        if entry.counter is not None:
            owner, locator = self._home.owner(entry.counter)
            with Visit(self._home, locator) as visit, suppress(RemovedError):
                writing.delete(visit, owner)
        self._state.forget(entry.title)

    def access(self, name: str) -> dict[str, Right]:
        """Who else has access, by id."""
        self._begin()
        entry = self._entry(name)
        owner = self._owner(entry)
        with self._visit(entry) as visit:
            visit.read()
            members = read_memo(visit.header, owner).members
        return {str(PublicId(m.signing, m.sealing)): _RIGHTS[m.writes] for m in members}

    def _rekey(
        self,
        name: str,
        edit: Callable[[list[Member]], list[Member]],
        progress: Progress | None,
        replacement: Source | None = None,
    ) -> Digest:
        self._begin()
        entry = self._entry(name)
        owner = self._owner(entry)
        with self._visit(entry) as visit:
            return writing.rekey(visit, owner, edit, replacement, progress)

    def _member(self, user: str, writes: bool) -> Member:
        guest = PublicId.parse(user)
        if guest.sealing == self._home.identity.public.sealing:
            raise UsageError("that is your own id", hint="Give the other user's.")
        return Member(guest.signing, guest.sealing, writes)

    def _invitation(self, name: str, digest: Digest, guest: Member) -> bytes:
        me = self._home.identity
        sender, locator = (me.public.signing, me.public.sealing), self._entry(name).locator
        invitation = Invitation(sender, self._home.server, locator, digest)
        return write_invitation(invitation, me, PublicId(guest.signing, guest.sealing))

    def share(
        self, name: str, user: str, *, write: bool = False, progress: Progress | None = None
    ) -> bytes:
        """Give `user` exactly this right, and return an invitation that only they can open."""
        guest = self._member(user, bool(write))
        digest = self._rekey(name, lambda members: [*_without(members, guest), guest], progress)
        return self._invitation(name, digest, guest)

    def unshare(
        self,
        name: str,
        user: str,
        *,
        replace_with: Data | None = None,
        progress: Progress | None = None,
    ) -> None:
        """From now on `user` can neither read nor write. `replace_with` is new content too."""
        guest = self._member(user, False)

        def edit(members: list[Member]) -> list[Member]:
            if (others := _without(members, guest)) == members:
                raise UsageError(f"{name!r} is not shared with that user")
            return others

        source = None if replace_with is None else Source.of(replace_with, self._home.folder)
        if source:
            self._begin()
            with self._visit(entry := self._entry(name)) as visit:
                conflicts.keep_theirs_if_readable(visit, entry)
        digest = self._rekey(name, edit, progress, source)
        if source:
            listing = Listing(source.shape, [part.item for part in source.parts])
            self._state.saw(_title(name), digest.version, listing, "put")

    def set_access(
        self, name: str, rights: Mapping[str, Right], *, progress: Progress | None = None
    ) -> dict[str, bytes]:
        """Replace the whole access list at once. Returns an invitation for each id."""
        if not set(rights.values()) <= set(_RIGHTS):
            raise UsageError('a right is "read" or "write"')
        guests = {user: self._member(user, right == "write") for user, right in rights.items()}
        if len({guest.sealing for guest in guests.values()}) < len(guests):
            raise UsageError("the same user is named twice")
        digest = self._rekey(name, lambda _: list(guests.values()), progress)
        return {user: self._invitation(name, digest, guest) for user, guest in guests.items()}

    def accept(self, invitation: bytes, name: str) -> str:
        """Take what was shared as `name`. Returns the sender's id."""
        title, home = _title(name), self._home
        if not isinstance(invitation, bytes | bytearray | memoryview):
            raise UsageError("an invitation is the bytes that `share` returned")
        read = read_invitation(bytes(invitation), home.identity)
        locator, digest = read.locator, read.digest
        if read.server != home.server:
            raise UsageError("the invitation is for a file on another server than yours")
        if digest.request.name != locator.name or not digest.is_from(home.server):
            raise UsageError("the invitation does not hold the server's receipt for its file")
        self._begin()
        if not self._state.entries(title):
            # To the server, this is a read like any other.
            with Visit(home, locator, heard=digest) as visit:
                seen, listing = visit.read()
            self._state.record(locator, digest)
            try:
                catalogue.create(home, title, catalogue.UNFINISHED, locator)
            except wallet.NoTokenError:
                self._state.add(title, locator, owned=False, counter=None)
                warn(f"keep the invitation: without a token, your phrase cannot recover {title!r}")
            if self._entry(title).locator == locator:
                self._state.saw(title, seen.version, listing, "listed")
        if self._entry(title).locator != locator:
            raise UsageError(f"you have something else named {name!r}", hint="Choose another name.")
        return str(PublicId(*read.sender))

    def pay(self, payment: str, *, tokens: int | None = None) -> int:
        """Turn a voucher into tokens, and return how many the user has."""
        self._begin()
        verifier.check_token_key(self._home)
        wallet.pay(self._home, payment, tokens)
        return self.tokens

    def refresh(self) -> None:
        """Fetch the names that this user has made on other machines."""
        self._begin()
        catalogue.recover(self._home)

    def verify(
        self, *, timeout: float | None = None, every_epoch: bool = False
    ) -> verifier.Verified:
        """Wait for the epoch's checkpoint, and check every name against it.

        Raises Misbehaviour if the server cheated, and PeerError if that cannot be told yet.
        `every_epoch` leaves no backlog, however long that takes.
        """
        self._home.check_standing()
        verified = verifier.verify(self._home, timeout, every_epoch)
        self._state.set(background.LAST_FAILURE, "")
        return verified

    def watch(
        self,
        *,
        report: Callable[[verifier.Verified], object] = lambda _: None,
        stop: threading.Event | None = None,
    ) -> None:
        """Verify every epoch, at times that tie nothing together, until `stop` or Misbehaviour."""
        verifier.watch(self._home, report, stop or threading.Event())


_RIGHTS: tuple[Right, Right] = ("read", "write")
_KINDS: dict[int | None, Literal["file", "folder", "unfinished", "unavailable"]] = {
    Shape.FILE: "file",
    Shape.FOLDER: "folder",
    Shape.UNFINISHED: "unfinished",
    None: "unavailable",
}


def _without(members: list[Member], guest: Member) -> list[Member]:
    return [member for member in members if member.sealing != guest.sealing]


def _title(name: str) -> str:
    """However an accent was typed, it is the same name."""
    title = unicodedata.normalize("NFC", name) if isinstance(name, str) else ""
    unfit = any(unicodedata.category(each) in ("Cc", "Cs") for each in title)
    if unfit or not title.strip() or len(title.encode()) > MAX_NAME_BYTES:
        raise UsageError(
            f"{name!r:.80} cannot be a name",
            hint=f"A name is text of 1 to {MAX_NAME_BYTES} bytes, without control characters.",
        )
    return title
