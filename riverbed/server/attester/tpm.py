"""A TPM 2.0, driven through tpm2-tools; and a software one for trials."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID

from hushkit.common.errors import Error, UsageError
from hushkit.common.host.children import Child
from hushkit.common.host.files import private_directory, read_limited, write_atomically
from hushkit.common.host.requirements import require_program
from hushkit.common.host.scratch import scratch_folder
from hushkit.riverbed.attestation.certificates import (
    ENDORSEMENT_USAGE,
    Certificate,
    chain_from,
    makers_certificates,
    read_certificates,
)
from hushkit.riverbed.protocol.evidence import Credentials

COMMAND_TIMEOUT = 120
# Where the TCG's provisioning guidance puts the RSA endorsement key, and each kind's certificate.
_ENDORSEMENT_HANDLE = "0x81010001"
_CERTIFICATE_INDEXES = {"rsa": "0x1c00002", "ecc": "0x1c0000a", "ecc384": "0x1c00016"}
# Keys of the TCG's high range take a password, which is empty, in place of a policy.
_HIGH_RANGE = ("ecc384",)
_ATTESTATION_HANDLE = "0x81010002"
_SWTPM_STATE = "tpm2-00.permall"


class Tpm:
    """Not for two threads at once. `scratch` is a private folder for the tools' files."""

    def __init__(self, tcti: str, scratch: Path) -> None:
        self._program = require_program("tpm2")
        self._tcti = tcti
        self._scratch = scratch
        self._endorsement = self._attestation = ""
        self._has_session = self._is_high_range = False
        # Without a resource manager, each tool leaves its keys in the TPM's few slots.
        self._is_managed = "tpmrm" in tcti or "tabrmd" in tcti

    def run(self, *arguments: str) -> bytes:
        try:
            result = subprocess.run(
                [self._program, *arguments],
                env={"TPM2TOOLS_TCTI": self._tcti},
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=COMMAND_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise Error(f"the TPM did not finish {arguments[0]}") from None
        if result.returncode:
            complaint = result.stderr.decode(errors="replace").strip()
            raise Error(f"the TPM at {self._tcti} refused {arguments[0]}", hint=complaint)
        return result.stdout

    def _read(self, name: str) -> bytes:
        return (self._scratch / name).read_bytes()

    def _free_slots(self) -> None:
        if not self._is_managed and not self._attestation.startswith("0x"):
            self.run("flushcontext", "--transient-object")

    def load_keys(self, *, keep: bool, kind: str = "rsa") -> tuple[bytes, bytes]:
        """Return the endorsement key in DER and the attestation key as a TPM2B_PUBLIC.

        Only with `keep` is anything stored in the TPM, which may be in use by others.
        """
        stored, self._attestation = self.run("getcap", "handles-persistent").decode(), ""
        self._endorsement, self._is_high_range = _ENDORSEMENT_HANDLE, kind in _HIGH_RANGE
        if kind != "rsa" or _ENDORSEMENT_HANDLE not in stored:
            self._endorsement = _ENDORSEMENT_HANDLE if keep else "ek.ctx"
            self.run("createek", "-G", kind, "-c", self._endorsement)
            self._free_slots()
        self.run("readpublic", "-c", self._endorsement, "-f", "der", "-o", "ek.der")
        if not (keep and _ATTESTATION_HANDLE in stored):
            self._free_slots()
            algorithms = ["-G", "ecc", "-g", "sha256", "-s", "ecdsa"]
            self.run("createak", "-C", self._endorsement, "-c", "ak.ctx", *algorithms)
            self._free_slots()
            if keep:
                self.run("evictcontrol", "-c", "ak.ctx", _ATTESTATION_HANDLE)
                self._free_slots()
        self._attestation = _ATTESTATION_HANDLE if keep else "ak.ctx"
        self.run("readpublic", "-c", self._attestation, "-o", "ak.pub")
        self._free_slots()
        return self._read("ek.der"), self._read("ak.pub")

    def stored_certificate(self, kind: str) -> Certificate | None:
        index = _CERTIFICATE_INDEXES[kind]
        if index not in self.run("getcap", "handles-nv-index").decode().lower():
            return None
        try:
            return Certificate(self.run("nvread", index))
        except ValueError as error:
            raise Error(f"cannot read the TPM's certificate at {index}: {error}") from None

    def measure_afresh(self, register: int, digests: Sequence[bytes]) -> None:
        self.run("pcrreset", str(register))
        self.run("pcrextend", *(f"{register}:sha256={digest.hex()}" for digest in digests))

    def activate(self, credential: bytes) -> bytes:
        (self._scratch / "credential").write_bytes(credential)
        keys = ["-c", self._attestation, "-C", self._endorsement]
        activation = ["activatecredential", *keys, "-i", "credential", "-o", "secret"]
        if self._is_high_range:
            try:
                self.run(*activation)
            finally:
                self._free_slots()
            return self._read("secret")
        if not self._has_session:
            self.run("startauthsession", "--policy-session", "-S", "session")
        self._has_session = False
        try:
            self.run("policysecret", "-S", "session", "-c", "endorsement")
            self.run(*activation, "-P", "session:session")
            # Each tool takes 15 ms to start, but only a TPM of our own has a slot to spare.
            self._has_session = self._attestation == _ATTESTATION_HANDLE
        finally:
            if not self._has_session:
                self.run("flushcontext", "session")
                self._free_slots()
        return self._read("secret")

    def quote(self, registers: Sequence[int], data: bytes) -> tuple[bytes, bytes, dict[int, bytes]]:
        """Return the TPMS_ATTEST, its TPMT_SIGNATURE and the registers' values."""
        selection = f"sha256:{','.join(map(str, registers))}"
        outputs = ["-m", "quote", "-s", "signature", "-o", "values", "-F", "values"]
        try:
            self.run("quote", "-c", self._attestation, "-l", selection, "-q", data.hex(), *outputs)
        finally:
            self._free_slots()
        values = self._read("values")
        by_register = {number: values[32 * i : 32 * i + 32] for i, number in enumerate(registers)}
        return self._read("quote"), self._read("signature"), by_register


def open_device(device: str, chain: Path | None, scratch: Path) -> tuple[Tpm, Credentials]:
    """`device` is a path or a TCTI string; `chain` is a file or folder of makers' certificates."""
    known, paths = [], sorted(chain.iterdir()) if chain and chain.is_dir() else [chain]
    for path in (each for each in paths if each and not each.is_dir()):
        try:
            known += read_certificates(read_limited(path))
        except ValueError:
            if path == chain:
                raise UsageError(f"{chain} holds no certificates") from None
    known += makers_certificates()
    tpm = Tpm(f"device:{device}" if device.startswith("/") else device, scratch)
    for kind in _CERTIFICATE_INDEXES:
        # An older TPM cannot even make such a key.
        if kind in _HIGH_RANGE and not tpm.stored_certificate(kind):
            continue
        endorsement, attestation = tpm.load_keys(keep=False, kind=kind)
        key = serialization.load_der_public_key(endorsement)
        # A TPM that stores no certificate has its own among the maker's.
        for leaf in filter(None, [tpm.stored_certificate(kind), *known]):
            with suppress(ValueError, UnsupportedAlgorithm):
                is_ours = serialization.load_der_public_key(leaf.key_der) == key
                if is_ours and len(path_up := chain_from(leaf, known)) > 1:
                    return tpm, Credentials([each.der for each in path_up], attestation)
    raise UsageError(
        "no maker's certificate that is known here has issued one for this TPM's endorsement key",
        hint="Pass the maker's intermediate and root certificates with --tpm-chain. "
        "The TPM's own names its issuer: "
        "tpm2 nvread 0x1c00002 | openssl x509 -inform der -noout -text",
    )


@contextmanager
def software_tpm(folder: Path, scratch: Path) -> Iterator[tuple[Tpm, Credentials]]:
    """Run swtpm on the state in `folder`, which is made on first use and never replaced."""
    # Ubuntu's AppArmor profile lets swtpm into /tmp, but not into /dev/shm or --state.
    with scratch_folder(Path("/tmp")) as place, _emulating(folder, place, scratch) as tpm:
        yield tpm


@contextmanager
def _emulating(folder: Path, place: Path, scratch: Path) -> Iterator[tuple[Tpm, Credentials]]:
    stored, chain_file = private_directory(folder) / _SWTPM_STATE, folder / "chain.pem"
    # On a copy, since swtpm fails for good at the first write that a full disk refuses. Only its
    # keys have to last.
    copy = place / _SWTPM_STATE
    if stored.exists():
        shutil.copyfile(stored, copy)
    elif chain_file.exists():
        raise UsageError(
            f"{folder} holds chain.pem, but not the software TPM that it certifies",
            hint=f"Restore {_SWTPM_STATE} there, or move the folder away for a new TPM.",
        )
    socket = place / "swtpm"
    command = [
        *(require_program("swtpm"), "socket", "--tpm2", "--tpmstate", "dir=.,mode=0600"),
        *("--server", f"type=unixio,path={socket}", "--ctrl", f"type=unixio,path={socket}.ctrl"),
        *("--flags", "not-need-init,startup-clear"),
    ]
    with Child(command, name="swtpm", cwd=copy.parent) as emulator:
        deadline = time.monotonic() + COMMAND_TIMEOUT
        while not (socket.exists() and os.path.exists(f"{socket}.ctrl")):
            if emulator.process.poll() is not None or time.monotonic() > deadline:
                raise Error("swtpm did not start", hint=emulator.log)
            time.sleep(0.005)
        tpm = Tpm(f"swtpm:path={socket}", scratch)
        # Each start without an orderly end counts as a failed guess, and three lock the keys.
        tpm.run("dictionarylockout", "--clear-lockout")
        endorsement, attestation = tpm.load_keys(keep=True)
        if not stored.exists():
            write_atomically(stored, copy.read_bytes(), secret=True)
        if not chain_file.exists():
            write_atomically(chain_file, _certify(endorsement))
        chain = x509.load_pem_x509_certificates(chain_file.read_bytes())
        yield tpm, Credentials([each.public_bytes(Encoding.DER) for each in chain], attestation)


def _certify(endorsement_der: bytes) -> bytes:
    """Play the TPM's maker. The root's key is dropped, so it vouches for this TPM alone."""
    endorsement = serialization.load_der_public_key(endorsement_der)
    if not isinstance(endorsement, rsa.RSAPublicKey):
        raise Error("the software TPM's endorsement key is not RSA")
    root_key = ec.generate_private_key(ec.SECP256R1())
    root, leaf = (
        x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Riverbed swtpm {role}")])
        for role in ("root", "endorsement key")
    )
    now = datetime.now(UTC)
    common = (
        x509.CertificateBuilder()
        .issuer_name(root)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=30 * 365))
    )
    drafts = (
        common.subject_name(leaf)
        .public_key(endorsement)
        .add_extension(x509.ExtendedKeyUsage([x509.ObjectIdentifier(ENDORSEMENT_USAGE)]), False),
        common.subject_name(root)
        .public_key(root_key.public_key())
        .add_extension(x509.BasicConstraints(True, 0), True),
    )
    return b"".join(
        draft.serial_number(x509.random_serial_number())
        .sign(root_key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
        for draft in drafts
    )
