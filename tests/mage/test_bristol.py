import hashlib

import pytest

from hushkit import UsageError, mage
from tests.mage import circuits


def load(tmp_path, text):
    (tmp_path / "circuit.txt").write_text(text)
    return mage.bristol(tmp_path / "circuit.txt")


def test_aes_128_gives_the_fips_197_vectors(tmp_path):
    aes = load(tmp_path, circuits.aes_128())

    @mage.program
    def encrypt():
        keys = mage.input("keys", mage.GARBLER, mage.uint(128), 2)
        mage.output("out", aes(keys, mage.input("blocks", mage.EVALUATOR, mage.uint(128), 2)))

    inputs = {
        "keys": [0x000102030405060708090A0B0C0D0E0F, 0x2B7E151628AED2A6ABF7158809CF4F3C],
        "blocks": [0x00112233445566778899AABBCCDDEEFF, 0x3243F6A8885A308D313198A2E0370734],
    }
    expected = [0x69C4E0D86A7B0430D8CDB78070B4C55A, 0x3925841D02DC09FBDC118597196A0B32]
    assert mage.run_local(mage.plan(encrypt()), inputs)["out"].tolist() == expected


def test_sha_256_gives_the_standard_digests(tmp_path):
    compress = load(tmp_path, circuits.sha_256())
    messages = [b"abc", b"", *(bytes([n]) * n for n in range(1, 56))]

    @mage.program
    def digest():
        blocks = mage.input("blocks", mage.EVALUATOR, mage.uint(512), len(messages))
        mage.output("out", compress(blocks, circuits.SHA_256_START))

    padded = [(m + b"\x80").ljust(56, b"\0") + (8 * len(m)).to_bytes(8) for m in messages]
    plan = mage.plan(digest(), memory="16MiB", workers=2)
    digests = mage.run_local(plan, {"blocks": list(map(int.from_bytes, padded))})["out"]
    assert [d.to_bytes(32) for d in digests] == [hashlib.sha256(m).digest() for m in messages]


HALF_ADDER = "2 4\n2 1 1\n2 1 1\n\n2 1 0 1 2 XOR\n2 1 0 1 3 AND\n"


def test_several_outputs_come_as_a_tuple_and_widths_are_checked(tmp_path):
    half_adder = load(tmp_path, HALF_ADDER)

    @mage.program
    def add(dtype):
        a = mage.input("a", mage.GARBLER, dtype, 2)
        mage.output("out", mage.stack(half_adder(a, a[:, None])))

    total, carry = mage.simulate(mage.plan(add(mage.bit)), {"a": [0, 1]})["out"].tolist()
    assert (total, carry) == ([[0, 1], [1, 0]], [[0, 0], [0, 1]])
    with pytest.raises(UsageError, match=r"takes uint\(1\) there, not uint\(2\)"):
        mage.plan(add(mage.uint(2)))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("0 1 2 XOR", "0 3 2 XOR", "line 5: wire 3 is read before"),
        ("XOR", "NAND", "line 5: 'NAND' is not a gate"),
        ("1 3 AND", "1 4 AND", "line 6: a wire or constant is out of range"),
        ("2 1 0 1 3 AND\n", "", "ends after 1 of 2 gates"),
        ("2 4\n2 1 1", "2 4\n2 1 2000", "line 2: an input has 1 to 1024 bits"),
        ("2 4", "99999999999 4", "line 1"),
    ],
)
def test_a_malformed_circuit_is_refused_with_its_line(tmp_path, old, new, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(tmp_path, HALF_ADDER.replace(old, new))
