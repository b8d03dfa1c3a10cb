"""Getting again into a folder: what is replaced, what is kept, and what is removed."""

import os
import shutil

import pytest

from hushkit.ghostor.protocol.content import CHUNK_BYTES, INLINE_BYTES


def write(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def texts(top):
    """Without the random ending of what was set aside."""
    files = (path for path in top.rglob("*") if path.is_file())
    return {"".join(str(p.relative_to(top)).partition(".yours")[:2]): p.read_text() for p in files}


@pytest.fixture
def hers(tmp_path):
    write(tmp_path / "A", {"x": "x", "secret": "s", "deep/er/y": "y", "deep/z": "z"})
    return tmp_path / "A"


@pytest.fixture
def his(alice, bob, hers, tmp_path):
    alice.put("case", hers)
    bob.accept(alice.share("case", bob.id, write=True), "case")
    bob.get("case", output=tmp_path / "B")
    return tmp_path / "B"


def test_a_new_file_outlives_anothers_of_the_same_name(alice, bob, hers, his, capsys):
    write(his, {"todo": "only copy"})
    bob.get("case", output=his)
    assert "also holds 1 name" in capsys.readouterr().err
    write(hers, {"todo": "Alice's", "x": "newer"})
    alice.put("case", hers)
    bob.get("case", output=his)
    assert texts(his) == texts(hers) | {"todo.yours": "only copy"}


@pytest.mark.parametrize(("path", "edited"), [(None, "x"), ("x", "x"), ("./deep/", "deep/z")])
def test_an_edit_is_kept_though_its_size_and_time_are_unchanged(bob, hers, his, path, edited):
    before = (his / edited).stat()
    write(his, {edited: "!"})
    os.utime(his / edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    bob.get("case", path=path, output=his / (path or ""))
    assert texts(his) == texts(hers) | {f"{edited}.yours": "!"}


@pytest.mark.parametrize("size", [1, INLINE_BYTES + 1, CHUNK_BYTES + 1])
def test_a_lone_file_is_replaced_only_if_it_was_got_or_put(alice, tmp_path, size):
    top = tmp_path / "top"
    write(top, {"put": "a" * size, "unknown": "mine", "empty": ""})
    alice.put("f", top / "put")
    for text in (b"b" * size, b"c"):
        alice.put("f", text)
        for name in ("put", "unknown", "empty"):
            alice.get("f", output=top / name)
    assert texts(top) == {"put": "c", "unknown": "c", "empty": "c", "unknown.yours": "mine"}


def test_what_was_deleted_is_not_shared_again(alice, bob, hers, his):
    (hers / "secret").unlink()
    shutil.rmtree(hers / "deep/er")
    alice.put("case", hers)
    (his / "secret").touch()
    bob.get("case", output=his)
    (his / "x").unlink()
    bob.put("case", his)
    assert [file.path for file in alice.files("case")] == ["deep", "deep/z"]
    alice.get("case", output=hers)
    assert texts(hers) == {"deep/z": "z"}
    # Put back by hand, it is new work.
    for user, top in ((alice, hers), (bob, his)):
        write(top, {"x": "x"})
        user.get("case", output=top)
        assert (top / "x").exists()


def test_nothing_edited_unknown_or_saved_apart_is_removed(alice, bob, hers, his, tmp_path):
    bob.get("case", path="x", output=his / "apart")
    bob.get("case", output=his / "old")
    bob.put("other", b"o"), bob.get("other", output=his / "other")
    write(his, {"secret": "edited", "deep/new": "new"})
    (his / "deep/er").rename(tmp_path / "elsewhere")
    (his / "deep/er").symlink_to(tmp_path / "elsewhere")
    before = texts(his)
    (empty := tmp_path / "empty").mkdir()
    alice.put("case", empty)
    bob.get("case", output=his)
    assert before.keys() - texts(his).keys() == {"x", "deep/z"}
    assert texts(tmp_path / "elsewhere") == {"y": "y"}


def test_getting_a_part_removes_only_within_it(alice, bob, hers, his):
    (hers / "secret").unlink(), (hers / "deep/z").unlink()
    alice.put("case", hers)
    bob.get("case", path="deep", output=his / "deep")
    assert texts(his) == texts(hers) | {"secret": "s"}


def test_what_an_unverified_server_has_destroys_nothing(alice, bob, hers, his):
    (hers / "secret").unlink()
    write(hers, {"x": "rolled back"})
    alice.put("case", hers)
    bob.get("case", output=his, unverified=True)
    assert texts(his) == texts(hers) | {"secret": "s", "x.yours": "x"}
