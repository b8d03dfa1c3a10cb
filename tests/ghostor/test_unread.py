"""`put` replaces a version that its user has never had, but saves it first."""

import os

import pytest
from typer.testing import CliRunner

from hushkit import PeerError, ghostor
from hushkit.ghostor.cli import app
from hushkit.ghostor.client import conflicts, writing
from hushkit.ghostor.client.visit import Visit
from hushkit.ghostor.protocol.content import Content
from hushkit.ghostor.protocol.digests import Kind


def saved(user):
    found = (user._home.folder / "conflicts").rglob("*")
    return sorted(path.read_bytes() for path in found if path.is_file())


@pytest.mark.parametrize("size", [10, 20_000])
def test_anothers_version_is_saved_before_it_is_replaced(host, alice, bob, shared, capsys, size):
    bob.get("notes")
    bob.put("notes", his := os.urandom(size))
    alice.put("notes", b"hers")
    assert (bob.get("notes"), saved(alice)) == (b"hers", [his])
    assert str(alice._home.folder / "conflicts") in capsys.readouterr().err
    alice.put("notes", b"over her own")
    # The control: told to, it replaces and saves nothing.
    bob.get("notes"), bob.put("notes", b"lost")
    alice.put("notes", b"forced", if_unchanged=False)
    assert (saved(alice), saved(bob), capsys.readouterr().err) == ([his], [], "")
    host.end_epoch()
    alice.verify(), bob.verify()


@pytest.mark.parametrize("if_unchanged", [None, True])
def test_neither_accepting_nor_recovering_is_reading(host, alice, bob, shared, if_unchanged):
    bob.put("notes", b"Bob's", if_unchanged=if_unchanged)
    laptop = host.user("laptop", phrase=alice.phrase)
    for text in (b"old", b"older"):
        laptop.put("notes", text, if_unchanged=if_unchanged)
    assert (saved(bob), saved(laptop)) == ([b"first"], [b"Bob's"])


def test_a_folder_from_another_machine_is_listed_and_saved_whole(host, alice, tmp_path):
    laptop = host.user("laptop", phrase=alice.phrase)
    (tmp_path / "case/deep").mkdir(parents=True)
    (tmp_path / "case/a").write_text("a"), (tmp_path / "case/deep/b").write_text("b")
    alice.put("../é", tmp_path / "case")
    with pytest.raises(ghostor.Conflict) as told:
        laptop.put("../é", b"new")
    told.value.kept.unlink()
    assert [(name.kind, name.size) for name in laptop.names()] == [("folder", 2)]
    laptop.put("../é", b"new")
    assert (alice.get("../é"), saved(laptop)) == (b"new", [b"a", b"b"])


def test_a_write_that_comes_during_the_saving_is_a_conflict(alice, bob, shared, monkeypatch):
    keep = conflicts.keep_theirs

    def overtaken(*arguments):
        version = keep(*arguments)
        bob.put("notes", b"third")
        return version

    bob.get("notes"), bob.put("notes", b"second")
    monkeypatch.setattr(conflicts, "keep_theirs", overtaken)
    with pytest.raises(ghostor.Conflict):
        alice.put("notes", b"hers")
    assert alice.get("notes") == b"third"


def test_what_cannot_be_saved_is_replaced_only_by_force(alice, bob, shared):
    with Visit(bob._home, shared) as visit:
        visit.open()
        prepared = visit.perform(Kind.PREPARE, visit.writer()).digest
        rubbish = Content(os.urandom(600), b"")
        writing._commit(visit, Kind.COMMIT, visit.writer(), prepared, 2, content=rubbish)
    with pytest.raises(PeerError, match="if_unchanged=False"):
        alice.put("notes", b"mended")
    alice.put("notes", b"mended", if_unchanged=False)
    assert bob.get("notes") == b"mended"


def test_getting_into_a_device_is_not_saving(alice, bob, shared):
    bob.get("notes"), bob.put("notes", b"second")
    words = ["get", "notes", "-o", os.devnull, "--state", str(alice._home.folder)]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    with pytest.raises(ghostor.Conflict):
        alice.put("notes", b"hers", if_unchanged=True)


def test_unsharing_with_new_content_saves_the_old_if_it_can_be_read(alice, bob, shared):
    bob.get("notes"), bob.put("notes", b"Bob's")
    alice.unshare("notes", bob.id, replace_with=b"anew")
    assert (alice.get("notes"), saved(alice)) == (b"anew", [b"Bob's"])
