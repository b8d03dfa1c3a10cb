"""A TCP relay on loopback that adds delay and can record, to stand for a long network path."""

import queue
import socket
import threading
import time
from contextlib import suppress
from typing import NamedTuple, Self

from hushkit.common.net.address import Address, bound_address, open_listener

_CHUNK_BYTES = 1 << 20
_CHUNKS_IN_FLIGHT = 1024


class Segment(NamedTuple):
    connection: int
    to_target: bool
    data: bytes


class Relay:
    """Forward connections made to `address` to `target`, late by half of `round_trip` each way.

    Delay does not limit bandwidth, and a new connection first waits one round trip, as TCP's
    handshake would. With `record`, `segments` holds all that passed, in order.
    """

    def __init__(self, target: Address, *, round_trip: float = 0.0, record: bool = False) -> None:
        self.segments: list[Segment] = []
        self._target = target
        self._round_trip = round_trip
        self._record = record
        self._sockets: set[socket.socket] = set()
        self._closed = False
        self._listener = open_listener(Address("127.0.0.1", 0), encrypted=False)
        self.address = bound_address(self._listener)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def recorded(self, *, to_target: bool) -> bytes:
        return b"".join(s.data for s in list(self.segments) if s.to_target == to_target)

    def _accept(self) -> None:
        number = 0
        while True:
            client, _ = self._listener.accept()
            if self._closed:
                client.close()
                return
            threading.Thread(target=self._join, args=(client, number), daemon=True).start()
            number += 1

    def _join(self, client: socket.socket, number: int) -> None:
        time.sleep(self._round_trip)
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            self._sockets |= {client, server}
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(
                target=self._carry, args=(server, client, number, False), daemon=True
            )
            back.start()
            self._carry(client, server, number, True)
            back.join()
            self._sockets -= {client, server}

    def _carry(
        self, source: socket.socket, sink: socket.socket, number: int, to_target: bool
    ) -> None:
        in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue(_CHUNKS_IN_FLIGHT)
        deliverer = threading.Thread(target=_deliver, args=(in_flight, source, sink), daemon=True)
        deliverer.start()
        with suppress(OSError):
            while data := source.recv(_CHUNK_BYTES):
                if self._record:
                    self.segments.append(Segment(number, to_target, data))
                in_flight.put((time.monotonic() + self._round_trip / 2, data))
        in_flight.put((time.monotonic() + self._round_trip / 2, b""))
        deliverer.join()

    def close(self) -> None:
        """Stop listening and cut every connection."""
        if self._closed:
            return
        self._closed = True
        # Closing a socket does not wake a thread that waits in accept.
        socket.create_connection(self.address).close()
        self._acceptor.join()
        self._listener.close()
        for end in list(self._sockets):
            _shut(end, socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _deliver(
    in_flight: queue.Queue[tuple[float, bytes]], source: socket.socket, sink: socket.socket
) -> None:
    while True:
        due, data = in_flight.get()
        if (wait := due - time.monotonic()) > 0:
            time.sleep(wait)
        if not data:
            _shut(sink, socket.SHUT_WR)
            return
        try:
            sink.sendall(data)
        except OSError:
            _shut(source, socket.SHUT_RDWR)


def _shut(end: socket.socket, how: int) -> None:
    with suppress(OSError):
        end.shutdown(how)
