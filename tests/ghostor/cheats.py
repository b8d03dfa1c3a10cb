"""Cheating servers. Each plays its attack on Alice and Bob, and returns the call that catches it.

They are the real server, with its key, whose records or answers are changed behind its back.
"""

import os
import shutil
import time
from contextlib import suppress

from msgspec import msgpack
from msgspec.structs import replace

from hushkit import UsageError
from hushkit.common.net.messages import encode
from hushkit.ghostor.client import writing
from hushkit.ghostor.client.visit import Visit
from hushkit.ghostor.protocol.content import Content
from hushkit.ghostor.protocol.digests import Access, Digest, Kind, advance
from hushkit.ghostor.protocol.header import Capabilities, Memo, header_hash, write_header
from hushkit.ghostor.protocol.messages import Receipt
from hushkit.ghostor.protocol.primitives import Signer
from hushkit.ghostor.protocol.statements import Epoch
from hushkit.ghostor.protocol.tree import Head
from hushkit.ghostor.server import epochs
from hushkit.ghostor.server.objects import Object

ATTACKS = {}


def attack(fault):
    return lambda play: ATTACKS.setdefault(play.__name__, (play, fault))[0]


class Stage:
    def __init__(self, host, alice, bob, locator):
        self.host, self.alice, self.bob, self.locator = host, alice, bob, locator
        self.name, self.key = locator.name, host.server.key

    def settle(self):
        self.host.end_epoch()
        self.alice.verify(), self.bob.verify()

    def copy(self):
        return self.host.change(
            lambda r: {
                k: v for kind in b"ohbd" for k, v in r.under(bytes([kind]) + self.name).items()
            }
        )

    def restore(self, copy):
        self.host.change(lambda records: records.writes.update(copy))
        self.append(self.last())

    def last(self):
        return self.host.change(lambda r: msgpack.decode(r[b"o" + self.name], type=Object).last)

    def content(self):
        stored = self.host.change(lambda records: records[b"b" + self.name])
        return msgpack.decode(stored, type=tuple[Content, Digest])

    def append(self, digest):
        self.host.change(lambda records: self.append_in(records, digest))
        return digest

    def append_in(self, records, digest):
        found = msgpack.decode(records[b"o" + self.name], type=Object)
        records[b"o" + self.name] = encode(replace(found, last=digest))
        records[b"d" + self.name + digest.index.to_bytes(8)] = encode(digest)
        epochs.note_head(records, self.name, Head(digest.index + 1, digest.hash))

    def sign(self, like, after, **changes):
        """`like`'s request, in the place after `after`, with whatever outcome."""
        outcome = after.outcome._replace(position=after.index + 1, previous=after.hash)
        return Digest.countersigned(
            self.key, like.request, like.signature, outcome._replace(**changes)
        )

    def answer_once(self, rewrite):
        """Let the next operation's receipt be `rewrite(records, last digest, operation)`."""
        objects = self.host.server.objects

        def operate(records, operation, _now):
            object.__delattr__(objects, "operate")
            last = msgpack.decode(records[b"o" + self.name], type=Object).last
            return rewrite(records, last, operation)

        object.__setattr__(objects, "operate", operate)

    def then_verify(self, user):
        self.host.end_epoch()
        return user.verify


@attack("no longer has an operation")
def rollback(stage):
    before = stage.copy()
    stage.bob.put("notes", b"second")
    stage.restore(before)
    return lambda: stage.bob.get("notes")


@attack("to before a checkpoint")
def rollback_shown_to_one_who_never_saw_the_write(stage):
    stage.settle()
    before = stage.copy()
    stage.bob.put("notes", b"second")
    stage.host.end_epoch()
    stage.restore(before)
    assert stage.alice.get("notes") == b"first"
    return stage.then_verify(stage.alice)


@attack("dropped an operation")
def rollback_of_a_file_that_nobody_touches(stage):
    before = stage.copy()
    stage.bob.put("notes", b"second")
    stage.settle()
    stage.restore(before)
    stage.host.end_epoch()
    return stage.then_verify(stage.alice)


