"""The proxy's own certificate authority, with which it answers HTTPS for protected hosts."""

import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

from hushkit.common.net.identity import Identity

_LEAF_DAYS = 30


class LocalAuthority:
    def __init__(self, state: Path) -> None:
        self.path, key = state / "ca.pem", state / "ca.key"
        if not self.path.exists():
            Identity.authority("Riverbed proxy").save(self.path, key)
        self._identity = Identity.load(self.path, key)
        self._state = state
        self._issued = lru_cache(maxsize=1024)(self._issue)

    def context(self, host: str) -> ssl.SSLContext:
        return self._issued(host, int(time.time() // 86400))

    def _issue(self, host: str, _day: int) -> ssl.SSLContext:
        leaf = self._identity.issue([host], days=_LEAF_DAYS)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with self._scratch_file() as (both, path):
            both.write(leaf.key_pem + leaf.certificate_pem)
            both.flush()
            context.load_cert_chain(path)
        return context

    @contextmanager
    def _scratch_file(self) -> Iterator[tuple[IO[bytes], str]]:
        """OpenSSL reads keys only from files. One in memory needs no room, and leaves nothing."""
        if hasattr(os, "memfd_create"):
            with open(os.memfd_create("leaf"), "wb") as in_memory:
                yield in_memory, f"/proc/self/fd/{in_memory.fileno()}"
        else:
            with tempfile.NamedTemporaryFile(dir=self._state) as on_disk:
                yield on_disk, on_disk.name
