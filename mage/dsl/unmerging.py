"""A merge that remembers its swaps, so that results can be sent back to where their rows were.

That takes one gate for each swap and bit, where sorting them back would take far more than the
merge itself.
"""

from array import array

from hushkit.mage.dsl import views
from hushkit.mage.dsl.arrays import SecretArray
from hushkit.mage.dsl.networks import Network, Step
from hushkit.mage.dsl.sharding import ShardedArray, even_shares, rows_of_joined, shard
from hushkit.mage.dsl.sorting import Sorter, key_planes, working_copy
from hushkit.mage.dsl.storage import Storage, lanes_for
from hushkit.mage.dsl.tracing import current
from hushkit.mage.dsl.workers import receive_tiles, send_tile
from hushkit.mage.planner.bytecode import Operand
from hushkit.native.engine.opcodes import Op
from hushkit.native.paging.instructions import READS, WRITES

_LOGGED = 5


class UndoableMerge(Sorter):
    """Of two sorted lists, across all workers. Each remembers the swaps of its own rows."""

    def __init__(self, a: SecretArray, b: SecretArray) -> None:
        tracer, length, lanes = current(), len(a) + len(b), lanes_for(a.dtype.bits)
        if tracer.workers > 1:
            lanes = min(lanes, 1 << max(1, length // tracer.workers).bit_length() - 1)
        self._shares = shares = even_shares(length, lanes)
        mine = rows_of_joined([shard(a[::-1]), shard(b)], shares)
        super().__init__(mine, shares, tracer.worker, lanes, key_planes(a.dtype, None, False))
        self._split = len(a)
        self._log = array("q")
        self.result = ShardedArray(self.ordered(Network(length, lanes).merging()), shares)

    def _swap_bits(self, step: Step, pairs: int) -> list[Operand]:
        address = current().bytecode.placement.allocate(pairs)
        self._log.extend([*step, pairs, address])
        return [Operand(address, pairs, 1, 0, WRITES)]

    def undo(self, values: SecretArray) -> tuple[ShardedArray, ShardedArray]:
        """Take a value for each of this worker's rows of the result; return `a`'s and `b`'s."""
        tracer, values = current(), values.persist()
        self.result._mine.persist()
        rows = working_copy(values, self._lanes)
        rows.compute(0, rows.size)
        for end in range(len(self._log), 0, -_LOGGED):
            *tiles, mask, pairs, address = self._log[end - _LOGGED : end]
            # A tile from another worker must outlive the instruction that uses it.
            borrowed: list[Storage] = []
            low, high = (self._tile(rows, tiles, side, borrowed) for side in (0, 1))
            operands = [low, high, Operand(address, pairs, 1, 0, READS)]
            tracer.bytecode.emit(Op.EXCHANGE, low.stride, operands, mask, high.stride)
            tracer.totals.and_gates += pairs * rows.width
        restored = views.whole(rows, values.shape, getattr(values.dtype, "signed", False))
        both = ShardedArray(SecretArray(restored, values.dtype), self._shares)
        return _part(both, 0, self._split)._reversed(), _part(both, self._split, self._length)

    def _tile(self, rows: Storage, tiles: list[int], side: int, borrowed: list[Storage]) -> Operand:
        """As in the merge, two workers that share a step both take it, on each other's tile."""
        first, other_first = (tiles[each] * self._lanes for each in (side, 1 - side))
        if first in self._shares[self._me]:
            return rows.operand(first - self._first, access=READS | WRITES)
        owner = next(worker for worker, share in enumerate(self._shares) if first in share)
        rows.tracer.messages.add(True, owner, f"tile {tiles[1 - side]}")
        rows.tracer.messages.add(False, owner, f"tile {tiles[side]}")
        send_tile(rows.operand(other_first - self._first, access=READS), owner)
        borrowed.append(receive_tiles(owner, min(self._lanes, self._length - first), rows.width))
        return borrowed[-1].operand(0, access=READS | WRITES)


def _part(array: ShardedArray, start: int, stop: int) -> ShardedArray:
    """Those rows, each on the worker that has it."""

    def place(row: int) -> int:
        return min(max(row, start), stop) - start

    shares = [range(place(share.start), place(share.stop)) for share in array._shares]
    first = array._shares[current().worker].start
    return ShardedArray(array._mine[max(0, start - first) : max(0, stop - first)], shares)


def with_neighbours(array: ShardedArray, before: int, after: int) -> tuple[SecretArray, slice]:
    """This worker's rows with up to so many on either side, and where its own lie among them."""
    wanted = [
        range(max(0, share.start - before), min(len(array), share.stop + after)) if share else share
        for share in array._shares
    ]
    me = current().worker
    skipped = array._shares[me].start - wanted[me].start
    return array._rows(wanted), slice(skipped, skipped + len(array._shares[me]))


def total(subtotal: SecretArray) -> SecretArray:
    """The sum of one number from each worker, on every worker."""
    if current().workers == 1:
        return subtotal
    return ShardedArray(subtotal.reshape(1), even_shares(current().workers)).gather().sum()
