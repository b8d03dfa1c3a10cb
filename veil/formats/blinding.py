"""The cryptography between a visitor's shell and the server. `browser/shell/` has the other half.

The shell wraps its name key and its response key to the server with HPKE. A blinded name is a
nonce and AES-256-GCM under the first. A response is the same under the second, with the blinded
name as associated data, so that it answers that one request alone. `layouts.py` says what it holds.
"""

import base64
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hushkit.common.errors import PeerError
from hushkit.veil.formats.layouts import (
    NONCE_BYTES,
    OVERHEAD,
    Joined,
    Layout,
    framed,
    joined,
    simple,
)

KEY_HEADER = "Veil-Key"
SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_WRAP_INFO = b"hushkit veil 1 keys"
_PIECE_BYTES = 64 << 10
_ZEROS = memoryview(bytes(_PIECE_BYTES))
_COMPRESSED_ALREADY = re.compile(r"image/(?!svg|bmp|.*icon)|audio/(?!.*wav)|video/|.*(woff|zip)")


def deflate(content: bytes) -> bytes:
    return zlib.compress(content, 9 if len(content) < 1 << 20 else 6, wbits=-15)


@lru_cache(maxsize=256)
def is_compressible(kind: str) -> bool:
    return not _COMPRESSED_ALREADY.match(kind)


def from_base64url(text: str) -> bytes:
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise PeerError("not base64url") from None


class VisitorKeys:
    def __init__(self, name_key: bytes, response_key: bytes) -> None:
        self._names = AESGCM(name_key)
        self._responses = AESGCM(response_key)
        self._response_key = response_key

    @classmethod
    def unwrap(cls, header: str, server_key: X25519PrivateKey) -> Self:
        try:
            keys = SUITE.decrypt(from_base64url(header), server_key, info=_WRAP_INFO)
        except (InvalidTag, ValueError):
            keys = b""
        if len(keys) != 64:
            raise PeerError("the keys were not wrapped for this server")
        return cls(keys[:32], keys[32:])

    def unblind(self, blinded: bytes) -> bytes:
        try:
            return self._names.decrypt(blinded[:NONCE_BYTES], blinded[NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise PeerError("the name was not blinded with this key") from None

    def seal(self, blinded: bytes, header: bytes, bodies: Sequence[bytes] = ()) -> bytearray:
        return self.seal_at_once(blinded, joined(simple(framed(header, bodies))))

    def seal_at_once(self, blinded: bytes, layout: Joined, before: bytes = b"") -> bytearray:
        """`before` is put in front as it is, which saves a copy."""
        sealed, at = bytearray(len(before) + layout.size), len(before)
        view, nonces = memoryview(sealed), os.urandom(NONCE_BYTES * len(layout.messages))
        view[:at] = before
        for label, plain in layout.messages:
            nonce, nonces = nonces[:NONCE_BYTES], nonces[NONCE_BYTES:]
            start, end = at + NONCE_BYTES, at + len(plain) + OVERHEAD
            view[at:start], at = nonce, end
            self._responses.encrypt_into(nonce, plain, label + blinded, view[start:end])
        return sealed

    def seal_in_pieces(self, blinded: bytes, layout: Layout) -> Iterator[bytes]:
        """The same bytes, made as they are taken."""
        for label, parts, zeros in layout.messages:
            nonce = os.urandom(NONCE_BYTES)
            encryptor = Cipher(algorithms.AES(self._response_key), modes.GCM(nonce)).encryptor()
            encryptor.authenticate_additional_data(label + blinded)
            yield nonce
            for part in parts:
                for start in range(0, len(part), _PIECE_BYTES):
                    yield encryptor.update(part[start : start + _PIECE_BYTES])
            for start in range(0, zeros, _PIECE_BYTES):
                yield encryptor.update(_ZEROS[: zeros - start])
            yield encryptor.finalize() + encryptor.tag
