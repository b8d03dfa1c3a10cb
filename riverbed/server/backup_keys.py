"""Where the keys of backups lie: apart from --state, and within reach of `forget`.

`backup-keys` in --state is a link to their folder, so a start without the flag still finds them.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from hushkit.common.errors import Error, UsageError
from hushkit.common.host.files import private_directory, sync_directory, write_atomically

KEYS = "backup-keys"
# An empty mount point lacks it.
_MARKER = ".riverbed-keys"


def _check_mounted(keys: Path) -> None:
    if keys.is_symlink() and not (keys / _MARKER).exists():
        raise Error(
            f"the keys of this server's backups are not in {keys.readlink()}",
            hint=f"Mount that disk. If it is lost for good, delete the link {keys}.",
        )


def place_keys(state: Path, wanted: Path | None) -> None:
    """Keys that lie elsewhere move to `wanted`."""
    _check_mounted(keys := state / KEYS)
    if wanted is None or wanted == keys.resolve():
        return
    if wanted.is_relative_to(state.resolve()):
        raise UsageError("--backup-keys must lie outside --state, so that it outlives it")
    (private_directory(wanted) / _MARKER).touch()
    for key in keys.glob("[!.]*"):
        # A move that was cut short may have left it zeroed here, and whole there.
        if any(content := key.read_bytes()):
            write_atomically(wanted / key.name, content, secret=True)
        destroy_key(key)
    if keys.is_dir() and not keys.is_symlink():
        shutil.rmtree(keys)
    (draft := state / f".{KEYS}").unlink(missing_ok=True)
    draft.symlink_to(wanted)
    draft.replace(keys)
    sync_directory(state)


def check_keys_survive(state: Path, backups: Path) -> None:
    """A backup is for the day on which --state is lost."""
    _check_mounted(keys := state / KEYS)
    hint = "Start the server with --backup-keys DIR, a folder on another disk than --state."
    if not keys.is_symlink():
        raise UsageError("a backup's keys would be lost together with --state", hint=hint)
    if keys.stat().st_dev == state.stat().st_dev != private_directory(backups).stat().st_dev:
        raise UsageError("these backups would outlive the disk that holds their keys", hint=hint)


def destroy_key(key: Path) -> None:
    _check_mounted(key.parent)
    try:
        with suppress(FileNotFoundError), key.open("r+b", buffering=0) as file:
            file.write(bytes(32))
            os.fsync(file.fileno())
            key.unlink()
    except OSError as error:
        raise Error(f"the server cannot erase its backups' key: {error.strerror}") from None
