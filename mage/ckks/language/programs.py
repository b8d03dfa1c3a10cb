"""Programs, their inputs and outputs, and tracing them for the planner."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, ParamSpec, overload

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from hushkit.common.console.messages import warn
from hushkit.common.errors import UsageError
from hushkit.mage.ckks.flooding import with_floods
from hushkit.mage.ckks.language.arrays import EncryptedArray, cells_of, checked_bound
from hushkit.mage.ckks.language.emitting import emit
from hushkit.mage.ckks.language.graph import Graph
from hushkit.mage.ckks.language.ordering import arrange_steps, count_uses
from hushkit.mage.ckks.language.parameters import RING_DEGREES, SCALE_BITS, Needs
from hushkit.mage.ckks.language.plain import PlainArray, Shape
from hushkit.mage.ckks.scheme import load_seal
from hushkit.mage.dsl.tracing import calling_line, run_users_function
from hushkit.mage.formats.ckks_interface import CkksInterface, Parameters, RealArray, RowsOf, Table
from hushkit.mage.formats.types import MAX_DIMENSIONS, MAX_ELEMENTS
from hushkit.mage.planner.bytecode import Bytecode
from hushkit.mage.planner.planning import Trace, Traceable
from hushkit.native.ckks.machine import Op
from hushkit.native.paging.instructions import CELL_BYTES

Arguments = ParamSpec("Arguments")

# Three ciphertexts or two products fill such a page exactly.
_POLYNOMIALS_IN_A_PAGE = 6
_LEAST_PAGE_BYTES = 1 << 20
_WORRYING_ERROR = 0.01


@dataclass
class _Tracer:
    graph: Graph
    floods: bool
    inputs: list[RealArray] = field(default_factory=list)
    plain_inputs: list[RealArray] = field(default_factory=list)
    outputs: dict[str, RealArray] = field(default_factory=dict)
    input_lines: dict[str, str] = field(default_factory=dict)
    operations: Counter[int] = field(default_factory=Counter)
    rotation_steps: set[int] = field(default_factory=set)
    from_plain_inputs: set[str] = field(default_factory=set)
    """The outputs whose noise could tell of the server's inputs."""

    @property
    def keys(self) -> dict[str, str | None]:
        return {each.name: each.table.key for each in self.inputs if each.table}

    @property
    def result_names(self) -> set[str | None]:
        """A table's keys come back under the name of their column."""
        return {*self.outputs, *self.keys.values()}

    def survey(self, scale_bits: int) -> Needs:
        """Count the operations that some output needs, once the program has ended."""
        n, rotates_at_its_scale = self.graph.nodes, False
        largest = max(each.bound for each in self.inputs)
        for node in count_uses(n):
            op = n.op[node]
            self.operations[op] += 1
            if op == Op.OUTPUT or not n.first[node]:
                largest = max(largest, n.bound[node] + n.error[node])
            elif op == Op.ROTATE:
                self.rotation_steps.add(n.x[node])
                rotates_at_its_scale |= n.stage[node] % 2 == 0
        depth = max(each.depth for each in self.outputs.values())
        return Needs(depth, scale_bits, largest, rotates_at_its_scale)

    def interface(self, parameters: Parameters) -> CkksInterface:
        outputs = tuple(self.outputs.values())
        if self.floods:
            outputs = with_floods(outputs, parameters, by_server=self.from_plain_inputs)
        return CkksInterface(
            parameters=parameters,
            inputs=tuple(self.inputs),
            plain_inputs=tuple(self.plain_inputs),
            outputs=outputs,
            rotation_steps=tuple(sorted(self.rotation_steps)),
            multiplications=self.operations[Op.MULTIPLY],
            relinearizations=self.operations[Op.RELINEARIZE],
            rotations=self.operations[Op.ROTATE],
            message_bytes=0,
        )


_current: ContextVar[_Tracer] = ContextVar("ckks_tracer")


def current() -> _Tracer:
    try:
        return _current.get()
    except LookupError:
        raise UsageError(
            "encrypted arrays exist only while a CKKS program is being planned",
            hint="Do this inside a function marked @ckks.program, and pass that to mage.plan.",
        ) from None


class Options(NamedTuple):
    scale_bits: int
    flood: bool
    tolerance: float | None


