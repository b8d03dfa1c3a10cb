"""Answer blinded names."""

import asyncio
from collections import defaultdict
from functools import lru_cache

import msgspec
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from hushkit.common.errors import PeerError
from hushkit.veil.formats.blinding import (
    KEY_HEADER,
    MIN_RESPONSE_BYTES,
    VisitorKeys,
    from_base64url,
)
from hushkit.veil.formats.root import HTML, Entry
from hushkit.veil.formats.visits import (
    HELD_PREFIX,
    Fetch,
    Header,
    ListSites,
    Load,
    Part,
    decode_request,
)
from hushkit.veil.server.catalog import Catalog, PublishedSite
from hushkit.veil.server.mutation.process import MUTABLE_TYPES
from hushkit.veil.server.pools import Pools, Variant

BUNDLE_BYTES = 16 << 20
_LARGE_AT_ONCE = 4
_SECONDS_FOR_A_LARGE_OBJECT = 1800
_PREPARED_OBJECTS = 64
_UNCACHED = {"Cache-Control": "no-store", "Content-Type": "application/octet-stream"}
_CACHED = _UNCACHED | {"Cache-Control": "private, max-age=31536000, immutable"}

_Reply = tuple[Header, list[bytes]]


def _mutate_as(entry: Entry | None, exact: bool = False) -> str | None:
    wanted = entry is not None and entry.mutate and not exact
    return entry.type if entry and wanted and entry.type in MUTABLE_TYPES else None


class Visitors:
    def __init__(self, key: X25519PrivateKey, catalog: Catalog, pools: Pools) -> None:
        self.counts: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
        self._catalog = catalog
        self._pools = pools
        self._unwrap = lru_cache(maxsize=4096)(lambda header: VisitorKeys.unwrap(header, key))
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """The name is in the URL if the answer may be cached, and otherwise the body."""
        try:
            keys = self._unwrap(request.headers.get(KEY_HEADER, ""))
            in_url = request.match_info.get("name")
            blinded = from_base64url(in_url) if in_url else await request.read()
            wish = decode_request(keys.unblind(blinded))
        except PeerError as error:
            return web.Response(
                status=400, text=error.message, headers={"Cache-Control": "no-store"}
            )
        site = None if isinstance(wish, ListSites) else self._catalog.site(wish.site)
        if isinstance(wish, Fetch) and site and site.root.objects.get(wish.id, 0) > BUNDLE_BYTES:
            # A large object is in memory until it has been sent, so only a few are at once.
            async with self._large, asyncio.timeout(_SECONDS_FOR_A_LARGE_OBJECT):
                response = await self._respond(keys, blinded, wish, site)
                await response.prepare(request)
                await response.write_eof()
                return response
        return await self._respond(keys, blinded, wish, site)

    async def _respond(
        self,
        keys: VisitorKeys,
        blinded: bytes,
        wish: Load | Fetch | ListSites,
        site: PublishedSite | None,
    ) -> web.Response:
        bodies: list[bytes] = []
        if isinstance(wish, ListSites):
            header = Header(1, directory=self._catalog.directory())
        elif site is None:
            header = Header(1)
        elif isinstance(wish, Load):
            header, bodies = await self._load(site, wish)
        else:
            header, bodies = await self._fetch(site, wish, blinded)
        sealed = keys.seal(blinded, msgspec.json.encode(header), bodies)
        if site is not None:
            count = self.counts[site.root.name]
            count[0] += 1
            count[1] += len(sealed)
        cached = site and site.root.options.cache and isinstance(wish, Fetch) and bodies
        return web.Response(body=sealed, headers=_CACHED if cached else _UNCACHED)

    async def _load(self, site: PublishedSite, wish: Load) -> _Reply:
        """One response for a page and all that it needs, which also hides how many files it has."""
        root = site.root
        deliveries = {
            d.resource.asked: d for u in wish.urls for d in site.deliveries(u, wish.exact)
        }
        held = set(wish.held)
        apart = wish.cache and root.options.cache
        room = BUNDLE_BYTES
        variants: dict[str, Variant] = {}
        for resource, entry in deliveries.values():
            digest, size = resource.id, root.objects[resource.id]
            if digest in variants or digest[:HELD_PREFIX] in held:
                continue
            if size <= room and not (apart and entry.type != HTML):
                room -= size
                kind = _mutate_as(site.by_hash.get(digest), wish.exact)
                variants[digest] = await self._pools.take(root.name, digest, kind)
        resources = [delivery.resource for delivery in deliveries.values()]
        parts = [Part(digest, v.hash, len(v.content)) for digest, v in variants.items()]
        return Header(1, root.options, resources, parts), [v.content for v in variants.values()]

    async def _fetch(self, site: PublishedSite, wish: Fetch, blinded: bytes) -> _Reply:
        if wish.decoy:
            # The name's nonce is pseudorandom and stable, as the size of a cached decoy must be.
            return Header(1), [bytes(int(MIN_RESPONSE_BYTES / 2 * 2 ** (blinded[0] / 40)))]
        if wish.id not in site.root.objects:
            return Header(1), []
        kind = _mutate_as(site.by_hash.get(wish.id), wish.exact)
        variant = await self._pools.take(site.root.name, wish.id, kind)
        return Header(1, parts=[Part(wish.id, variant.hash, len(variant.content))]), [
            variant.content
        ]

    async def prepare(self, name: str) -> None:
        """Fill the pools of a site's front page, whose styles and scripts most pages share."""
        site = self._catalog.site(name)
        for _, entry in (
            site.deliveries(f"https://{name}/", False)[:_PREPARED_OBJECTS] if site else []
        ):
            if kind := _mutate_as(entry):
                await self._pools.prepare(name, entry.hash, kind)
