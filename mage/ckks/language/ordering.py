"""Turn a graph into a list of steps, each with its worker.

Nested sums are flattened into chains that multiply and add in one step, in place. Work is shared
out by spans of the line from 0 to 1, on which the workers lie side by side: an output's
ciphertexts divide the line, a long sum's terms divide its span, and a value's span covers those of
all that use it.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from hushkit.mage.ckks.language.graph import Graph, Node, Span
from hushkit.native.ckks.machine import Op

_SHORT_SUM = 4
_OUTPUTS_FOR_A_WORKER = 4


class _Term(NamedTuple):
    value: Node
    minus: bool
    time: int | None


def _share(span: Span, index: int, count: int) -> Span:
    start, width = span[0], (span[1] - span[0]) / count
    return start + index * width, start + (index + 1) * width


def _cover(node: Node, span: Span) -> None:
    own = node.span or span
    node.span = span if own is span else (min(own[0], span[0]), max(own[1], span[1]))


class _Arranger:
    def __init__(self, graph: Graph, workers: int) -> None:
        self._graph, self._workers = graph, workers

    def arrange(self) -> None:
        graph, whole = self._graph, (0.0, 1.0)
        for node in reversed(graph.nodes):
            if node.uses or node.op is Op.OUTPUT:
                for operand in node.operands:
                    operand.uses += 1
        total, done = sum(map(len, graph.outputs)), 0
        for output in graph.outputs:
            is_one_of_many = len(output) < self._workers <= total // _OUTPUTS_FOR_A_WORKER
            first, count = (done, total) if is_one_of_many else (0, len(output))
            for index, node in enumerate(output, first):
                node.span = _share(whole, index, count)
            done += len(output)
        # A node that is dead, or has been merged into its only user, never gets a span.
        for node in reversed(graph.nodes):
            if node.span is not None:
                node.worker = self._worker_at(node.span)
                (self._arrange_sum if node.op is Op.ADD else self._arrange_other)(node, node.span)

    def _worker_at(self, span: Span) -> int:
        return min(int((span[0] + span[1]) / 2 * self._workers), self._workers - 1)

    def _can_merge(self, node: Node, op: Op) -> bool:
        return node.op is op and node.uses == 1 and node not in self._graph.held

    def _arrange_other(self, node: Node, span: Span) -> None:
        if node.op is Op.RESCALE and self._can_merge(node.operands[0], Op.RELINEARIZE):
            node.operands = node.operands[0].operands
        if node.op in (Op.RESCALE, Op.RELINEARIZE) and node.operands[0].uses == 1:
            # It shrinks the value, so the sooner the better.
            node.operands[0].follower = node
        for operand in node.operands:
            _cover(operand, span)

    def _terms(self, top: Node) -> list[_Term]:
        terms, waiting = [], [_Term(top, False, None)]
        while waiting:
            value, minus, time = term = waiting.pop()
            if value is not top and not self._can_merge(value, Op.ADD):
                terms.append(term)
                continue
            last, *earlier = value.operands
            waiting.append(_Term(last, minus != value.minus, value.time or time))
            waiting += [_Term(each, minus, value.time or time) for each in earlier]
        return terms

    def _arrange_sum(self, top: Node, span: Span) -> None:
        terms = self._terms(top)
        groups = defaultdict(list)
        is_split = self._workers > 1 and len(terms) > _SHORT_SUM
        for index, term in enumerate(terms):
            own = _share(span, index, len(terms)) if is_split else span
            is_fused = self._can_merge(term.value, Op.MULTIPLY)
            for needed in term.value.operands if is_fused else [term.value]:
                _cover(needed, own)
            groups[self._worker_at(own)].append(term)
        if len(groups) > 1:
            terms = [_Term(self._chain(group, k), False, None) for k, group in groups.items()]
        self._chain(terms, top.worker, top)

    def _chain(self, terms: list[_Term], worker: int, top: Node | None = None) -> Node:
        """Add the terms in the order that the program did. The last step becomes `top`."""
        total: tuple[Node, ...] = ()
        terms.sort(key=lambda term: term.time or math.inf)
        for index, (value, minus, time) in enumerate(terms):
            step = top if index == len(terms) - 1 else None
            is_fused = self._can_merge(value, Op.MULTIPLY)
            if not (total or minus or is_fused or step):
                total = (value,)
                continue
            polynomials = max(each.polynomials for each in (value, *total))
            step = step or Node(Op.ADD, (), value.stage, polynomials)
            step.op = Op.MULTIPLY if is_fused else Op.ADD
            step.operands = (*value.operands, *total) if is_fused else (value, *total)
            step.minus, step.worker, total = minus, worker, (step,)
            if time is not None:
                self._graph.roots.append((time, step))
        return total[0]


def steps_of(graph: Graph, workers: int) -> list[Node]:
    """Each after its operands. Inputs and plaintexts are left out, unless they are held."""
    _Arranger(graph, workers).arrange()
    steps = []
    for _, root in sorted(graph.roots, key=lambda timed: timed[0]):
        waiting = [] if root in graph.held and root.span is None else [root]
        while waiting:
            node = waiting[-1]
            if missing := [each for each in node.operands if each.operands and not each.placed]:
                waiting += missing
                continue
            waiting.pop()
            if not node.placed:
                node.placed = True
                steps.append(node)
                waiting += [node.follower] if node.follower else []
    return steps
