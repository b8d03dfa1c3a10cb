"""Objects in memory, each with a pool of variants that a background process refills."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hushkit.veil.formats.root import object_hash
from hushkit.veil.server.mutation.process import Mutator
from hushkit.veil.server.store import Store

POOL_DEPTH = 3
MEMORY_BYTES = 256 << 20
_LARGEST_KEPT = 16 << 20
_LARGEST_READ_AT_ONCE = 1 << 20
# Leaves the processor to the visit that drained a pool, and bounds the work for a busy site.
_REFILL_DELAY_SECONDS = 1.0


class Variant(NamedTuple):
    hash: str
    content: bytes


@dataclass
class _Pool:
    last: Variant
    fresh: list[Variant] = field(default_factory=list)
    refilling: bool = False

    @property
    def weight(self) -> int:
        return 1024 + len(self.last.content) * (1 + POOL_DEPTH)


_Key = tuple[str, str, str | None]


class Pools:
    """A variant is served once. Only visits that outrun the refilling share the last one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._mutator = Mutator()
        self._pools: OrderedDict[_Key, tuple[_Pool, int]] = OrderedDict()
        self._weight = 0
        self._opening: dict[_Key, asyncio.Task[_Pool]] = {}
        self._refills: set[asyncio.Task[None]] = set()

    async def take(self, name: str, digest: str, mutate_as: str | None) -> Variant:
        """Return a variant of an object of the type `mutate_as`, or without one the object."""
        key = (name, digest, mutate_as)
        if key in self._pools:
            self._pools.move_to_end(key)
            pool = self._pools[key][0]
        else:
            pool = await self._open_once(key)
        if pool.fresh:
            pool.last = pool.fresh.pop()
            self._refill_later(key, pool)
        return pool.last

    async def prepare(self, name: str, digest: str, mutate_as: str) -> None:
        if (name, digest, mutate_as) not in self._pools:
            await self._open_once((name, digest, mutate_as))

    async def _open_once(self, key: _Key) -> _Pool:
        if key not in self._opening:
            self._opening[key] = asyncio.create_task(self._open(key))
            self._opening[key].add_done_callback(lambda _: self._opening.pop(key))
        return await asyncio.shield(self._opening[key])

    async def _open(self, key: _Key) -> _Pool:
        name, digest, mutate_as = key
        content = await _read(self._store.object_path(name, digest))
        pool = _Pool(Variant(digest, content))
        if len(content) > _LARGEST_KEPT or object_hash(content) != digest:
            # Never vouch for a damaged file: under its true name, the shell refuses it.
            return pool
        if mutate_as:
            pool.fresh = await self._variants(pool.last, mutate_as, 2, urgent=True)
        self._pools[key] = (pool, pool.weight)
        self._weight += pool.weight
        while self._weight > MEMORY_BYTES:
            self._weight -= self._pools.popitem(last=False)[1][1]
        return pool

    async def _variants(self, of: Variant, kind: str, count: int, *, urgent: bool) -> list[Variant]:
        made = await self._mutator.mutate(of.content, kind, count, urgent=urgent)
        return [Variant(object_hash(content), content) for content in made]

    def _refill_later(self, key: _Key, pool: _Pool) -> None:
        if not pool.refilling:
            pool.refilling = True
            task = asyncio.create_task(self._refill(key, pool))
            self._refills.add(task)
            task.add_done_callback(self._refills.discard)

    async def _refill(self, key: _Key, pool: _Pool) -> None:
        name, digest, mutate_as = key
        try:
            await asyncio.sleep(_REFILL_DELAY_SECONDS)
            content = await _read(self._store.object_path(name, digest))
            if mutate_as and object_hash(content) == digest:
                count = POOL_DEPTH - len(pool.fresh)
                made = await self._variants(
                    Variant(digest, content), mutate_as, count, urgent=False
                )
                pool.fresh[:0] = made
        finally:
            pool.refilling = False
        if not pool.fresh and key in self._pools:
            # Nothing new could be made, so the next visit starts this pool afresh.
            self._weight -= self._pools.pop(key)[1]

    async def close(self) -> None:
        tasks = [*self._refills, *self._opening.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._mutator.close()


async def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > _LARGEST_READ_AT_ONCE:
            return await asyncio.to_thread(path.read_bytes)
        return path.read_bytes()
    except FileNotFoundError:
        return b""
