"""Turn a graph into a list of steps, each with its worker.

Nested sums are flattened into chains that multiply and add in one step, in place. Work is shared
out by spans of the line from 0 to 1, on which the workers lie side by side: an output's
ciphertexts divide the line, a long sum's terms divide its span, and a value's span covers those of
all that use it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hushkit.mage.ckks.language.graph import Graph
from hushkit.mage.ckks.language.nodes import Node, Nodes
from hushkit.native.ckks.machine import Op

_SHORT_SUM = 4
_OUTPUTS_FOR_A_WORKER = 4

Span = tuple[float, float]


class _Term(NamedTuple):
    value: Node
    minus: bool
    time: int
    """0 if it can wait until it is needed."""


def _share(span: Span, index: int, count: int) -> Span:
    start, width = span[0], (span[1] - span[0]) / count
    return start + index * width, start + (index + 1) * width


def count_uses(nodes: Nodes) -> Iterator[Node]:
    """Yield the nodes that some output needs, each before its operands."""
    for node in nodes.backwards():
        if nodes.uses[node] or nodes.op[node] == Op.OUTPUT:
            for operand in nodes.operands(node):
                nodes.uses[operand] += 1
            yield node


class _Arranger:
    def __init__(self, graph: Graph, workers: int) -> None:
        self._graph, self._nodes, self._workers = graph, graph.nodes, workers

    def arrange(self) -> None:
        n, outputs = self._nodes, self._graph.outputs
        total, done = sum(map(len, outputs)), 0
        for output in outputs:
            is_one_of_many = len(output) < self._workers <= total // _OUTPUTS_FOR_A_WORKER
            first, count = (done, total) if is_one_of_many else (0, len(output))
            for index, node in enumerate(n.scan(output), first):
                self._cover(node, _share((0.0, 1.0), index, count))
            done += len(output)
        # A node that is dead, or has been merged into its only user, never gets a span.
        for node in n.backwards():
            if n.span_end[node]:
                span = n.span_start[node], n.span_end[node]
                n.worker[node] = self._worker_at(span)
                (self._arrange_sum if n.op[node] == Op.ADD else self._arrange_other)(node, span)

    def _cover(self, node: Node, span: Span) -> None:
        n = self._nodes
        if n.span_end[node]:
            span = min(n.span_start[node], span[0]), max(n.span_end[node], span[1])
        # However finely the line is divided, a span's end must not round to "none".
        n.span_start[node], n.span_end[node] = span[0], span[1] or math.ulp(0)

    def _worker_at(self, span: Span) -> int:
        return min(int((span[0] + span[1]) / 2 * self._workers), self._workers - 1)

    def _can_merge(self, node: Node, op: Op) -> bool:
        n = self._nodes
        return bool(n.op[node] == op and n.uses[node] == 1 and not n.held[node])

    def _arrange_other(self, node: Node, span: Span) -> None:
        n = self._nodes
        if n.op[node] == Op.RESCALE and self._can_merge(n.first[node], Op.RELINEARIZE):
            n.first[node] = n.first[n.first[node]]
        if n.op[node] in (Op.RESCALE, Op.RELINEARIZE) and n.uses[n.first[node]] == 1:
            # It shrinks the value, so the sooner the better.
            n.follower[n.first[node]] = node
        for operand in n.operands(node):
            self._cover(operand, span)

    def _terms(self, top: Node) -> list[_Term]:
        n, terms, waiting = self._nodes, [], [_Term(top, False, 0)]
        while waiting:
            n.visit()
            value, minus, time = term = waiting.pop()
            if value != top and not self._can_merge(value, Op.ADD):
                terms.append(term)
                continue
            time = n.time[value] or time
            waiting.append(_Term(n.first[value], minus != n.minus[value], time))
            if earlier := n.second[value]:
                waiting.append(_Term(earlier, minus, time))
        return terms

    def _arrange_sum(self, top: Node, span: Span) -> None:
        terms = self._terms(top)
        groups = defaultdict(list)
        is_split = self._workers > 1 and len(terms) > _SHORT_SUM
        for index, term in enumerate(terms):
            own = _share(span, index, len(terms)) if is_split else span
            is_fused = self._can_merge(term.value, Op.MULTIPLY)
            for needed in self._nodes.operands(term.value) if is_fused else [term.value]:
                self._cover(needed, own)
            groups[self._worker_at(own)].append(term)
        if len(groups) > 1:
            terms = [_Term(self._chain(group, k), False, 0) for k, group in groups.items()]
        self._chain(terms, self._nodes.worker[top], top)

    def _chain(self, terms: list[_Term], worker: int, top: Node = 0) -> Node:
        """Add the terms in the order that the program did. The last step becomes `top`."""
        n = self._nodes
        total: tuple[Node, ...] = ()
        terms.sort(key=lambda term: term.time or math.inf)
        for index, (value, minus, time) in enumerate(terms):
            step = top if index == len(terms) - 1 else 0
            is_fused = self._can_merge(value, Op.MULTIPLY)
            if not (total or minus or is_fused or step):
                total = (value,)
                continue
            polynomials = max(n.polynomials[each] for each in (value, *total))
            step = step or n.add(Op.ADD, (), n.stage[value], polynomials)
            n.op[step] = Op.MULTIPLY if is_fused else Op.ADD
            n.set_operands(step, (*n.operands(value), *total) if is_fused else (value, *total))
            n.minus[step], n.worker[step], total = minus, worker, (step,)
            if time:
                self._graph.require(step, time)
        return total[0]


def arrange_steps(graph: Graph, workers: int) -> None:
    """Link the nodes for `steps_of`. Their uses must have been counted."""
    _Arranger(graph, workers).arrange()
    n, last = graph.nodes, 0
    for index in np.argsort(graph.root_times, kind="stable"):
        root = graph.roots[index]
        waiting = [] if n.held[root] and not n.span_end[root] else [root]
        while waiting:
            n.visit()
            node = waiting[-1]
            if missing := [o for o in n.operands(node) if n.first[o] and not n.placed[o]]:
                waiting += missing
                continue
            waiting.pop()
            if not n.placed[node]:
                n.placed[node], n.next_step[last], last = True, node, node
                waiting += [n.follower[node]] if n.follower[node] else []


def steps_of(nodes: Nodes) -> Iterator[Node]:
    """Each after its operands. Inputs and plaintexts are left out, unless they are held."""
    node = 0
    while node := nodes.next_step[node]:
        nodes.visit()
        yield node
