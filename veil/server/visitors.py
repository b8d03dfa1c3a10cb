"""Answer blinded names."""

from collections import defaultdict
from functools import lru_cache

from aiohttp import HttpVersion11, web
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from hushkit.common.errors import PeerError
from hushkit.common.storage.bucket import StoreError
from hushkit.veil.formats.blinding import KEY_HEADER, VisitorKeys, from_base64url
from hushkit.veil.formats.layouts import Joined
from hushkit.veil.formats.visits import (
    MAX_REQUEST_BYTES,
    Header,
    ListSites,
    Load,
    Post,
    Request,
    decode_request,
)
from hushkit.veil.server.catalog import Catalog, PublishedSite
from hushkit.veil.server.mailboxes import Mailboxes
from hushkit.veil.server.pools import Pools
from hushkit.veil.server.replies import Replies, Reply, bare
from hushkit.veil.server.transfers import Prepared, receive, send

_SECONDS_TO_ASK = 60
_MOST_SHARED_REPLIES = 16
_LARGEST_SHARED_REQUEST = 8 << 10
_UNCACHED = {"Cache-Control": "no-store", "Content-Type": "application/octet-stream"}
_CACHED = _UNCACHED | {"Cache-Control": "private, max-age=31536000, immutable"}
_UNCACHED_HEAD = b"HTTP/1.1 200 OK\r\n%bContent-Length: %%d\r\n\r\n" % b"".join(
    f"{name}: {value}\r\n".encode() for name, value in _UNCACHED.items()
)


class Visitors:
    def __init__(
        self,
        key: X25519PrivateKey,
        catalog: Catalog,
        pools: Pools,
        replies: Replies,
        mailboxes: Mailboxes,
    ) -> None:
        self.counts: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
        self._catalog = catalog
        self._pools = pools
        self._replies = replies
        self._mailboxes = mailboxes
        self._unwrap = lru_cache(maxsize=4096)(lambda header: VisitorKeys.unwrap(header, key))
        self._decode = lru_cache(maxsize=256)(decode_request)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """The name is in the URL if the answer may be cached, and otherwise the body."""
        try:
            keys = self._unwrap(request.headers.get(KEY_HEADER, ""))
            if in_url := request.match_info.get("name"):
                blinded = from_base64url(in_url)
            else:
                blinded = await receive(request, MAX_REQUEST_BYTES, _SECONDS_TO_ASK)
            plain = keys.unblind(blinded)
            # A query may be a secret, which a quicker answer would confirm to whoever guessed it.
            is_usual = len(plain) <= _LARGEST_SHARED_REQUEST and b"?" not in plain
            wish = self._decode(plain) if is_usual else decode_request(plain)
        except PeerError as error:
            return _refusal(400, error.message)
        site = None if isinstance(wish, ListSites) else self._catalog.site(wish.site)
        # Taken first: if a fresh variant is drawn, the pools drop this, with the reply in it.
        shared = self._pools.shared[site.root.name] if site else {}
        key = (site and site.revision, plain)
        if (reply := shared.get(key)) is None:
            try:
                reply = await self._answer(wish, site, blinded, request.remote)
            except StoreError:
                return _refusal(503, "the server cannot reach its store")
            if is_usual and isinstance(wish, Load):
                if len(shared) >= _MOST_SHARED_REPLIES:
                    del shared[next(iter(shared))]
                shared[key] = reply
        layout, held, is_cacheable = reply
        if site and not isinstance(wish, Post):
            count = self.counts[site.root.name]
            count[0] += 1
            count[1] += layout.size
        headers = _CACHED if is_cacheable else _UNCACHED
        if not isinstance(layout, Joined):
            pieces = keys.seal_in_pieces(blinded, layout)
            return await send(request, layout.size, pieces, headers, held)
        if in_url or is_cacheable or request.version != HttpVersion11 or not request.keep_alive:
            return web.Response(body=keys.seal_at_once(blinded, layout), headers=headers)
        return Prepared(request, keys.seal_at_once(blinded, layout, _UNCACHED_HEAD % layout.size))

    async def _answer(
        self, wish: Request, site: PublishedSite | None, blinded: bytes, peer: str | None
    ) -> Reply:
        if isinstance(wish, Post):
            is_open = site is not None and bool(site.root.options.inbox)
            done = is_open and await self._mailboxes.deliver(wish.site, wish.message, peer)
            return bare(Header(1, delivered=done))
        return await self._replies.answer(wish, site, blinded)


def _refusal(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text, headers={"Cache-Control": "no-store"})
