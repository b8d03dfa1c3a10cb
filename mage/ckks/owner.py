"""What the owner of the data runs. Only this module opens a secret key."""

import hashlib
import hmac
import itertools
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO, Self

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import UNSET

from hushkit.common.console.messages import warn
from hushkit.common.errors import PeerError, UsageError
from hushkit.mage.ckks import files
from hushkit.mage.ckks.files import Contents, Kind, StoredFile
from hushkit.mage.ckks.flooding import (
    flood_values,
    flooded_error,
    own_noise,
    owners_deviation,
    with_floods,
)
from hushkit.mage.ckks.packing import Reals, chunk_lengths, period_of
from hushkit.mage.ckks.results import Results
from hushkit.mage.ckks.scheme import Scheme, load_seal
from hushkit.mage.ckks.tables import OwnTable, unsealed_keys
from hushkit.mage.ckks.values import naming, read_reals
from hushkit.mage.files.input_files import check_names
from hushkit.mage.files.input_tables import open_table
from hushkit.mage.files.output_files import check_distinct
from hushkit.mage.files.plans import Plan, StrPath, check_plan
from hushkit.mage.files.scratch import disk_folder
from hushkit.mage.formats.ckks_interface import CkksInterface, Parameters, RealArray
from hushkit.mage.formats.plan_file import damaged
from hushkit.mage.formats.values import Values
from hushkit.mage.runtime.progress import optional_progress
from hushkit.native.ckks.machine import Value

SHARING_WARNING = (
    "whoever sees both these results and their ciphertexts, as the server would, can work out "
    "the secret key and read your inputs. Do not share them with it."
)


