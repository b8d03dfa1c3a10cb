"""A merge that remembers its swaps, so that results can be sent back to where their rows were.

That takes one gate for each swap and bit, where sorting them back would take far more than the
merge itself.
"""

from array import array

from hushkit.mage.dsl import views
from hushkit.mage.dsl.arrays import SecretArray
from hushkit.mage.dsl.functions import concatenate
from hushkit.mage.dsl.networks import Network, Step
from hushkit.mage.dsl.sorting import Sorter, key_planes, working_copy
from hushkit.mage.dsl.storage import lanes_for
from hushkit.mage.dsl.tracing import current
from hushkit.mage.planner.bytecode import Operand
from hushkit.native.engine.opcodes import Op
from hushkit.native.paging.instructions import READS, WRITES

_LOGGED = 5


class UndoableMerge(Sorter):
    """Of two sorted lists, on one worker."""

    def __init__(self, a: SecretArray, b: SecretArray) -> None:
        rows = concatenate([a[::-1], b])
        lanes, key = lanes_for(rows.dtype.bits), key_planes(rows.dtype, None, False)
        super().__init__(rows, [range(rows.size)], 0, lanes, key)
        self._split = len(a)
        self._log = array("q")
        self.result = self.ordered(Network(rows.size, lanes).merging())

    def _swap_bits(self, step: Step, pairs: int) -> list[Operand]:
        address = current().bytecode.placement.allocate(pairs)
        self._log.extend([*step, pairs, address])
        return [Operand(address, pairs, 1, 0, WRITES)]

    def undo(self, values: SecretArray) -> tuple[SecretArray, SecretArray]:
        """Take a value for each row of the result, and return those for `a` and for `b`."""
        tracer, values = current(), values.persist()
        self.result.persist()
        rows = working_copy(values, self._lanes)
        rows.compute(0, rows.size)
        for end in range(len(self._log), 0, -_LOGGED):
            *tiles, mask, pairs, address = self._log[end - _LOGGED : end]
            low, high = (rows.operand(tile * self._lanes, access=READS | WRITES) for tile in tiles)
            operands = [low, high, Operand(address, pairs, 1, 0, READS)]
            tracer.bytecode.emit(Op.EXCHANGE, low.stride, operands, mask, high.stride)
            tracer.totals.and_gates += pairs * rows.width
        restored = views.whole(rows, values.shape, getattr(values.dtype, "signed", False))
        both = SecretArray(restored, values.dtype)
        return both[: self._split][::-1], both[self._split :]
