"""Search files and requests for signs of a site."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from hushkit.veil.audit.pictures import Pixels, embedded_pictures, resembles
from hushkit.veil.audit.report import Trace
from hushkit.veil.audit.unpack import layers


class Marker(NamedTuple):
    kind: str
    text: str


def _spellings(text: str) -> dict[bytes, str]:
    forms = {
        json.dumps(text)[1:-1].encode(): "JSON",
        quote_plus(text).encode(): "URL",
        quote(text).encode(): "URL",
        # Without its last byte, this matches both byte orders when the text is Latin.
        text.encode("utf-16-le").removesuffix(b"\0"): "UTF-16",
        text.encode("utf-16-be").removeprefix(b"\0"): "UTF-16",
    }
    if all(ord(letter) < 256 for letter in text):
        forms[text.encode("latin-1")] = "Latin-1"
    return forms | {text.encode(): "UTF-8"}


class Search:
    def __init__(self, markers: Iterable[Marker], pictures: dict[str, Pixels]) -> None:
        self._needles = [
            (marker, needle, form)
            for marker in markers
            for needle, form in _spellings(marker.text).items()
        ]
        self._pictures = pictures
        self._searched: set[tuple[Path, int]] = set()

    def in_bytes(self, content: bytes, place: str, layer: str = "") -> Iterator[Trace]:
        for marker, needle, form in self._needles:
            if needle in content:
                yield Trace(
                    marker.kind, marker.text, place, f"{form} in {layer}" if layer else form
                )
        for found in embedded_pictures(content):
            for name, shown in self._pictures.items():
                if resembles(found, shown):
                    yield Trace("picture", name, place, "image")

    def in_folder(self, folder: Path) -> Iterator[Trace]:
        """Search the names and contents of all files that changed since the last call."""
        for path in sorted(folder.rglob("*")):
            place = str(path.relative_to(folder))
            yield from self.in_bytes(place.encode(errors="replace"), place, "the file's name")
            try:
                content = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
            except FileNotFoundError:
                continue
            if content and (path, hash(content)) not in self._searched:
                self._searched.add((path, hash(content)))
                for layer, unpacked in layers(path, content):
                    yield from self.in_bytes(unpacked, place, layer)
