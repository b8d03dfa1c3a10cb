"""A publisher's Ed25519 key pair, in standard PEM files."""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from hushkit.common.errors import UsageError
from hushkit.common.host.files import write_atomically


def generate_key(path: str | Path) -> Path:
    """Write a new publisher key to `path`, and return the path of its public half."""
    path, public = Path(path), Path(f"{path}.pub")
    if path.exists():
        raise UsageError(
            f"{path} exists already",
            hint="Choose another file: a site whose key is lost cannot be updated.",
        )
    key = Ed25519PrivateKey.generate()
    pem = serialization.Encoding.PEM
    write_atomically(
        public, key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(path, secret, secret=True)
    return public


def load_private_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(_read(path), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UsageError(
            f"{path} is not a publisher's private key",
            hint="Pass the file from `hushkit veil keygen` that does not end in .pub.",
        )
    return key


def load_public_key(path: Path) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(_read(path))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError(
            f"{path} is not a publisher's public key",
            hint="Pass the file from `hushkit veil keygen` that ends in .pub.",
        )
    return key


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the key {path}: {error.strerror}") from error
