"""Find out where the app's interpreter and its libraries lie."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Self

from hushkit.common.errors import UsageError

_PATH_FLAG = re.compile(r"-[BEIOPSsu]+")
_START = "Start with Python itself: -- python app.py, or -- python -m gunicorn app:app"
_PROBE = """
import sys
sys.path[:] = filter(None, sys.path)
import json
print()
recent = sys.version_info >= (3, 9)
print(json.dumps([recent, sys.executable, sys.prefix, sys.base_prefix, sys.path]))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefixes: list[Path]
    libraries: list[Path]

    @classmethod
    def probe(cls, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Self:
        program, path_flags = command[0], takewhile(_PATH_FLAG.fullmatch, command[1:])
        if _is_other_script(program):
            raise UsageError(f"{program} is a script, not a Python interpreter", hint=_START)
        try:
            result = subprocess.run(
                [program, *path_flags, "-c", _PROBE],
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=60,
            )
            recent, executable, *prefixes, libraries = json.loads(result.stdout.splitlines()[-1])
        except OSError as error:
            raise UsageError(f"cannot run {program}: {error.strerror}", hint=_START) from None
        except (ValueError, IndexError, TypeError, subprocess.TimeoutExpired):
            raise UsageError(f"{program} is not a Python interpreter", hint=_START) from None
        if not recent:
            raise UsageError(f"{program} is older than Python 3.9")
        existing = (Path(os.path.abspath(folder / each)) for each in libraries)
        return cls(
            Path(os.path.abspath(folder / executable)),
            [Path(os.path.abspath(folder / each)) for each in prefixes],
            [each for each in existing if each.exists()],
        )

    def paths(self) -> list[Path]:
        return [*self.prefixes, *self.libraries, *link_chain(self.executable)]


def _is_other_script(program: str) -> bool:
    """The probe would run it outside any sandbox. pyenv's `python` is a script too."""
    path = shutil.which(program)
    if path is None or re.match(r"(python|pypy)(?!.*\.(py|sh)$)", Path(path).name):
        return False
    with open(path, "rb") as stream:
        return stream.read(2) == b"#!"


def link_chain(path: Path) -> Iterator[Path]:
    """`path`, and each link on the way to the real file."""
    yield path
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        yield path
