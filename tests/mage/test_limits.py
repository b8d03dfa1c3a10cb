"""Input past a limit is refused without the memory that it asks for."""

import hashlib
import io
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager

import pytest
from numpy.lib import format as npy

from hushkit import UsageError, mage
from hushkit.mage.formats.plan_file import MAGIC
from tests.mage.test_files import echo

MIB = 2**20


@contextmanager
def refused_within(mebibytes, complaint):
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=complaint):
            yield
        assert tracemalloc.get_traced_memory()[1] < mebibytes * MIB
    finally:
        tracemalloc.stop()


def sealed(path, sections, contents):
    body = MAGIC + b"\1\0" + sections + contents + struct.pack("<Q", len(contents))
    path.write_bytes(body + hashlib.sha256(body).digest())
    return path


def contents_of(plan):
    whole = plan._read(0, plan.file_bytes - 40)
    return whole[12 : whole.rindex(b'{"header"')], whole[whole.rindex(b'{"header"') :]


@pytest.mark.parametrize(("stated", "complaint"), [(100, "wrong size"), (2**31, "too large")])
def test_a_plan_that_is_a_decompression_bomb(tmp_path, stated, complaint):
    packed = zlib.compress(bytes(64 * MIB), 1)
    _, contents = contents_of(mage.plan(echo(mage.bit, 1)))
    path = sealed(tmp_path / "p", struct.pack("<III", len(packed), 0, stated) + packed, contents)
    with refused_within(8, complaint):
        _ = mage.load_plan(path).fingerprint


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'{"header"', b'{"extra":' + b"[" * 1_000_000 + b'"header"'),
        (b'"name":"y"', b'"name":"../y"'),
        (b'"name":"y"', b'"name":"y\\n"'),
        (b'"bits":1,', b'"bits":9,'),
        (b'"shape":[1]', b'"shape":[1000000000,1000000000]'),
    ],
    ids=["nesting", "path", "line", "truth", "size"],
)
def test_a_plan_whose_contents_no_program_could_give(tmp_path, old, new):
    sections, contents = contents_of(mage.plan(echo(mage.bit, 1)))
    assert mage.load_plan(sealed(tmp_path / "p", sections, contents)).outputs[0].name == "y"
    with refused_within(8, "the plan is damaged"):
        mage.load_plan(sealed(tmp_path / "p", sections, contents.replace(old, new)))


@pytest.mark.parametrize(
    ("descr", "shape", "complaint"),
    [("u1", (2**40,), "it has shape"), ("S2000000000", (2,), "bytes for each element")],
)
def test_a_numpy_archive_that_is_a_decompression_bomb(tmp_path, descr, shape, complaint):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("x.npy", header.getvalue() + bytes(32 * MIB))
    plan = mage.plan(echo(mage.uint(8), 2))
    with refused_within(8, complaint):
        mage.simulate(plan, {"x": tmp_path / "x.npz"})


def test_a_numpy_header_that_is_a_decompression_bomb(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("x.npy", npy.magic(2, 0) + b"\xff" * 4 + bytes(32 * MIB))
    plan = mage.plan(echo(mage.uint(8), 2))
    with refused_within(8, "not a whole numpy file"):
        mage.simulate(plan, {"x": tmp_path / "x.npz"})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("999999999 5\n", "at most 2097152"),
        ("1 9\n1 999999999\n", "1 to 1024 bits"),
        ("1 2\n1 1\n1 1\n" + " " * 5 * MIB + "1 1 0 1 INV\n", "longer than"),
    ],
    ids=["gates", "width", "line"],
)
def test_a_circuit_past_its_limits(tmp_path, text, complaint):
    (tmp_path / "circuit").write_text(text)
    with refused_within(16, complaint):
        mage.bristol(tmp_path / "circuit")