@attack("dropped an operation")
def rollback_while_the_owner_is_away(stage):
    stage.settle()
    before = stage.copy()
    stage.bob.put("notes", b"second")
    for _ in range(3):
        stage.host.end_epoch()
    stage.restore(before)
    for _ in range(3):
        stage.host.end_epoch()
    return stage.then_verify(stage.alice)


@attack("forked")
def rollback_that_is_covered_up_with_replayed_reads(stage):
    stage.alice.get("notes")
    read, before = stage.last(), stage.copy()
    stage.bob.put("notes", b"second", if_unchanged=False)
    stage.settle()
    stage.restore(before)
    for _ in range(2):
        stage.append(stage.sign(read, stage.last()))
    stage.host.end_epoch()
    return stage.then_verify(stage.alice)


@attack("rolled a history back")
def rollback_of_a_removal(stage):
    before = stage.copy()
    stage.alice.unshare("notes", stage.bob.id)
    stage.restore(before)
    return lambda: stage.alice.put("notes", b"not for Bob")


@attack("forked")
def fork(stage):
    before = stage.copy()
    stage.alice.put("notes", b"Alice's world")
    stage.restore(before)
    stage.bob.put("notes", b"Bob's world")
    stage.host.end_epoch()
    stage.bob.verify()
    return stage.alice.verify


@attack("dropped an operation")
def dropped_write(stage):
    before = stage.copy()
    stage.bob.put("notes", b"second")
    stage.restore(before)
    return stage.then_verify(stage.bob)


def _read_of(stage, content, origin):
    def rewrite(records, last, operation):
        digest = stage.sign(operation, last, version=origin.version, data=origin.data)
        stage.append_in(records, digest)
        return Receipt(digest, content, origin)

    stage.answer_once(rewrite)


@attack("older version")
def stale_read(stage):
    old = stage.content()
    stage.bob.put("notes", b"second")
    _read_of(stage, *old)
    assert stage.alice.get("notes") == b"first"
    return stage.then_verify(stage.alice)


@attack("older version")
def stale_read_of_ones_own_write(stage):
    old = stage.content()
    stage.bob.put("notes", b"second")
    _read_of(stage, *old)
    return lambda: stage.bob.get("notes")


@attack("placed before one that had ended")
def reordering(stage):
    old, before = stage.content(), stage.last()
    stage.bob.put("notes", b"second")
    stage.answer_once(lambda _records, _last, read: Receipt(stage.sign(read, before), *old))
    return lambda: stage.bob.get("notes")


@attack("forked")
def reordering_of_two_users_operations(stage):
    before = stage.last()
    stage.alice.get("notes")
    first = stage.last()
    stage.bob.get("notes")
    second = stage.last()
    stage.append(stage.sign(first, stage.append(stage.sign(second, before))))
    return stage.then_verify(stage.alice)


@attack("replayed an operation")
def replayed_read(stage):
    stage.bob.get("notes")
    read = stage.last()
    stage.alice.get("notes")
    stage.append(stage.sign(read, stage.last()))
    return stage.then_verify(stage.alice)


@attack("no longer has an operation")
def file_left_out_of_a_recovery(stage):
    stage.host.end_epoch()
    stage.host.change(lambda records: records.writes.update({b"o" + stage.name: None}))
    return lambda: stage.host.user("new-machine", phrase=stage.alice.phrase)


@attack("forked")
def member_hidden_from_the_owners_other_machine(stage):
    other, guest = stage.host.user("other", phrase=stage.alice.phrase), stage.host.user("carol")
    before = stage.copy()
    stage.alice.share("notes", guest.id)
    current = stage.copy()
    stage.restore(before)
    with suppress(UsageError):
        other.unshare("notes", guest.id)
    stage.restore(current)
    return stage.then_verify(other)


@attack("replayed a write")
def replayed_write(stage):
    stage.bob.put("notes", b"second")
    commit = stage.last()
    stage.alice.put("notes", b"third")
    stage.append(stage.sign(commit, stage.last()))
    return stage.then_verify(stage.alice)


