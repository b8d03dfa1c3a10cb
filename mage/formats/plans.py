"""A plan as users hold it: what it asks for, what it costs, and saving and loading."""

import os
import weakref
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from hushkit.common.console.sizes import format_size
from hushkit.common.errors import UsageError
from hushkit.common.host.files import replacing
from hushkit.mage.formats import plan_file
from hushkit.mage.formats.ckks_interface import CkksInterface
from hushkit.mage.formats.display import html_table
from hushkit.mage.formats.output_files import check_writable
from hushkit.mage.formats.types import Declaration, Party
from hushkit.mage.formats.values import row_bytes
from hushkit.native.paging.instructions import CELL_BYTES

StrPath = str | os.PathLike[str]
_TABLE_BYTES = 2 * CELL_BYTES


class Plan:
    """A memory program, from `mage.plan` or `mage.load_plan`. Figures are for one whole party."""

    def __init__(self, descriptor: int, contents: plan_file.Contents | None = None) -> None:
        self._descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        self.file_bytes = os.fstat(descriptor).st_size
        self._contents = contents or plan_file.read_contents(self._read, self.file_bytes)
        header = self._contents.header
        interface, workers, page = header.interface, header.workers, header.page_size
        self.name = header.name
        self.protocol = "ckks" if isinstance(interface, CkksInterface) else "garbled"
        self.workers = len(workers)
        self.page_size = page
        self.instructions = sum(worker.instructions for worker in workers)
        self.swap_ins = sum(worker.swap_ins for worker in workers)
        self.swap_outs = sum(worker.swap_outs for worker in workers)
        self.memory_bytes = page * sum(worker.frames for worker in workers)
        self.unbounded_bytes = page * sum(max(worker.live_pages, default=0) for worker in workers)
        self.disk_bytes = page * sum(worker.slots for worker in workers)
        if isinstance(interface, CkksInterface):
            self.disk_bytes += interface.file_bytes
        else:
            self.disk_bytes += max(_row_total(self.inputs, party) for party in Party)
            self.disk_bytes += 2 * sum(each.size * row_bytes(each.dtype) for each in self.outputs)

    @property
    def ckks(self) -> CkksInterface:
        """A CKKS plan's parameters, inputs, outputs and counts."""
        return self._contents.header.ckks

    @property
    def inputs(self) -> tuple[Declaration, ...]:
        return self._contents.header.garbled.inputs

    @property
    def outputs(self) -> tuple[Declaration, ...]:
        return self._contents.header.garbled.outputs

    @property
    def and_gates(self) -> int:
        return self._contents.header.garbled.and_gates

    @property
    def traffic_bytes(self) -> int:
        return (
            _TABLE_BYTES * self.and_gates
            + CELL_BYTES * self._contents.header.garbled.transfers
            + sum(_row_total(self.outputs, party) for party in Party)
        )

    def _read(self, offset: int, size: int) -> bytes:
        data = os.pread(self._descriptor, size, offset)
        if len(data) != size:
            raise plan_file.damaged("a read came back short")
        return data

    @cached_property
    def fingerprint(self) -> str:
        """The same for two plans exactly if they do the same."""
        return plan_file.fingerprint(self._read, self._contents)

    def save(self, path: StrPath) -> None:
        check_writable(Path(path))
        with replacing(Path(path)) as stream:
            stream.writelines(plan_file.pieces(self._read, self.file_bytes))

    def __repr__(self) -> str:
        costs = (f"  {label:<13} {figure}" for label, figure in _costs(self).items())
        return "\n".join([f"plan {one_line(self.name)}", *disclosures(self), *costs])

    def _repr_html_(self) -> str:
        declared = [line.split(maxsplit=1) for line in disclosures(self)]
        return str(html_table([*declared, *_costs(self).items()], ("plan", self.name)))


def load_plan(path: StrPath) -> Plan:
    """Open a saved plan, and check its version and checksum."""
    try:
        with open(path, "rb") as file:
            return Plan(file.fileno())
    except OSError as error:
        raise UsageError(f"cannot read the plan {os.fspath(path)}: {error.strerror}") from error


def _row_total(declared: Iterable[Declaration], party: Party) -> int:
    return sum(each.size * row_bytes(each.dtype) for each in declared if party in each.parties)


def one_line(text: str) -> str:
    """A plan may come from the other party, whose names must not forge a line of `inspect`."""
    return text if text.isprintable() else repr(text)


def _described(declared: Declaration) -> str:
    shape = f"[{', '.join(map(str, declared.shape))}]" if declared.shape else ""
    return one_line(f"{declared.name}: {declared.dtype}{shape}")


def disclosures(plan: Plan) -> list[str]:
    """Who gives what, and who learns what."""
    if plan.protocol == "ckks":
        return plan.ckks.disclosures()
    lines = [f"  input   {_described(each)} from the {each.parties[0]}" for each in plan.inputs]
    for each in plan.outputs:
        who = "both parties" if len(set(each.parties)) == 2 else f"the {each.parties[0]} alone"
        lines.append(f"  output  {_described(each)} revealed to {who}")
    return lines


def _costs(plan: Plan) -> dict[str, str]:
    if plan.protocol == "ckks":
        figures = plan.ckks.costs()
    else:
        figures = {"AND gates": f"{plan.and_gates:,}", "traffic": format_size(plan.traffic_bytes)}
    who = "the server" if plan.protocol == "ckks" else "each party"
    return figures | {
        "memory": f"{format_size(plan.memory_bytes)} "
        f"({format_size(plan.unbounded_bytes)} would avoid swapping)",
        "swaps": f"{plan.swap_outs:,} out and {plan.swap_ins:,} in, "
        f"in pages of {format_size(plan.page_size)}",
        "disk needed": format_size(plan.disk_bytes),
        "workers": f"{plan.workers} for {who}",
        "instructions": f"{plan.instructions:,} in {format_size(plan.file_bytes)}",
        "fingerprint": plan.fingerprint,
    }
