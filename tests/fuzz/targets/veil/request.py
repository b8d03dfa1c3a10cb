"""A visitor's request, blinded after it was mutated: it is refused, or gets a padded answer."""

import asyncio
import hashlib
import json
from types import SimpleNamespace

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hushkit.common.errors import PeerError
from hushkit.veil.formats.blinding import VisitorKeys
from hushkit.veil.formats.layouts import padded_size
from hushkit.veil.formats.visits import Post, decode_request
from hushkit.veil.server.catalog import PublishedSite
from hushkit.veil.server.pools import Variant
from hushkit.veil.server.replies import Replies
from tests.fuzz.targets.veil.order import NAME, ROOT, A

SERVER_KEY = X25519PrivateKey.generate()
CIPHER, KEYS = AESGCM(bytes(32)), VisitorKeys(bytes(32), bytes(32))
SITE = PublishedSite(ROOT)


class OneSite:
    """In place of the catalog and the pools."""

    def directory(self):
        return []

    async def take(self, _name, wanted):
        return [Variant(hashlib.sha256(b"x").hexdigest(), b"x") for _ in wanted]

    async def prepare(self, _name, _wanted):
        return SimpleNamespace(original=Variant("", b'<a href="b"><a href="//[">'))

    def next_size(self, _name, _wanted):
        return 1

    def prepare_later(self, _name, wanted):
        assert not wanted


def seeds():
    urls = [f"https://{NAME}/", f"http://{NAME}:80/%62?q=\xe9#f", "https://[::1]/old"]
    for request in (
        {"type": "load", "site": NAME, "urls": urls, "held": [A[:16]], "cache": True},
        {"type": "load", "site": NAME, "urls": [f"https://{NAME}/loop"], "exact": True},
        {"type": "load", "site": NAME, "urls": urls, "page": True, "compact": True, "spares": True},
        {"type": "fetch", "site": NAME, "id": A, "exact": False, "decoy": 0},
        {"type": "directory"},
    ):
        yield json.dumps({"format": 1, **request}).encode()


def check(data):
    for refused in (
        lambda: VisitorKeys.unwrap(data.decode("latin-1"), SERVER_KEY),
        lambda: KEYS.unblind(data),
    ):
        try:
            refused()
        except PeerError:
            continue
        raise AssertionError("what was never sealed was opened")
    blinded = bytes(12) + CIPHER.encrypt(bytes(12), data, None)
    try:
        wish = decode_request(KEYS.unblind(blinded))
    except PeerError:
        return
    if isinstance(wish, Post):
        return
    layout = asyncio.run(Replies(OneSite(), OneSite(), "standard").answer(wish, SITE, blinded))[0]
    sealed = bytes(KEYS.seal_at_once(blinded, layout))
    assert len(sealed) == layout.size
    if getattr(wish, "compact", False):
        return
    plain = CIPHER.decrypt(sealed[:12], sealed[12:], blinded)
    header = json.loads(plain[4 : 4 + int.from_bytes(plain[:4])])
    assert len(plain) == padded_size(len(plain))
    assert all(part["id"] in ROOT.objects for part in header.get("parts", []))
