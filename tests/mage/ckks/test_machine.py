"""The C arithmetic against SEAL and against Python's integers, and its checks of addresses."""

import mmap
import struct

import numpy as np
import pytest

from hushkit.mage.ckks.language.parameters import Needs
from hushkit.mage.ckks.scheme import Scheme
from hushkit.native.ckks import machine
from hushkit.native.ckks.machine import InvalidInstructionError, Op, Ring, Value
from hushkit.native.kernels import selection
from hushkit.native.paging.instructions import INSTRUCTION, READS, Directive
from hushkit.native.paging.swap import Swap

PAGE = 1 << 20


@pytest.fixture(params=dict.fromkeys([selection.available()[0], "portable"]))
def every_kernel(request):
    before = selection.in_use()
    selection.use(request.param)
    yield
    selection.use(before)


def instruction(op, limbs, widths, minus=False, literal=b""):
    """Operand k fills the start of frame k."""
    code = np.zeros(1, INSTRUCTION)
    code[["opcode", "lanes", "literal_size", "x"]] = (op, limbs, len(literal), minus)
    for k, width in enumerate(widths):
        code["operands"][0, k] = (k, 0, limbs, width, 0, READS)
    return code


def execute(ring, code, operands=(), literal=b""):
    swap = Swap(mmap.mmap(-1, 4 * PAGE), PAGE, -1, 0)
    for k, data in enumerate(operands, 1):
        swap.memory[k * PAGE : k * PAGE + len(data)] = data
    list(machine.run(ring, swap, code, literal))
    out = code["operands"][0, 0]
    return swap.memory[: int(out["width"]) * int(out["stride"]) * ring.limb_bytes]


def test_arithmetic_is_bit_for_bit_seals(every_kernel):
    scheme = Scheme(Needs(2, 40, 1, False).parameters(8192))
    seal, rng = scheme.seal, np.random.default_rng(0)
    encryptor = seal.Encryptor(scheme.context, seal.KeyGenerator(scheme.context).secret_key())
    evaluator = seal.Evaluator(scheme.context)
    plains = [scheme.encode(rng.random(4096), 4096, 2.0**40) for _ in range(3)]
    a, b, c = map(encryptor.encrypt_symmetric, plains)
    ab, cp = evaluator.multiply(a, b), evaluator.multiply_plain(c, plains[0])
    plain = Value(memoryview(bytearray(3 * 8192 * 8)), 1, 3)
    scheme.encode_into(plain, np.random.default_rng(0).random(4096), 4096, 2.0**40)
    for op, minus, operands, expected in [
        (Op.ADD, False, [a, b], evaluator.add(b, a)),
        (Op.ADD, True, [a, b], evaluator.sub(b, a)),
        (Op.ADD, True, [ab], evaluator.negate(ab)),
        (Op.ADD, True, [ab, cp], evaluator.sub(cp, ab)),
        (Op.ADD, False, [plain, a], evaluator.add_plain(a, plains[0])),
        (Op.MULTIPLY, False, [a, b], ab),
        (Op.MULTIPLY, False, [c, plain], cp),
        (Op.MULTIPLY, True, [a, c, ab], evaluator.sub(ab, evaluator.multiply(a, c))),
        (Op.MULTIPLY, True, [c, plain, ab], evaluator.sub(ab, cp)),
    ]:
        values = [each if each is plain else scheme.from_seal(each) for each in operands]
        code = instruction(op, 3, [expected.size(), *(v.polynomials for v in values)], minus)
        result = execute(scheme.ring, code, [value.data for value in values])
        assert result == scheme.from_seal(expected).data


@pytest.mark.parametrize(
    "prime", [2**16 + 1, 2**30 - 35, 2**40 + 15, 2**47 - 115, 2**47 + 5, 2**59 + 131, 2**60 - 93]
)
@pytest.mark.parametrize("minus", [False, True])
def test_reduction_at_the_edges(every_kernel, prime, minus):
    rng, degree, sign = np.random.default_rng(1), 4096, -1 if minus else 1
    choices = [0, 1, prime - 1, prime - 2, prime // 2, *rng.integers(0, prime, 20).tolist()]
    a, b, total = (rng.choice(np.array(choices, "<u8"), (n, degree)) for n in (2, 2, 3))
    ring, operands = Ring(degree, [prime]), [each.tobytes() for each in (a, b, total)]
    x, y, z = (each.astype(object) for each in (a, b, total))
    product = np.array([x[0] * y[0], x[0] * y[1] + x[1] * y[0], x[1] * y[1]])
    result = execute(ring, instruction(Op.MULTIPLY, 1, [3, 2, 2, 3], minus), operands)
    assert result == ((z + sign * product) % prime).astype("<u8").tobytes()
    result = execute(ring, instruction(Op.MULTIPLY, 1, [3, 2, 1, 3], minus), operands)
    by_plaintext = np.array([x[0] * y[0], x[1] * y[0], 0 * y[0]])
    assert result == ((z + sign * by_plaintext) % prime).astype("<u8").tobytes()
    result = execute(ring, instruction(Op.ADD, 1, [2, 2, 2], minus), operands)
    assert result == ((y + sign * x) % prime).astype("<u8").tobytes()
    literal = struct.pack("<Q", prime - 1)
    result = execute(ring, instruction(Op.SCALE, 1, [2, 2], literal=literal), operands, literal)
    assert result == (-x % prime).astype("<u8").tobytes()


def test_the_checksum_is_two_running_sums_of_coefficients_in_range(every_kernel):
    ring = Ring(64, [2**60 - 93, 2**40 + 15])
    words = np.random.default_rng(2).integers(0, [[2**60 - 93], [2**40 + 15]], (2, 2, 64), "u8")
    sums = 7 + words.cumsum()
    value = Value(memoryview(words).cast("B"), 2, 2)
    assert ring.checksum(value, 7) == struct.pack("<QQ", sums[-1], sums.sum())
    for word in (2**40 + 14, 2**40 + 15, 2**63 + 2**41, 2**64 - 1):
        words[1, 1, 13] = word
        assert (ring.checksum(value, 7) is None) == (word > 2**40 + 14)


@pytest.mark.parametrize(
    ("field", "value"),
    [("page", 4), ("offset", PAGE // 16 - 1), ("offset", 2**32 - 1), ("stride", 2), ("stride", 0)],
)
def test_an_operand_outside_its_frame_is_refused(field, value):
    ring, code = Ring(4096, [2**40 + 15]), instruction(Op.ADD, 1, [2, 2, 2])
    execute(ring, code)
    code["operands"][field][0, 2] = value
    with pytest.raises(InvalidInstructionError):
        execute(ring, code)


@pytest.mark.parametrize(
    ("op", "widths"),
    [
        (Op.ADD, [2, 3]),
        (Op.ADD, [4, 4]),
        (Op.MULTIPLY, [2, 2, 2]),
        (Op.MULTIPLY, [3, 2, 3]),
        (Op.MULTIPLY, [3, 2]),
        (Op.SCALE, [2, 2]),
        (Op.INPUT, []),
        (Directive.FINISH_SWAP, []),
        (999, [2, 2]),
    ],
)
def test_a_malformed_instruction_is_refused(op, widths):
    with pytest.raises(InvalidInstructionError):
        execute(Ring(4096, [2**40 + 15]), instruction(op, 1, widths))
