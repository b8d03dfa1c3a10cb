"""Write steps as bytecode: give each value a place from its first use to its last."""

import struct
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from hushkit.mage.ckks.language.graph import Node
from hushkit.mage.ckks.packing import ENCODING, STRETCH
from hushkit.mage.formats.ckks_interface import Parameters
from hushkit.mage.planner.bytecode import Bytecode, Operand
from hushkit.native.ckks.machine import Op
from hushkit.native.paging.instructions import CELL_BYTES, READS, WRITES, Directive

_MARK_BYTES = 8
"""After each message, for the byte that says it is whole."""


class _Worker:
    def __init__(self, bytecode: Bytecode, parameters: Parameters) -> None:
        self.uses_left: Counter[Node] = Counter()
        self._bytecode, self._parameters = bytecode, parameters
        self._addresses: dict[Node, int] = {}
        self._top = len(parameters.primes)
        self._scales = [
            Fraction(parameters.scale(stage // 2)) ** (1 + stage % 2)
            for stage in range(2 * parameters.depth + 1)
        ]
        bytecode.placement.slot_size = lambda cells: cells

    def _limbs(self, node: Node) -> int:
        return self._top - node.stage // 2

    def size_of(self, node: Node) -> int:
        return self._parameters.size_of(node.polynomials, self._limbs(node))

    def _operand(self, node: Node, access: int) -> Operand:
        return Operand(self._addresses[node], self._limbs(node), node.polynomials, 0, access)

    def _allocate(self, node: Node) -> Operand:
        self._addresses[node] = self._bytecode.placement.allocate(self.size_of(node) // CELL_BYTES)
        return self._operand(node, WRITES)

    def holds(self, node: Node) -> bool:
        return node in self._addresses

    def load(self, node: Node) -> None:
        x, y, literal = 0, 0, b""
        if node.op is Op.INPUT:
            x, y = node.detail
        else:
            plain = node.detail
            literal = ENCODING.pack(float(self._scales[node.stage]), plain.period)
            if node.op is Op.CONSTANT:
                literal += plain.source
            else:
                x, y, stride, count = plain.source
                literal += STRETCH.pack(stride, count)
        self._bytecode.emit(node.op, self._limbs(node), [self._allocate(node)], x, y, literal)

    def compute(self, node: Node, messages: dict[Node, int]) -> None:
        for operand in node.operands:
            if self.holds(operand):
                continue
            if operand.operands:
                limbs, place = self._limbs(operand), self._allocate(operand)
                self._bytecode.emit(Directive.RECEIVE, limbs, [place], 0, messages[operand])
            else:
                self.load(operand)
        operands = [self._operand(each, READS) for each in node.operands]
        x, y, literal = int(node.minus), 0, b""
        if node.op is Op.OUTPUT:
            x, y = node.detail
        elif self._can_overwrite_the_sum(node):
            self._addresses[node] = self._addresses[node.operands[-1]]
            self._addresses[node.operands[-1]] = -1
            operands.insert(0, self._operand(node, WRITES))
        else:
            operands.insert(0, self._allocate(node))
        if node.op is Op.ROTATE:
            x = node.detail
        elif node.op is Op.SCALE:
            literal = self._residues(node)
        self._bytecode.emit(node.op, self._limbs(node), operands, x, y, literal)
        for operand in node.operands:
            self.uses_left[operand] -= 1
            self.drop_if_unused(operand)

    def _can_overwrite_the_sum(self, node: Node) -> bool:
        """Never an input's place: that would keep a whole page of dead inputs alive."""
        last = node.operands[-1]
        return (
            (node.op, len(node.operands)) in ((Op.ADD, 2), (Op.MULTIPLY, 3))
            and bool(last.operands)
            and last.polynomials == node.polynomials
            and self.uses_left[last] == 1
        )

    def _residues(self, node: Node) -> bytes:
        ratio = self._scales[node.stage] / self._scales[node.operands[0].stage]
        factor, limbs = round(Fraction(node.detail[0]) * ratio), self._limbs(node)
        return struct.pack(f"<{limbs}Q", *(factor % p for p in self._parameters.primes[:limbs]))

    def send(self, node: Node, offset: int) -> None:
        operands = [self._operand(node, READS)]
        self._bytecode.emit(Directive.SEND, self._limbs(node), operands, 0, offset)

    def drop_if_unused(self, node: Node) -> None:
        if not self.uses_left[node]:
            del self.uses_left[node]
            self._bytecode.placement.release([self._addresses.pop(node)])


def emit(steps: Sequence[Node], parameters: Parameters, bytecodes: Sequence[Bytecode]) -> int:
    """Return the bytes of all messages.

    A value is sent as soon as it is computed, and received when first needed. All workers follow
    the one order of `steps`, and a send never waits, so they cannot deadlock.
    """
    workers = [_Worker(bytecode, parameters) for bytecode in bytecodes]
    travelling: set[Node] = set()
    for node in steps:
        workers[node.worker].uses_left.update(node.operands)
        travelling.update(each for each in node.operands if each.worker != node.worker)
    messages: dict[Node, int] = {}
    message_bytes = 0
    for node in steps:
        if not node.operands:
            for worker in workers:
                if node in worker.uses_left and not worker.holds(node):
                    worker.load(node)
            continue
        worker = workers[node.worker]
        worker.compute(node, messages)
        if node in travelling:
            messages[node] = message_bytes
            worker.send(node, message_bytes)
            message_bytes += worker.size_of(node) + _MARK_BYTES
            worker.drop_if_unused(node)
    return message_bytes
