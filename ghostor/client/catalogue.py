"""A user's own objects, which are numbered, and carry their titles for the owner alone.

So the recovery phrase finds them all, and the server holds no list that would tie them together.
An accepted invitation is remembered by a bookmark: one more object, like any small file.
"""

import os
from contextlib import nullcontext, suppress
from itertools import chain, count

from hushkit.common.console.messages import warn
from hushkit.common.errors import PeerError
from hushkit.common.net.messages import MalformedError
from hushkit.ghostor.client.home import Home
from hushkit.ghostor.client.state import Entry, exclusively
from hushkit.ghostor.client.verifier import sweep_from, witnessed_head
from hushkit.ghostor.client.visit import Attempts, RemovedError, Visit
from hushkit.ghostor.client.wallet import spending
from hushkit.ghostor.errors import Denied, Misbehaviour
from hushkit.ghostor.protocol import proofs
from hushkit.ghostor.protocol.content import ContentKey, Listing, Shape
from hushkit.ghostor.protocol.digests import Change, Kind
from hushkit.ghostor.protocol.header import (
    MIN_SLOTS,
    Capabilities,
    Locator,
    Memo,
    read_header,
    read_memo,
    slots_for,
    write_header,
)
from hushkit.ghostor.protocol.messages import Reason, RefusedError
from hushkit.ghostor.protocol.primitives import NOTHING, Signer

UNFINISHED = Listing(Shape.UNFINISHED, [])
_NEXT = "next object"


def create(home: Home, title: str, listing: Listing, points: Locator | None) -> Entry | None:
    """None if the title turns out to be taken, by another thread or on another machine."""
    state = home.state
    with exclusively(home.folder, "create"):
        while not state.entries(title):
            counter = state.setting(_NEXT, int) or 0
            owner, locator = home.owner(counter)
            with Visit(home, locator) as visit:
                created = _create(visit, owner, Memo(title, [], points), listing)
            if not created:
                if not _adopt(home, counter, recovering=False):
                    raise PeerError("the server will neither create the file nor show it")
                continue
            with state.together(durable=True):
                state.set(_NEXT, counter + 1)
                state.pad(locator.name, MIN_SLOTS - 1)
                entry = state.add(title, points or locator, owned=not points, counter=counter)
                sweep_from(home, visit.epoch)
                if not points:
                    state.saw(title, 1, listing, "put")
            return entry
    return None


def _create(visit: Visit, owner: Signer, memo: Memo, listing: Listing) -> bool:
    """False if the number is taken."""
    keys = Capabilities.from_seed(os.urandom(32))
    header = write_header(owner, visit.home.identity.public.sealing, 1, keys, memo)
    content = ContentKey(keys.content).seal(listing)
    change, access = Change(0, NOTHING, 1, content.hash), read_header(header, owner.public)[1]
    parts = {"header": header, "content": content, "ticket": visit.locator.ticket}
    receipt, paying = None, False
    for attempt in Attempts():
        try:
            with attempt.forgiving():
                if visit.find():
                    return False
                with spending(visit.home, owner.public) if paying else nullcontext() as token:
                    receipt = visit.perform(
                        Kind.CREATE, owner, change, access, token=token, **parts
                    )
        except RemovedError:
            return False
        except RefusedError as error:
            if error.reason not in (Reason.PAYMENT, Reason.EXISTS):
                raise
            paying |= error.reason == Reason.PAYMENT
        if receipt:
            visit.home.accuse(proofs.BadDigest(receipt.digest))
            break
    return True


def recover(home: Home) -> None:
    """Learn of the objects that were made elsewhere."""
    with exclusively(home.folder, "create"):
        # Numbers are used without gaps, so the first that is absent is the end.
        counter = home.state.setting(_NEXT, int) or 0
        while _adopt(home, counter, recovering=True):
            counter += 1
        locator = home.owner(counter)[1]
        try:
            hidden = witnessed_head(home, locator)
        except Misbehaviour:
            raise
        except PeerError as error:
            warn(f"some names may be missing, so recover again later: {error.message}")
            return
        if hidden:
            with Visit(home, locator, heard=hidden) as visit, suppress(RemovedError):
                visit.find()
            raise PeerError("the server left out some of your names", hint="Recover again.")


def _adopt(home: Home, counter: int, *, recovering: bool) -> bool:
    """False if there is no such object. Outside a recovery, its version counts as unseen."""
    state, (owner, locator) = home.state, home.owner(counter)
    with Visit(home, locator) as visit:
        try:
            if not visit.find():
                return False
        except RemovedError:
            state.set(_NEXT, counter + 1)
            return True
        memo = read_memo(visit.header, owner)
    titles = chain([memo.title], (f"{memo.title} ({copy})" for copy in count(2)))
    with state.together():
        # A share that was accepted here without a bookmark gains this one.
        title = next(t for t in titles if all(e.locator == memo.points for e in state.entries(t)))
        state.add(title, memo.points or locator, owned=not memo.points, counter=counter)
        state.pad(locator.name, slots_for(len(memo.members)) - len(memo.members) - 1)
        state.set(_NEXT, counter + 1)
        sweep_from(home, visit.epoch)
    with Visit(home, memo.points or locator) as visit, suppress(Denied, MalformedError):
        digest, listing = visit.read()
        known = recovering or listing.shape == Shape.UNFINISHED
        state.saw(title, digest.version if known else 0, listing, "listed")
    return True
