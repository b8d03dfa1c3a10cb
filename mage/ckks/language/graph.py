"""A program as operations on single ciphertexts, with levels, scales, bounds and noise tracked.

A value's stage is twice its depth, plus one if it is a product that awaits rescaling. All values
of a stage have the same level and exactly the same scale. Products stay in their odd stage, and
unrelinearised, until something needs otherwise, so a sum of products pays for both only once.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from hushkit.common.errors import UsageError
from hushkit.mage.ckks.language.parameters import Noise
from hushkit.mage.ckks.packing import Reals
from hushkit.native.ckks.machine import Op

MAX_OPERATIONS = 1 << 24
_OWN_ROTATION_KEYS = 8
_HUGE = 1e150

Span = tuple[float, float]


class Node:
    """An ADD is ±its first operand, and a MULTIPLY ±the product of its first two; either adds a
    further operand if it has one. The fields from `uses` on are filled in by `ordering`."""

    __slots__ = (
        *("op", "operands", "stage", "polynomials", "bound", "error", "detail", "minus", "time"),
        *("uses", "span", "worker", "follower", "placed"),
    )

    def __init__(
        self,
        op: Op,
        operands: tuple["Node", ...],
        stage: int,
        polynomials: int,
        bound: float = 0.0,
        error: float = 0.0,
        detail: Any = None,
    ) -> None:
        self.op, self.operands, self.stage, self.polynomials = op, operands, stage, polynomials
        self.bound, self.error, self.detail = min(bound, _HUGE), min(error, _HUGE), detail
        self.minus = self.placed = False
        self.time: int | None = None
        self.uses = self.worker = 0
        self.span: Span | None = None
        self.follower: Node | None = None


class Plaintext(NamedTuple):
    """Not yet encoded, since its scale depends on what it meets."""

    op: Op
    period: int
    source: Hashable
    """A constant's bytes, or a plain input's number, first element, stride and count."""
    bound: float


def constant(values: Reals, period: int) -> Plaintext:
    return Plaintext(Op.CONSTANT, period, values.tobytes(), float(abs(values).max()))


def check_count(operations: int) -> None:
    if operations > MAX_OPERATIONS:
        raise UsageError(f"a CKKS program has at most {MAX_OPERATIONS:,} operations on ciphertexts")


class Graph:
    def __init__(self, ring_degree: int, scale_bits: int) -> None:
        self.slots = ring_degree // 2
        self.noise = Noise(ring_degree, scale_bits)
        self.nodes: list[Node] = []
        """Each after its operands."""
        self.roots: list[tuple[int, Node]] = []
        """What must be computed at a given time; all else waits until it is needed."""
        self.held: set[Node] = set()
        self.held_plain_inputs: dict[int, int] = {}
        self.outputs: list[list[Node]] = []
        self._clock = 0
        self._known: dict[Hashable, Node] = {}
        self._own_keys: set[int] = set()

    def now(self) -> int:
        self._clock += 1
        return self._clock

    def _new(self, node: Node) -> Node:
        self.nodes.append(node)
        check_count(len(self.nodes))
        return node

    def _unary(self, op: Op, a: Node, stage: int, noise: float, detail: Any = None) -> Node:
        key = op, a, detail
        if key not in self._known:
            self._known[key] = self._new(Node(op, (a,), stage, 2, a.bound, a.error + noise, detail))
        return self._known[key]

    def input(self, index: int, number: int, bound: float) -> Node:
        error = self.noise.encryption + self.noise.floats * bound
        return self._new(Node(Op.INPUT, (), 0, 2, bound, error, (index, number)))

    def output(self, index: int, values: Sequence[Node]) -> list[Node]:
        stage = max(each.stage + each.stage % 2 for each in values)
        time, made = self.now(), []
        for number, value in enumerate(values):
            a = self._at_stage(value, stage)
            error = a.error + self.noise.floats * a.bound
            made.append(self._new(Node(Op.OUTPUT, (a,), stage, 2, a.bound, error, (index, number))))
            self.roots.append((time, made[-1]))
        self.outputs.append(made)
        return made

    def hold(self, a: Node, time: int) -> None:
        self.held.add(a)
        self.roots.append((time, a))

    def _relinearized(self, a: Node) -> Node:
        if a.polynomials == 2:
            return a
        return self._unary(Op.RELINEARIZE, a, a.stage, self.noise.key_switch(a.stage))

    def _rescaled(self, a: Node) -> Node:
        if a.stage % 2 == 0:
            return a
        noise = self.noise.rescaling + self.noise.floats * a.bound
        return self._unary(Op.RESCALE, self._relinearized(a), a.stage + 1, noise)

    def _at_stage(self, a: Node, stage: int) -> Node:
        """Multiplying by a 1 of the right scale, and dropping limbs, reaches any later stage."""
        if a.stage < stage:
            a = self._rescaled(a)
        if a.stage == stage:
            return a
        if stage % 2 == 0:
            return self._rescaled(self._at_stage(a, stage - 1))
        return self._unary(Op.SCALE, a, stage, self.noise.number * a.bound, (1.0, stage))

    def _encoded(self, plain: Plaintext, stage: int) -> Node:
        if (plain, stage) not in self._known:
            error = self.noise.encoding + self.noise.floats * plain.bound
            node = self._new(Node(plain.op, (), stage, 1, plain.bound, error, plain))
            self._known[plain, stage] = node
            if isinstance(plain.source, tuple) and plain.source[0] in self.held_plain_inputs:
                self.hold(node, self.held_plain_inputs[plain.source[0]])
        return self._known[plain, stage]

    def add(self, a: Node, b: Node | Plaintext, minus: bool = False, timed: bool = False) -> Node:
        if isinstance(b, Plaintext):
            b = self._encoded(b, a.stage)
        stage = max(a.stage, b.stage)
        a, b = self._at_stage(a, stage), self._at_stage(b, stage)
        polynomials = max(a.polynomials, b.polynomials)
        node = Node(Op.ADD, (b, a), stage, polynomials, a.bound + b.bound, a.error + b.error)
        node.minus, node.time = minus, self.now() if timed else None
        return self._new(node)

    def total(self, terms: Sequence[Node]) -> Node:
        """Add stage by stage, so that the products of each are relinearised together."""
        result, *rest = sorted(terms, key=lambda term: term.stage)
        for term in rest:
            result = self.add(result, term)
        return result

    def negative(self, a: Node) -> Node:
        node = Node(Op.ADD, (a,), a.stage, a.polynomials, a.bound, a.error)
        node.minus = True
        return self._new(node)

    def multiply(self, a: Node, b: Node | Plaintext | float) -> Node:
        if isinstance(b, float):
            return self._times_number(a, b)
        a = self._rescaled(a)
        b = self._encoded(b, a.stage) if isinstance(b, Plaintext) else self._rescaled(b)
        stage = max(a.stage, b.stage)
        a, b = self._at_stage(a, stage), self._at_stage(b, stage)
        error = a.bound * b.error + b.bound * a.error + a.error * b.error
        return self._new(
            Node(Op.MULTIPLY, (a, b), stage + 1, b.polynomials + 1, a.bound * b.bound, error)
        )

    def _times_number(self, a: Node, number: float) -> Node:
        if abs(number) == 1:
            return a if number > 0 else self.negative(a)
        stage, noise = a.stage, 0.0
        if not number.is_integer():
            a = self._rescaled(a)
            stage, noise = a.stage + 1, self.noise.number * (a.bound + a.error)
        bound, error = abs(number) * a.bound, abs(number) * a.error + noise
        return self._new(Node(Op.SCALE, (a,), stage, a.polynomials, bound, error, (number, stage)))

    def rotate(self, a: Node, step: int) -> Node:
        """Leftwards. Keys are large, so after the first few steps, powers of two make the rest."""
        steps = [step]
        if step not in self._own_keys and len(self._own_keys) >= _OWN_ROTATION_KEYS:
            steps = [1 << bit for bit in range(step.bit_length()) if step >> bit & 1]
        for each in filter(None, steps):
            if each.bit_count() > 1:
                self._own_keys.add(each)
            a = self._relinearized(a)
            a = self._unary(Op.ROTATE, a, a.stage, self.noise.key_switch(a.stage), each)
        return a
