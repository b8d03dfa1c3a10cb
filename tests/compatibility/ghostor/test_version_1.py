"""What version 1 stored, sent and proved still opens; and what must not, does not."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from msgspec import msgpack

from hushkit import Error, ghostor
from hushkit.common.net.messages import decode, encode
from hushkit.ghostor.protocol.content import read_listing
from hushkit.ghostor.protocol.header import Locator, read_header
from hushkit.ghostor.protocol.messages import Opened
from hushkit.ghostor.protocol.notes import Note
from hushkit.ghostor.server import upkeep
from hushkit.ghostor.server.places import open_state
from tests.compatibility.ghostor.record import LARGE
from tests.ghostor.harness import hosted

SAMPLES = Path(__file__).parent / "fixtures/1"
PROOFS = {k: bytes.fromhex(v) for k, v in json.loads((SAMPLES / "proofs.json").read_text()).items()}
CALLS = json.loads((SAMPLES / "calls.json").read_text())
RECORDED_AT = 1_798_695_396


@pytest.fixture(autouse=True)
def within_the_stored_epoch(monkeypatch):
    """An hour later, a server would rightly end that epoch as soon as it started."""
    monkeypatch.setattr(upkeep, "time", SimpleNamespace(time=lambda: RECORDED_AT))


def copy(kind, tmp_path):
    return shutil.copytree(SAMPLES / kind, tmp_path / kind)


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_stored_servers_witnesses_and_users_go_on(tmp_path, kind):
    folder = copy(kind, tmp_path)
    facts = json.loads((folder / "facts.json").read_text())
    with hosted(folder, paid=True) as host:
        alice, bob = host.user("alice"), host.user("bob")
        assert [name.name for name in alice.names()] == ["large", "notes", "tree"]
        assert (alice.get("large"), alice.get("notes")) == (LARGE, b"second")
        assert alice.access("notes") == {facts["id"]: "write"}
        assert bob.accept((folder / "invitation").read_bytes(), "tree") == alice.id
        assert bob.get("tree", path="deep/né.txt") == b"inner"
        assert host.user("new", phrase=facts["phrase"]).get("from-alice") == b"second"
        assert bob.pay(facts["voucher"]) == 1
        with pytest.raises(Error, match="has been used"):
            bob.pay(facts["used"])
        alice.put("later", b"paid for with a stored token")
        host.end_epoch()
        assert alice.verify().epoch == bob.verify().epoch == 2


def test_a_folder_that_version_1_got_is_still_known_and_loses_nothing(tmp_path):
    folder, tree = copy("folder", tmp_path), tmp_path / "tree"
    (tree / "deep").mkdir(parents=True)
    (tree / "deep/né.txt").write_bytes(b"an edit")
    (tree / "mine").write_bytes(b"new")
    setting = f"synced {sha256(bytes(tree)).hexdigest()}", encode(("tree", 1 << 62))
    with closing(sqlite3.connect(folder / "alice/user.db")) as database, database:
        database.execute("INSERT INTO settings VALUES (?, ?)", setting)
    with hosted(folder, paid=True) as host, host.user("alice") as alice:
        assert alice._state.synced(tree) == "tree"
        alice.get("tree", output=tree)
    found = {path.read_bytes() for path in tree.rglob("*") if path.is_file()}
    assert found >= {b"an edit", b"new", b"inner"}


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_later_state_still_knows_its_copies(tmp_path, version):
    folder = copy("folder", tmp_path)
    shutil.copy(SAMPLES.parent / version / "user.db", folder / "alice")
    (tmp_path / "notes").write_bytes(b"second")
    with closing(sqlite3.connect(folder / "alice/user.db")) as database, database:
        database.execute("UPDATE copies SET place = ?", [bytes(tmp_path / "notes")])
    with hosted(folder, paid=True) as host, host.user("alice") as alice:
        alice.put("notes", b"third")
        alice.get("notes", output=tmp_path / "notes")
    assert [path.read_bytes() for path in tmp_path.glob("notes*")] == [b"third"]
    assert not (folder / "alice/conflicts").exists()


def test_stored_calls_get_the_stored_answers(tmp_path):
    with hosted(copy("folder", tmp_path), paid=True) as host:
        for call in CALLS:
            body = bytes.fromhex(call["body"])
            answer = requests.post(host.url + call["path"], body, headers=call["headers"])
            assert (answer.status_code, answer.content.hex()) == (call["status"], call["answer"])


def test_stored_proofs_of_every_kind_hold():
    assert {msgpack.decode(proof)["charge"][0] for proof in PROOFS.values()} == set(range(1, 10))
    assert all(ghostor.check_proof(proof).fault for proof in PROOFS.values())


def edited_proof(**fields):
    return encode(msgpack.decode(PROOFS["fork"]) | fields)


def stored_header():
    opens = (c for c in CALLS if c["path"] == "/v1/open")
    opened = next(o for c in opens if (o := decode(bytes.fromhex(c["answer"]), Opened)).header)
    return opened.header, opened.last.request.name


HEADER, NAME = stored_header()
CHECKPOINT = f"ghostor/x\n3\n{'A' * 43}=\n\n— x AAAA\n".encode()
REFUSED = {
    "a proof of a later version": (ghostor.check_proof, edited_proof(format=2), "version 2"),
    "a proof against another server": (ghostor.check_proof, edited_proof(server=NAME), "nothing"),
    "a proof with a field added": (ghostor.check_proof, edited_proof(more=1), "one encoding"),
    "a proof of an unknown charge": (ghostor.check_proof, edited_proof(charge=[99]), "malformed"),
    "another object's header": (lambda h: read_header(h, bytes(32)), HEADER, "not signed"),
    "an altered header": (lambda h: read_header(h, NAME), HEADER[:-2] + b"??", "not signed"),
    "a name of 31 bytes": (lambda d: decode(d, Locator), encode([NAME[1:], NAME]), "length"),
    "a call with a field added": (lambda d: decode(d, Locator), encode([NAME] * 3), "encoding"),
    "a size with a leading zero": (Note.parse, CHECKPOINT.replace(b"3", b"03"), "malformed"),
    "an unsigned checkpoint": (Note.parse, CHECKPOINT.partition(b"\xe2")[0], "malformed"),
    "a path that climbs": (read_listing, encode([2, [[b"../x", 1, 0, b""]], None]), "not safe"),
    "a size without chunks": (read_listing, encode([1, [[b"", 1, 9, b""]], None]), "do not agree"),
}


@pytest.mark.parametrize("why", REFUSED)
def test_it_is_refused(why):
    read, data, cause = REFUSED[why]
    assert Note.parse(CHECKPOINT).size == 3 and read_header(HEADER, NAME)
    with pytest.raises(Error, match=cause):
        read(data)


def test_state_and_invitations_of_a_later_release_are_refused(tmp_path):
    folder = copy("folder", tmp_path)
    later = (folder / "invitation").read_bytes().replace(b"INV\0\1", b"INV\0\2")
    with pytest.raises(Error, match="later release"):
        ghostor.User(folder / "bob").accept(later, "tree")
    for file, reopen in (("alice/user.db", ghostor.User), ("host/ghostor.db", open_state)):
        with closing(sqlite3.connect(folder / file)) as database:
            database.execute("PRAGMA user_version = 99")
        with pytest.raises(Error, match="later release"):
            reopen(str((folder / file).parent))
