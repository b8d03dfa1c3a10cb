"""Write steps as bytecode: give each value a place from its first use to its last."""

import struct
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from hushkit.mage.ckks.language.nodes import Node, Nodes
from hushkit.mage.ckks.language.ordering import steps_of
from hushkit.mage.ckks.packing import ENCODING
from hushkit.mage.formats.ckks_interface import Parameters
from hushkit.mage.planner.bytecode import Bytecode, Operand
from hushkit.native.ckks.machine import Op
from hushkit.native.paging.instructions import CELL_BYTES, READS, WRITES, Directive

_MARK_BYTES = 8
"""After each message, for the byte that says it is whole."""


class _Worker:
    def __init__(
        self, number: int, nodes: Nodes, bytecode: Bytecode, parameters: Parameters
    ) -> None:
        self._number, self._nodes = number, nodes
        self._bytecode, self._parameters = bytecode, parameters
        self._uses_of_others: Counter[Node] = Counter()
        self._addresses: dict[Node, int] = {}
        self._top = len(parameters.primes)
        self._scales = [
            Fraction(parameters.scale(stage // 2)) ** (1 + stage % 2)
            for stage in range(2 * parameters.depth + 1)
        ]
        bytecode.placement.slot_size = lambda cells: cells

    def uses_left(self, node: Node) -> Any:
        """The counts that hold this worker's for `node`; a node's own worker has the column."""
        is_own = self._nodes.worker[node] == self._number
        return self._nodes.uses_left if is_own else self._uses_of_others

    def _limbs(self, node: Node) -> int:
        stage: int = self._nodes.stage[node]
        return self._top - stage // 2

    def size_of(self, node: Node) -> int:
        return self._parameters.size_of(self._nodes.polynomials[node], self._limbs(node))

    def _operand(self, node: Node, access: int) -> Operand:
        polynomials = self._nodes.polynomials[node]
        return Operand(self._addresses[node], self._limbs(node), polynomials, 0, access)

    def _allocate(self, node: Node) -> Operand:
        self._addresses[node] = self._bytecode.placement.allocate(self.size_of(node) // CELL_BYTES)
        return self._operand(node, WRITES)

    def holds(self, node: Node) -> bool:
        return node in self._addresses

    def load(self, node: Node) -> None:
        n, literal = self._nodes, b""
        if n.op[node] != Op.INPUT:
            scale = float(self._scales[n.stage[node]])
            literal = ENCODING.pack(scale, n.period[node]) + n.literal(node)
        operands = [self._allocate(node)]
        self._bytecode.emit(n.op[node], self._limbs(node), operands, n.x[node], n.y[node], literal)

    def compute(self, node: Node, messages: dict[Node, int]) -> None:
        n = self._nodes
        op, sources = n.op[node], n.operands(node)
        for source in sources:
            if self.holds(source):
                continue
            if n.first[source]:
                limbs, place = self._limbs(source), self._allocate(source)
                self._bytecode.emit(Directive.RECEIVE, limbs, [place], 0, messages[source])
            else:
                self.load(source)
        operands = [self._operand(each, READS) for each in sources]
        if self._can_overwrite_the_sum(node, sources):
            self._addresses[node] = self._addresses[sources[-1]]
            self._addresses[sources[-1]] = -1
            operands.insert(0, self._operand(node, WRITES))
        elif op != Op.OUTPUT:
            operands.insert(0, self._allocate(node))
        x, literal = n.x[node] or n.minus[node], self._residues(node) if op == Op.SCALE else b""
        self._bytecode.emit(op, self._limbs(node), operands, x, n.y[node], literal)
        for source in sources:
            self.uses_left(source)[source] -= 1
            self.drop_if_unused(source)

    def _can_overwrite_the_sum(self, node: Node, sources: tuple[Node, ...]) -> bool:
        """Never an input's place: that would keep a whole page of dead inputs alive."""
        n, last = self._nodes, sources[-1]
        return bool(
            (n.op[node], len(sources)) in ((Op.ADD, 2), (Op.MULTIPLY, 3))
            and n.first[last]
            and n.polynomials[last] == n.polynomials[node]
            and self.uses_left(last)[last] == 1
        )

    def _residues(self, node: Node) -> bytes:
        n = self._nodes
        ratio = self._scales[n.stage[node]] / self._scales[n.stage[n.first[node]]]
        factor, limbs = round(Fraction(n.factor[node]) * ratio), self._limbs(node)
        return struct.pack(f"<{limbs}Q", *(factor % p for p in self._parameters.primes[:limbs]))

    def send(self, node: Node, offset: int) -> None:
        operands = [self._operand(node, READS)]
        self._bytecode.emit(Directive.SEND, self._limbs(node), operands, 0, offset)

    def drop_if_unused(self, node: Node) -> None:
        if not self.uses_left(node)[node]:
            self._uses_of_others.pop(node, 0)
            self._bytecode.placement.release([self._addresses.pop(node)])


def emit(nodes: Nodes, parameters: Parameters, bytecodes: Sequence[Bytecode]) -> int:
    """Return the bytes of all messages.

    A value is sent as soon as it is computed, and received when first needed. All workers follow
    the one order of the steps, and a send never waits, so they cannot deadlock.
    """
    workers = [_Worker(k, nodes, bytecode, parameters) for k, bytecode in enumerate(bytecodes)]
    for node in steps_of(nodes):
        number = nodes.worker[node]
        for source in nodes.operands(node):
            workers[number].uses_left(source)[source] += 1
            if nodes.worker[source] != number:
                nodes.travels[source] = True
    messages: dict[Node, int] = {}
    message_bytes = 0
    for node in steps_of(nodes):
        if not nodes.first[node]:
            for worker in workers:
                if worker.uses_left(node)[node] and not worker.holds(node):
                    worker.load(node)
            continue
        worker = workers[nodes.worker[node]]
        worker.compute(node, messages)
        if nodes.travels[node]:
            messages[node] = message_bytes
            worker.send(node, message_bytes)
            message_bytes += worker.size_of(node) + _MARK_BYTES
            worker.drop_if_unused(node)
    return message_bytes
