"""The parsers read files, so each input is written to one."""

import atexit
import shutil
import tempfile
from pathlib import Path

FOLDER = Path(tempfile.mkdtemp(prefix="hushkit-fuzz-"))
atexit.register(shutil.rmtree, FOLDER)


def as_file(name, data):
    (FOLDER / name).write_bytes(data)
    return FOLDER / name
