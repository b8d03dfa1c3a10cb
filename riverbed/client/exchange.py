"""Carry HTTP/1.1 exchanges between a browser and one upstream stream each, as they flow."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import h11

from hushkit.common.errors import Error, PeerError
from hushkit.riverbed.client.confinement import Header
from hushkit.riverbed.link.pages import refusal_page
from hushkit.riverbed.link.streams import Stream, splice

KEEP_ALIVE_SECONDS = 300
MAX_HEAD_BYTES = 256 * 1024
_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te")

Rewrite = Callable[[list[Header], int], list[Header]]


class NoAnswerError(PeerError):
    pass


class Peer:
    """One side of HTTP. What is `put` goes out in one piece at the next `flush`."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: Stream) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._held: list[bytes] = []

    async def next(self, feeding: "Peer | None" = None) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if feeding:
                await feeding.flush()
            self.http.receive_data(await self.stream.read())
        return event

    def put(self, event: object) -> None:
        if not isinstance(event, h11.Event) or isinstance(event, h11.ConnectionClosed):
            raise ConnectionResetError("the connection ended before the message")
        self._held += self.http.send_with_data_passthrough(event) or []

    async def flush(self) -> None:
        if data := b"".join(self._held):
            self._held.clear()
            await self.stream.write(data)

    @property
    def is_flushed(self) -> bool:
        return not self._held

    def hand_over(self) -> Stream:
        """Stop speaking HTTP, and return the stream with nothing lost."""
        self.stream.unread(bytes(self.http.trailing_data[0]))
        return self.stream

    async def end_with(self, response: bytes) -> None:
        """Send a whole response, if none has begun."""
        if self.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            self.stream.send(response)
            self.stream.finish()
            # Closing on an unread upload would reset the connection, and lose the page.
            with suppress(OSError):
                async with asyncio.timeout(2):
                    while await self.stream.read():
                        pass


async def converse(stream: Stream, handle: Callable[[Peer, h11.Request], Awaitable[None]]) -> None:
    """Call `handle` for each request, for as long as the connection can be kept alive."""
    browser = Peer(h11.SERVER, stream)
    while True:
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                request = await browser.next()
            if not isinstance(request, h11.Request):
                return
            await handle(browser, request)
        except h11.ProtocolError:
            await browser.end_with(refusal_page(400, Error("the request is not valid HTTP")))
        except Error as error:
            await browser.end_with(
                refusal_page(502 if isinstance(error, PeerError) else 403, error)
            )
        if not browser.http.our_state is browser.http.their_state is h11.DONE:
            stream.finish()
            return
        browser.http.start_next_cycle()


def _end_to_end(headers: Iterable[Header]) -> list[Header]:
    return [header for header in headers if header[0].lower() not in _HOP_BY_HOP]


def forwarded(request: h11.Request, target: bytes, *replaced: Header) -> h11.Request:
    dropped = {name.lower() for name, _ in replaced}
    if any(name == b"transfer-encoding" for name, _ in request.headers):
        dropped.add(b"content-length")  # two lengths are how requests get smuggled
    upgrading = any(n == b"upgrade" and v.lower() == b"websocket" for n, v in request.headers)
    if not upgrading:
        # After a switch to HTTP/2 we could confine no response.
        dropped |= {b"upgrade", b"http2-settings"}
    kept = [h for h in _end_to_end(request.headers.raw_items()) if h[0].lower() not in dropped]
    headers = [*replaced, *kept, *([(b"Connection", b"Upgrade")] if upgrading else [])]
    return h11.Request(method=request.method, target=target, headers=headers)


async def relay(
    browser: Peer, request: h11.Request, upstream: Stream, rewrite: Rewrite | None = None
) -> bool:
    """Send `request` and its body up, and the response down. Say if `upstream` can be reused."""
    server = Peer(h11.CLIENT, upstream)
    server.put(request)
    sending = asyncio.create_task(_send_body(browser, server))
    answering = asyncio.create_task(_send_response(server, browser, rewrite))
    try:
        await asyncio.wait([sending, answering], return_when=asyncio.FIRST_COMPLETED)
        if not answering.done():
            sending.result()
            return False
        answering.result()
    finally:
        for task in (sending, answering):
            if not task.cancel() and not task.cancelled():
                task.exception()
        # Two readers must never meet on one stream.
        await asyncio.wait([sending, answering])
    if browser.http.our_state is h11.SWITCHED_PROTOCOL:
        await splice(browser.hand_over(), server.hand_over())
    is_done = server.http.our_state is server.http.their_state is h11.DONE
    return is_done and server.is_flushed and not server.http.trailing_data[0]


async def _send_body(browser: Peer, server: Peer) -> None:
    """Returns only if the browser goes away."""
    try:
        while browser.http.their_state is h11.SEND_BODY:
            server.put(await browser.next(server))
        if server.http.our_state is h11.SEND_BODY:
            server.put(h11.EndOfMessage())  # a second try at a request without a body
        await server.flush()
    except OSError:
        pass  # an app may answer without reading all, and a browser's failure shows below
    if await browser.stream.peek(1):
        await asyncio.Future()


async def _send_response(server: Peer, browser: Peer, rewrite: Rewrite | None) -> None:
    try:
        while browser.http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
            event = await server.next(browser)
            if isinstance(event, h11.Response | h11.InformationalResponse):
                status, headers = event.status_code, _end_to_end(event.headers.raw_items())
                headers = rewrite(headers, status) if rewrite else headers
                if status == 101:
                    headers.append((b"Connection", b"Upgrade"))
                event = type(event)(status_code=status, headers=headers, reason=event.reason)
            browser.put(event)
        await browser.flush()
    except (OSError, h11.ProtocolError):
        raise NoAnswerError(
            "the app ended the connection without a whole answer", hint="Try again."
        ) from None
