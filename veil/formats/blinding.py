"""The cryptography between a visitor's shell and the server. `browser/shell/` has the other half.

The shell wraps its name key and its response key to the server with HPKE. A blinded name is a
nonce and AES-256-GCM under the first. A response is the same under the second, with the blinded
name as associated data, so that it answers that one request alone.
"""

import base64
import os
import struct
from collections.abc import Sequence
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hushkit.common.errors import PeerError

KEY_HEADER = "Veil-Key"
MIN_RESPONSE_BYTES = 4096
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_WRAP_INFO = b"hushkit veil 1 keys"
_NONCE_BYTES = 12


def from_base64url(text: str) -> bytes:
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise PeerError("not base64url") from None


def padded_size(size: int) -> int:
    """Round up to one of four steps between powers of two, which costs under a quarter."""
    if size <= MIN_RESPONSE_BYTES:
        return MIN_RESPONSE_BYTES
    step = 1 << ((size - 1).bit_length() - 3)
    return -(-size // step) * step


class VisitorKeys:
    def __init__(self, name_key: bytes, response_key: bytes) -> None:
        self._names = AESGCM(name_key)
        self._responses = AESGCM(response_key)

    @classmethod
    def unwrap(cls, header: str, server_key: X25519PrivateKey) -> Self:
        try:
            keys = _SUITE.decrypt(from_base64url(header), server_key, info=_WRAP_INFO)
        except (InvalidTag, ValueError):
            keys = b""
        if len(keys) != 64:
            raise PeerError("the keys were not wrapped for this server")
        return cls(keys[:32], keys[32:])

    def unblind(self, blinded: bytes) -> bytes:
        try:
            return self._names.decrypt(blinded[:_NONCE_BYTES], blinded[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise PeerError("the name was not blinded with this key") from None

    def seal(self, blinded: bytes, header: bytes, bodies: Sequence[bytes] = ()) -> bytearray:
        """Encrypt the header's length, the header, the bodies, and zeros up to a padded size."""
        size = 4 + len(header) + sum(map(len, bodies))
        padding = bytes(padded_size(size) - size)
        plain = b"".join((struct.pack(">I", len(header)), header, *bodies, padding))
        nonce = os.urandom(_NONCE_BYTES)
        sealed = bytearray(_NONCE_BYTES + len(plain) + 16)
        sealed[:_NONCE_BYTES] = nonce
        self._responses.encrypt_into(nonce, plain, blinded, memoryview(sealed)[_NONCE_BYTES:])
        return sealed
