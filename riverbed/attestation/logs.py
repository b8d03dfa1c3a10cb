"""Measurement logs: IMA's text form, and the firmware's TCG event log."""

import hashlib
import io
import re
from collections.abc import Mapping
from typing import NamedTuple

from hushkit.riverbed.attestation.structures import SHA256, Reader

BOOT_REGISTERS = range(10)
KERNEL_REGISTER = 10
# The register for applications. Software can reset it, so it holds only self-reported values.
OWN_REGISTER = 23

_ZERO = bytes(32)
_NO_ACTION = 3
_LINE = re.compile(
    r" ?(\d{1,2}) ([0-9a-f]+) (ima-ng|ima-sig|ima-buf) (\w+):((?:[0-9a-f]{2}){16,64}) (.*)",
    re.ASCII,
)


class Measurement(NamedTuple):
    name: str
    digest: str


def extended(register: bytes, digest: bytes) -> bytes:
    return hashlib.sha256(register + digest).digest()


def template_data(measurement: Measurement, algorithm: str = "sha256", *extra: bytes) -> bytes:
    fields = (
        f"{algorithm}:\0".encode() + bytes.fromhex(measurement.digest),
        f"{measurement.name}\0".encode(errors="surrogateescape"),
        *extra,
    )
    return b"".join(len(field).to_bytes(4, "little") + field for field in fields)


def ima_line(register: int, measurement: Measurement) -> bytes:
    checksum = hashlib.sha1(template_data(measurement)).hexdigest()
    line = f"{register} {checksum} ima-ng sha256:{measurement.digest} {measurement.name}\n"
    return line.encode(errors="surrogateescape")


def replay_ima(log: bytes, register: int, quoted: bytes) -> list[Measurement]:
    """Return the entries that the quoted value covers. The log may have grown since."""
    value = _ZERO
    entries: list[Measurement] = []
    for line in io.BytesIO(log):
        if value == quoted:
            break
        match = _LINE.fullmatch(line.removesuffix(b"\n").decode(errors="surrogateescape"))
        if match is None:
            raise ValueError(
                "the measurement log has a line that is not ima-ng, ima-sig or ima-buf"
            )
        number, checksum, template, algorithm, digest, name = match.groups()
        if int(number) != register:
            continue
        extra = []
        if template != "ima-ng":
            name, _, signature_or_buffer = name.rpartition(" ")
            extra.append(bytes.fromhex(signature_or_buffer))
        if checksum.strip("0"):
            entry = Measurement(name, digest)
            value = extended(
                value, hashlib.sha256(template_data(entry, algorithm, *extra)).digest()
            )
        else:
            # IMA logs zeros and extends ones when a file was written while it was measured.
            # Nothing then binds the rest of the line.
            entry = Measurement("(a file changed while it was measured)", _ZERO.hex())
            value = extended(value, b"\xff" * 32)
        entries.append(entry)
    if value != quoted or not entries:
        raise ValueError("the measurement log does not match the quote")
    return entries


def replay_boot(log: bytes, quoted: Mapping[int, bytes]) -> None:
    """Check that a crypto-agile event log yields the quoted boot registers."""
    reader = Reader(log, "little")
    reader.take(4 + 4 + 20)
    header = Reader(reader.take(reader.number(4)), "little")
    if header.take(16) != b"Spec ID Event03\0":
        raise ValueError("the boot log is not a TPM 2.0 event log")
    header.take(8)
    sizes = dict((header.number(2), header.number(2)) for _ in range(header.number(4)))  # noqa: C402
    values = dict.fromkeys(BOOT_REGISTERS, _ZERO)
    while not reader.done:
        register, kind = reader.number(4), reader.number(4)
        digests = {}
        for _ in range(reader.number(4)):
            algorithm = reader.number(2)
            digests[algorithm] = reader.take(sizes.get(algorithm, len(log)))
        event = reader.take(reader.number(4))
        if kind == _NO_ACTION and event[:-1] == b"StartupLocality\0":
            if values[0] != _ZERO:
                raise ValueError("the boot log starts the TPM after it has measured")
            values[0] = bytes(31) + event[-1:]
        elif kind != _NO_ACTION and register in values:
            values[register] = extended(values[register], digests.get(SHA256, b""))
    if any(values[register] != quoted[register] for register in BOOT_REGISTERS):
        raise ValueError("the boot log does not match the quote")


def check_boot_aggregate(first: Measurement, quoted: Mapping[int, bytes]) -> None:
    """IMA's first entry hashes the boot registers: ten of them, or eight before Linux 5.8."""
    aggregates = (b"".join(quoted[n] for n in range(count)) for count in (8, 10))
    if first not in [("boot_aggregate", hashlib.sha256(each).hexdigest()) for each in aggregates]:
        raise ValueError("the kernel's log does not start from the quoted boot")