@attack("does not follow from the history")
def time_stretch(stage):
    """The write with the earlier PREPARE is made to win."""

    def rewrite(records, last, operation):
        assert advance(last, operation.request).version == 1
        digest = stage.sign(operation, last, version=2, data=operation.content.hash, pending=0)
        stage.append_in(records, digest)
        return Receipt(digest)

    with (
        Visit(stage.bob._home, stage.locator) as one,
        Visit(stage.alice._home, stage.locator) as two,
    ):
        listing = one.read()[1]
        content = one.content_key.seal(listing)
        two.open()
        early, _ = (each.perform(Kind.PREPARE, each.writer()).digest for each in (one, two))
        stage.answer_once(rewrite)
        writing._commit(one, Kind.COMMIT, one.writer(), early, 2, content=content)
    return stage.then_verify(stage.alice)


@attack("nobody with the right")
def forged_write(stage):
    stage.bob.put("notes", b"second")
    commit = stage.last()
    request = replace(commit.request, change=replace(commit.request.change, data=os.urandom(32)))
    stage.append(stage.sign(replace(commit, request=request), commit))
    return stage.then_verify(stage.alice)


@attack("header that the file's owner did not sign")
def forged_header(stage):
    """Keys of the server's own choice, for Bob to encrypt under."""
    forger, keys, last = Signer(os.urandom(32)), Capabilities.from_seed(b"known"), stage.last()
    forger.public = stage.name
    sealing = stage.bob._home.identity.public.sealing
    header = write_header(forger, sealing, 3, keys, Memo("", [], None))
    access = Access(3, header_hash(header), Signer(keys.read).public, Signer(keys.write).public)
    request = replace(last.request, access=access)
    signature = request.sign(Signer(keys.read), stage.key.public)
    stage.append(
        stage.sign(
            replace(last, request=request, signature=signature),
            stage.append(stage.sign(last, last)),
        )
    )
    stage.host.change(lambda records: records.writes.update({b"h" + stage.name: header}))
    return lambda: stage.bob.put("notes", b"secret")


@attack("two different logs")
def two_roots_for_one_epoch(stage):
    """The witnesses are given one root, and Alice another."""
    before = stage.host.change(lambda records: records.under(b""))
    stage.bob.put("notes", b"second")
    stage.host.end_epoch()
    stage.host.change(lambda records: records.writes.update(before))
    stage.host.end_epoch(publish=False)
    return stage.alice.verify


@attack("out of its epoch's place")
def two_roots_in_one_log(stage):
    """The log only grows, so the witnesses cosign it; but two of its leaves claim epoch 1."""
    stage.host.end_epoch()

    def step(records):
        epochs.end_epoch(records, time.time(), stage.host.server.upkeep._token_key)
        epoch, reference = msgpack.decode(records[b"e" + (2).to_bytes(8)], type=tuple[Epoch, int])
        again = replace(epoch, number=1)
        records[b"e" + (2).to_bytes(8)] = encode((again, reference))
        for level, index, node in epochs.log(records).appended(2, again.leaf):
            records[epochs._log_key(level, index)] = node

    stage.bob.put("notes", b"second")
    stage.host.change(step)
    stage.host.publish()
    return stage.alice.verify


def _restore_from_a_copy(stage):
    host, backup = stage.host, stage.host.folder.with_name("backup")
    host.stop()
    shutil.copytree(host.folder, backup)
    host.start()
    stage.bob.put("notes", b"second")
    stage.bob.put("newer", b"made since")
    stage.host.end_epoch()
    host.stop()
    shutil.rmtree(host.folder)
    backup.rename(host.folder)
    host.start()


@attack("no longer has an epoch")
def restored_from_an_old_copy(stage):
    _restore_from_a_copy(stage)
    return stage.alice.verify


@attack("no longer has an operation")
def restored_from_before_a_file_existed(stage):
    _restore_from_a_copy(stage)
    return lambda: stage.bob.get("newer")