class Owner:
    def __init__(self, scheme: Scheme, secret: Any, key_id: str) -> None:
        self._scheme, self._secret, self._key_id = scheme, secret, key_id
        self._encryptor = scheme.seal.Encryptor(scheme.context, secret)

    @classmethod
    def with_new_key(cls, parameters: Parameters) -> Self:
        scheme = Scheme(parameters)
        generator = scheme.seal.KeyGenerator(scheme.context)
        return cls(scheme, generator.secret_key(), secrets.token_hex(16))

    @classmethod
    def with_key(cls, key: StoredFile) -> Self:
        scheme = Scheme(key.parameters)
        stored = key.part("secret")
        try:
            return cls(scheme, scheme.context.from_secret_str(stored), key.contents.key_id)
        except (RuntimeError, ValueError):
            raise files.damaged(key.name, "SEAL refuses the key") from None

    def contents(self, kind: Kind, arrays: Sequence[RealArray] = (), /, **numbers: int) -> Contents:
        return Contents(kind, self._key_id, self._scheme.parameters, tuple(arrays), {}, numbers)

    def save_secret(self, path: StrPath, *further: tuple[str, bytes], **numbers: int) -> None:
        files.check_safe_to_write(path)
        with files.writing(path, secret=True) as stream:
            files.start_file(stream)
            parts = [("secret", self._secret.to_string()), *further]
            files.finish_file(stream, self.contents(Kind.SECRET_KEY, (), **numbers), parts)

    def server_parts(self, interface: CkksInterface) -> Iterator[tuple[str, bytes]]:
        seal = self._scheme.seal
        generator = seal.KeyGenerator(self._scheme.context, self._secret)
        yield "zero", self._encrypt(np.zeros(1), 1).data.tobytes()
        if interface.hides_plain_inputs:
            yield "public", generator.create_public_key().to_string()
        if interface.relinearizations:
            yield "relinearization", generator.create_relin_keys().to_string()
        for step in interface.rotation_steps:
            if step >= interface.parameters.slots:
                raise damaged("it rotates by more than its slots")
            keys = seal.GaloisKeys()
            generator.create_galois_keys([step], keys)
            yield files.rotation_part(step), keys.to_string()

    def _encrypt(self, values: Reals, period: int) -> Value:
        plaintext = self._scheme.encode(values, period, self._scheme.parameters.scale(0))
        return self._scheme.from_seal(self._encryptor.encrypt_symmetric(plaintext))

    def write_body(
        self,
        stream: BinaryIO,
        contents: Contents,
        blocks: Callable[[RealArray], Iterable[Reals]],
        show: Callable[[float], None] | None = None,
    ) -> None:
        slots = self._scheme.parameters.slots
        files.start_file(stream)
        places = files.ciphertexts_in(stream.fileno(), "", contents)
        for array, place in zip(contents.arrays, places, strict=True):
            period, lengths = (
                period_of(array.row_length, slots),
                chunk_lengths(array.row_length, slots),
            )
            for number, chunk in enumerate(_cut(blocks(array), lengths)):
                place.write(self._encrypt(chunk, period), number, self._scheme.ring)
                if show:
                    show(place.first + number + 1)
        stream.seek(files.body_end(places))

    @property
    def cipher(self) -> AESGCM:
        """For a table's keys."""
        return AESGCM(hashlib.sha256(b"keys of tables" + self._secret.to_string()).digest())

    def results(self, stored: StoredFile, *, exact: bool) -> Results:
        arrays = stored.contents.arrays
        rows = {each.rows_of.table: each.shape[-1] for each in arrays if each.rows_of}
        keys = {name: unsealed_keys(stored, name, n, self.cipher) for name, n in rows.items()}
        return Results(arrays, partial(self.decrypted, stored, exact=exact), keys)

    def decrypted(self, results: StoredFile, index: int, *, exact: bool) -> Iterator[Reals]:
        """One of the arrays, in flat blocks."""
        scheme, parameters = self._scheme, self._scheme.parameters
        array, place = results.contents.arrays[index], results.arrays[index]
        decryptor = scheme.seal.Decryptor(scheme.context, self._secret)
        deviation = owners_deviation(array, results.contents.arrays)
        noise_key = hashlib.sha256(b"flooding" + self._secret.to_string()).digest()
        value = Value(memoryview(bytearray(place.size)), 2, len(parameters.base))
        lengths = itertools.cycle(chunk_lengths(array.row_length, parameters.slots))
        largest = 0.0
        for number, length in zip(range(place.count), lengths, strict=False):
            place.read_into(value, number, scheme.ring)
            try:
                plaintext = decryptor.decrypt(scheme.to_seal(value, parameters.scale(array.depth)))
                values = np.array(scheme.encoder.decode(plaintext)[:length])
            except (RuntimeError, ValueError) as error:
                raise files.damaged(results.name, f"SEAL says: {error}") from None
            if not (np.abs(values) <= array.bound + array.error).all():
                raise PeerError(
                    f"the result {array.name!r} is beyond its bound, and may have overflowed",
                    hint="A `bounded` in the program is untrue, or the server left the plan.",
                )
            if not exact:
                # The same noise each time, or decrypting again and again would average it out.
                seed = hmac.digest(noise_key, repr(deviation).encode() + value.data, "sha256")
                values = flood_values(values, deviation, seed[:16])
            largest = max(largest, np.abs(values).max())
            yield values
        stated_error = flooded_error(
            own_noise(array), deviation, array.flood or 0.0, parameters.slots
        )
        if not exact and largest < stated_error:
            warn(
                f"{array.name!r} is smaller than its error, and may be only noise. "
                "Tighter bounds, or fewer planned rows, lessen the error."
            )


def _cut(blocks: Iterable[Reals], lengths: Sequence[int]) -> Iterator[Reals]:
    """Cut blocks of any size into pieces of `lengths`, over and over."""
    held, wanted = np.empty(0), itertools.cycle(lengths)
    length = next(wanted)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) >= length:
            yield held[:length]
            held, length = held[length:], next(wanted)


def _owner_for(plan: Plan, secret_key: StrPath) -> Owner:
    key = StoredFile(secret_key, Kind.SECRET_KEY)
    key.check_parameters(plan.ckks.parameters)
    return Owner.with_key(key)


