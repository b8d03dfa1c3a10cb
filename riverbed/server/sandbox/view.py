"""Decide which of the host's files a universe sees. Both backends mount this one list."""

import glob
import hashlib
import os
import py_compile
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import psutil

from hushkit.common.errors import UsageError
from hushkit.riverbed.protocol.marker import STATE_MARKER
from hushkit.riverbed.server.attester.measuring import UNIVERSE_INIT, hash_file, hash_folder
from hushkit.riverbed.server.backup_keys import KEYS
from hushkit.riverbed.server.sandbox.interpreter import Interpreter
from hushkit.riverbed.server.sandbox.layers import HOME, WRITABLE, Layer
from hushkit.riverbed.server.sandbox.snapshots import Snapshots, content_of, moved
from hushkit.riverbed.server.settings import Settings

_INSIDE = Path(__file__).resolve().parent / "inside"
CONTROL = Path("/.riverbed/control")
PYTHON = Path(sys.executable).resolve()

_SYSTEM = [Path(f"/{name}") for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64")]
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# The rest of /etc holds the host's secrets.
_PUBLIC_SETTINGS = (
    *("alternatives", "ca-certificates", "fonts", "ld.so.*", "locale.alias", "localtime"),
    *("mime.types", "os-release", "pki/ca-trust/extracted", "pki/tls/certs", "pki/tls/cert.pem"),
    *("protocols", "pypy3*", "python3*", "services", "ssl/cert.pem", "ssl/certs"),
    *("ssl/openssl.cnf", "timezone"),
)
_INHERITED = ("PYTHON", "PYPY", "LANG", "LC_", "TZ")


class Kind(Enum):
    READ_ONLY = auto()
    # Read-only too, but through an overlay, in which the host's sockets and pipes are dead.
    SHARED = auto()
    COPY_ON_WRITE = auto()
    WRITABLE = auto()


class Mount(NamedTuple):
    kind: Kind
    source: Path
    target: Path


def frozen_code(scratch: Path) -> Path:
    """`inside/` as it is now, when it is measured, and compiled only this once."""
    folder = scratch / "inside"
    if not folder.exists():
        for source in _INSIDE.glob("*.py"):
            py_compile.compile(str(source), f"{folder / source.name}c", source.name, doraise=True)
        (folder / "site").mkdir()
        shutil.copyfile(_INSIDE / "timers.py", folder / "site" / "sitecustomize.py")
    return folder


class View:
    def __init__(self, settings: Settings, scratch: Path, user: tuple[int, int]) -> None:
        app = settings.app
        self.folder = app.folder.resolve()
        self.empty = scratch / "empty"
        self.empty.mkdir()
        self._blank = scratch / "blank"
        self._blank.touch()
        self._inside = frozen_code(scratch)
        self.interpreter = Interpreter.probe(app.command, self.folder, app.environment)
        private = (settings.state, settings.tls_key, settings.cluster_key, *settings.env_files)
        keys = (settings.attester.release_key, settings.state / KEYS, scratch)
        self._private = [path.resolve() for path in (*private, *keys) if path]
        if self.folder in (settings.state.resolve(), Path("/")):
            raise UsageError(
                "the app's folder cannot be / or the --state folder itself",
                hint="Run the command in the app's folder, with --state below it or elsewhere.",
            )
        script = [self.folder / word for word in app.command[1:2] if not word.startswith("-")]
        if script and not script[0].exists():
            raise UsageError(f"there is no {app.command[1]} in {self.folder}")
        wanted = [*self.interpreter.paths(), *app.shared, *(path.parent for path in script)]
        self._exposed = [
            *(each for path in _SYSTEM if path.exists() for each in _overlaid(path)),
            *self._shared([*wanted, Path(sys.base_prefix), PYTHON]),
        ]
        self._freeze(settings)
        self._etc = _make_etc(scratch / "etc", user, settings.tls_ca)
        search = os.environ.get("PATH", os.defpath)
        self.environment = {
            **{name: value for name, value in os.environ.items() if name.startswith(_INHERITED)},
            "PATH": f"{self.interpreter.executable.parent}:{search}",
            "HOME": str(HOME),
            "USER": "universe",
            "PYTHONUNBUFFERED": "1",
            **dict.fromkeys(
                ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE") if settings.tls_ca else (), _CERTIFICATES
            ),
            **app.environment,
        }
        searched = (f"{UNIVERSE_INIT}/site", self.environment.get("PYTHONPATH"))
        self.environment["PYTHONPATH"] = ":".join(filter(None, searched))

    def _freeze(self, settings: Settings) -> None:
        """Take the snapshots. An attested app's libraries must not change either."""
        app, self.snapshots = settings.app, Snapshots(settings.state)
        shared = [path.resolve() for path in app.shared]
        left_out = [path for path in shared if self.folder in path.parents and path.is_dir()]
        self._exposed += [Mount(Kind.SHARED, path, path) for path in left_out]
        private = self.private_paths()
        self.snapshot = self.snapshots.take(self.folder, {*private, *left_out})
        libraries = [path for path in self.interpreter.libraries if not (path / "os.py").exists()]
        packages = sorted(each.name for path in libraries for each in path.glob("*.dist-info"))
        files = f"{content_of(self.snapshot)} {packages}".encode(errors="replace")
        self.version = app.version or hashlib.sha256(files).hexdigest()[:16]
        self._copies = [Mount(Kind.COPY_ON_WRITE, self.snapshot, self.folder)]
        # The digest of each part of an attested app.
        self.measured: list[str] = []
        parts = [self.folder, *map(Path.resolve, libraries), *shared]
        for path in parts if settings.attest_app else ():
            if path.is_relative_to(self.folder) and not any(map(path.is_relative_to, left_out)):
                copy = self.snapshot / path.relative_to(self.folder)
            else:
                copy = self.snapshots.take(path, private)
                kind = Kind.SHARED if copy.is_dir() else Kind.READ_ONLY
                self._copies += [Mount(kind, copy, target) for target in self._seen_at(path)]
            skipped = moved(private, path, copy)
            self.measured.append(hash_folder(copy, skipped) if copy.is_dir() else hash_file(copy))

    def _seen_at(self, path: Path) -> list[Path]:
        above = (mount for mount in self._exposed if path.is_relative_to(mount.source))
        return [mount.target / path.relative_to(mount.source) for mount in above]

    def _shared(self, paths: Iterable[Path]) -> Iterator[Mount]:
        spellings = {
            each for path in paths for each in (Path(os.path.abspath(path)), path.resolve())
        }
        covered = [*_SYSTEM, Path("/etc"), self.folder]
        for path in sorted(spellings - {Path("/")}):
            if not path.exists():
                raise UsageError(f"cannot share {path}: it does not exist")
            if not any(map(path.is_relative_to, covered)):
                if not (path.is_dir() or path.is_file()):
                    raise UsageError(f"cannot share {path}: it is neither a file nor a folder")
                covered.append(path)
                yield from _overlaid(path)

    def private_paths(self) -> list[Path]:
        """Ours, and the state of any other Riverbed server or proxy near the app's top folder."""
        patterns = (f"{'*/' * depth}{STATE_MARKER}" for depth in (1, 2))
        markers = (
            self.folder / found
            for pattern in patterns
            for found in glob.glob(pattern, root_dir=self.folder, include_hidden=True)
        )
        paths = {*self._private, *(marker.parent.resolve() for marker in markers)}
        return [path for path in paths if paths.isdisjoint(path.parents)]

    def mounts(self, layer: Layer, control: Path, extra: Iterable[Mount] = ()) -> list[Mount]:
        """In the order of mounting."""
        taken = {mount.target: mount for mount in (*self._exposed, *self._copies)}
        private = [path for path in self.private_paths() if path.exists()]
        mounts = [
            *taken.values(),
            *(
                Mount(Kind.WRITABLE, layer.path / name, target)
                for target, name in WRITABLE.items()
                if target not in taken
            ),
            *(
                Mount(Kind.READ_ONLY, self.empty if path.is_dir() else self._blank, target)
                for path in private
                for target in self._seen_at(path)
            ),
            Mount(Kind.READ_ONLY, self._etc, Path("/etc")),
            Mount(Kind.READ_ONLY, self._inside, Path(UNIVERSE_INIT)),
            Mount(Kind.READ_ONLY, control, CONTROL),
            *extra,
        ]
        self._remove_planted_links(layer, mounts)
        return sorted(mounts, key=lambda mount: len(mount.target.parts))

    def _remove_planted_links(self, layer: Layer, mounts: list[Mount]) -> None:
        """A link on the way to a mount point would lead the backend out of the layer."""
        for root, name in {**WRITABLE, self.folder: "app"}.items():
            for mount in (each for each in mounts if root in each.target.parents):
                path = layer.path / name
                for part in mount.target.relative_to(root).parts:
                    if (path := path / part).is_symlink():
                        path.unlink()

    def init_command(self) -> list[str]:
        start = "import sys; sys.path[:0] = ['/.riverbed']; import inside.init; inside.init.main()"
        return [str(PYTHON), "-I", "-S", "-B", "-c", start, UNIVERSE_INIT, str(self.folder)]


def _overlaid(path: Path) -> Iterator[Mount]:
    """An overlay shows nothing that is mounted below it, so such a folder goes piece by piece."""
    source = path.resolve()
    points = (Path(each.mountpoint) for each in psutil.disk_partitions(all=True))
    if source.is_file():
        yield Mount(Kind.READ_ONLY, source, path)
    elif any(source in point.parents for point in points):
        for child in sorted(path.iterdir()):
            if not child.is_symlink() or any(
                map(child.resolve().is_relative_to, (source, *_SYSTEM))
            ):
                yield from _overlaid(child)
    elif source.is_dir():
        yield Mount(Kind.SHARED, source, path)


def _make_etc(etc: Path, user: tuple[int, int], authority: Path | None) -> Path:
    for source in (path for pattern in _PUBLIC_SETTINGS for path in Path("/etc").glob(pattern)):
        copy = etc / source.relative_to("/etc")
        copy.parent.mkdir(parents=True, exist_ok=True)
        # What this account may not read, the app could not have read either.
        with suppress(OSError):
            if source.is_dir():
                shutil.copytree(source, copy, symlinks=True, copy_function=shutil.copyfile)
            else:
                shutil.copyfile(source, copy)
    generated = {
        "passwd": f"universe:x:{user[0]}:{user[1]}::{HOME}:/bin/sh\n",
        "group": f"universe:x:{user[1]}:\n",
        "hostname": "universe\n",
        "hosts": "127.0.0.1 localhost universe\n",
        "resolv.conf": "nameserver 127.0.0.53\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }
    for name, content in generated.items():
        (etc / name).write_text(content)
    if authority:
        bundle = etc / Path(_CERTIFICATES).relative_to("/etc")
        bundle.parent.mkdir(parents=True, exist_ok=True)
        roots = bundle.read_bytes() if bundle.exists() else b""
        # It may be a link to the host's own file.
        bundle.unlink(missing_ok=True)
        bundle.write_bytes(roots + b"\n" + authority.read_bytes())
    return etc
