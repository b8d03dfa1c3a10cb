"""Large files and folders: what is sent, what resumes, and where it may be written."""

import io
import os
import time

import pytest

from hushkit import PeerError, UsageError, ghostor
from hushkit.common.net.messages import MalformedError
from hushkit.ghostor.client import transfer
from hushkit.ghostor.protocol.content import (
    CHUNK_BYTES,
    INLINE_BYTES,
    ContentKey,
    Item,
    Listing,
    Mode,
    Shape,
    room_for,
)
from hushkit.ghostor.server import chunks
from tests.ghostor.harness import hosted, run, tree_of


@pytest.fixture(scope="module")
def large():
    return os.urandom(3 * CHUNK_BYTES + 1)


@pytest.fixture
def folder(tmp_path):
    top = tmp_path / "case"
    (top / "deep/empty").mkdir(parents=True)
    for name in ("a.txt", "deep/né.txt", os.fsdecode(b"deep/\xff"), "back\\slash", "run.sh"):
        (top / name).write_bytes(os.urandom(2000))
    (top / "nothing").touch()
    (top / "run.sh").chmod(0o755)
    return top


def counted(host, call, action):
    host.calls.clear()
    action()
    return host.calls.count(call)


def stop_after(size):
    def report(done, _total):
        if done >= size:
            raise KeyboardInterrupt

    return report


@pytest.mark.parametrize("size", [0, INLINE_BYTES, INLINE_BYTES + 1, CHUNK_BYTES, CHUNK_BYTES + 1])
def test_sizes_at_the_edges(alice, large, tmp_path, size):
    alice.put("f", large[:size])
    alice.get("f", output=tmp_path / "out")
    alice.get("f", output=(stream := io.BytesIO()))
    assert alice.get("f") == (tmp_path / "out").read_bytes() == stream.getvalue() == large[:size]


def test_interrupted_transfers_resume(host, alice, bob, large, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "WORKERS", 1)
    half, out = stop_after(2 * CHUNK_BYTES), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        alice.put("f", large, progress=half)
    with pytest.raises(UsageError, match="interrupted"):
        alice.get("f")
    assert counted(host, "upload", lambda: alice.put("f", large, if_unchanged=True)) == 2

    with pytest.raises(KeyboardInterrupt):
        alice.share("f", bob.id, progress=half)
    assert counted(host, "upload", lambda: alice.share("f", bob.id)) == 2

    out.write_bytes(b"before")
    with pytest.raises(KeyboardInterrupt):
        alice.get("f", output=out, progress=half)
    assert out.read_bytes() == b"before"
    (draft,) = tmp_path.glob(".*partial/*")
    with draft.open("r+b") as file:
        file.write(b"torn")
    seen = []
    fetched = counted(
        host, "download", lambda: alice.get("f", output=out, progress=lambda *p: seen.append(p))
    )
    assert (fetched, seen[-1]) == (3, (len(large), len(large)))
    assert out.read_bytes() == large and not list(tmp_path.glob(".*partial"))


def test_a_folder_keeps_its_tree_and_only_changes_are_sent(host, alice, bob, folder, tmp_path):
    alice.put("case", folder)
    bob.accept(alice.share("case", bob.id), "case")
    bob.get("case", output=tmp_path / "copy")
    assert tree_of(tmp_path / "copy") == tree_of(folder)
    assert [(tmp_path / "copy" / n).stat().st_mode & 0o100 for n in ("run.sh", "a.txt")] == [64, 0]
    assert bob.get("case", path="deep/né.txt") == (folder / "deep/né.txt").read_bytes()
    bob.get("case", path="deep", output=tmp_path / "part")
    assert tree_of(tmp_path / "part") == tree_of(folder / "deep")

    assert counted(host, "upload", lambda: alice.put("case", folder)) == 0
    (folder / "a.txt").write_bytes(b"changed")
    (folder / "run.sh").rename(folder / "moved.sh")
    assert counted(host, "upload", lambda: alice.put("case", folder)) == 1
    assert {f.path for f in bob.files("case")} == set(map(str, tree_of(folder)))


