"""`PYTHON -S boot.py TARGET...`: load this folder as the package `_riverbed`, and start it."""

import posix
import sys

PACKAGE = "_riverbed"


def _read(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read()


def _sources(folder: str, package: str) -> "dict[str, str]":
    found = {}
    for name in sorted(posix.listdir(folder)):
        if name.endswith(".py"):
            module = package if name == "__init__.py" else f"{package}.{name[:-3]}"
            found[module] = f"{folder}/{name}"
        elif name.isalpha():
            found.update(_sources(f"{folder}/{name}", f"{package}.{name}"))
    return found


def _boot() -> None:
    folder = __file__.rpartition("/")[0]
    if sys.path and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        del sys.path[0]
    paths = _sources(folder, PACKAGE)
    sources = {name: _read(path) for name, path in paths.items()}
    caches = posix.environ.get(b"RIVERBED_CACHES", b"").decode(errors="surrogateescape")
    names: dict = {"__name__": f"{PACKAGE}.loading.cache"}  # type: ignore[type-arg]
    exec(compile(sources[names["__name__"]], paths[names["__name__"]], "exec"), names)
    # Cached code depends on the rewriter and on the hooks that it names.
    parts = ("loading.rewriter", "loading.hooks", "flow.methods")
    edition = b"".join([sources[f"{PACKAGE}.{part}"] for part in parts])
    cache = names["CodeCache"]([each for each in caches.split("\n") if each], edition)
    specification, run = sys.modules["_frozen_importlib"].ModuleSpec, exec

    class Loader:
        """Never rewrites, and uses the cache, since this folder is seldom writable."""

        @classmethod
        def find_spec(cls, name: str, *_: object) -> object:
            if name not in paths:
                return None
            return specification(name, cls, is_package=paths[name].endswith("/__init__.py"))

        @staticmethod
        def create_module(_: object) -> None:
            return None

        @staticmethod
        def exec_module(module: "type") -> None:
            run(cache.compile(sources[module.__name__], paths[module.__name__]), vars(module))  # type: ignore[arg-type]

    sys.meta_path.insert(0, Loader)  # type: ignore[arg-type]
    __import__(f"{PACKAGE}.start", fromlist=["start"]).start(folder, cache)


if __name__ == "__main__":
    _boot()
