"""The program of a match. Each side gives distinct hashes in order, so equal neighbours match."""

from collections.abc import Mapping

from hushkit import mage
from hushkit.mage import SecretArray, ShardedArray
from hushkit.mage.apps.match.terms import Reveal, Terms
from hushkit.mage.dsl.tracing import current
from hushkit.mage.dsl.unmerging import UndoableMerge, total, with_neighbours
from hushkit.mage.formats.types import Party

_SECURITY_BITS = 40
_WORD_BITS = 64
_AMOUNT = mage.record(high=mage.sint(_WORD_BITS), low=mage.uint(_WORD_BITS))


def hash_bits(rows_in_all: int) -> int:
    """Enough that no two of the hashes, dummies included, collide but with a chance under 2^-40."""
    pairs = rows_in_all * (rows_in_all - 1) // 2
    return max(_SECURITY_BITS + pairs.bit_length(), _WORD_BITS + 1)


def _amounts(party: Party, rows: int) -> SecretArray:
    halves = mage.input(f"{party}_amounts", party, _AMOUNT, rows)
    return halves["high"].astype(mage.sint(2 * _WORD_BITS)) << _WORD_BITS ^ halves["low"]


def _sum_of_own_rows(matched: ShardedArray, party: Party) -> SecretArray:
    rows = matched._shares[current().worker]
    return mage.where(matched._mine, _amounts(party, len(matched))[rows.start : rows.stop], 0).sum()


@mage.program
def match(terms: Mapping[Party, Terms]) -> None:
    reveal, learner = terms[Party.GARBLER].reveal, terms[Party.GARBLER].learner
    bits = hash_bits(sum(side.rows for side in terms.values()))
    key = mage.record(high=mage.uint(bits - _WORD_BITS), low=mage.uint(_WORD_BITS))
    a, b = (mage.input(f"{party}_keys", party, key, terms[party].rows) for party in Party)
    if reveal is Reveal.COUNT:
        merged, _ = with_neighbours(mage.merge(mage.shard(a), mage.shard(b)), 0, 1)
        mage.output("count", total((merged[1:] == merged[:-1]).sum()), to=learner)
        return

    # Where a match lies in the merged order would tell how many of the other's keys precede it.
    merge = UndoableMerge(a, b)
    merged, own = with_neighbours(merge.result, 1, 1)
    same = merged[1:] == merged[:-1]
    paired = mage.concatenate([same, [False]]) | mage.concatenate([[False], same])
    for party, matched in zip(Party, merge.undo(paired[own]), strict=True):
        if reveal is Reveal.ROWS and learner in (None, party):
            mage.output(f"{party}_matches", matched, to=party)
        elif reveal is Reveal.SUM and terms[party].has_amounts:
            amount = total(_sum_of_own_rows(matched, party))
            mage.output(f"{party}_sum", amount, to=learner)
