"""What a server can read from the files that it is given, without the secret key.

Hardness cannot be tested. These look for the mistakes that would make it irrelevant: a mask that is
missing or used again, a key that is sent along, and a secret in a file's size or description.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from hushkit.common.crypto import ot
from hushkit.mage import ckks
from hushkit.mage.ckks import pir
from hushkit.mage.ckks.files import Kind, StoredFile
from hushkit.mage.ckks.owner import Owner
from hushkit.mage.ckks.pir.layout import COLUMNS
from hushkit.mage.ckks.scheme import Scheme
from hushkit.native.ckks.machine import Value
from tests.mage.ckks.checks import plan_of, uniform

RECORDS = 4 * COLUMNS
X = uniform(4096)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["missing", "used again"])
def bad_masks(request, monkeypatch):
    """The owner adds each plaintext to nothing, or to one encryption of zero."""

    def badly(owner, values, period):
        scheme = owner._scheme
        zero = zeros.setdefault(owner._key_id, encrypt(owner, np.zeros(1), 1))
        mask = polynomials(zero.data, scheme) * (request.param == "used again")
        plain = Value(memoryview(bytearray(mask[0].nbytes)), 1, len(mask[0]))
        scheme.encode_into(plain, values, period, scheme.parameters.scale(0))
        mask[0] = (mask[0] + polynomials(plain.data, scheme)[0]) % primes(scheme)
        return as_value(mask)

    encrypt, zeros = Owner._encrypt, {}
    monkeypatch.setattr(Owner, "_encrypt", badly)


def primes(scheme):
    return np.array(scheme.parameters.primes)[:, None]


def polynomials(data, scheme):
    return np.frombuffer(data, np.int64).reshape(
        -1, len(primes(scheme)), scheme.parameters.ring_degree
    )


def as_value(ciphertext):
    return Value(memoryview(bytearray(ciphertext.tobytes())), *ciphertext.shape[:2])


def ciphertexts(stored, scheme):
    data = Path(stored.name).read_bytes()
    found = [data[a.offset_of(n) :][: a.size] for a in stored.arrays for n in range(a.count)]
    if "zero" in stored.contents.parts:
        found.append(stored.part("zero"))
    return [polynomials(each, scheme) for each in found]


def can_read(secret, *files):
    """Decode the first ciphertext as if it had no mask, or the same mask as any other."""
    scheme = Scheme(files[0].parameters)
    first, *others = (each for stored in files for each in ciphertexts(stored, scheme))
    any_key = scheme.seal.KeyGenerator(scheme.context).secret_key()
    decryptor = scheme.seal.Decryptor(scheme.context, any_key)
    for other in (0, *others):
        bare = (first - other) % primes(scheme)
        bare[1] = 0
        plain = decryptor.decrypt(scheme.to_seal(as_value(bare), scheme.parameters.scale(0)))
        if np.corrcoef(scheme.encoder.decode(plain)[: len(secret)], secret)[0, 1] > 0.2:
            return True
    return False


def description(stored):
    """All but the ciphertexts, the keys with their checksums, and the key's random name."""
    parts = {name: replace(part, sha256="") for name, part in stored.contents.parts.items()}
    return Path(stored.name).stat().st_size, replace(stored.contents, key_id="", parts=parts)


def holders(data):
    return {path.name for path in Path().iterdir() if data in path.read_bytes()}


def query(index, name):
    pir.query(index, records=RECORDS, record_size=1, secret_key=f"{name}.key", output=name)
    return StoredFile(name, Kind.QUERY)


def selects(index, *queries):
    return can_read(np.arange(COLUMNS) == index, *queries)


def choices_are_marked(queries):
    """Whether any bit is the same in all the oblivious transfers of these queries."""
    sent = np.frombuffer(b"".join(each.part("choices") for each in queries), np.uint8)
    bits = np.unpackbits(sent.reshape(-1, 2 * ot.POINT_BYTES), axis=1)
    return (bits == bits[0]).all(axis=0).any()


def test_a_pir_query_hides_its_index():
    """The client's own key file is the control for the description, and for the search."""
    # In binary, one index is all zeros and the other all ones.
    first, last = ([query(index, f"{index}-{n}") for n in range(3)] for index in (0, RECORDS - 1))
    assert not selects(0, first[0], *last)
    assert not choices_are_marked(first) and not choices_are_marked(last)
    assert description(first[0]) == description(last[0])
    keys = [StoredFile(f"{each[0].name}.key", Kind.SECRET_KEY) for each in (first, last)]
    assert description(keys[0]) != description(keys[1])
    for secret in (keys[0].part("secret")[1000:1032], keys[0].part("choices")[:32]):
        assert holders(secret) == {keys[0].name}


def test_the_control_with_bad_masks_shows_the_index(bad_masks):
    sent = query(77, "query")
    assert selects(77, sent) and not selects(78, sent)


def test_the_control_with_a_fixed_decoy_shows_the_index(monkeypatch):
    monkeypatch.setattr(ot, "random_scalar", cache(ot.random_scalar))
    assert choices_are_marked([query(0, str(n)) for n in range(3)])


def given_to_the_server(*vectors, bound=1):
    """Each vector's file, and then the server's key."""
    plan = plan_of(lambda x: x * x, {"x": len(X)}, bound=bound, flood=True)
    ckks.keygen(plan, secret_key=f"secret{bound}", server_key=f"key{bound}")
    names = [f"in{bound}-{number}" for number in range(len(vectors))]
    for name, x in zip(names, vectors, strict=True):
        ckks.encrypt(plan, {"x": x}, secret_key=f"secret{bound}", output=name)
    inputs = [StoredFile(name, Kind.INPUTS) for name in names]
    return *inputs, StoredFile(f"key{bound}", Kind.SERVER_KEY)


def test_the_server_learns_no_value_of_the_owners():
    """The controls: a bound taken from the data, and the owner's own files."""
    np.save("x.npy", X)
    inputs, zeros, key = given_to_the_server("x.npy", 0 * X)
    assert not can_read(X, inputs, zeros, key)
    assert description(inputs) == description(zeros)
    secret = StoredFile("secret1", Kind.SECRET_KEY).part("secret")[1000:1032]
    assert holders(secret) == {"secret1"}
    assert holders(X[0].tobytes()) == holders(X[-1].tobytes()) == {"x.npy"}
    assert description(given_to_the_server(X, bound=abs(X).max())[0]) != description(inputs)


def test_the_control_with_bad_masks_shows_the_values(bad_masks):
    sent = given_to_the_server(X)
    assert can_read(X, *sent) and not can_read(X[::-1], *sent)
