"""Rights, invitations, conflicts and recovery."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hushkit import PeerError, UsageError, ghostor
from hushkit.common.net.messages import MalformedError
from hushkit.ghostor.client import writing
from hushkit.ghostor.client.visit import Visit
from hushkit.ghostor.protocol.content import Content, ContentKey
from hushkit.ghostor.protocol.digests import Change, Kind
from hushkit.ghostor.protocol.header import Locator
from hushkit.ghostor.protocol.messages import (
    ChunkQuery,
    Grant,
    Opened,
    Operation,
    Reason,
    RefusedError,
)
from hushkit.ghostor.protocol.primitives import Signer


def test_the_interface_of_the_guide(host, alice, bob):
    alice.put("notes", b"one")
    alice.put("notes", b"two")
    assert bob.accept(alice.share("notes", bob.id, write=True), "from-alice") == alice.id
    assert bob.get("from-alice") == b"two"
    bob.put("from-alice", b"")
    again = ghostor.User(host.folder.parent / "alice")
    assert (again.id, again.get("notes")) == (alice.id, b"")
    assert alice.access("notes") == {bob.id: "write"}
    assert [(n.name, n.owned, n.unverified > 0) for n in bob.names()] == [
        ("from-alice", False, True)
    ]
    host.end_epoch()
    assert alice.verify().operations > 0 and bob.verify().epoch == 1
    assert alice.verify().operations == 0 == bob.names()[0].unverified


def test_a_reader_cannot_write_or_share(host, alice, bob):
    alice.put("notes", b"one")
    bob.accept(alice.share("notes", bob.id), "notes")
    with pytest.raises(ghostor.Denied, match="not write"):
        bob.put("notes", b"two")
    with pytest.raises(ghostor.Denied, match="only its owner"):
        bob.share("notes", host.user("carol").id)
    with Visit(bob._home, bob._entry("notes").locator) as visit:
        visit.open()
        for kind in (Kind.PREPARE, Kind.LEASE):
            for seed in visit.keys:
                with pytest.raises(RefusedError, match="right key"):
                    visit.perform(kind, Signer(seed))
    assert alice.get("notes") == b"one"


def test_a_removed_user_can_neither_read_later_versions_nor_write(host, alice, bob, shared):
    alice.put("notes", os.urandom(40_000))
    with Visit(bob._home, shared) as old:
        _, listing = old.read()
        prepared = old.perform(Kind.PREPARE, old.writer()).digest
        kept = old.content_key.seal(listing)
        alice.unshare("notes", bob.id)
        assert len(alice.get("notes")) == 40_000
        for attempt in (lambda: bob.get("notes"), lambda: bob.put("notes", b"mine")):
            with pytest.raises(ghostor.Denied):
                attempt()
        # With every key that he ever had, and a write that he had begun:
        change = Change(prepared.index, prepared.hash, prepared.version + 1, kept.hash)
        grant = Grant.signed(old.writer(), bob._home.server, shared.name, 3, bytes(32))
        for attempt in (
            lambda: old.perform(Kind.GET, Signer(old.keys.read)),
            lambda: old.perform(Kind.COMMIT, old.writer(), change, content=kept),
            lambda: old.link.raw("upload", grant, bytes(600)),
            lambda: old.link.raw("download", ChunkQuery(shared.name, listing.items[0].chunks)),
        ):
            with pytest.raises(RefusedError):
                attempt()
    # And with the server's help.
    alice.put("notes", b"later")
    with Visit(alice._home, shared) as visit:
        visit.open()
        stored = visit.perform(Kind.GET, Signer(visit.keys.read)).content
    assert visit.content_key.open(stored).inline == b"later"
    for key in old.keys:
        with pytest.raises(MalformedError):
            ContentKey(key).open(stored)
    host.end_epoch()
    alice.verify(), bob.verify()


@pytest.mark.parametrize("kind", [Kind.GET, Kind.PREPARE, Kind.LEASE])
def test_a_removed_user_cannot_replay_what_others_signed(host, alice, bob, shared, kind):
    alice.unshare("notes", bob.id)
    with Visit(alice._home, shared) as visit, bob._home.link() as link:
        visit.open()
        keys = {Kind.GET: Signer(visit.keys.read), Kind.PREPARE: visit.writer()}
        visit.perform(kind, keys.get(kind) or alice._owner(alice._entry("notes")))
        last = link.call("open", shared, Opened).last
        for _ in range(2):
            with pytest.raises(RefusedError):
                link.raw("operate", Operation(last.request, last.signature))
            host.end_epoch()


def test_rights_can_be_lowered_and_set_together(host, alice, bob, shared):
    alice.share("notes", bob.id)
    with pytest.raises(ghostor.Denied):
        bob.put("notes", b"x")
    guests = {ghostor.user_id(host.folder.parent / f"guest-{n}"): "read" for n in range(9)}
    invitations = alice.set_access("notes", guests)
    assert alice.access("notes") == guests
    guest = host.user("guest-8")
    guest.accept(invitations[guest.id], "n")
    assert guest.get("n") == b"first"
    with pytest.raises(ghostor.Denied):
        bob.get("notes")


def test_a_writer_who_spoils_a_file_can_still_be_removed(alice, bob, shared):
    with Visit(bob._home, shared) as visit:
        visit.open()
        prepared = visit.perform(Kind.PREPARE, visit.writer()).digest
        rubbish = Content(os.urandom(600), b"")
        writing._commit(visit, Kind.COMMIT, visit.writer(), prepared, 2, content=rubbish)
    with pytest.raises(PeerError, match="--replace-with"):
        alice.unshare("notes", bob.id)
    alice.unshare("notes", bob.id, replace_with=b"mended")
    assert (alice.get("notes"), alice.access("notes")) == (b"mended", {})


def test_writers_wait_for_the_owners_lease_and_readers_do_not(alice, bob, shared):
    with Visit(alice._home, shared) as owner, Visit(bob._home, shared) as other:
        owner.open(), other.open()
        owner.perform(Kind.LEASE, alice._owner(alice._entry("notes")))
        with pytest.raises(RefusedError) as refused:
            other.perform(Kind.PREPARE, other.writer())
    assert refused.value.reason == Reason.BUSY
    assert bob.get("notes") == b"first"


def test_the_latest_prepare_wins_and_the_loser_leaves_an_addendum(host, alice, bob, shared):
    with Visit(alice._home, shared) as one, Visit(bob._home, shared) as two:
        listing = one.read()[1]
        two.open()
        prepared = [each.perform(Kind.PREPARE, each.writer()).digest for each in (one, two)]
        contents = [one.content_key.seal(listing) for _ in "12"]
        lost, won = (
            writing._commit(visit, Kind.COMMIT, visit.writer(), digest, 2, content=content)
            for visit, digest, content in zip((one, two), prepared, contents, strict=True)
        )
    assert (lost.took_effect, lost.version, lost.request.change.data) == (
        False,
        1,
        contents[0].hash,
    )
    assert (won.took_effect, won.data) == (True, contents[1].hash)
    host.end_epoch()
    alice.verify(), bob.verify()


def test_of_two_writers_at_once_the_loser_is_told_and_keeps_their_version(
    alice, bob, shared, monkeypatch
):
    both, commit, met = threading.Barrier(2), writing._commit, set()

    def meet(visit, *arguments, **parts):
        if visit not in met:
            met.add(visit)
            both.wait(30)
        return commit(visit, *arguments, **parts)

    monkeypatch.setattr(writing, "_commit", meet)
    with ThreadPoolExecutor(2) as pool:
        puts = {text: pool.submit(u.put, "notes", text) for u, text in ((alice, b"A"), (bob, b"B"))}
    (winner,) = (text for text, put in puts.items() if put.exception() is None)
    ((loser, conflict),) = ((t, p.exception()) for t, p in puts.items() if t != winner)
    assert isinstance(conflict, ghostor.Conflict) and conflict.kept.read_bytes() == loser
    assert alice.get("notes") == winner


def test_an_edit_of_an_old_version_can_be_refused(alice, bob, shared):
    alice.put("notes", b"Alice's edit", if_unchanged=True)
    with pytest.raises(ghostor.Conflict):
        bob.put("notes", b"Bob's edit", if_unchanged=True)
    assert bob.get("notes") == b"Alice's edit"
    alice.share("notes", ghostor.user_id(bob._home.folder.parent / "carol"))
    bob.put("notes", b"merged", if_unchanged=True)


def test_by_default_only_an_edit_of_what_was_read_is_refused(alice, bob, shared):
    for user in (alice, bob, alice, bob):
        user.put("notes", b"replaced")
    texts = alice.get("notes"), bob.get("notes")
    alice.put("notes", texts[0] + b" by Alice")
    with pytest.raises(ghostor.Conflict) as told:
        bob.put("notes", texts[1] + b" by Bob")
    assert (alice.get("notes"), told.value.kept.read_bytes()) == (
        b"replaced by Alice",
        b"replaced by Bob",
    )
    bob.put("notes", b"forced", if_unchanged=False)
    assert alice.get("notes", peek=True) == b"forced"
    with pytest.raises(ghostor.Conflict):
        alice.put("notes", b"saved again")
    assert alice.get("notes") == b"forced"


def test_a_users_own_write_is_no_conflict(alice, bob, shared, monkeypatch):
    commit = writing._commit
    alice.get("notes")

    def unanswered(*arguments, **parts):
        commit(*arguments, **parts)
        raise PeerError("the answer was lost")

    def fail_to_put(text):
        with monkeypatch.context() as patch, pytest.raises(PeerError, match="was lost"):
            patch.setattr(writing, "_commit", unanswered)
            alice.put("notes", text)

    fail_to_put(b"one"), fail_to_put(b"two")
    alice.put("notes", b"three")
    fail_to_put(b"four")
    bob.put("notes", bob.get("notes") + b" by Bob")
    with pytest.raises(ghostor.Conflict):
        alice.put("notes", b"five")
    alice.unshare("notes", bob.id, replace_with=b"six")
    alice.put("notes", b"seven")
    assert alice.get("notes") == b"seven"


def test_the_phrase_brings_back_own_and_accepted_files(host, alice, bob, shared):
    bob.put("gone", b"x")
    bob.put("große Datei", big := os.urandom(30_000))
    bob.share("große Datei", alice.id)
    bob.remove("gone")
    typed = "\r\n".join(f"{n}. {word.upper()}" for n, word in enumerate(bob.phrase.split(), 1))
    again = host.user("new-machine", phrase=typed)
    assert again.id == bob.id
    assert {n.name: again.get(n.name) for n in again.names()} == {
        "große Datei": big,
        "notes": b"first",
    }
    assert again.access("große Datei") == {alice.id: "read"}
    again.put("notes", b"from the new machine", if_unchanged=True)
    # The two machines now take each other's numbers, and lose nothing.
    again.put("plan", b"new")
    with pytest.raises(ghostor.Conflict):
        bob.put("plan", b"old")
    bob.put("more", b"more")
    again.refresh()
    assert (bob.get("plan"), again.get("more")) == (b"new", b"more")
    again.remove("more")
    with pytest.raises(ghostor.Denied):
        bob.get("more")
    assert {n.name: n.kind for n in bob.names()}["more"] == "unavailable"
    bob.put("more", b"afresh")
    assert bob.get("more") == b"afresh"


@pytest.mark.parametrize(
    ("words", "cause"),
    [("zoo " * 23, "this has 23"), ("zoo " * 23 + "zzz", "word 24"), ("zoo " * 24, "wrong")],
)
def test_a_wrong_phrase_makes_no_user(host, tmp_path, words, cause):
    with pytest.raises(UsageError, match=cause):
        host.user("new", phrase=words)
    assert not (tmp_path / "new").exists()


def test_mistakes_are_named(host, alice, bob, shared, tmp_path):
    invitation = alice.share("notes", bob.id, write=True)
    bob.put("taken", b"mine")
    for attempt, cause in [
        (lambda: ghostor.User(tmp_path / "typo"), "no user"),
        (lambda: host.user("x", witnesses=[]), "witnesses"),
        (lambda: host.user("x", witnesses=host.witnesses * 2), "twice"),
        (lambda: host.user("x", server="http://example.org"), "without TLS"),
        (lambda: host.user("alice", phrase=bob.phrase), "another user"),
        (lambda: alice.get("absent"), "nothing named"),
        (lambda: alice.put("a\nb", b""), "cannot be a name"),
        (lambda: alice.put("text", "text"), "cannot put a str"),
        (lambda: alice.put("lost", tmp_path / "lost"), "cannot read"),
        (lambda: alice.share("notes", bob.id[:-1]), "not an id"),
        (lambda: alice.share("notes", alice.id), "your own id"),
        (lambda: alice.unshare("notes", host.user("carol").id), "not shared"),
        (lambda: alice.accept(invitation, "n"), "another user"),
        (lambda: bob.accept(invitation[:-1], "n"), "damaged"),
        (lambda: bob.accept(b"hello", "n"), "not an invitation"),
        (lambda: bob.accept(invitation, "taken"), "something else"),
    ]:
        with pytest.raises(UsageError, match=cause):
            attempt()
    assert not (tmp_path / "typo").exists() and bob.get("taken") == b"mine"


def test_the_name_in_a_proof_opens_nothing(alice, shared):
    with alice._home.link() as link, pytest.raises(RefusedError, match="ticket"):
        link.raw("open", Locator(shared.name, bytes(32)))


def test_local_stays_a_function():
    import hushkit.ghostor.local  # noqa: F401

    assert callable(ghostor.local)