class Program(Traceable):
    def __init__(self, name: str, body: Callable[[], object], options: Options) -> None:
        self.name = name
        self._body, self._options = body, options
        self._for_the_planner: tuple[_Tracer, CkksInterface] | None = None

    def _run(self, ring_degree: int, scale_bits: int) -> _Tracer:
        tracer = _Tracer(Graph(ring_degree, scale_bits, self._options.flood), self._options.flood)
        token = _current.set(tracer)
        try:
            run_users_function(self._body, "docs/mage/ckks.md")
        finally:
            _current.reset(token)
        if not tracer.outputs:
            raise UsageError(f"{self.name} has no output", hint="Give it one with ckks.output.")
        return tracer

    def _fit(self) -> tuple[_Tracer, CkksInterface]:
        """Trace on ever larger rings: their slots shape the program, and that its needs."""
        load_seal()
        least, largest_ring = self._options.scale_bits, RING_DEGREES[-1]
        # Flooding costs some 30 bits, so it gets the largest scale that the depth allows.
        scale_bits = SCALE_BITS[-1] if self._options.flood else least
        for ring_degree in RING_DEGREES:
            tracer = self._run(ring_degree, scale_bits)
            needs = tracer.survey(scale_bits)
            if needs.depth <= needs.deepest(ring_degree):
                return tracer, tracer.interface(needs.parameters(ring_degree))
        for scale_bits in reversed(range(least, needs.scale_bits)):
            if needs.depth <= (needs := needs._replace(scale_bits=scale_bits)).deepest(
                largest_ring
            ):
                tracer = self._run(largest_ring, scale_bits)
                needs = tracer.survey(scale_bits)
                if needs.depth <= needs.deepest(largest_ring):
                    return tracer, tracer.interface(needs.parameters(largest_ring))
        raise needs.refusal(self.name)

    def _check_error(self, output: RealArray) -> None:
        tolerance = self._options.tolerance
        found = f"the error of {output.name!r} may reach {output.error:.2g}"
        if tolerance is None and self._options.flood and output.bound:
            tolerance = output.bound
        if tolerance is not None and output.error > tolerance:
            raise UsageError(
                f"{found}, which is more than {tolerance:.2g}",
                hint="Use fewer multiplications in a row, tighter bounds or fewer results. If no "
                "result will be shared and the server has no secret, pass flood=False.",
            )
        if self._options.tolerance is None and output.error > _WORRYING_ERROR * output.bound > 0:
            warn(f"{found}, on values within ±{output.bound:.2g}; scale the inputs nearer to 1")

    def interface(self) -> CkksInterface:
        """All that the owner needs, without planning."""
        return self._fit()[1]

    def page_size(self) -> int:
        self._for_the_planner = self._fit()
        parameters = self._for_the_planner[1].parameters
        size = parameters.size_of(_POLYNOMIALS_IN_A_PAGE, len(parameters.primes))
        return size * -(-_LEAST_PAGE_BYTES // size)

    def trace(self, bytecodes: Sequence[Bytecode]) -> Trace:
        (tracer, interface), self._for_the_planner = self._for_the_planner or self._fit(), None
        parameters = interface.parameters
        arrange_steps(tracer.graph, len(bytecodes))
        message_bytes = emit(tracer.graph.nodes, parameters, bytecodes)
        for each in interface.outputs:
            self._check_error(each)
        widest = parameters.size_of(3, len(parameters.primes)) // CELL_BYTES
        return Trace(
            replace(interface, message_bytes=message_bytes), b"", tracer.input_lines, widest
        )

    def __repr__(self) -> str:
        return f"<CKKS program {self.name}, ready for mage.plan>"


@overload
def program(function: Callable[Arguments, object], /) -> Callable[Arguments, Program]: ...
@overload
def program(
    *, scale_bits: int = 40, flood: bool = True, tolerance: float | None = None
) -> Callable[[Callable[Arguments, object]], Callable[Arguments, Program]]: ...
def program(
    function: Callable[..., object] | None = None,
    /,
    *,
    scale_bits: int = 40,
    flood: bool = True,
    tolerance: float | None = None,
) -> Any:
    """Mark a function as a CKKS program. Planning refuses an error beyond `tolerance`.

    With `flood`, results are safe to share and hide the server's inputs, and `scale_bits` is only
    the least scale to use. Each further bit of scale halves the errors.
    """
    chosen = Options(
        scale_bits, bool(flood), None if tolerance is None else checked_bound(tolerance)
    )
    if not isinstance(scale_bits, int) or scale_bits not in SCALE_BITS:
        raise UsageError(f"scale_bits must be from {SCALE_BITS[0]} to {SCALE_BITS[-1]}")

    def mark(body: Callable[..., object]) -> Callable[..., Program]:
        @functools.wraps(body)
        def bind(*arguments: object, **options: object) -> Program:
            if _current.get(None) is not None:
                raise UsageError(
                    f"{body.__name__} is a whole program, and cannot be called from another",
                    hint="Leave @ckks.program off the functions that a program calls.",
                )
            return Program(body.__name__, lambda: body(*arguments, **options), chosen)

        return bind

    return mark if function is None else mark(function)


def check_name(name: str, kind: str, taken: Any) -> None:
    if not isinstance(name, str) or not name or not name.isprintable() or set(name) & set("=/"):
        raise UsageError(f"{name!r} cannot name an {kind}", hint="Use text without = or /.")
    if name in taken:
        raise UsageError(f"there is already an {kind} named {name!r}")


def declare(
    tracer: _Tracer, name: str, shape: Any, bound: float, table: Table | UnsetType = UNSET
) -> RealArray:
    check_name(name, "input", tracer.input_lines)
    try:
        lengths: Shape = tuple(map(operator.index, shape if hasattr(shape, "__len__") else [shape]))
    except TypeError:
        raise UsageError(f"a shape is one or more whole numbers, not {shape!r:.60}") from None
    if min(lengths, default=1) < 1 or len(lengths) > MAX_DIMENSIONS:
        raise UsageError(f"a shape has at most {MAX_DIMENSIONS} axes, none empty; not {lengths}")
    if math.prod(lengths) > MAX_ELEMENTS:
        raise UsageError(f"{name!r} is larger than an array can be")
    tracer.input_lines[name] = calling_line()
    return RealArray(name, lengths, checked_bound(bound), packed=lengths[-1:] > (1,), table=table)


def input(name: str, shape: int | Sequence[int] = (), *, bound: float) -> EncryptedArray:
    """An array that the owner encrypts. No element may exceed ±`bound`, which is public."""
    tracer = current()
    array, graph, index = declare(tracer, name, shape, bound), tracer.graph, len(tracer.inputs)
    tracer.inputs.append(array)
    layout = (*array.shape[:-1], -(-array.shape[-1] // graph.slots)) if array.shape else ()
    nodes = (graph.input(index, number, array.bound) for number in range(math.prod(layout)))
    return EncryptedArray(graph, array.shape, cells_of(nodes, layout), array.packed)


def plain_input(name: str, shape: int | Sequence[int] = (), *, bound: float) -> PlainArray:
    """An array that the server gives in the clear when it runs the plan."""
    tracer = current()
    array, index = declare(tracer, name, shape, bound), len(tracer.plain_inputs)
    tracer.plain_inputs.append(array)
    strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(len(array.shape)))
    return PlainArray(array.shape, tracer.graph, index, array.bound, 0, strides)


def output(name: str, array: EncryptedArray) -> None:
    """Return an array to the owner."""
    tracer = current()
    check_name(name, "output", tracer.result_names)
    if not isinstance(array, EncryptedArray) or array._graph is not tracer.graph:
        raise UsageError(f"an output must be an encrypted array of this program, not {array!r:.60}")
    if tracer.floods and tracer.plain_inputs:
        array = array._cleaned()
    n, made = tracer.graph.nodes, tracer.graph.output(len(tracer.outputs), list(array._nodes()))
    bound = max(n.bound[node] for node in n.scan(made))
    error = max(n.error[node] for node in n.scan(made))
    # For the fresh encryption of zero that the server adds.
    error += tracer.graph.noise.rescaling * tracer.floods
    depth = n.stage[made[0]] // 2
    if any(n.from_plain_input[node] for node in n.scan(made)):
        tracer.from_plain_inputs.add(name)
    rows = RowsOf(array._rows.table, tracer.keys[array._rows.table]) if array._rows else UNSET
    tracer.outputs[name] = RealArray(
        name, array.shape, bound, array._packed, error, depth, rows_of=rows
    )
