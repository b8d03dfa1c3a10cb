"""Run CKKS instructions, and hand back those that need SEAL or a file; see `api.h`."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from hushkit.native._core import ffi, lib
from hushkit.native.paging.instructions import CELL_BYTES, Instructions, pointer
from hushkit.native.paging.swap import Swap, SwapError

_COEFFICIENT_BYTES = 8


class Op(IntEnum):
    ADD = lib.HK_CKKS_ADD
    MULTIPLY = lib.HK_CKKS_MULTIPLY
    SCALE = lib.HK_CKKS_SCALE
    INPUT = lib.HK_CKKS_INPUT
    OUTPUT = lib.HK_CKKS_OUTPUT
    PLAIN_INPUT = lib.HK_CKKS_PLAIN_INPUT
    CONSTANT = lib.HK_CKKS_CONSTANT
    RELINEARIZE = lib.HK_CKKS_RELINEARIZE
    RESCALE = lib.HK_CKKS_RESCALE
    ROTATE = lib.HK_CKKS_ROTATE


class InvalidInstructionError(Exception):
    pass


class Value(NamedTuple):
    data: memoryview
    polynomials: int
    limbs: int


class HostCall(NamedTuple):
    opcode: int
    x: int
    y: int
    literal: bytes
    operands: list[Value]
    position: int
    """How many instructions of the chunk are done with this one."""


class Ring:
    def __init__(self, degree: int, primes: Sequence[int]) -> None:
        if degree < 1 or not all(1 << 16 < prime < 1 << 60 and prime & 1 for prime in primes):
            raise ValueError("expected odd primes of 17 to 60 bits")
        self.limb_bytes = degree * _COEFFICIENT_BYTES
        self._primes = ffi.new("uint64_t[]", list(primes))
        self.handle = ffi.new("hk_ckks_ring *", (self._primes, len(primes), degree))

    def checksum(self, value: Value, seed: int) -> bytes | None:
        """None if a coefficient is not below its prime."""
        size = value.polynomials * value.limbs * self.limb_bytes
        if not 0 < value.limbs <= len(self._primes) or value.data.nbytes != size:
            raise ValueError("the value does not belong to this ring")
        sums, coefficients = ffi.new("uint64_t[2]"), ffi.from_buffer("uint64_t[]", value.data)
        in_range = lib.hk_ckks_checksum(
            self.handle, coefficients, value.polynomials, value.limbs, seed, sums
        )
        return bytes(ffi.buffer(sums)) if in_range else None


def run(ring: Ring, swap: Swap, instructions: Instructions, literals: bytes) -> Iterator[HostCall]:
    code, data = pointer(instructions), ffi.from_buffer("uint8_t[]", literals)
    machine = ffi.new(
        "hk_ckks_machine *",
        {
            "ring": ring.handle[0],
            "swap": swap.handle,
            "memory": swap.cells,
            "page_bytes": swap.page_bytes,
            "instructions": code,
            "count": len(instructions),
            "literals": data,
            "literal_size": len(literals),
        },
    )
    memory = memoryview(swap.memory)
    while (status := lib.hk_ckks_run(machine)) == lib.HK_CKKS_NEEDS_HOST:
        instruction, end = code[machine.next - 1], machine.next_literal
        operands = []
        for each in instruction.operands:
            if each.access:
                start = each.page * swap.page_bytes + each.offset * CELL_BYTES
                size = each.width * each.stride * ring.limb_bytes
                operands.append(Value(memory[start : start + size], each.width, each.stride))
        literal = literals[end - instruction.literal_size : end]
        yield HostCall(
            instruction.opcode, instruction.x, instruction.y, literal, operands, machine.next
        )
    if status == lib.HK_CKKS_INVALID:
        raise InvalidInstructionError
    if status != lib.HK_CKKS_FINISHED:
        raise SwapError(status)