def test_a_name_like_the_staging_folders_and_a_new_executable_bit_arrive(alice, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    for name in (".ghostor-partial", "..ghostor-partial", "run"):
        (tree / name).write_text(name)
    for mode in (0o600, 0o700):
        (tree / "run").chmod(mode)
        alice.put("tree", tree)
        alice.get("tree", output=tmp_path / "copy")
        assert tree_of(tmp_path / "copy") == tree_of(tree)
        assert (tmp_path / "copy/run").stat().st_mode & 0o777 == mode


def test_links_and_the_users_own_key_are_left_out(host, folder, capsys):
    user = ghostor.User(folder / "state", server=host.url, witnesses=host.witnesses)
    (folder / "link").symlink_to(folder / "state/user.key")
    user.put("case", folder)
    assert not {"link", "state"} & {file.path for file in user.files("case")}
    assert capsys.readouterr().err.count("left out") == 2
    with pytest.raises(UsageError, match="your key"):
        user.put("state", folder / "state")


@pytest.mark.parametrize(
    "paths",
    [
        [b"../out"],
        [b"/out"],
        [b".."],
        [b"a/../../out"],
        [b""],
        [b"a\0"],
        [b"no/parent"],
        [b"a", b"a"],
        [b"a", b"a/b"],
    ],
)
def test_another_users_names_cannot_leave_the_target(alice, tmp_path, monkeypatch, paths):
    seal, items = ContentKey.seal, [Item(path, Mode.FILE, 0, b"") for path in paths]
    monkeypatch.setattr(ContentKey, "seal", lambda key, _: seal(key, Listing(Shape.FOLDER, items)))
    alice.put("trap", b"")
    (tmp_path / "box").mkdir()
    with pytest.raises(MalformedError, match="not safe"):
        alice.get("trap", output=tmp_path / "box/target")
    assert tree_of(tmp_path / "box") == {}


def test_nothing_is_written_through_a_link_or_over_the_users_key(alice, folder, tmp_path):
    alice.put("case", folder)
    for name in ("deep", "a.txt"):
        target, outside = tmp_path / f"target-{name}", tmp_path / f"outside-{name}"
        target.mkdir(), outside.mkdir()
        (target / name).symlink_to(outside if name == "deep" else outside / "file")
        with pytest.raises(UsageError, match="in the way"):
            alice.get("case", output=target)
        assert tree_of(outside) == {}
    (folder / "alice").mkdir()
    (folder / "alice/user.key").write_bytes(b"not a key")
    alice.put("case", folder)
    with pytest.raises(UsageError, match="state folder"):
        alice.get("case", output=tmp_path)


def test_a_file_that_changes_meanwhile_is_not_stored(alice, large, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "WORKERS", 1)
    alice.put("f", b"old")
    (path := tmp_path / "growing").write_bytes(large[: CHUNK_BYTES + 1])
    with pytest.raises(UsageError, match="changed while"):
        alice.put("f", path, progress=lambda *_: path.write_bytes(large))
    assert alice.get("f") == b"old"


def test_an_altered_chunk_is_refused_even_under_the_right_key(host, alice, tmp_path):
    alice.put("f", os.urandom(20_000))
    (blob,) = host.folder.glob("chunks/*/*")
    blob.write_bytes(blob.read_bytes()[::-1])
    with pytest.raises(PeerError, match="not what was written"):
        alice.get("f", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    key = ContentKey(bytes(32))
    genuine = key.chunk_id(0, b"pay 100")
    sealed, forged = (key.seal_chunk(genuine, t, room_for(7)) for t in (b"pay 100", b"pay 999"))
    assert key.open_chunk(genuine, 0, 7, sealed, room_for(7)) == b"pay 100"
    with pytest.raises(MalformedError):
        key.open_chunk(genuine, 0, 7, forged, room_for(7))


def test_removing_and_replacing_free_space(host, alice, bob, monkeypatch):
    alice.put("f", os.urandom(1 << 20))
    bob.accept(alice.share("f", bob.id), "f")
    assert 1 << 20 < host.chunk_bytes() < 1.01 * (1 << 20)
    alice.put("f", os.urandom(1 << 16))
    assert host.chunk_bytes() > 1 << 20
    later = time.time() + chunks.REPLACED_SECONDS + 2
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        run(host.server.upkeep.sweep())
    assert host.chunk_bytes() < 1 << 17 and len(bob.get("f")) == 1 << 16
    alice.remove("f")
    assert (host.chunk_bytes(), alice.names()) == (0, [])
    with pytest.raises(ghostor.Denied, match="removed"):
        bob.get("f")
    bob.remove("f")
    alice.put("f", b"anew")
    host.end_epoch()
    alice.verify(), bob.verify()


def test_a_read_that_is_overtaken_by_new_keys_starts_again(
    host, alice, bob, large, tmp_path, monkeypatch
):
    monkeypatch.setattr(transfer, "WORKERS", 1)
    alice.put("f", content := large[: CHUNK_BYTES + 1])
    alice.get("f", output=tmp_path / "out", progress=lambda *_: alice.share("f", bob.id))
    assert (tmp_path / "out").read_bytes() == content


def test_the_cap_on_size(tmp_path):
    with hosted(tmp_path, max_bytes=100_000) as host:
        alice = host.user("alice")
        with pytest.raises(UsageError, match="at most"):
            alice.put("f", bytes(100_001))
        assert alice.names() == [] and "upload" not in host.calls
        with pytest.raises(PeerError, match="may hold"):
            for _ in range(5):
                alice.put("f", os.urandom(90_000))
        assert host.chunk_bytes() <= 300_000
