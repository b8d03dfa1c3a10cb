"""The layout of an instruction, and the directives that every engine obeys; see `api.h`."""

import struct
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushkit.native._core import ffi, lib

OPERANDS: int = lib.HK_OPERANDS
CELL_BYTES: int = lib.HK_CELL_BYTES

READS: int = lib.HK_READS
WRITES: int = lib.HK_WRITES
FRESH: int = lib.HK_FRESH
IN_FLIGHT: int = lib.HK_IN_FLIGHT


class Directive(IntEnum):
    SWAP_IN = lib.HK_SWAP_IN
    SWAP_OUT = lib.HK_SWAP_OUT
    START_READ = lib.HK_START_READ
    START_WRITE = lib.HK_START_WRITE
    FINISH_SWAP = lib.HK_FINISH_SWAP
    BARRIER = lib.HK_BARRIER
    SEND = lib.HK_SEND
    RECEIVE = lib.HK_RECEIVE


_HEAD_FIELDS = {"opcode": "I", "lanes": "I", "literal_size": "I", "x": "I", "y": "Q"}
_OPERAND_FIELDS = {
    "page": "I",
    "offset": "I",
    "stride": "I",
    "width": "H",
    "flags": "B",
    "access": "B",
}
HEAD = struct.Struct("<" + "".join(_HEAD_FIELDS.values()))
OPERAND = struct.Struct("<" + "".join(_OPERAND_FIELDS.values()))
INSTRUCTION = np.dtype(
    [*_HEAD_FIELDS.items(), ("operands", list(_OPERAND_FIELDS.items()), (OPERANDS,))]
)

Instructions = NDArray[np.void]


def pointer(instructions: Instructions) -> Any:
    if instructions.dtype != INSTRUCTION or not instructions.flags.c_contiguous:
        raise ValueError("expected a contiguous array of instructions")
    return ffi.from_buffer("hk_instruction[]", instructions)


def owned(handle: Any, free: Any) -> Any:
    """Tie a C object to Python's garbage collection."""
    if handle == ffi.NULL:
        raise MemoryError
    return ffi.gc(handle, free)
