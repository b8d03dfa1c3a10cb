"""Objects that are ready to send, each with a pool of variants that is refilled in the background.

What is large waits on the disk, where any number of slow readers can share it.
"""

import asyncio
import hashlib
import os
import tempfile
import weakref
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Coroutine, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from hushkit.common.storage.bucket import StoreError
from hushkit.veil.formats.layouts import Body
from hushkit.veil.formats.root import object_hash
from hushkit.veil.mutation.process import Processes
from hushkit.veil.server.storage.store import Store

POOL_DEPTH = 3
MEMORY_BYTES = 256 << 20
LARGEST_MUTATED = 16 << 20
_LARGEST_IN_MEMORY = 1 << 20
_READS_AT_ONCE = 16
_READS_OF_A_SITE = 4
# Leaves the processor to the visit that drained a pool, and bounds the work for a busy site.
_REFILL_DELAY_SECONDS = 1.0


class OnDisk:
    """An open file. It outlives its name, and is closed once nobody holds it."""

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = os.dup(file.fileno())
        self._size = os.fstat(self._descriptor).st_size
        weakref.finalize(self, os.close, self._descriptor)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self._size)
        return os.pread(self._descriptor, stop - start, start)


class Wanted(NamedTuple):
    digest: str
    size: int
    mutate_as: str | None
    compress: bool


class Variant(NamedTuple):
    hash: str
    content: Body
    deflated: bool = False


@dataclass
class _Pool:
    original: Variant
    last: Variant
    fresh: list[Variant] = field(default_factory=list)
    refilling: bool = False
    weight: int = 0


_Key = tuple[str, Wanted]


def _kept(content: bytes) -> Body:
    if len(content) > _LARGEST_IN_MEMORY:
        # If the disk is full it stays in memory, where it counts against its slow readers.
        with suppress(OSError), tempfile.TemporaryFile() as file:
            file.write(content)
            file.flush()
            return OnDisk(file)
    return content


