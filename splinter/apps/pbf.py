"""Look for NUL in a PBF file's strings.

libosmium takes it for a string's end, then reads past the end of a list of tags, and crashes.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path

import lz4.block

# The format's own limits, and its numbers for fields.
_HEADER_BYTES = 64 << 10
_BLOB_BYTES = 32 << 20
_KIND, _BLOB_SIZE = 1, 3
_RAW, _ZLIB, _LZ4 = 1, 3, 6
_STRING_TABLE = 1
_FIXED_SIZES = {1: 8, 5: 4}


def check_strings(path: Path) -> None:
    """Raise ValueError if a string holds NUL, or the blocks around the strings are damaged."""
    try:
        for block in _data_blocks(path):
            for number, table in _fields(block):
                if number == _STRING_TABLE and isinstance(table, bytes):
                    _check_table(table)
    except (IndexError, KeyError, TypeError, zlib.error, lz4.block.LZ4BlockError) as error:
        raise ValueError("a block is damaged") from error


def _check_table(table: bytes) -> None:
    # The first string is empty, and as a rule its length is the only zero.
    if 0 in table.removeprefix(b"\n\0") and any(
        isinstance(string, bytes) and 0 in string for _, string in _fields(table)
    ):
        raise ValueError("a string holds the character NUL")


def _data_blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:

        def read(size: int | bytes, limit: int) -> bytes:
            if not isinstance(size, int) or size > limit or len(data := stream.read(size)) < size:
                raise ValueError("a block is cut short or too large")
            return data

        while size := stream.read(4):
            header = dict(_fields(read(int.from_bytes(size), _HEADER_BYTES)))
            blob = read(header[_BLOB_SIZE], _BLOB_BYTES)
            if header[_KIND] != b"OSMHeader":
                yield from _contents(blob)


def _contents(blob: bytes) -> Iterator[bytes]:
    """Each form in which the blob holds its block: a sound one has just one."""
    for number, value in _fields(blob):
        if not isinstance(value, bytes):
            continue
        if number == _RAW:
            yield value
        elif number == _ZLIB:
            yield zlib.decompressobj().decompress(value, _BLOB_BYTES)
        elif number == _LZ4:
            yield lz4.block.decompress(value, _BLOB_BYTES)


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """The fields of a Protocol Buffers message, by number."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[key & 7]
            continue
        value, at = _varint(message, at)
        if key >> 32 or key & 7 not in (0, 2) or (key & 7 and at + value > len(message)):
            raise ValueError("a block is damaged")
        yield key >> 3, message[at : at + value] if key & 7 else value
        at += value if key & 7 else 0


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (message[at] & 127) << shift
        at += 1
        if message[at - 1] < 128:
            return value, at
    raise ValueError("a block is damaged")
