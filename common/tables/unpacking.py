"""Undo compression, within a limit that stops a decompression bomb."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path, PurePath
from typing import IO

from hushkit.common.errors import UsageError

_ALWAYS_ALLOWED_BYTES = 256 << 20
_MOST_GROWTH = 200
_OPENERS: dict[str, Callable[[Path], BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
PACKED_SUFFIXES = (*_OPENERS, ".zip")


def check_growth(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(_ALWAYS_ALLOWED_BYTES, _MOST_GROWTH * path.stat().st_size):
        raise UsageError(
            f"it unpacks to more than {_MOST_GROWTH} times its size",
            hint="If that is expected, unpack it yourself first.",
        )


def unpack(path: Path, scratch: Path) -> Path:
    """Return a regular file, with the suffix of its content."""
    suffix = path.suffix.lower()
    try:
        if suffix in _OPENERS:
            with _OPENERS[suffix](path) as stream:
                return _copy(stream, scratch, path.stem, packed=path)
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                member = _only_member(archive)
                with archive.open(member) as entry:
                    return _copy(entry, scratch, member, packed=path)
    except (
        EOFError,
        OSError,
        RuntimeError,
        lzma.LZMAError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UsageError(f"it cannot be unpacked: {error}") from error
    if path.is_file():
        return path
    # A pipe can be read only once.
    with path.open("rb") as pipe:
        return _copy(pipe, scratch, path.name, packed=None)


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not PurePath(name).name.startswith(".")
    ]
    if len(names) != 1:
        raise UsageError(
            f"it holds {len(names)} files", hint="Unpack it and name the table's file."
        )
    return names[0]


def _copy(
    stream: BufferedIOBase | IO[bytes], scratch: Path, name: str, *, packed: Path | None
) -> Path:
    target = scratch / f"unpacked{PurePath(name).suffix}"
    with target.open("wb") as copy:
        while chunk := stream.read(1 << 20):
            copy.write(chunk)
            if packed:
                check_growth(packed, copy.tell())
    return target
