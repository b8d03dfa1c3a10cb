"""Mutate an image: faint noise, then the first encoding that is small enough.

Where none is, or the picture cannot be rewritten faithfully, its pixels stay and its container
changes.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import get_sampling

MAX_GROWTH = 1.5
# Photographs are most of many a visit, and padding comes on top.
_USUAL_GROWTH = 1.1
MAX_PIXELS = 40_000_000
_SALT_BYTES = 4
_NOISY_SHARE = 1 / 256
_PNG = b"\x89PNG\r\n\x1a\n"
# Without these, OpenCV's output would show other colours or stand another way up.
_PNG_APPEARANCE = {b"iCCP", b"gAMA", b"cHRM", b"sRGB", b"cICP", b"eXIf"}
_LOSSLESS_WEBP = [cv2.IMWRITE_WEBP_QUALITY, 101]

_UNREADABLE = (cv2.error, struct.error, zlib.error, OSError, EOFError, ValueError, IndexError)
# `MAX_PIXELS` is checked here, and counts frames too.
Image.MAX_IMAGE_PIXELS = None

Pixels = NDArray[Any]
Random = np.random.Generator


def mutate_image(content: bytes, random: Random) -> bytes:
    with suppress(*_UNREADABLE):
        for candidate in _candidates(content, random):
            if 0 < len(candidate) <= MAX_GROWTH * len(content) - _SALT_BYTES:
                # Every decoder stops at the end of the picture.
                return candidate + random.bytes(_SALT_BYTES)
    return content + random.bytes(min(16, len(content) // 2))


def _candidates(content: bytes, random: Random) -> Iterator[bytes]:
    # Opening reads the headers alone.
    image = Image.open(io.BytesIO(content), formats=list(_MUTATORS))
    kind = "JPEG" if image.format == "MPO" else image.format or ""
    frames = getattr(image, "n_frames", 1) if kind in ("GIF", "WEBP") else 1
    if image.width * image.height * frames <= MAX_PIXELS:
        yield from _MUTATORS[kind](content, image, random)


def _decode(content: bytes) -> Pixels:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("not an image")
    return pixels


def _encode(extension: str, pixels: Pixels, settings: list[int]) -> bytes:
    done, encoded = cv2.imencode(extension, pixels, settings)
    return encoded.tobytes() if done else b""


def _with_noise(pixels: Pixels, random: Random, share: float = _NOISY_SHARE) -> Pixels:
    """Flip the lowest bit of a colour in some pixels. Alpha is left alone."""
    noisy = pixels.reshape(pixels.shape[0] * pixels.shape[1], -1).copy()
    count = max(8, int(len(noisy) * share))
    places = random.integers(0, len(noisy), count)
    noisy[places, random.integers(0, min(3, noisy.shape[1]), count)] ^= 1
    return noisy.reshape(pixels.shape)


def _png_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = len(_PNG)
    while position + 12 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, position)
        yield kind, content[position + 8 : position + 8 + size]
        position += size + 12


def _png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", zlib.crc32(kind + data))


def _png(content: bytes, image: Image.Image, random: Random) -> Iterator[bytes]:
    chunks = list(_png_chunks(content))
    kinds = {kind for kind, _ in chunks}
    width, height = image.size
    # OpenCV loses a grey image's transparent shade, and a grey profile does not fit its output.
    odd_grey = image.mode not in ("P", "RGB", "RGBA") and kinds & {b"tRNS", b"iCCP"}
    if b"acTL" not in kinds and not odd_grey:
        pixels = _with_noise(_decode(content), random)
        appearance = b"".join(_png_chunk(*chunk) for chunk in chunks if chunk[0] in _PNG_APPEARANCE)
        encoded = _encode(".png", pixels, [cv2.IMWRITE_PNG_COMPRESSION, 6])
        yield encoded[:33] + appearance + encoded[33:]
        if not appearance and pixels.dtype == np.uint8 and width * height <= 1 << 20:
            yield _encode(".webp", pixels, _LOSSLESS_WEBP)
    # Eight bytes for a pixel, and one for each row of each interlaced pass.
    rewritten = _deflated_anew(chunks, (8 * width + 2) * height + 16, random)
    yield _PNG + b"".join(_png_chunk(*chunk) for chunk in rewritten)


def _deflated_anew(
    chunks: list[tuple[bytes, bytes]], most_bytes: int, random: Random
) -> Iterator[tuple[bytes, bytes]]:
    """The same rows in blocks that end at other places, which changes the compressed bytes."""
    inflater = zlib.decompressobj()
    rows = inflater.decompress(b"".join(d for k, d in chunks if k == b"IDAT"), most_bytes)
    packer = zlib.compressobj(9)
    cuts = sorted(random.integers(0, len(rows), 1 + len(rows) // 100_000))
    packed = b""
    for start, end in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        packed += packer.compress(rows[start:end]) + packer.flush(zlib.Z_BLOCK)
    packed += packer.flush()
    for kind, data in chunks:
        if kind == b"IDAT" and packed:
            yield kind, packed
            packed = b""
        elif kind == b"IEND":
            yield b"veIl", random.bytes(4)
            yield kind, data
        elif kind not in (b"IDAT", b"tEXt", b"iTXt", b"zTXt"):
            yield kind, data


def _jpeg(content: bytes, image: Image.Image, random: Random) -> Iterator[bytes]:
    if image.mode == "CMYK":
        return
    segments = [data for name, data in getattr(image, "applist", []) if name == "APP2"]
    profile = b"".join(
        struct.pack(">HH", 0xFFE2, len(data) + 2) + data
        for data in segments
        if data.startswith(b"ICC_PROFILE")
    )
    # This mode turns the picture as its EXIF data says, which is then no longer needed.
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        return
    pixels = _with_noise(pixels, random, share=0.5)
    full_colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    settings = [cv2.IMWRITE_JPEG_OPTIMIZE, 1, *(full_colour if get_sampling(image) == 0 else [])]
    smallest = b""
    for quality in range(int(random.integers(93, 98)), 50, -5):
        encoded = _encode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality, *settings])
        size = len(encoded) + len(profile) + _SALT_BYTES
        if size <= MAX_GROWTH * len(content) and _alike(encoded, pixels):
            smallest = encoded[:2] + profile + encoded[2:]
            if size <= _USUAL_GROWTH * len(content):
                break
    yield smallest


def _alike(encoded: bytes, pixels: Pixels) -> bool:
    decoded = _decode(encoded)
    if decoded.shape != pixels.shape:
        return False
    changed = cv2.absdiff(decoded, pixels) > 16
    if pixels.shape[2:] == (4,):
        changed[pixels[..., 3] == 0] = False
    return bool(changed.mean() < 0.002)


def _webp(content: bytes, image: Image.Image, random: Random) -> Iterator[bytes]:
    if {"icc_profile", "exif"} & image.info.keys():
        return
    if getattr(image, "is_animated", False):
        yield from _animation(content, image, random)
        return
    pixels = _decode(content)
    if b"VP8L" in content[:64]:
        yield _encode(".webp", _with_noise(pixels, random), _LOSSLESS_WEBP)
    pixels = _with_noise(pixels, random, share=0.5)
    for quality in (95, 88, 80, 70):
        encoded = _encode(".webp", pixels, [cv2.IMWRITE_WEBP_QUALITY, quality])
        if _alike(encoded, pixels):
            yield encoded


def _animation(content: bytes, image: Image.Image, random: Random) -> Iterator[bytes]:
    done, animation = cv2.imdecodeanimation(np.frombuffer(content, np.uint8))
    if not done:
        return
    if image.format == "GIF":
        # A GIF counts repeats, and plays once if it says nothing; WebP counts plays.
        repeats = image.info.get("loop")
        animation.loop_count = 1 if repeats is None else min(repeats and repeats + 1, 0xFFFF)
        animation.durations = [time if time > 10 else 100 for time in animation.durations]
    # The same noise in every frame, so that what stands still compresses as before.
    seed = random.integers(1 << 62)
    frames = [_with_noise(frame, np.random.default_rng(seed)) for frame in animation.frames]
    if len(frames) == 1:
        yield _encode(".webp", frames[0], _LOSSLESS_WEBP)
        return
    animation.frames = frames
    done, encoded = cv2.imencodeanimation(".webp", animation, _LOSSLESS_WEBP)
    if done:
        yield encoded.tobytes()


_MUTATORS = {"PNG": _png, "JPEG": _jpeg, "GIF": _animation, "WEBP": _webp}
