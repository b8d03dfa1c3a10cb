"""Write every page access of a program to a `.npy` file, for studying replacement policies."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from hushkit.common.host.files import replacing
from hushkit.mage.planner.bytecode import Bytecode, read_instructions
from hushkit.native.paging.instructions import FRESH, WRITES

_CHUNK = 4096
_ACCESS = np.dtype(
    [("worker", "<u2"), ("instruction", "<u8"), ("page", "<u4"), ("write", "?"), ("fresh", "?")]
)


def _accesses(bytecodes: Sequence[Bytecode]) -> Iterator[NDArray[np.void]]:
    for worker, bytecode in enumerate(bytecodes):
        for first in range(0, bytecode.count, _CHUNK):
            operands = read_instructions(bytecode.code, first, _CHUNK)["operands"]
            used = np.nonzero(operands["access"])
            accesses = np.empty(len(used[0]), _ACCESS)
            accesses["worker"] = worker
            accesses["instruction"] = first + used[0]
            accesses["page"] = operands["page"][used]
            accesses["write"] = operands["access"][used] & WRITES
            accesses["fresh"] = operands["access"][used] & FRESH
            yield accesses


def write_page_trace(path: Path, bytecodes: Sequence[Bytecode]) -> None:
    shape = (sum(map(len, _accesses(bytecodes))),)
    with replacing(path) as stream:
        npy.write_array_header_1_0(
            stream, {"descr": _ACCESS.descr, "fortran_order": False, "shape": shape}
        )
        stream.writelines(accesses.tobytes() for accesses in _accesses(bytecodes))
