"""Find the fuzzing targets.

A target is a module `targets/SYSTEM/NAME.py` with `seeds()`, which gives valid inputs, and
`check(data)`, which returns for any bytes unless the parser is at fault. Inputs that once found a
fault are kept in `findings/SYSTEM/NAME/`.
"""

import importlib
from pathlib import Path

_HERE = Path(__file__).parent
NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in _HERE.glob("targets/*/[!_]*.py"))


def load(name):
    return importlib.import_module(f"tests.fuzz.targets.{name.replace('/', '.')}")


def findings(name):
    return [path.read_bytes() for path in sorted((_HERE / "findings" / name).glob("*"))]
