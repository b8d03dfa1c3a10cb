"""Describe the one extension module, `hushkit.native._core`, to cffi.

Every `.c` file under `native/` is compiled, and Python can call whatever a folder's `api.h`
declares. Instruction sets are enabled by pragmas in the sources, so one set of flags serves all.
"""

import re
from pathlib import Path

from cffi import FFI

# setuptools runs this from the project's root, and accepts only relative paths.
ROOT = Path("native")
HEADERS = sorted(ROOT.glob("*/api.h"))

# cffi reads plain declarations and integer constants, but no other directive.
_UNREADABLE = re.compile(r"^#(?!define \w+ +(0x[0-9a-fA-F]+|\d+)\b).*$", re.MULTILINE)

builder = FFI()
for header in HEADERS:
    builder.cdef(_UNREADABLE.sub("", header.read_text()))
builder.set_source(
    "hushkit.native._core",
    "\n".join(f'#include "{header.relative_to(ROOT)}"' for header in HEADERS),
    sources=sorted(str(path) for path in ROOT.rglob("*.c")),
    depends=sorted(str(path) for path in ROOT.rglob("*.h")),
    include_dirs=[str(ROOT)],
    extra_compile_args=["-std=gnu11", "-O3", "-pthread"],
    extra_link_args=["-pthread"],
    py_limited_api=True,
)
