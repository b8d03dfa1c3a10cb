"""Put together the plaintext that answers a visitor's request."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from hushkit.common.storage.bucket import StoreError
from hushkit.veil.browser.languages import choose_language
from hushkit.veil.formats import layouts
from hushkit.veil.formats.blinding import deflate, is_compressible
from hushkit.veil.formats.layouts import Body, Joined, Layout
from hushkit.veil.formats.root import CSS, HTML, PLAYLIST, SCRIPT
from hushkit.veil.formats.visits import HELD_PREFIX, Fetch, Header, ListSites, Load, Part, Resource
from hushkit.veil.mutation.process import MUTABLE_TYPES
from hushkit.veil.server import extensions
from hushkit.veil.server.catalog import MOST_DELIVERIES, Catalog, PublishedSite
from hushkit.veil.server.padding import Level, padded_response
from hushkit.veil.server.pools import Pools, Variant, Wanted
from hushkit.veil.server.spares import MOST_SPARES, linked_urls

BUNDLE_BYTES = 16 << 20
_PREPARED_OBJECTS = 64
_LARGEST_JOINED = 129 << 10
_LARGEST_PLAIN_HEADER = 1024
_MOST_SPARE_BYTES = 256 << 10
_MOST_SPARE_OBJECTS = 64
_LARGEST_SEARCHED_PAGE = 1 << 20
_MOST_SEARCHED_PAGES = 256
# Estimates: what an object adds to a deflated header, and how far text can shrink.
_BYTES_TO_LIST = 128
_BEST_COMPRESSION = 8

_Objects = dict[str, Variant]


class Reply(NamedTuple):
    layout: Layout | Joined
    """Joined if it is small enough to be encrypted and sent at once."""
    held: int
    """Its bytes in memory."""
    is_cacheable: bool = False


def _wanted(site: PublishedSite, digest: str, exact: bool, compress: bool) -> Wanted:
    entry = site.by_hash[digest]
    mutable = entry.mutate and not exact and entry.hash == digest and entry.type in MUTABLE_TYPES
    kind = entry.type if mutable else None
    return Wanted(digest, site.root.objects[digest], kind, compress and is_compressible(entry.type))


def _content(header: Header, objects: _Objects, *, compress: bool = False) -> list[Body]:
    header.parts = [Part(id, v.hash, len(v.content), v.deflated) for id, v in objects.items()]
    head = msgspec.json.encode(header)
    deflated = compress and len(head) > _LARGEST_PLAIN_HEADER
    bodies = [variant.content for variant in objects.values()]
    return layouts.framed(deflate(head) if deflated else head, bodies, deflated=deflated)


def _reply(layout: Layout, *, is_cacheable: bool = False) -> Reply:
    if layout.size <= _LARGEST_JOINED:
        return Reply(layouts.joined(layout), layout.size, is_cacheable)
    parts = (part for message in layout.messages for part in message.parts)
    return Reply(layout, sum(len(part) for part in parts if isinstance(part, bytes)), is_cacheable)


def bare(header: Header) -> Reply:
    return _reply(layouts.simple(_content(header, {})))


class Replies:
    def __init__(self, catalog: Catalog, pools: Pools, padding: Level) -> None:
        self._catalog = catalog
        self._pools = pools
        self._padding: Level = padding

    async def answer(
        self, wish: Load | Fetch | ListSites, site: PublishedSite | None, blinded: bytes
    ) -> Reply:
        objects: _Objects = {}
        if isinstance(wish, ListSites):
            return bare(Header(1, directory=self._catalog.directory()))
        if site is None:
            header = Header(1)
        elif isinstance(wish, Load):
            header, objects = await self._load(site, wish)
        elif wish.decoy:
            # The name's nonce is pseudorandom and stable, as the size of a cached decoy must be.
            filling = bytes(int(layouts.MIN_RESPONSE_BYTES / 2 * 2 ** (blinded[0] / 40)))
            layout = layouts.simple([*_content(Header(1), {}), filling])
            return _reply(layout, is_cacheable=site.root.options.cache)
        else:
            known = [wish.id] * (wish.id in site.root.objects)
            wanted = [_wanted(site, digest, wish.exact, wish.compress) for digest in known]
            header, objects = Header(1), await self._take(site, wanted)
        lost = site and any(not v.content and site.root.objects[id] for id, v in objects.items())
        if site and lost and await self._catalog.is_outdated(site):
            return await self.answer(wish, self._catalog.site(site.root.name), blinded)
        if isinstance(wish, Load) and wish.compact:
            return _reply(await self._compact(site, wish, header, objects))
        lasts = site and site.root.options.cache and isinstance(wish, Fetch) and objects
        layout = layouts.simple(_content(header, objects))
        return _reply(layout, is_cacheable=bool(lasts and not lost))

    async def _take(self, site: PublishedSite, wanted: Iterable[Wanted]) -> _Objects:
        listed = list(wanted)
        variants = await self._pools.take(site.root.name, listed)
        return {each.digest: variant for each, variant in zip(listed, variants, strict=True)}

    async def _load(self, site: PublishedSite, wish: Load) -> tuple[Header, _Objects]:
        """One response for a page and all that it needs, which also hides how many files it has."""
        root = site.root
        deliveries: dict[str, Resource] = {}
        for url in wish.urls:
            found = site.deliveries(url, wish.exact, wish.page)
            room = max(1, MOST_DELIVERIES - len(deliveries))
            deliveries |= {resource.asked: resource for resource in found[:room]}
        held = set(wish.held)
        apart = wish.cache and root.options.cache
        room = BUNDLE_BYTES
        wanted: dict[str, Wanted] = {}
        for resource in deliveries.values():
            digest, size = resource.id, root.objects.get(resource.id)
            if size is None or digest in wanted or digest[:HELD_PREFIX] in held:
                continue
            if size <= room and not (apart and resource.type != HTML):
                room -= size
                wanted[digest] = _wanted(site, digest, wish.exact, wish.compact)
        objects = await self._take(site, wanted.values())
        for name in extensions.needed(root.options, deliveries.values(), is_page=wish.page):
            if wish.language and name not in held:
                objects[name] = extensions.packed(name, choose_language(wish.language))
        return Header(1, root.options, list(deliveries.values()), revision=site.revision), objects

    async def _compact(
        self, site: PublishedSite | None, wish: Load, header: Header, objects: _Objects
    ) -> Layout:
        # A query may be a secret, which must not be compressed beside others' text.
        content = _content(header, objects, compress=not any("?" in url for url in wish.urls))
        size = layouts.size_of(content)
        # The route of a dynamic site's next request shows what it is, and that should not wait.
        is_static = not (header.options and header.options.live)
        is_first = wish.page and is_static and all(len(held) != HELD_PREFIX for held in wish.held)
        padded = padded_response(size, self._padding, is_first=is_first)
        room = min(padded - size - layouts.SPARES_OVERHEAD, _MOST_SPARE_BYTES)
        page = header.resources[0] if header.resources else None
        is_page = wish.spares and page and page.id and page.type == HTML
        # With the browser's cache, files must come under the names by which it finds them.
        if not (site and page and is_page) or (wish.cache and site.root.options.cache):
            return layouts.compact(content, padded)
        held = {*wish.held, *(digest[:HELD_PREFIX] for digest in objects)}
        chosen = self._choose_spares(site, await self._candidates(site, page), held, room)
        drawn = await self._take(site, (each for _, wanted in chosen for each in wanted))
        while chosen:
            listing = Header(1, spares=[resources for resources, _ in chosen])
            if layouts.size_of(spares := _content(listing, drawn, compress=True)) <= room:
                return layouts.compact(content, padded, spares)
            for wanted in chosen.pop()[1]:
                del drawn[wanted.digest]
        return layouts.compact(content, padded)

    async def _candidates(self, site: PublishedSite, page: Resource) -> list[list[Resource]]:
        """What the page links to, and then what the site's scripts may ask for."""
        name, url = site.root.name, page.url.partition("?")[0]
        wanted, links = _wanted(site, page.id, False, True), site.links.get(page.id + url)
        if links is None and wanted.size <= _LARGEST_SEARCHED_PAGE:
            markup = (await self._pools.prepare(name, wanted)).original.content[:]
            if len(site.links) == _MOST_SEARCHED_PAGES:
                site.links.clear()
            links = site.links[page.id + url] = linked_urls(markup, url, name)
        pages = [found for link in links or [] if (found := site.deliveries(link, False, True))]
        usable = [found for found in pages if found[0].id and found[0].type in (HTML, SCRIPT, CSS)]
        lazy = [found for url in site.lazy_urls if (found := site.deliveries(url, False))]
        return usable[:MOST_SPARES] + lazy

    def _choose_spares(
        self, site: PublishedSite, candidates: list[list[Resource]], held: set[str], room: int
    ) -> list[tuple[list[Resource], list[Wanted]]]:
        """Those that fit and are ready. No visitor waits for the others: the next will get them."""
        chosen, unready, count = [], [], 0
        for resources in candidates:
            new = {r.id: None for r in resources if r.id[:HELD_PREFIX] not in held}
            if resources[0].id not in new or any(r.type == PLAYLIST for r in resources):
                continue
            wanted = [_wanted(site, digest, False, True) for digest in new]
            sizes = [self._pools.next_size(site.root.name, each) for each in wanted]
            cost = sum(
                _BYTES_TO_LIST + (each.size // _BEST_COMPRESSION if size is None else size)
                for each, size in zip(wanted, sizes, strict=True)
            )
            if cost > room or count + len(wanted) > _MOST_SPARE_OBJECTS:
                continue
            room, count = room - cost, count + len(wanted)
            if None in sizes:
                unready += wanted
            else:
                chosen.append((resources, wanted))
                held |= {digest[:HELD_PREFIX] for digest in new}
        self._pools.prepare_later(site.root.name, unready)
        return chosen

    async def prepare(self, name: str) -> None:
        """Fill the pools of a site's front page, whose styles and scripts most pages share."""
        site = self._catalog.site(name)
        deliveries = site.deliveries(f"https://{name}/", False) if site else []
        with suppress(StoreError):
            for resource in deliveries[:_PREPARED_OBJECTS]:
                if site and site.root.objects[resource.id] <= BUNDLE_BYTES:
                    await self._pools.prepare(name, _wanted(site, resource.id, False, True))