def keygen(plan: Plan, *, secret_key: StrPath, server_key: StrPath) -> None:
    """Write the owner's secret key, and the key with which a server can run `plan`.

    A secret key that exists is never replaced: it is used, if it suits the plan.
    """
    load_seal()
    check_plan(plan)
    check_distinct(server_key, secret_key)
    files.check_safe_to_write(server_key)
    is_new = not os.path.exists(secret_key)
    owner = Owner.with_new_key(plan.ckks.parameters) if is_new else _owner_for(plan, secret_key)
    with files.writing(server_key) as stream:
        files.start_file(stream)
        files.finish_file(stream, owner.contents(Kind.SERVER_KEY), owner.server_parts(plan.ckks))
        if is_new:
            owner.save_secret(secret_key)


def encrypt(
    plan: Plan,
    inputs: Mapping[str, object],
    *,
    secret_key: StrPath,
    output: StrPath,
    read: Mapping[str, object] | None = None,
    progress: bool = False,
) -> None:
    """Encrypt some or all of the plan's inputs, each an array or a file, into the file `output`."""
    load_seal()
    check_plan(plan)
    check_names([each.name for each in plan.ckks.inputs], inputs, "owner", all_of_them=False)
    check_distinct(output, *inputs.values())
    files.check_safe_to_write(output)
    owner = _owner_for(plan, secret_key)
    arrays = [each for each in plan.ckks.inputs if each.name in inputs]
    contents = owner.contents(Kind.INPUTS, arrays)
    count = sum(each.ciphertexts(plan.ckks.parameters.slots) for each in arrays)
    keys: list[tuple[str, bytes]] = []

    def blocks(array: RealArray) -> Iterator[Reals]:
        line = plan._contents.input_lines.get(array.name)
        if not array.table:
            yield from read_reals(array, inputs[array.name], read, None, line)
            return
        with (
            naming(array, line),
            open_table(inputs[array.name], array.table.names, read or {}, disk_folder()) as opened,
        ):
            table = OwnTable(array, array.table, *opened)
            keys.extend(table.sealed_keys(owner.cipher))
            yield from table.blocks()

    with (
        files.writing(output) as stream,
        optional_progress(progress, "encrypting", count) as show,
    ):
        owner.write_body(stream, contents, blocks, show)
        files.finish_file(stream, contents, keys)


def open_results(results: StrPath, secret_key: StrPath) -> tuple[Owner, StoredFile]:
    load_seal()
    key, stored = StoredFile(secret_key, Kind.SECRET_KEY), StoredFile(results, Kind.RESULTS)
    stored.check_same_key(key)
    if len({each.name for each in stored.contents.arrays}) != len(stored.arrays):
        raise UsageError(f"{stored.name} names a result twice")
    return Owner.with_key(key), stored


def stated(results: StoredFile, *, exact: bool) -> Sequence[RealArray]:
    """The results with the errors that decryption will leave."""
    arrays = results.contents.arrays
    if exact:
        # Not through `warnings`, whose filters could turn it into an error in a working program.
        warn(SHARING_WARNING)
        return arrays
    flooded = with_floods(arrays, results.parameters)
    least = 2.0**-results.parameters.scale_bits
    for before, after in zip(arrays, flooded, strict=True):
        if before.noise is UNSET:
            found = f"making {after.name!r} safe to share adds an error of up to {after.error:.2g}"
            advice = "Plan with flooding, or decrypt with --exact (exact=True) and share nothing."
            if after.error > after.bound > 0:
                raise UsageError(f"{found}, which would drown it", hint=advice)
            warn(f"{found}. {advice}")
        if own_noise(after) < least and after.bound:
            raise PeerError(f"{results.name} understates the noise of {after.name!r}")
    return flooded


def decrypt(results: StrPath, *, secret_key: StrPath, exact: bool = False) -> dict[str, Values]:
    """Return each result by name, flooded so that it is safe to share.

    An `exact` one, beside its ciphertext, gives away the secret key.
    """
    stated(StoredFile(results, Kind.RESULTS), exact=exact)
    return read_results(results, secret_key, exact=exact)


def read_results(results: StrPath, secret_key: StrPath, *, exact: bool = True) -> dict[str, Values]:
    owner, stored = open_results(results, secret_key)
    return owner.results(stored, exact=exact).as_arrays()
