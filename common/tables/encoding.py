"""Work out a text file's encoding, and convert it to plain UTF-8."""

import codecs
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from hushkit.common.errors import UsageError

_CHUNK_BYTES = 1 << 20
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# What other encodings look like when read as Windows-1252, and Western text never does: long runs
# of accents, an accented capital or a symbol inside a word, or UTF-8's two-byte letters.
_NOT_WESTERN = re.compile(
    r"[^\x00-\x7f\xa0]{4}|[a-z][\xc0-\xdeŠŒŽŸ]"
    r"|[A-Za-z][\xa1-\xac\xaf-\xb3\xb6\xb8-\xbfƒ†‡‰„\u02c6\u02dc\u201a][a-z]"
    r"|[\xc2\xc3][\xa1-\xbf]|\ufffd"
)


def as_utf8(path: Path, encoding: str | None, scratch: Path, warn: Callable[[str], None]) -> Path:
    encoding = encoding or _detect(path, warn)
    if encoding is None:
        return path
    converted = scratch / "utf8"
    try:
        with (
            path.open(encoding=encoding, newline="") as source,
            converted.open("w", encoding="utf-8", newline="") as target,
        ):
            target.write(source.read(1).removeprefix("\ufeff"))
            shutil.copyfileobj(source, target, _CHUNK_BYTES)
    except LookupError:
        raise UsageError(f"there is no encoding named {encoding!r}") from None
    except UnicodeError as error:
        raise UsageError(
            f"it is not valid {encoding}: {error}", hint="Name another with --read encoding=NAME."
        ) from None
    return converted


def _detect(path: Path, warn: Callable[[str], None]) -> str | None:
    """None for UTF-8 without a byte-order mark."""
    with path.open("rb") as stream:
        head = stream.read(4096)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 16:
        return "utf-16-be" if even > odd else "utf-16-le"
    if even or odd:
        raise UsageError(
            "it is not text", hint="Tables are read from CSV, TSV, JSON Lines, Parquet and xlsx."
        )
    sample = _first_chunk_outside_utf8(path)
    if sample is None:
        return None
    if _NOT_WESTERN.search(sample.decode("cp1252", errors="replace")):
        from charset_normalizer import from_bytes

        guess = from_bytes(sample).best()
        raise UsageError(
            "its encoding is neither UTF-8 nor Windows-1252",
            hint=f"Name it, as in --read encoding={guess.encoding if guess else 'cp1250'}, "
            "or save the file as UTF-8.",
        )
    warn("not UTF-8, so read as Windows-1252; --read encoding=NAME says otherwise")
    return "cp1252"


def _first_chunk_outside_utf8(path: Path) -> bytes | None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as stream:
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return bytes(error.object)
    return None
