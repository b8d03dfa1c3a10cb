"""A worker's view of the published sites, in step with the store."""

import asyncio
from collections.abc import Container
from functools import cached_property, lru_cache
from urllib.parse import urldefrag

from hushkit.veil.formats.root import HTML, Root, key_of
from hushkit.veil.formats.routing import address_of, route
from hushkit.veil.formats.visits import Listing, Resource
from hushkit.veil.server.spares import lazy_urls
from hushkit.veil.server.storage.store import Store

# It bounds the work for one request. A page asks by itself for what is left out.
MOST_DELIVERIES = 2048


class PublishedSite:
    def __init__(self, root: Root, sequence: int = 0) -> None:
        self.root = root
        self.revision = f"{sequence:x}"
        self.by_hash = {entry.source: entry for entry in root.entries.values() if entry.source}
        self.by_hash |= {entry.hash: entry for entry in root.entries.values()}
        # The same bytes may stand under two names, of which one must not be mutated.
        self.by_hash |= {entry.hash: entry for entry in root.entries.values() if not entry.mutate}
        self.deliveries = lru_cache(maxsize=1024)(self._deliveries)
        self.links: dict[str, list[str]] = {}
        """What the pages that were read lately link to, by their objects and addresses."""

    @cached_property
    def lazy_urls(self) -> list[str]:
        return lazy_urls(self.root)

    def _deliveries(self, url: str, exact: bool, page: bool = False) -> list[Resource]:
        """The file at `url` and, unless `exact`, all that it needs."""
        root = self.root
        deliveries = []
        asked, seen = [url], {url}
        for wanted in asked:
            try:
                key = key_of(wanted, root.name, root.options.aliases)
            except ValueError:
                continue
            found = route(key, root.entries, root.redirects, root.rules, page and wanted is url)
            if found is None:
                continue
            moved_to = found.moved_to
            final = address_of(moved_to, root.name) if moved_to else urldefrag(wanted).url
            if not found.key:
                deliveries += [Resource(wanted, final, "", HTML)] * (page and wanted is url)
                continue
            entry = root.entries[found.key]
            if page and wanted is url:
                entry = root.entries.get(entry.viewer) or root.entries.get(entry.playlist) or entry
            elif not exact:
                entry = root.entries.get(entry.playlist, entry)
            digest = (exact and entry.source) or entry.hash
            deliveries.append(
                Resource(wanted, final, digest, entry.type, [] if exact else entry.refs)
            )
            if not exact:
                needs = entry.needs[: MOST_DELIVERIES - len(asked)]
                asked += [need for need in needs if need not in seen]
                seen.update(needs)
        return deliveries


class Catalog:
    def __init__(self, store: Store, approved: Container[str]) -> None:
        self._store = store
        self._approved = approved
        self._version = -1
        self._is_fresh = False
        self._published: dict[str, tuple[int, str | None]] = {}
        self._sites: dict[str, PublishedSite] = {}

    async def is_outdated(self, site: PublishedSite) -> bool:
        """Ask the store itself, since another server may just have replaced the site."""
        await asyncio.to_thread(self._store.refresh)
        self._is_fresh = False
        return self.site(site.root.name) is not site

    def _refresh(self) -> None:
        """Requests that are handled in one pass of the event loop share one look at the store."""
        if self._is_fresh:
            return
        self._is_fresh = True
        asyncio.get_running_loop().call_soon(setattr, self, "_is_fresh", False)
        version = self._store.version()
        if version != self._version:
            before, self._published = self._published, self._store.published()
            self._version = version
            for name in list(self._sites):
                if self._published.get(name) != before[name]:
                    del self._sites[name]

    def site(self, name: str) -> PublishedSite | None:
        self._refresh()
        if name not in self._approved or name not in self._published:
            return None
        if name not in self._sites and (root := self._store.root(name)):
            self._sites[name] = PublishedSite(root, self._published[name][0])
        return self._sites.get(name)

    def directory(self) -> list[Listing]:
        self._refresh()
        return [
            Listing(name, description)
            for name, (_, description) in sorted(self._published.items())
            if description is not None and name in self._approved
        ]
