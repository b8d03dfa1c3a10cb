"""A program as operations on single ciphertexts, with levels, scales, bounds and noise tracked.

A value's stage is twice its depth, plus one if it is a product that awaits rescaling. All values
of a stage have the same level and exactly the same scale. Products stay in their odd stage, and
unrelinearised, until something needs otherwise, so a sum of products pays for both only once.
"""

import hashlib
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hushkit.common.errors import UsageError
from hushkit.mage.ckks.language.nodes import Node, Nodes
from hushkit.mage.ckks.language.parameters import Noise
from hushkit.mage.ckks.packing import Reals
from hushkit.native.ckks.machine import Op

MAX_OPERATIONS = 1 << 24
_OWN_ROTATION_KEYS = 8
_REMEMBERED_PLAINTEXTS = 1 << 15
_HUGE = 1e150


class Plaintext(NamedTuple):
    """Not yet encoded, since its scale depends on what it meets."""

    op: Op
    period: int
    literal: bytes
    """A constant's values, or the stretch of a plain input."""
    bound: float
    input: int = 0
    first: int = 0


def constant(values: Reals, period: int) -> Plaintext:
    return Plaintext(Op.CONSTANT, period, values.tobytes(), float(abs(values).max()))


def check_count(operations: int) -> None:
    if operations > MAX_OPERATIONS:
        raise UsageError(f"a CKKS program has at most {MAX_OPERATIONS:,} operations on ciphertexts")


