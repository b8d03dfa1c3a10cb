"""The nodes of a graph as columns of numbers. A large table lies on disk, not in memory."""

import mmap
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from hushkit.mage.files.scratch import ScratchFile

Node = int
"""A row. Row 0 stands for no node, and every field starts as 0."""

_FIRST_ROWS = 1 << 10
_ROWS_IN_MEMORY = 1 << 15


class Column:
    """Declares a field by its `struct` code. On a table, the name gives an array of them."""

    def __init__(self, code: str) -> None:
        self.code = code


def _column(code: str) -> Any:
    return Column(code)


class Nodes:
    """Adding a row or scanning can replace the columns, so never keep one in a variable.

    An ADD is ±its first operand, and a MULTIPLY ±the product of its first two; either adds a
    further operand if it has one.
    """

    op, minus, polynomials = _column("B"), _column("?"), _column("B")
    first, second, third = _column("I"), _column("I"), _column("I")
    stage, time, held = _column("I"), _column("I"), _column("?")
    bound, error = _column("d"), _column("d")
    from_plain_input = _column("?")
    # Those of the instruction, and the factor of a SCALE.
    x, y, factor = _column("I"), _column("Q"), _column("d")
    # A plaintext's period, and where the rest of its literal lies.
    period, literal_at, literal_size = _column("I"), _column("Q"), _column("I")
    # The list of what was made from a node alone, so that each is made only once.
    derived, next_derived = _column("I"), _column("I")
    # Filled in after tracing.
    uses, span_start, span_end = _column("I"), _column("d"), _column("d")
    worker, follower, placed, next_step = _column("B"), _column("I"), _column("?"), _column("I")
    uses_left, travels = _column("I"), _column("?")

    def __init__(self) -> None:
        self.count = 1
        self._rows = self._visits = 0
        self._codes = {name: c.code for name, c in vars(Nodes).items() if isinstance(c, Column)}
        self._files: dict[str, ScratchFile] = {}
        self._literals: ScratchFile | None = None
        self._grow()

    def _grow(self) -> None:
        more = min(self._rows, _ROWS_IN_MEMORY) or _FIRST_ROWS
        for name, code in self._codes.items():
            # Zeros are written out, so that a full disk is an error now and not a signal later.
            content = bytes(more * struct.calcsize(code))
            if name not in self._files:
                content = bytes(vars(self).get(name, b"")) + content
                if self._rows < _ROWS_IN_MEMORY:
                    setattr(self, name, memoryview(bytearray(content)).cast(code))  # type: ignore[call-overload]
                    continue
                self._files[name] = ScratchFile()
            self._files[name].append(content)
        self._rows += more
        self._map_afresh()

    def _map_afresh(self) -> None:
        """The pages that were touched leave this process with the old mappings."""
        for name, file in self._files.items():
            mapped = memoryview(mmap.mmap(file.descriptor, file.size))
            setattr(self, name, mapped.cast(self._codes[name]))  # type: ignore[call-overload]

    def add(self, op: int, operands: tuple[Node, ...], stage: int, polynomials: int) -> Node:
        node = self.count
        if node == self._rows:
            self._grow()
        self.count += 1
        self.op[node], self.stage[node], self.polynomials[node] = op, stage, polynomials
        self.set_operands(node, operands)
        return node

    def operands(self, node: Node) -> tuple[Node, ...]:
        first, second, third = self.first[node], self.second[node], self.third[node]
        if second:
            return (first, second, third) if third else (first, second)
        return (first,) if first else ()

    def set_operands(self, node: Node, operands: tuple[Node, ...]) -> None:
        self.first[node], self.second[node], self.third[node] = (*operands, 0, 0, 0)[:3]

    def set_literal(self, node: Node, literal: bytes) -> None:
        self._literals = self._literals or ScratchFile()
        self.literal_at[node], self.literal_size[node] = self._literals.size, len(literal)
        self._literals.append(literal)

    def literal(self, node: Node) -> bytes:
        assert self._literals
        return self._literals.read(self.literal_at[node], self.literal_size[node])

    def visit(self) -> None:
        """Call this for each node of a long pass, or the whole table ends up resident."""
        self._visits += 1
        if not self._visits % _ROWS_IN_MEMORY:
            self._map_afresh()

    def scan(self, nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            self.visit()
            yield node

    def backwards(self) -> Iterator[Node]:
        """Each before its operands."""
        return self.scan(range(self.count - 1, 0, -1))
