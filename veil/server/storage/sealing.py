"""What is put in a bucket is padded, encrypted and bound to its name, under the store key.

A blob is a version byte, a 32-byte salt, and AES-256-GCM of a 4-byte length, the content and zeros.
Its key is an HMAC of the salt and its name, so no key is used twice and the nonce is zero.
"""

import hmac
import os
import re
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hushkit.common.errors import UsageError
from hushkit.common.host.files import read_limited
from hushkit.veil.formats.layouts import padded_size

FORMAT = 1
_HEAD_BYTES = 33
_NONCE = bytes(12)


def load_store_key(path: Path | None) -> bytes:
    hint = "Make one with `openssl rand -hex 32 > store.key`, and give every server the same."
    if path is None:
        raise UsageError("a shared store needs --store-key FILE", hint=hint)
    text = read_limited(path).strip()
    if not re.fullmatch(rb"[0-9a-fA-F]{64}", text):
        raise UsageError(f"{path} does not hold 64 hexadecimal digits", hint=hint)
    return bytes.fromhex(text.decode())


def sealed_size(size: int) -> int:
    return _HEAD_BYTES + padded_size(4 + size) + 16


class Sealer:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def _derive(self, purpose: bytes, data: bytes) -> bytes:
        return hmac.digest(self._secret, b"hushkit veil 1 store %b\0%b" % (purpose, data), "sha256")

    def pseudonym(self, name: str) -> str:
        return self._derive(b"name", name.encode())[:16].hex()

    def _cipher(self, head: bytes, key: str) -> AESGCM:
        return AESGCM(self._derive(b"blob", head + key.encode()))

    def seal(self, key: str, content: bytes) -> bytes:
        head = bytes([FORMAT]) + os.urandom(_HEAD_BYTES - 1)
        plain = (len(content).to_bytes(4) + content).ljust(padded_size(4 + len(content)), b"\0")
        return head + self._cipher(head, key).encrypt(_NONCE, plain, None)

    def open(self, key: str, blob: bytes) -> bytes | None:
        head, body = blob[:_HEAD_BYTES], memoryview(blob)[_HEAD_BYTES:]
        try:
            plain = self._cipher(head, key).decrypt(_NONCE, body, None)
        except InvalidTag:
            return None
        return plain[4 : 4 + int.from_bytes(plain[:4])]