class Pools:
    """A variant is served once. Only visits that outrun the refilling share the last one."""

    def __init__(self, store: Store, sites: Sized) -> None:
        self.shared: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        """For what is made of a site's last variants. It is dropped when a pool of it changes."""
        self._store = store
        self._readers = ThreadPoolExecutor(_READS_AT_ONCE)
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_READS_OF_A_SITE)
        )
        self._large = asyncio.Semaphore(2)
        self._processes = Processes("hushkit.veil.mutation", sites)
        self._pools: defaultdict[str, OrderedDict[Wanted, _Pool]] = defaultdict(OrderedDict)
        self._weights: Counter[str] = Counter()
        self._opening: dict[_Key, asyncio.Task[_Pool]] = {}
        self._preparing: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def next_size(self, name: str, wanted: Wanted) -> int | None:
        """That of the variant which `take` would give at once, or None if it would have to wait."""
        pool = self._pools[name].get(wanted)
        return len((pool.fresh[-1] if pool.fresh else pool.last).content) if pool else None

    def prepare_later(self, name: str, objects: Sequence[Wanted]) -> None:
        """One at a time, so that what a visitor waits for never queues behind them."""

        async def prepare_all() -> None:
            try:
                await asyncio.sleep(_REFILL_DELAY_SECONDS)
                with suppress(StoreError):
                    for wanted in objects:
                        await self.prepare(name, wanted)
            finally:
                self._preparing.discard(name)

        if objects and name not in self._preparing:
            self._preparing.add(name)
            self._start(prepare_all())

    async def take(self, name: str, objects: Sequence[Wanted]) -> list[Variant]:
        held = self._pools[name]
        pools = {wanted: held[wanted] for wanted in objects if wanted in held}
        if len(pools) < len(objects):
            closed = [wanted for wanted in objects if wanted not in pools]
            opened = await asyncio.gather(*(self.prepare(name, wanted) for wanted in closed))
            pools |= zip(closed, opened, strict=True)
        return [self._draw(name, wanted, pools[wanted]) for wanted in objects]

    def _draw(self, name: str, wanted: Wanted, pool: _Pool) -> Variant:
        with suppress(KeyError):
            self._pools[name].move_to_end(wanted)
        if pool.fresh:
            pool.last = pool.fresh.pop()
            self.shared.pop(name, None)
            if not pool.refilling:
                pool.refilling = True
                self._start(self._refill(name, wanted, pool))
        return pool.last

    async def prepare(self, name: str, wanted: Wanted) -> _Pool:
        key = (name, wanted)
        if wanted in self._pools[name]:
            return self._pools[name][wanted]
        if key not in self._opening:
            self._opening[key] = asyncio.create_task(self._open(name, wanted))
            self._opening[key].add_done_callback(lambda _: self._opening.pop(key))
        return await asyncio.shield(self._opening[key])

    def _read(self, name: str, wanted: Wanted) -> tuple[Variant, bool]:
        """The object, and whether it is known to be whole."""
        if wanted.size > _LARGEST_IN_MEMORY and (path := self._store.file(name, wanted.digest)):
            with suppress(FileNotFoundError), path.open("rb") as file:
                is_whole = (
                    wanted.size <= LARGEST_MUTATED
                    and hashlib.file_digest(file, "sha256").hexdigest() == wanted.digest
                )
                return Variant(wanted.digest, OnDisk(file)), is_whole
        content = self._store.read(name, wanted.digest) or b""
        return Variant(wanted.digest, _kept(content)), object_hash(content) == wanted.digest

    async def _open(self, name: str, wanted: Wanted) -> _Pool:
        loop = asyncio.get_running_loop()
        is_large = wanted.size > LARGEST_MUTATED
        async with self._large if is_large else self._turns[name]:
            original, is_whole = await loop.run_in_executor(self._readers, self._read, name, wanted)
        pool = _Pool(original, original)
        self.shared.pop(name, None)
        if not is_whole:
            # Never vouch for a damaged file: under its true name, the shell refuses it.
            return pool
        if not is_large and (wanted.mutate_as or wanted.compress):
            made = await self._variants(name, wanted, original, 2, urgent=True)
            pool.last = made[-1] if made else original
            pool.fresh = made if wanted.mutate_as else []
        copies = 1 + POOL_DEPTH if wanted.mutate_as else pool.last is not original
        pool.weight = 1024 + len(original.content) + len(pool.last.content) * copies
        self._pools[name][wanted] = pool
        self._weights[name] += pool.weight
        self.shared.pop(name, None)
        while self._weights.total() > MEMORY_BYTES:
            # From the site that has most, so that none can push the others out.
            ((heaviest, _),) = self._weights.most_common(1)
            self._weights[heaviest] -= self._pools[heaviest].popitem(last=False)[1].weight
            self.shared.pop(heaviest, None)
        return pool

    async def _variants(
        self, name: str, wanted: Wanted, of: Variant, count: int, *, urgent: bool
    ) -> list[Variant]:
        def job() -> tuple[object, ...]:
            return "bodies", of.content[:], wanted.mutate_as, count, wanted.compress

        made = await self._processes.run(name, job, urgent=urgent) or []
        return [
            Variant(
                digest,
                await asyncio.to_thread(_kept, body) if len(body) > _LARGEST_IN_MEMORY else body,
                deflated,
            )
            for digest, body, deflated in made
        ]

    async def _refill(self, name: str, wanted: Wanted, pool: _Pool) -> None:
        """From our own copy: a shared store would learn of each visit from a read."""
        try:
            await asyncio.sleep(_REFILL_DELAY_SECONDS)
            count = POOL_DEPTH - len(pool.fresh)
            pool.fresh[:0] = await self._variants(name, wanted, pool.original, count, urgent=False)
        finally:
            pool.refilling = False
            self.shared.pop(name, None)
        if not pool.fresh and self._pools[name].get(wanted) is pool:
            # Nothing new could be made, so the next visit starts this pool afresh.
            self._weights[name] -= self._pools[name].pop(wanted).weight

    async def close(self) -> None:
        tasks = [*self._tasks, *self._opening.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._readers.shutdown(wait=False, cancel_futures=True)
        await self._processes.close()
