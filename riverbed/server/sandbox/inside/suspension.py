"""Move a paused universe's memory into a file without a name in its own /tmp, and back.

Only pages that are one process's alone are moved, and they return to the same mapping before any
of its threads runs, so the app cannot tell. A process that cannot be held simply stays in memory.
"""

import os
import zlib

from . import tracing, usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_PAGE = os.sysconf("SC_PAGE_SIZE")
_PIECE = 1 << 18
_MADVISE, _DONT_NEED = 28, 4
# Locked, kept out of dumps, a device's, huge, filled on demand by the app, or a shadow stack.
_SPECIAL = {b"lo", b"dd", b"io", b"pf", b"ht", b"um", b"uw", b"ui", b"ss"}
_LARGEST_MAPPING = 4 << 30
_KEPT_FREE = 1 << 30
_LONGEST_SPAN = 4 << 20
# The second is for what the loader has relocated, and then made read-only.
_PRIVATE = (b"rw-p", b"r--p")
# What a page is, by the top byte of its entry in pagemap. Its own are present, mapped once, and
# neither a file's nor swapped. One that is absent or a file's comes back by itself.
_FREE, _OWN, _KEPT = range(3)
_KINDS = bytes(
    _OWN if byte & 0xE1 == 0x81 else _FREE if byte & 0x20 or not byte & 0xC0 else _KEPT
    for byte in range(256)
)


def _mappings(process: int) -> "Iterator[tuple[int, int, bytes]]":
    """Those that may be moved, and the kernel's own code."""
    with open(f"/proc/{process}/smaps", "rb") as stream:
        for fields in map(bytes.split, stream):
            if not fields[0].endswith(b":"):
                start, end = (int(each, 16) for each in fields[0].split(b"-"))
                access, name = fields[1], fields[-1]
            elif fields[0] == b"Anonymous:":
                is_used = int(fields[1]) > 0 and end - start <= _LARGEST_MAPPING
            elif fields[0] == b"VmFlags:":
                is_plain = access in _PRIVATE and name != b"[stack]" and _SPECIAL.isdisjoint(fields)
                if name == b"[vdso]" or (is_used and is_plain):
                    yield start, end, name


def _stretches(pages: bytes, separator: int, start: int) -> "Iterator[tuple[int, bytes]]":
    """Those that hold a page of its own, each with its address."""
    for stretch in pages.split(bytes([separator])):
        if _OWN in stretch:
            yield start, stretch
        start += (len(stretch) + 1) * _PAGE


def _spans(pagemap: int, start: int, end: int, spared: int) -> "Iterator[tuple[int, bytes]]":
    """What one call may drop: each costs the process two stops."""
    for at in range(start, end, _LONGEST_SPAN):
        size = min(_LONGEST_SPAN, end - at)
        entries = os.pread(pagemap, size // _PAGE * 8, at // _PAGE * 8)
        pages = bytearray(entries[7::8].translate(_KINDS))
        if at <= spared < at + size:
            pages[(spared - at) // _PAGE] = _KEPT
        yield from _stretches(bytes(pages), _KEPT, at)


def _can_write(memory: int, address: int) -> bool:
    """A kernel can be set to refuse that for read-only pages, which could then never return."""
    try:
        return os.pwrite(memory, os.pread(memory, 1, address), address) == 1
    except OSError:
        return False


class Suspension:
    """`level` is zlib's, which checks a piece even where it does not compress it."""

    def __init__(self, level: int) -> None:
        self._level = level
        self._file = open(os.open("/tmp", os.O_TMPFILE | os.O_RDWR, 0o600), "r+b", 0)  # noqa: SIM115
        self._threads: list[int] = []
        # By process: each piece's address, and its place and size in the file.
        self._pieces: dict[int, list[tuple[int, int, int]]] = {}

    def move_out(self) -> "Iterator[None]":
        """All processes must be stopped. `move_in` may follow any step."""
        for process, _ in usage.processes() if tracing.IS_SUPPORTED else ():
            try:
                yield from self._move_out(process)
            except OSError:
                continue

    def _move_out(self, process: int) -> "Iterator[None]":
        if not (threads := usage.stopped_threads(process)):
            return
        for thread in threads:
            self._threads.append(thread)
            tracing.hold(thread)
        spared, mappings = tracing.kernels_own_address(process), list(_mappings(process))
        with (
            open(f"/proc/{process}/mem", "r+b", 0) as memory,
            open(f"/proc/{process}/pagemap", "rb", 0) as pagemap,
        ):
            spans: list[tuple[int, bytes]] = []
            instruction = 0
            for start, end, name in mappings:
                if name == b"[vdso]":
                    code = os.pread(memory.fileno(), end - start, start)
                    at = code.find(tracing.SYSCALL_INSTRUCTION)
                    instruction = start + at if at >= 0 else 0
                elif found := list(_spans(pagemap.fileno(), start, end, spared)):
                    at, pages = found[0]
                    spans += found * _can_write(memory.fileno(), at + pages.index(_OWN) * _PAGE)
            for start, pages in spans if instruction else ():
                for at, own in _stretches(pages, _FREE, start):
                    self._save(process, memory.fileno(), at, at + len(own) * _PAGE)
                tracing.call(process, instruction, _MADVISE, start, len(pages) * _PAGE, _DONT_NEED)
                yield

    def _save(self, process: int, memory: int, start: int, end: int) -> None:
        disk = os.fstatvfs(self._file.fileno())
        if disk.f_bavail * disk.f_frsize < _KEPT_FREE:
            raise OSError("users' files come first")
        for at in range(start, end, _PIECE):
            size, place = min(_PIECE, end - at), self._file.tell()
            piece = zlib.compress(content := os.pread(memory, size, at), self._level)
            if (len(content), self._file.write(piece)) != (size, len(piece)):
                raise OSError("a piece is not whole")
            self._pieces.setdefault(process, []).append((at, place, len(piece)))

    def move_in(self) -> bool:
        """Say whether all is back. A process that has lost memory is killed, and never runs."""
        lost = [process for process in self._pieces if not self._restore(process)]
        for process in lost:
            usage.kill(process, 9)
        for thread in self._threads:
            tracing.release(thread)
        self._file.close()
        return not lost

    def _restore(self, process: int) -> bool:
        try:
            with open(f"/proc/{process}/mem", "wb", 0) as memory:
                for address, place, size in self._pieces[process]:
                    content = zlib.decompress(
                        os.pread(self._file.fileno(), size, place), 15, _PIECE
                    )
                    if os.pwrite(memory.fileno(), content, address) != len(content):
                        return False
        except (OSError, zlib.error):
            return False
        return True
