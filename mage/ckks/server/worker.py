"""One worker: run its section of a plan, serving the instructions that need SEAL or a file.

Several workers are processes, since SEAL's binding holds the interpreter's lock. They share the
job's open files. One of those, the board, holds each worker's status and then their messages.
"""

import os
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from hushkit.common.errors import Error
from hushkit.mage.ckks import files
from hushkit.mage.ckks.files import Ciphertexts, Part
from hushkit.mage.ckks.packing import ENCODING, STRETCH, Reals
from hushkit.mage.ckks.scheme import Scheme
from hushkit.mage.engine.frames import open_frames
from hushkit.mage.formats.plan_file import Contents, damaged, read_section
from hushkit.native.ckks import machine
from hushkit.native.ckks.machine import HostCall, InvalidInstructionError, Op, Value
from hushkit.native.paging.instructions import Directive

STATUS = struct.Struct("<Qd")
"""Instructions done, and seconds spent waiting for the swap file."""
_STATUS_SECONDS = 0.2
_POLL_SECONDS = 0.001
_SENT = b"\x01"
_LARGEST_STRIDED_READ = 1 << 20


class PlainValues(Struct, frozen=True):
    """One of the server's own inputs: flat, in an open file, and within its bound."""

    descriptor: int
    offset: int
    dtype: str
    size: int

    def read(self, first: int, stride: int, count: int) -> Reals:
        low, high = sorted((first, first + stride * (count - 1)))
        if low < 0 or high >= self.size:
            raise damaged("an instruction reaches outside an input")
        if high - low > _LARGEST_STRIDED_READ:
            return np.concatenate([self.read(first + stride * k, 0, 1) for k in range(count)])
        width = np.dtype(self.dtype).itemsize
        size = (high - low + 1) * width
        if len(data := os.pread(self.descriptor, size, self.offset + low * width)) != size:
            raise Error("a read of the server's own input came back short")
        values = np.frombuffer(data, self.dtype)[first - low + stride * np.arange(count)]
        return values.astype(np.float64)


class Job(Struct, frozen=True):
    plan: int
    contents: Contents
    key: int
    key_name: str
    key_parts: dict[str, Part]
    inputs: list[Ciphertexts]
    plain_inputs: list[PlainValues]
    outputs: list[Ciphertexts]
    board: int
    swap_folder: str | None

    @property
    def descriptors(self) -> set[int]:
        arrays: list[Ciphertexts | PlainValues] = [*self.inputs, *self.plain_inputs, *self.outputs]
        return {self.plan, self.key, self.board, *(each.descriptor for each in arrays)}


