"""The mutating process: answers jobs on the socket whose descriptor is its argument."""

import resource
import socket
import sys
from contextlib import suppress

import msgspec

from hushkit.veil.server.mutation.process import LENGTH, Job
from hushkit.veil.server.mutation.variants import make_variants

_MEMORY_BYTES = 2 << 30


def main() -> None:
    # The last guard against an image whose header lies about its size. macOS may refuse it.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    with socket.socket(fileno=int(sys.argv[1])) as peer, peer.makefile("rb") as incoming:
        while prefix := incoming.read(LENGTH.size):
            job = msgspec.msgpack.decode(incoming.read(LENGTH.unpack(prefix)[0]), type=Job)
            answer = msgspec.msgpack.encode(make_variants(job.content, job.type, job.count))
            peer.sendall(LENGTH.pack(len(answer)) + answer)


main()
