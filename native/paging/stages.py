"""The planner's per-instruction loops. Each takes a program one chunk at a time."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushkit.native._core import ffi, lib
from hushkit.native.paging.instructions import INSTRUCTION, OPERANDS, Instructions, owned, pointer

NEVER = 2**64 - 1
_DRAINED_AT_ONCE = 4096

Times = NDArray[np.uint64]


class ResidentPage(NamedTuple):
    """A page that may be evicted. Times count instructions."""

    page: int
    loaded: int
    last_use: int
    next_use: int
    uses: int
    dirty: bool


class ReplacementCounts(NamedTuple):
    swap_ins: int
    swap_outs: int
    barriers: int
    frames: int
    slots: int
    recent_peak: int


ChooseVictim = Callable[[list[ResidentPage]], int]


def _check_pages(program: Instructions, pages: int) -> None:
    operands = program["operands"]
    if (operands["page"][operands["access"] != 0] >= pages).any():
        raise ValueError("an operand names a page that does not exist")


def _times(array: Times) -> Any:
    return ffi.from_buffer("uint64_t[]", array)


class NextUses:
    """The backward pass: feed it the chunks from last to first."""

    def __init__(self, pages: int) -> None:
        self._upcoming = np.full(pages, NEVER, np.uint64)

    def annotate(self, program: Instructions, first_time: int) -> Times:
        _check_pages(program, len(self._upcoming))
        next_uses = np.empty(len(program) * OPERANDS, np.uint64)
        lib.hk_find_next_uses(
            pointer(program), len(program), first_time, _times(self._upcoming), _times(next_uses)
        )
        return next_uses


class Replacer:
    def __init__(
        self, pages: int, frames: int, policy: Literal["min", "lru"] | ChooseVictim
    ) -> None:
        self._pages = pages
        self._failures: list[BaseException] = []
        if isinstance(policy, str):
            kind = {"min": lib.HK_POLICY_MIN, "lru": lib.HK_POLICY_LRU}[policy]
            self._callback = ffi.NULL
        else:
            kind = lib.HK_POLICY_CALLBACK
            self._callback = _victim_callback(policy, self._failures)
        self._handle = owned(
            lib.hk_replacer_new(pages, frames, kind, self._callback), lib.hk_replacer_free
        )

    def replace(self, program: Instructions, next_uses: Times) -> Instructions:
        _check_pages(program, self._pages)
        if len(next_uses) != len(program) * OPERANDS:
            raise ValueError("expected one next use for each operand")
        out = np.empty(len(program) * lib.HK_REPLACE_GROWTH, INSTRUCTION)
        count = lib.hk_replace(
            self._handle, pointer(program), _times(next_uses), len(program), pointer(out)
        )
        if count < 0:
            raise self._failures[0] if self._failures else ValueError("no page can be evicted")
        return out[:count]

    @property
    def counts(self) -> ReplacementCounts:
        counts = lib.hk_replacer_counts(self._handle)
        return ReplacementCounts(*(getattr(counts, name) for name in ReplacementCounts._fields))


def _victim_callback(choose: ChooseVictim, failures: list[BaseException]) -> Any:
    def call(candidates: Any, count: int) -> int:
        try:
            return choose(
                [
                    ResidentPage(c.page, c.loaded, c.last_use, c.next_use, c.uses, bool(c.dirty))
                    for c in candidates[0:count]
                ]
            )
        except BaseException as failure:
            failures.append(failure)
            return -1

    return ffi.callback("hk_choose_victim", call, error=-1)


class Scheduler:
    """Takes what one `Replacer` wrote, with the frames and slots that it counted in the end."""

    def __init__(self, frames: int, spare_frames: int, slots: int, lookahead: int) -> None:
        self._frames, self._slots = frames, slots
        self._slack = 2 * spare_frames + frames
        self._handle = owned(
            lib.hk_scheduler_new(frames, spare_frames, slots, lookahead), lib.hk_scheduler_free
        )

    def schedule(self, program: Instructions) -> Instructions:
        _check_pages(program, self._frames)
        swaps = np.isin(program["opcode"], (lib.HK_SWAP_IN, lib.HK_SWAP_OUT))
        on_frames = swaps | (program["opcode"] == lib.HK_BARRIER)
        if (program["x"][on_frames] >= self._frames).any() or (
            program["y"][swaps] >= self._slots
        ).any():
            raise ValueError("a directive names a frame or slot that does not exist")
        out = self._room_for(len(program))
        return out[: lib.hk_schedule(self._handle, pointer(program), len(program), pointer(out))]

    def drain(self) -> Iterator[Instructions]:
        while True:
            out = self._room_for(_DRAINED_AT_ONCE)
            count = lib.hk_schedule_drain(self._handle, _DRAINED_AT_ONCE, pointer(out))
            if count == 0:
                return
            yield out[:count]

    def _room_for(self, count: int) -> Instructions:
        return np.empty(2 * count + self._slack, INSTRUCTION)