class Worker:
    def __init__(self, job: Job, number: int) -> None:
        self._job, self._number = job, number
        self._header = job.contents.header
        interface = self._header.ckks
        self._parameters = interface.parameters
        self._scheme = scheme = Scheme(interface.parameters)
        self._evaluator = scheme.seal.Evaluator(scheme.context)
        self._relinearization = None
        if interface.relinearizations:
            self._relinearization = self._key("relinearization", scheme.context.from_relin_str)
        self._rotations = {
            step: self._key(files.rotation_part(step), scheme.context.from_galois_str)
            for step in interface.rotation_steps
        }
        self._handlers: dict[int, Callable[[HostCall], None]] = {
            Op.INPUT: self._input,
            Op.OUTPUT: self._output,
            Op.PLAIN_INPUT: self._encode,
            Op.CONSTANT: self._encode,
            Op.RELINEARIZE: self._evaluate,
            Op.RESCALE: self._evaluate,
            Op.ROTATE: self._evaluate,
            Directive.SEND: self._send,
            Directive.RECEIVE: self._receive,
        }

    def _key(self, name: str, load: Callable[[bytes], Any]) -> Any:
        job = self._job
        try:
            return load(files.read_part(job.key, job.key_name, job.key_parts.get(name)))
        except (RuntimeError, ValueError):
            raise files.damaged(job.key_name, "SEAL refuses a key") from None

    def run(self, tick: Callable[[], None] | None = None) -> None:
        job, header, done, next_status = self._job, self._header, 0, 0.0
        folder = Path(job.swap_folder) if job.swap_folder else None
        with open_frames(header.workers[self._number], header.page_size, folder) as swap:

            def report(count: int) -> None:
                status = STATUS.pack(count, swap.seconds_stalled)
                files.write_at(job.board, self._number * STATUS.size, status)
                if tick:
                    tick()

            try:
                for code, literals in read_section(
                    self._read_plan, job.contents.section_starts[self._number]
                ):
                    for call in machine.run(self._scheme.ring, swap, code, literals):
                        self._handlers[call.opcode](call)
                        if time.monotonic() > next_status:
                            report(done + call.position)
                            next_status = time.monotonic() + _STATUS_SECONDS
                    done += len(code)
                    report(done)
            except InvalidInstructionError:
                raise damaged("an instruction is invalid, or reaches outside its memory") from None

    def _read_plan(self, offset: int, size: int) -> bytes:
        if len(data := os.pread(self._job.plan, size, offset)) != size:
            raise damaged("a read came back short")
        return data

    def _input(self, call: HostCall) -> None:
        value = call.operands[0]
        _place(self._job.inputs, call, value).read_into(value, call.y, self._scheme.ring)

    def _output(self, call: HostCall) -> None:
        data, polynomials, limbs = call.operands[0]
        kept, size = len(self._parameters.base), self._parameters.size_of(1, limbs)
        kept_size = self._parameters.size_of(1, min(kept, limbs))
        joined = b"".join(data[k * size :][:kept_size] for k in range(polynomials))
        value = Value(memoryview(joined), polynomials, min(kept, limbs))
        _place(self._job.outputs, call, value).write(value, call.y, self._scheme.ring)

    def _encode(self, call: HostCall) -> None:
        out, rest, slots = call.operands[0], call.literal[ENCODING.size :], self._parameters.slots
        try:
            scale, period = ENCODING.unpack_from(call.literal)
            if call.opcode == Op.CONSTANT:
                values = np.frombuffer(rest, "<f8")
            else:
                stride, count = STRETCH.unpack(rest)
                values = self._job.plain_inputs[call.x].read(call.y, stride, min(count, slots))
            if out.polynomials != 1 or not 0 < len(values) <= period or slots % period:
                raise InvalidInstructionError
            self._scheme.encode_into(out, values, period, scale)
        except (struct.error, IndexError, ValueError, RuntimeError):
            raise InvalidInstructionError from None

    def _evaluate(self, call: HostCall) -> None:
        try:
            out, source = call.operands
            try:
                result = self._apply(call, self._to_seal(source))
            except RuntimeError:
                # SEAL refuses a result that has cancelled out of being encrypted, as in x - x.
                ciphertext, zero = self._to_seal(source), self._key("zero", self._fresh)
                self._evaluator.mod_switch_to_inplace(zero, ciphertext.parms_id())
                self._evaluator.add_inplace(ciphertext, zero)
                result = self._apply(call, ciphertext)
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise InvalidInstructionError from None
        if result[1:] != out[1:]:
            raise InvalidInstructionError
        out.data[:] = result.data

    def _to_seal(self, value: Value) -> Any:
        # The plan has worked out all scales, and nothing that SEAL does here depends on them.
        return self._scheme.to_seal(value, 2.0**self._parameters.scale_bits)

    def _fresh(self, data: bytes) -> Any:
        return self._to_seal(Value(memoryview(data), 2, len(self._parameters.primes)))

    def _apply(self, call: HostCall, ciphertext: Any) -> Value:
        if ciphertext.size() > 2:
            self._evaluator.relinearize_inplace(ciphertext, self._relinearization)
        if call.opcode == Op.RESCALE:
            self._evaluator.rescale_to_next_inplace(ciphertext)
        elif call.opcode == Op.ROTATE:
            self._evaluator.rotate_vector_inplace(ciphertext, call.x, self._rotations[call.x])
        return self._scheme.from_seal(ciphertext)

    def _message_bounds(self, call: HostCall) -> tuple[int, int]:
        """Where a message starts on the board, and where the byte lies that says it is whole."""
        start, size = len(self._header.workers) * STATUS.size, call.operands[0].data.nbytes
        if call.y + size >= self._header.ckks.message_bytes:
            raise InvalidInstructionError
        return start + call.y, start + call.y + size

    def _send(self, call: HostCall) -> None:
        start, mark = self._message_bounds(call)
        files.write_at(self._job.board, start, call.operands[0].data)
        files.write_at(self._job.board, mark, _SENT)

    def _receive(self, call: HostCall) -> None:
        start, mark = self._message_bounds(call)
        if len(self._header.workers) == 1:
            raise InvalidInstructionError
        while os.pread(self._job.board, 1, mark) != _SENT:
            time.sleep(_POLL_SECONDS)
        os.preadv(self._job.board, [call.operands[0].data], start)


def _place(arrays: list[Ciphertexts], call: HostCall, value: Value) -> Ciphertexts:
    if call.x >= len(arrays) or call.y >= arrays[call.x].count:
        raise damaged("an instruction names an input or output that is not declared")
    if value.polynomials != 2 or value.data.nbytes != arrays[call.x].size:
        raise damaged("an input or output has the wrong size")
    return arrays[call.x]


def main() -> None:
    """A worker's process. It is given the descriptor of its job, and its number."""
    descriptor, number = map(int, sys.argv[1:])
    job = msgspec.json.decode(os.pread(descriptor, os.fstat(descriptor).st_size, 0), type=Job)
    try:
        Worker(job, number).run()
    except (Error, OSError) as error:
        sys.exit(str(error))