class Graph:
    def __init__(self, ring_degree: int, scale_bits: int, precise: bool = False) -> None:
        self._precise = precise
        self.slots = ring_degree // 2
        self.noise = Noise(ring_degree, scale_bits, precise)
        self.nodes = Nodes()
        """Each after its operands."""
        self.roots, self.root_times = array("I"), array("I")
        """What must be computed at a given time; all else waits until it is needed."""
        self.held_plain_inputs: dict[int, int] = {}
        self.outputs: list[Sequence[Node]] = []
        self._clock = 0
        self._held_plaintexts: dict[bytes, Node] = {}
        self._recent_plaintexts: dict[bytes, Node] = {}
        self._own_keys: set[int] = set()

    def now(self) -> int:
        self._clock += 1
        return self._clock

    def require(self, a: Node, time: int) -> None:
        self.roots.append(a)
        self.root_times.append(time)

    def hold(self, a: Node, time: int) -> None:
        self.nodes.held[a] = True
        self.require(a, time)

    def _new(
        self,
        op: Op,
        operands: tuple[Node, ...],
        stage: int,
        polynomials: int,
        bound: float,
        error: float,
    ) -> Node:
        node = self.nodes.add(op, operands, stage, polynomials)
        check_count(node)
        self.nodes.bound[node], self.nodes.error[node] = min(bound, _HUGE), min(error, _HUGE)
        derives = self.nodes.from_plain_input
        derives[node] = op is Op.PLAIN_INPUT or any(derives[each] for each in operands)
        return node

    def _unary(self, op: Op, a: Node, stage: int, noise: float, step: int = 0) -> Node:
        n = self.nodes
        node: Node = n.derived[a]
        while node and (n.op[node], n.stage[node], n.x[node]) != (op, stage, step):
            node = n.next_derived[node]
        if not node:
            node = self._new(op, (a,), stage, 2, n.bound[a], n.error[a] + noise)
            n.x[node], n.factor[node] = step, 1.0
            n.next_derived[node], n.derived[a] = n.derived[a], node
        return node

    def input(self, index: int, number: int, bound: float) -> Node:
        error = self.noise.encryption + self.noise.floats * bound
        node = self._new(Op.INPUT, (), 0, 2, bound, error)
        self.nodes.x[node], self.nodes.y[node] = index, number
        return node

    def output(self, index: int, values: Sequence[Node]) -> Sequence[Node]:
        n = self.nodes
        stage = max(n.stage[each] + n.stage[each] % 2 for each in n.scan(values))
        time, made = self.now(), array("I")
        for number, value in enumerate(values):
            a = self._at_stage(value, stage)
            error = n.error[a] + self.noise.floats * n.bound[a]
            made.append(node := self._new(Op.OUTPUT, (a,), stage, 2, n.bound[a], error))
            n.x[node], n.y[node] = index, number
            self.require(node, time)
        self.outputs.append(made)
        return made

    def _relinearized(self, a: Node) -> Node:
        if self.nodes.polynomials[a] == 2:
            return a
        stage = self.nodes.stage[a]
        return self._unary(Op.RELINEARIZE, a, stage, self.noise.key_switch(stage))

    def _rescaled(self, a: Node) -> Node:
        if (stage := self.nodes.stage[a]) % 2 == 0:
            return a
        noise = self.noise.rescaling + self.noise.floats * self.nodes.bound[a]
        return self._unary(Op.RESCALE, self._relinearized(a), stage + 1, noise)

    def _at_stage(self, a: Node, stage: int) -> Node:
        """Multiplying by a 1 of the right scale, and dropping limbs, reaches any later stage."""
        if self.nodes.stage[a] < stage:
            a = self._rescaled(a)
        if self.nodes.stage[a] == stage:
            return a
        if stage % 2 == 0:
            return self._rescaled(self._at_stage(a, stage - 1))
        return self._unary(Op.SCALE, a, stage, self.noise.number * self.nodes.bound[a])

    def _encoded(self, plain: Plaintext, stage: int) -> Node:
        """A plaintext that has been forgotten is encoded again, which costs only time."""
        is_held = plain.op is Op.PLAIN_INPUT and plain.input in self.held_plain_inputs
        known = self._held_plaintexts if is_held else self._recent_plaintexts
        key = hashlib.sha256(f"{stage, plain[:2], plain[4:]}".encode() + plain.literal).digest()
        if node := known.get(key):
            return node
        if len(self._recent_plaintexts) == _REMEMBERED_PLAINTEXTS:
            self._recent_plaintexts.clear()
        n, error = self.nodes, self.noise.encoding + self.noise.floats * plain.bound
        known[key] = node = self._new(plain.op, (), stage, 1, plain.bound, error)
        n.x[node], n.y[node], n.period[node] = plain.input, plain.first, plain.period
        n.set_literal(node, plain.literal)
        if is_held:
            self.hold(node, self.held_plain_inputs[plain.input])
        return node

    def add(self, a: Node, b: Node | Plaintext, minus: bool = False, timed: bool = False) -> Node:
        n = self.nodes
        if isinstance(b, Plaintext):
            b = self._encoded(b, n.stage[a])
        stage = max(n.stage[a], n.stage[b])
        a, b = self._at_stage(a, stage), self._at_stage(b, stage)
        polynomials = max(n.polynomials[a], n.polynomials[b])
        bound, error = n.bound[a] + n.bound[b], n.error[a] + n.error[b]
        node = self._new(Op.ADD, (b, a), stage, polynomials, bound, error)
        n.minus[node], n.time[node] = minus, self.now() if timed else 0
        return node

    def total(self, terms: Iterable[Node]) -> Node:
        """Add stage by stage, so that the products of each are relinearised together."""
        result, *rest = sorted(terms, key=lambda term: self.nodes.stage[term])
        for term in rest:
            result = self.add(result, term)
        return result

    def negative(self, a: Node) -> Node:
        n = self.nodes
        node = self._new(Op.ADD, (a,), n.stage[a], n.polynomials[a], n.bound[a], n.error[a])
        n.minus[node] = True
        return node

    def multiply(self, a: Node, b: Node | Plaintext) -> Node:
        n, a = self.nodes, self._rescaled(a)
        b = self._encoded(b, n.stage[a]) if isinstance(b, Plaintext) else self._rescaled(b)
        stage = max(n.stage[a], n.stage[b])
        a, b = self._at_stage(a, stage), self._at_stage(b, stage)
        error = n.bound[a] * n.error[b] + n.bound[b] * n.error[a] + n.error[a] * n.error[b]
        bound = n.bound[a] * n.bound[b]
        return self._new(Op.MULTIPLY, (a, b), stage + 1, n.polynomials[b] + 1, bound, error)

    def times_number(self, a: Node, number: float) -> Node:
        if abs(number) == 1:
            return a if number > 0 else self.negative(a)
        n = self.nodes
        stage, noise = n.stage[a], 0.0
        if not number.is_integer():
            a = self._rescaled(a)
            stage, noise = n.stage[a] + 1, self.noise.number * (n.bound[a] + n.error[a])
        bound, error = abs(number) * n.bound[a], abs(number) * n.error[a] + noise
        node = self._new(Op.SCALE, (a,), stage, n.polynomials[a], bound, error)
        n.factor[node] = number
        return node

    def rotate(self, a: Node, step: int) -> Node:
        """Leftwards. Keys are large, so after the first few steps, powers of two make the rest."""
        steps = [step]
        if step not in self._own_keys and len(self._own_keys) >= _OWN_ROTATION_KEYS:
            steps = [1 << bit for bit in range(step.bit_length()) if step >> bit & 1]
        for each in filter(None, steps):
            if each.bit_count() > 1:
                self._own_keys.add(each)
            a = self._relinearized(a)
            # At a product's scale, the noise of a rotation is as nothing.
            stage = self.nodes.stage[a] | self._precise
            a = self._unary(
                Op.ROTATE, self._at_stage(a, stage), stage, self.noise.key_switch(stage), each
            )
        return a
