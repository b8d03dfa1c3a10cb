"""No edit of an IMA log or of a firmware event log changes what the quoted registers vouch for."""

import hashlib
import struct
from contextlib import suppress

from hushkit.riverbed.attestation import logs

ENTRIES = [("boot_aggregate", "11" * 32), ("/bin/a b", "22" * 32), ("/bin/c", "33" * 32)]
ENTRIES += [("kexec-cmdline", "44" * 32)]
TEMPLATES = [("ima-ng", None), ("ima-sig", b""), ("ima-sig", b"\3\2\4"), ("ima-buf", b"quiet")]
EVENTS = [(0, b"firmware"), (4, b"loader"), (0, b"separator"), (14, b"shim")]


def _ima():
    """Written from the kernel's description of its templates, without the code under test."""
    log, value = "", bytes(32)
    for (name, digest), (template, extra) in zip(ENTRIES, TEMPLATES, strict=True):
        fields = [b"sha256:\0" + bytes.fromhex(digest), name.encode() + b"\0", extra]
        data = b"".join(struct.pack("<I", len(f)) + f for f in fields if f is not None)
        value = hashlib.sha256(value + hashlib.sha256(data).digest()).digest()
        rest = "" if extra is None else f" {extra.hex()}"
        log += f"10 {hashlib.sha1(data).hexdigest()} {template} sha256:{digest} {name}{rest}\n"
    return f"{log}10 {'0' * 40} ima-ng sha256:{'0' * 64} /later\n".encode(), value


def _boot():
    header = b"Spec ID Event03\0" + struct.pack("<I4BI4HB", 0, 0, 2, 0, 2, 2, 4, 20, 11, 32, 0)
    log = struct.pack("<II20sI", 0, 3, b"", len(header)) + header
    event = struct.Struct("<IIIH20sH32sI")
    log += event.pack(0, 3, 2, 4, b"", 11, b"", 17) + b"StartupLocality\0\3"
    values = dict.fromkeys(range(24), bytes(32)) | {0: bytes(31) + b"\3"}
    for register, text in EVENTS:
        digest = hashlib.sha256(text).digest()
        log += event.pack(register, 1, 2, 4, b"", 11, digest, len(text)) + text
        values[register] = hashlib.sha256(values[register] + digest).digest()
    return log, values


(IMA, IMA_VALUE), (BOOT, BOOT_VALUES) = _ima(), _boot()


def seeds():
    assert logs.replay_ima(IMA, 10, IMA_VALUE) == ENTRIES
    logs.replay_boot(BOOT, BOOT_VALUES)
    return [IMA, BOOT]


def check(data):
    with suppress(ValueError):
        assert logs.replay_ima(data, 10, IMA_VALUE) == ENTRIES
    with suppress(ValueError):
        logs.replay_boot(data, BOOT_VALUES)
        assert all(hashlib.sha256(text).digest() in data for _, text in EVENTS[:3])
