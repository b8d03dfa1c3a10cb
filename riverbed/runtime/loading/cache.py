"""Compiled code on disk, under a digest of all that went into it.

The boot script loads this file before the rest of the runtime, so it imports none of it.
"""

from __future__ import annotations

import _imp
import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Taken now, before the models replace them.
_open, _read, _write, _close = posix.open, posix.read, posix.write, posix.close
_rename, _unlink, _loads, _compile = posix.rename, posix.unlink, marshal.loads, compile


def _digest(material: bytes) -> bytes:
    # The interpreter's own SipHash, as for its bytecode files: `hashlib` is slow to import.
    return _imp.source_hash(1, material) + _imp.source_hash(2, material)


class CodeCache:
    """Reads from every folder, and writes to the first. `edition` names the runtime's own code."""

    def __init__(self, folders: list[str], edition: bytes) -> None:
        self._folders = folders
        self._edition = _digest(edition) + f"{sys.version}{sys.flags.optimize}".encode()
        for folder in folders[:1]:
            try:  # noqa: SIM105 (`contextlib` is slow to import)
                posix.mkdir(folder, 0o755)
            except OSError:
                pass

    def key(self, source: bytes, *details: object) -> str:
        return _digest(b"\0".join([self._edition, ascii(details).encode(), source])).hex()

    def compile(self, source: bytes, path: str) -> Any:
        """Compile a module as it is, without rewriting."""
        key = self.key(source, path)
        code = self.load(key)
        if code is None:
            code = _compile(source, path, "exec", dont_inherit=True)
            self.save(key, code)
        return code

    def load(self, key: str) -> Any:
        for folder in self._folders:
            try:
                descriptor = _open(f"{folder}/{key}", posix.O_RDONLY)
            except OSError:
                continue
            try:
                return _loads(_read(descriptor, posix.fstat(descriptor).st_size))
            except (OSError, EOFError, ValueError, TypeError):
                continue
            finally:
                _close(descriptor)
        return None

    def save(self, key: str, code: Any) -> None:
        """A cache that cannot be written only makes the next start slower."""
        if not self._folders:
            return
        path = f"{self._folders[0]}/{key}"
        draft = f"{path}.{posix.urandom(6).hex()}"
        try:
            descriptor = _open(draft, posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL, 0o644)
            try:
                content = marshal.dumps(code)
                complete = _write(descriptor, content) == len(content)
            finally:
                _close(descriptor)
            _rename(draft, path) if complete else _unlink(draft)
        except OSError:
            pass
