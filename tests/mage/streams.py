"""Two ends of a protocol in two threads, joined by a socket pair that a test can watch or spoil."""

import socket
from concurrent.futures import ThreadPoolExecutor

from hushkit.mage.runtime.links import Link


class Watched(Link):
    """It flips a bit of its message number `spoiled`, at `place` of the way through."""

    def __init__(self, connection, spoiled=None, place=0.5):
        super().__init__(connection, "the peer")
        self.sent, self._spoiled, self._place = [], spoiled, place

    def send(self, data, **options):
        data = bytearray(data)
        if len(self.sent) == self._spoiled:
            data[int(self._place * len(data))] ^= 2
        self.sent.append(bytes(data))
        return super().send(data, **options)


def converse(first, second, spoil=(None, None), place=0.5):
    """Return each end's result or error, and the messages that each sent."""

    def play(function, link):
        try:
            return function(link)
        except Exception as error:
            return error
        finally:
            link.cut()

    ends = socket.socketpair()
    with ends[0], ends[1], ThreadPoolExecutor() as pool:
        links = [Watched(end, number, place) for end, number in zip(ends, spoil, strict=True)]
        return list(pool.map(play, (first, second), links)), [link.sent for link in links]


def both(first, second):
    results, _ = converse(first, second)
    for result in sorted(results, key=lambda each: "lost the" in str(each)[:20]):
        if isinstance(result, Exception):
            raise result
    return results
