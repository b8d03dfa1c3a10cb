"""A visitor in Python, written from the documented protocol, for tests of the server alone."""

import base64
import hashlib
import hmac
import json
import os
import zlib

import requests
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Visitor:
    def __init__(self, url):
        self.url = url
        self._name_key, self._response_key = os.urandom(32), os.urandom(32)
        server = base64.b64decode(requests.get(f"{url}/v1/server").json()["key"])
        suite = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
        wrapped = suite.encrypt(
            self._name_key + self._response_key,
            X25519PublicKey.from_public_bytes(server),
            info=b"hushkit veil 1 keys",
        )
        self.headers = {"Veil-Key": base64url(wrapped)}

    def blind(self, **request):
        plain = json.dumps({"format": 1, **request}).encode().ljust(512)
        nonce = hmac.digest(b"nonce" + self._name_key, plain, "sha256")[:12]
        return nonce + AESGCM(self._name_key).encrypt(nonce, plain, None)

    def open(self, name, sealed):
        plain = AESGCM(self._response_key).decrypt(sealed[:12], sealed[12:], name)
        position = 4 + int.from_bytes(plain[:4])
        header, bodies = json.loads(plain[4:position]), {}
        for part in header.get("parts", []):
            bodies[part["id"]] = plain[position : position + part["size"]]
            assert hashlib.sha256(bodies[part["id"]]).hexdigest() == part["hash"]
            position += part["size"]
        return header, bodies

    def post(self, name):
        """The bytes of a request for a blinded name."""
        head = f"Veil-Key: {self.headers['Veil-Key']}\r\nContent-Length: {len(name)}"
        return f"POST /v1/b HTTP/1.1\r\nHost: a\r\n{head}\r\n\r\n".encode() + name

    def ask(self, **request):
        name = self.blind(**request)
        # The response that is kept would keep its connection open too.
        headers = self.headers | {"Connection": "close"}
        self.response = requests.post(f"{self.url}/v1/b", name, headers=headers)
        return self.open(name, self.response.content)

    def page_request(self, site, path, held=(), *, page=True):
        """As the shell asks for a page, or else for a file that a page wants."""
        held = [digest[:16] for digest in held]
        wish = {"page": page, "spares": page, "compact": True, "held": held, "language": "en"}
        return self.blind(type="load", site=site, urls=[f"https://{site}{path}"], **wish)

    def page(self, site, path, held=()):
        """The header of a compact response, and the size of its content without the padding.

        The header of its spares is left in `spares`.
        """
        name = self.page_request(site, path, held)
        self.response = requests.post(f"{self.url}/v1/b", name, headers=self.headers)
        header, size, rest = self._content(name, b"", self.response.content)
        self.spares = self._content(name, b"spare", rest)[0] if rest else {}
        return header, size

    def _content(self, name, label, sealed):
        cipher = AESGCM(self._response_key)
        number = cipher.decrypt(sealed[:12], sealed[12:32], b"size" + label + name)
        has_more, size = divmod(int.from_bytes(number), 1 << 31)
        plain = cipher.decrypt(sealed[32:44], sealed[44 : 32 + size], label + name)
        deflated, length = divmod(int.from_bytes(plain[:4]), 1 << 31)
        head = plain[4 : 4 + length]
        header = json.loads(zlib.decompress(head, -15) if deflated else head)
        return header, len(plain), has_more and sealed[32 + size :]

    def load(self, site, path="/", exact=True):
        """Each file of the answer, by its path."""
        urls = [f"https://{site}{path}"]
        header, bodies = self.ask(type="load", site=site, urls=urls, exact=exact)
        found = header.get("resources", [])
        return {r["asked"].removeprefix(f"https://{site}"): bodies[r["id"]] for r in found}
