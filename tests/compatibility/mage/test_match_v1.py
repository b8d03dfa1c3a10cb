"""Protocol `match 1`. A side that hashed a key differently would silently match nothing."""

import hashlib
import json
from pathlib import Path

import msgspec
from Crypto.Cipher import AES

from hushkit import mage
from hushkit.mage.apps.match import entries
from hushkit.mage.apps.match.matching import plan_for
from hushkit.mage.apps.match.tables import Source, read_table
from hushkit.mage.apps.match.terms import Dates, Reveal, Spelling, Terms, Unicode
from hushkit.mage.formats.scratch import ScratchFile

STORED = json.loads((Path(__file__).parent / "fixtures/match-1.json").read_text())
TERMS = msgspec.msgpack.decode(bytes.fromhex(STORED["terms"]), type=Terms)


def test_the_terms_keep_their_encoding():
    assert (TERMS.rows, TERMS.reveal, TERMS.workers) == (3000, Reveal.SUM, 1)
    assert msgspec.msgpack.encode(TERMS).hex() == STORED["terms"]


def test_the_same_terms_give_the_same_plan():
    """The sides compare fingerprints, so another plan could not run against a released side."""
    for reveal, start in STORED["fingerprints"].items():
        ours = msgspec.structs.replace(TERMS, reveal=Reveal(reveal), has_amounts=reveal == "sum")
        theirs = msgspec.structs.replace(ours, rows=9000)
        assert plan_for({mage.GARBLER: ours, mage.EVALUATOR: theirs}).fingerprint.startswith(start)


def test_a_key_keeps_its_hash(tmp_path):
    (tmp_path / "t.csv").write_text("name,born\n ZOE\u0301  Straße,15.01.1990\n")
    spelling, salt, per_row = (
        Spelling(True, Unicode.NFC, Dates.ISO),
        bytes(range(16)),
        ScratchFile(),
    )
    source = Source(tmp_path / "t.csv", ["name", "born"], None, spelling, {}, 0, None)
    read_table(source, ScratchFile(), per_row)
    (keys,) = entries.key_blocks(entries.hashed_and_sorted(per_row, salt, 80, None))

    digest = hashlib.sha256("zoé strasse\n1990-01-15".encode()).digest()
    tag = AES.new(salt, AES.MODE_CBC, bytes(16)).encrypt(digest)[16:]
    assert keys["high"].tolist() == [int.from_bytes(tag[6:8], "little")]
    assert keys["low"].tolist() == [int.from_bytes(tag[8:], "little")]
