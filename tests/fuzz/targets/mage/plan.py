"""Plans with a good checksum: loaded, displayed, and run by the cleartext engine.

An input is a table of contents, the circuits, the literals and the instructions, all unpacked, so
that mutations reach the engine. A last kind of seed is a whole file, which is only sealed again.
"""

import hashlib
import struct
import zlib

import msgspec
import numpy as np

from hushkit import UsageError, mage
from hushkit.mage.formats.plan_file import MAGIC, read_section
from hushkit.mage.formats.values import numpy_type, to_rows
from hushkit.native.paging.instructions import INSTRUCTION
from tests.fuzz.targets.mage._files import FOLDER, as_file

MARK = b"\xfe|\xfe"
END = bytes(12)
CIRCUIT = b"3 7\n2 2 2\n1 2\n2 1 0 2 4 AND\n1 1 4 5 INV\n2 1 1 3 6 XOR\n"
MOST_BYTES = 1 << 22


@mage.program
def arithmetic():
    x = mage.input("x", mage.EVALUATOR, mage.sint(5), 3)
    mage.output("y", mage.where(x == 1, mage.popcount(~x), (x * x - 3) // x[0] & x))


@mage.program
def swapping():
    row = mage.record(key=mage.uint(3), value=mage.sint(70))
    mage.output("y", mage.sort(mage.input("x", mage.GARBLER, row, 9)[::-1], key="key"))


@mage.program
def circuit():
    x = mage.input("x", mage.GARBLER, mage.uint(2), (2, 2))
    mage.output("y", mage.bristol(as_file("circuit", CIRCUIT))(x, x.T) < x, to=mage.GARBLER)


def seeds():
    for program in (arithmetic, swapping, circuit):
        plan = mage.plan(program(), memory="20KiB", prefetch=1)
        code, circuits = (
            list(read_section(plan._read, at)) for at in plan._contents.section_starts
        )
        yield MARK.join(
            [
                msgspec.json.encode(plan._contents.header),
                b"".join(data for _, data in circuits),
                b"".join(data for _, data in code),
                b"".join(instructions.tobytes() for instructions, _ in code),
            ]
        )
    yield plan._read(0, plan.file_bytes - 32)


def chunk(code, literals):
    count = len(code) // INSTRUCTION.itemsize
    packed = zlib.compress(code[: count * INSTRUCTION.itemsize] + literals, 1)
    return struct.pack("<III", len(packed), count, len(literals)) + packed + END


def packed(header, circuits, literals, code):
    start = MAGIC + b"\1\0"
    body = start + chunk(code, literals)
    contents = b'{"header":%b,"section_starts":[%d,%d],"input_lines":{}}'
    contents %= (header, len(start), len(body))
    return body + chunk(b"", circuits) + contents + struct.pack("<Q", len(contents))


def check(data):
    parts = data.split(MARK, 3)
    body = packed(*parts) if len(parts) == 4 else data
    try:
        plan = mage.load_plan(as_file("plan", body + hashlib.sha256(body).digest()))
        shown, declared = repr(plan), (*plan.inputs, *plan.outputs)
        assert len(shown.splitlines()) == 9 + len(declared), "a name forged a line"
        assert plan._repr_html_().count("<tr>") == 9 + len(declared), "a name forged a row"
        # What a plan openly asks for is for its user to grant, after `inspect`.
        if max(plan.memory_bytes, plan.disk_bytes, plan.page_size) > MOST_BYTES:
            return
        if any(np.prod([max(1, n) for n in each.shape], dtype=float) > 4096 for each in declared):
            return
        inputs = {each.name: np.zeros(each.shape, numpy_type(each.dtype)) for each in plan.inputs}
        results = mage.simulate(plan, inputs, swap_dir=FOLDER)
    except UsageError:
        return
    assert list(results) == [each.name for each in plan.outputs]
    for each in plan.outputs:
        assert np.shape(results[each.name]) == each.shape
        to_rows(np.asarray(results[each.name], numpy_type(each.dtype)).ravel(), each.dtype)
