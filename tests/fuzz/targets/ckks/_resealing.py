"""CKKS files are too large to mutate whole, and sealed. So an input is a description of one.

It is MessagePack, in which most changed bytes still parse: the file's name, its contents, and
single bytes to change, each in the body or in a key. Keys and contents are sealed again.
"""

import atexit
import hashlib
import json
import shutil
import struct
import tempfile
from pathlib import Path

import msgspec

Description = tuple[str, dict, list[tuple[str, int, int]]]


def new_folder():
    folder = Path(tempfile.mkdtemp(prefix="hushkit-fuzz-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def _split(path):
    data = path.read_bytes()
    end = len(data) - 40 - int.from_bytes(data[-40:-32], "little")
    return bytearray(data[:end]), json.loads(data[end:-40])


def describe(path):
    """Without the digests, which would draw most of the mutations."""
    contents = _split(path)[1]
    contents["key_id"] = "same"
    for part in contents["parts"].values():
        del part["sha256"]
    yield msgspec.msgpack.encode([path.name, contents, []])
    for part in ["", *contents["parts"]]:
        edits = [(part, place, 0) for place in (5, 9, 50, 60, 70, 100, 200)]
        yield msgspec.msgpack.encode([path.name, contents, edits])


def rebuild(data, folder, names):
    """Write `folder / "mutant"`. Return the original's name, and whether all but the body is its.

    The name is None if the data describes no file.
    """
    try:
        name, contents, edits = msgspec.msgpack.decode(data, type=Description)
        body, original = _split(folder / names[names.index(name)])
        for part, place, change in edits:
            start = original["parts"][part]["offset"] if part else 16
            body[start + place] ^= change % 256
        for part in contents.get("parts", {}).values():
            part["sha256"] = hashlib.sha256(body[part["offset"] :][: part["size"]]).hexdigest()
        if contents.get("key_id") == "same":
            contents["key_id"] = original["key_id"]
        encoded = json.dumps(contents).encode()
    except (
        msgspec.DecodeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        return None, False
    seal = struct.pack("<Q32s", len(encoded), hashlib.sha256(encoded).digest())
    (folder / "mutant").write_bytes(body + encoded + seal)
    return name, contents == original
