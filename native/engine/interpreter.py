"""Run instructions in C, handing back those that need files or the network."""

import mmap
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushkit.native._core import ffi, lib
from hushkit.native.engine.opcodes import GATE_BYTES, MAX_WIDTH
from hushkit.native.kernels.blocks import secret
from hushkit.native.paging.instructions import (
    CELL_BYTES,
    INSTRUCTION,
    READS,
    Directive,
    Instructions,
    owned,
    pointer,
)
from hushkit.native.paging.swap import Swap, SwapError

Labels = NDArray[np.uint64]
"""Of shape (count, 2), as the kernels' blocks are."""

MoveTables = Callable[[memoryview], int]
_NO_KEY = bytes(CELL_BYTES)
_CACHE_LINE_BYTES = 64


class Driver(IntEnum):
    CLEAR = lib.HK_DRIVER_CLEAR
    GARBLER = lib.HK_DRIVER_GARBLER
    EVALUATOR = lib.HK_DRIVER_EVALUATOR


class InvalidInstructionError(Exception):
    pass


class StoppedError(Exception):
    pass


class TableStream(NamedTuple):
    """The garbler's `move` may keep what it is given. The evaluator's fills some, and counts."""

    move: MoveTables
    buffer_bytes: int


class HostCall(NamedTuple):
    """An instruction for Python to carry out. `labels` is its operand, plane after plane."""

    opcode: int
    x: int
    y: int
    lanes: int
    frame: int
    labels: Labels


class Interpreter:
    def __init__(
        self,
        driver: Driver,
        swap: Swap,
        *,
        circuits: bytes = b"",
        delta: bytes = _NO_KEY,
        seed: bytes = _NO_KEY,
        first_gate: int = 0,
        tables: TableStream | None = None,
    ) -> None:
        if len(delta) != CELL_BYTES or len(seed) != CELL_BYTES:
            raise ValueError("delta and seed are one block each")
        if (tables is None) != (driver == Driver.CLEAR):
            raise ValueError("tables move under the garbling drivers, and only there")
        self._failures: list[BaseException] = []
        self._page_cells = swap.page_bytes // CELL_BYTES
        self._labels = np.frombuffer(swap.memory, np.uint64).reshape(-1, 2)
        setup = {
            "driver": int(driver),
            "delta": list(delta),
            "seed": list(seed),
            "first_gate": first_gate,
            "memory": swap.cells,
            "page_cells": self._page_cells,
            "swap": swap.handle,
            "circuit_gates": ffi.from_buffer("hk_circuit_gate[]", circuits),
            "circuit_gate_count": len(circuits) // GATE_BYTES,
        }
        if tables:
            setup |= _TableBuffer(tables, self._failures).setup()
        self._kept_alive = {name: value for name, value in setup.items() if name != "delta"}
        self._handle = owned(
            lib.hk_engine_new(secret("hk_engine_setup", setup)), lib.hk_engine_free
        )

    def run(self, instructions: Instructions, literals: bytes) -> Iterator[HostCall]:
        code, data = pointer(instructions), ffi.from_buffer("uint8_t[]", literals)
        program = ffi.new("hk_program *", (code, data, len(instructions), len(literals)))
        while (status := lib.hk_engine_run(self._handle, program)) == lib.HK_RUN_NEEDS_HOST:
            call = code[program.next - 1]
            operand = call.operands[0]
            first = operand.page * self._page_cells + operand.offset
            cells = 0 if call.opcode == Directive.BARRIER else call.lanes * operand.width
            labels = self._labels[first : first + cells]
            yield HostCall(call.opcode, call.x, call.y, call.lanes, operand.page, labels)
        self._check(status)

    def flush(self) -> None:
        self._check(lib.hk_engine_flush(self._handle))

    def flip(self, labels: Labels, bits: NDArray[np.uint8]) -> None:
        """`bits` holds one byte for each label."""
        if bits.size != len(labels):
            raise ValueError("expected one bit for each label")
        packed = ffi.from_buffer("uint8_t[]", np.packbits(bits, bitorder="little"))
        cells = ffi.from_buffer("uint8_t[]", labels, require_writable=True)
        lib.hk_engine_flip(self._handle, cells, packed, labels.nbytes // CELL_BYTES)

    def stop(self) -> None:
        lib.hk_engine_stop(self._handle)

    @property
    def and_gates(self) -> int:
        return int(lib.hk_engine_and_gates(self._handle))

    def _check(self, status: int) -> None:
        if status == lib.HK_RUN_STOPPED:
            raise self._failures.pop() if self._failures else StoppedError
        if status == lib.HK_RUN_INVALID:
            raise InvalidInstructionError
        if status != lib.HK_RUN_FINISHED:
            raise SwapError(status)


class _TableBuffer:
    """Where the C puts or finds tables. A failure cannot cross the C, and waits in `failures`."""

    def __init__(self, stream: TableStream, failures: list[BaseException]) -> None:
        if stream.buffer_bytes < lib.HK_LEAST_TABLE_BYTES or stream.buffer_bytes % CELL_BYTES:
            raise ValueError("a buffer of tables holds whole blocks, and at least one batch")
        self._stream, self._failures = stream, failures
        self._renew()

    def _renew(self) -> None:
        size = self._stream.buffer_bytes
        memory = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
        self._buffer = memory[-memory.ctypes.data % _CACHE_LINE_BYTES :][:size].data
        self._start = ffi.from_buffer("uint8_t[]", self._buffer, require_writable=True)

    def _send(self, size: int) -> Any:
        filled = self._buffer[:size]
        if 2 * size < len(self._buffer):
            # A few tables must not hold on to a whole buffer.
            self._stream.move(memoryview(bytes(filled)))
        else:
            self._stream.move(filled)
            self._renew()
        return self._start

    def _receive(self, tables: Any, size: int) -> int:
        return min(self._stream.move(self._buffer[tables - self._start :][:size]), size)

    def _fail(self, _kind: object, failure: BaseException, _traceback: object) -> None:
        self._failures.append(failure)

    def setup(self) -> dict[str, object]:
        return {
            "send_tables": ffi.callback("hk_send_tables", self._send, onerror=self._fail),
            "receive_tables": ffi.callback("hk_receive_tables", self._receive, onerror=self._fail),
            "tables": self._start,
            "table_bytes": self._stream.buffer_bytes,
        }


@lru_cache(maxsize=4096)
def and_gates_per_lane(opcode: int, x: int, operands: tuple[tuple[int, int], ...]) -> int:
    """Count by running one lane in the clear. Each operand is a width and its flags."""
    page_bytes = MAX_WIDTH * CELL_BYTES
    swap = Swap(mmap.mmap(-1, page_bytes * len(operands)), page_bytes, -1, 0)
    interpreter = Interpreter(Driver.CLEAR, swap)
    instruction = np.zeros(1, INSTRUCTION)
    instruction["opcode"], instruction["lanes"], instruction["x"] = opcode, 1, x
    for frame, (width, flags) in enumerate(operands):
        instruction["operands"][0, frame] = (frame, 0, 1, width, flags, READS)
    for _ in interpreter.run(instruction, b""):
        raise ValueError("only the host knows what that instruction costs")
    return interpreter.and_gates
