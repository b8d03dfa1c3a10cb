"""The publisher's end of the encrypted channel to one visitor."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

import msgspec
from aiohttp import WSMsgType, web

from hushkit.common.errors import PeerError
from hushkit.common.net.messages import decode_json
from hushkit.veil.formats.blinding import VisitorKeys
from hushkit.veil.formats.remoting import Drawn, Event, Frame, Message, Numbered
from hushkit.veil.publisher.remote.frames import Cutter, workshop

_FRAMES_ON_THE_WAY = 3


class Picture(NamedTuple):
    encoded: str
    width: int
    height: int


class Channel:
    def __init__(self, socket: web.WebSocketResponse, keys: VisitorKeys) -> None:
        self.picture: Picture | None = None
        self._socket = socket
        self._keys = keys
        self._numbers = itertools.count()
        self._in_order = asyncio.Lock()
        self._changed = asyncio.Event()
        self._room = asyncio.BoundedSemaphore(_FRAMES_ON_THE_WAY)
        self._loaded = False

    async def send(self, message: Message, body: bytes = b"") -> None:
        async with self._in_order:
            number = str(next(self._numbers)).encode()
            sealed = self._keys.seal(number, msgspec.json.encode(message), [body])
            await self._socket.send_bytes(bytes(sealed))

    async def events(self) -> AsyncIterator[Event]:
        for number in itertools.count():
            message = await self._socket.receive()
            if message.type != WSMsgType.BINARY:
                return
            numbered: Numbered = decode_json(self._keys.unblind(message.data), Numbered)
            if numbered.number != number:
                raise PeerError("an event was dropped or repeated")
            if not isinstance(numbered.event, Drawn):
                yield numbered.event
                continue
            try:
                self._room.release()
            except ValueError:
                raise PeerError("a frame was drawn that was never sent") from None

    def show(self, picture: Picture, *, loaded: bool) -> None:
        if loaded or picture != self.picture:
            self.picture = picture
            self._loaded |= loaded
            self._changed.set()

    async def send_frames(self) -> None:
        """Only ever the newest, so that a slow connection skips frames and does not lag."""
        cutter = Cutter()
        while True:
            await self._room.acquire()
            await self._changed.wait()
            self._changed.clear()
            picture, loaded, self._loaded = self.picture, self._loaded, False
            assert picture is not None
            cut = partial(cutter.cut, picture.encoded, always=loaded)
            if cutting := await asyncio.get_running_loop().run_in_executor(workshop(), cut):
                jpeg, at = cutting
                await self.send(Frame(len(jpeg), picture.width, picture.height, loaded, at), jpeg)
            else:
                self._room.release()
