"""One worker: run its section of a plan, serving the instructions that need SEAL or a file.

Several workers are processes, since SEAL's binding holds the interpreter's lock.
"""

import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hushkit.common.errors import Error
from hushkit.mage.ckks import files
from hushkit.mage.ckks.flooding import integer_noise
from hushkit.mage.ckks.packing import ENCODING, STRETCH
from hushkit.mage.ckks.scheme import Scheme
from hushkit.mage.ckks.server.home import Home, Job, OpenFiles
from hushkit.mage.formats.plan_file import damaged, read_section
from hushkit.mage.runtime.swap import open_frames
from hushkit.native.ckks import machine
from hushkit.native.ckks.machine import HostCall, InvalidInstructionError, Op, Value
from hushkit.native.paging.instructions import Directive

_STATUS_SECONDS = 0.2
_POLL_SECONDS = 0.001


class Worker:
    def __init__(self, job: Job, number: int, home: Home | None = None) -> None:
        self._job, self._number = job, number
        self._home = home or OpenFiles(job, number)
        self._header = job.contents.header
        interface = self._header.ckks
        self._parameters = interface.parameters
        self._scheme = scheme = Scheme(interface.parameters)
        self._evaluator = scheme.seal.Evaluator(scheme.context)
        self._relinearization = None
        if interface.relinearizations:
            self._relinearization = self._key("relinearization", scheme.context.from_relin_str)
        if interface.hides_plain_inputs:
            public = self._key("public", scheme.context.from_public_str)
            self._encryptor = scheme.seal.Encryptor(scheme.context, public)
        self._rotations = {
            step: self._key(files.rotation_part(step), scheme.context.from_galois_str)
            for step in interface.rotation_steps
        }

    def _handlers(self) -> dict[int, Callable[[HostCall], None]]:
        """Kept on the worker, they would form a cycle, and its keys would outlive the run."""
        return {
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
        try:
            return load(self._home.read_key(name))
        except (RuntimeError, ValueError, MemoryError):
            raise files.damaged(self._job.key_name, "SEAL refuses a key") from None

    def run(self, tick: Callable[[], None] | None = None) -> None:
        job, header, done, next_status = self._job, self._header, 0, 0.0
        folder = Path(job.swap_folder) if job.swap_folder else None
        handlers = self._handlers()
        with open_frames(header.workers[self._number], header.page_size, folder) as swap:

            def report(count: int) -> None:
                self._home.report(count, swap.seconds_stalled)
                if tick:
                    tick()

            try:
                for code, literals in read_section(
                    self._home.read_plan, job.contents.section_starts[self._number]
                ):
                    for call in machine.run(self._scheme.ring, swap, code, literals):
                        handlers[call.opcode](call)
                        if time.monotonic() > next_status:
                            report(done + call.position)
                            next_status = time.monotonic() + _STATUS_SECONDS
                    done += len(code)
                    report(done)
            except InvalidInstructionError:
                raise damaged("an instruction is invalid, or reaches outside its memory") from None
            last_descriptor = os.dup(swap.file)
        # Freeing the swap file's blocks takes a tenth of a second a GiB, and results need not wait.
        threading.Thread(target=os.close, args=[last_descriptor], daemon=True).start()

    def _input(self, call: HostCall) -> None:
        self._home.read_input(call.x, call.y, _whole_ciphertext(call.operands[0]))

    def _output(self, call: HostCall) -> None:
        data, limbs = _whole_ciphertext(call.operands[0]), call.operands[0].limbs
        kept = self._parameters.size_of(1, min(len(self._parameters.base), limbs))
        joined = b"".join([data[:kept], data[data.nbytes // 2 :][:kept]])
        result, outputs = memoryview(joined), self._header.ckks.outputs
        if call.x < len(outputs) and (flood := outputs[call.x].flood):
            deviation = flood * self._parameters.scale(outputs[call.x].depth)
            result = self._flooded(
                Value(result, 2, min(len(self._parameters.base), limbs)), deviation
            )
        self._home.write_output(call.x, call.y, result)

    def _flooded(self, result: Value, deviation: float) -> memoryview:
        """Add a fresh encryption of zero, with noise that drowns the result's own."""
        scheme, degree = self._scheme, self._parameters.ring_degree
        try:
            ciphertext, zero = scheme.to_seal(result, 1.0), self._encryptor.encrypt_zero()
            self._evaluator.mod_switch_to_inplace(zero, ciphertext.parms_id())
            self._evaluator.transform_from_ntt_inplace(zero)
            limbs = np.frombuffer(scheme.from_seal(zero).data, np.uint64).reshape(-1, degree).copy()
            noise = integer_noise(deviation, degree, os.urandom(16))
            for limb, prime in zip(limbs, self._parameters.base, strict=False):
                limb[:] = (limb + (noise % prime).astype(np.uint64)) % np.uint64(prime)
            noisy = scheme.to_seal(result._replace(data=limbs.data.cast("B")), 1.0, is_ntt=False)
            self._evaluator.transform_to_ntt_inplace(noisy)
            self._evaluator.add_inplace(noisy, ciphertext)
        except (RuntimeError, ValueError, OverflowError):
            raise InvalidInstructionError from None
        return scheme.from_seal(noisy).data

    def _encode(self, call: HostCall) -> None:
        out, rest, slots = call.operands[0], call.literal[ENCODING.size :], self._parameters.slots
        try:
            scale, period = ENCODING.unpack_from(call.literal)
            if call.opcode == Op.CONSTANT:
                values = np.frombuffer(rest, "<f8")
            else:
                stride, count = STRETCH.unpack(rest)
                values = self._home.read_plain(call.x, call.y, stride, min(count, slots))
            if out.polynomials != 1 or not 0 < len(values) <= period or slots % period:
                raise InvalidInstructionError
            self._scheme.encode_into(out, values, period, scale)
        except (struct.error, ValueError, RuntimeError):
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

    def _send(self, call: HostCall) -> None:
        self._home.send(call.y, call.operands[0].data)

    def _receive(self, call: HostCall) -> None:
        if len(self._header.workers) == 1:
            raise InvalidInstructionError
        while not self._home.receive(call.y, call.operands[0].data):
            time.sleep(_POLL_SECONDS)


def _whole_ciphertext(value: Value) -> memoryview:
    if value.polynomials != 2:
        raise damaged("an input or output has the wrong size")
    return value.data


def main() -> None:
    """A worker's process. It is given the descriptor of its job, and its number."""
    descriptor, number = map(int, sys.argv[1:])
    job = msgspec.json.decode(os.pread(descriptor, os.fstat(descriptor).st_size, 0), type=Job)
    try:
        Worker(job, number).run()
    except (Error, OSError) as error:
        sys.exit(str(error))
