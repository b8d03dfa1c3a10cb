"""The server's files, as its workers reach them: directly, or from a cluster through `remote`.

One file, the board, holds each worker's status and then their messages to each other.
"""

import os
import struct
from typing import Protocol

import numpy as np
from msgspec import Struct

from hushkit.common.errors import Error
from hushkit.mage.ckks import files
from hushkit.mage.ckks.files import Ciphertexts, Part
from hushkit.mage.ckks.packing import Reals
from hushkit.mage.formats.plan_file import Contents, damaged
from hushkit.native.ckks.machine import Ring, Value

STATUS = struct.Struct("<Qd")
"""Instructions done, and seconds spent waiting for the swap file."""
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


class Home(Protocol):
    def read_plan(self, offset: int, size: int) -> bytes: ...
    def read_key(self, name: str) -> bytes: ...
    def read_plain(self, index: int, first: int, stride: int, count: int) -> Reals: ...
    def read_input(self, index: int, number: int, into: memoryview) -> None: ...
    def write_output(self, index: int, number: int, data: memoryview) -> None: ...
    def send(self, place: int, data: memoryview) -> None: ...
    def receive(self, place: int, into: memoryview) -> bool:
        """False if the message has not come yet."""

    def report(self, done: int, seconds_stalled: float) -> None: ...


class OpenFiles:
    """The home of one worker, in a process that holds the job's descriptors."""

    def __init__(self, job: Job, number: int) -> None:
        self._job, self._number = job, number
        self._header = job.contents.header
        self._parameters = parameters = self._header.ckks.parameters
        self._ring = Ring(parameters.ring_degree, parameters.primes)

    def read_plan(self, offset: int, size: int) -> bytes:
        if offset >> 62 or len(data := os.pread(self._job.plan, size, offset)) != size:
            raise damaged("a read came back short")
        return data

    def read_key(self, name: str) -> bytes:
        return files.read_part(self._job.key, self._job.key_name, self._job.key_parts.get(name))

    def read_plain(self, index: int, first: int, stride: int, count: int) -> Reals:
        if index >= len(self._job.plain_inputs) or not count:
            raise damaged("an instruction names an input that is not declared")
        return self._job.plain_inputs[index].read(first, stride, count)

    def read_input(self, index: int, number: int, into: memoryview) -> None:
        array, value = self._locate(self._job.inputs, index, number, into)
        array.read_into(value, number, self._ring)

    def write_output(self, index: int, number: int, data: memoryview) -> None:
        array, value = self._locate(self._job.outputs, index, number, data)
        array.write(value, number, self._ring)

    def _locate(
        self, arrays: list[Ciphertexts], index: int, number: int, data: memoryview
    ) -> tuple[Ciphertexts, Value]:
        if index >= len(arrays) or number >= arrays[index].count:
            raise damaged("an instruction names an input or output that is not declared")
        if data.nbytes != arrays[index].size:
            raise damaged("an input or output has the wrong size")
        return arrays[index], Value(data, 2, data.nbytes // self._parameters.size_of(2, 1))

    def _start_of(self, place: int, message: memoryview) -> int:
        """On the board. The byte after a message says that it is whole."""
        if place + message.nbytes >= self._header.ckks.message_bytes:
            raise damaged("a message lies outside the space for them")
        return len(self._header.workers) * STATUS.size + place

    def send(self, place: int, data: memoryview) -> None:
        start = self._start_of(place, data)
        files.write_at(self._job.board, start, data)
        files.write_at(self._job.board, start + data.nbytes, _SENT)

    def receive(self, place: int, into: memoryview) -> bool:
        start = self._start_of(place, into)
        if has_come := os.pread(self._job.board, 1, start + into.nbytes) == _SENT:
            os.preadv(self._job.board, [into], start)
        return has_come

    def report(self, done: int, seconds_stalled: float) -> None:
        status = STATUS.pack(done, seconds_stalled)
        files.write_at(self._job.board, self._number * STATUS.size, status)
