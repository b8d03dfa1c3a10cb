"""put, get, ls and rm."""

import os
import stat
import sys
from pathlib import Path
from typing import Annotated
from unicodedata import normalize

import typer

from hushkit.common.console.flags import Format, FormatFlag
from hushkit.common.console.messages import note
from hushkit.common.console.results import print_rows
from hushkit.common.errors import UsageError
from hushkit.ghostor.cli.options import NameArgument, UserState, transfer_bar
from hushkit.ghostor.client.saving import is_device
from hushkit.ghostor.client.user import User
from hushkit.ghostor.errors import Conflict

Unverified = Annotated[
    bool, typer.Option("--unverified", help="Take what a server that has cheated still holds.")
]


def put(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A file or a folder.")],
    state: UserState,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="By default, the file's own.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace whatever is there, seen or not.")
    ] = False,
) -> None:
    """Store a file or folder. Run it again to resume, or to send what has changed."""
    implied = name is None
    name = normalize("NFC", Path(os.path.abspath(path)).name if name is None else name)
    with User(state) as user, transfer_bar("Sending") as bar:
        old = next((each for each in user.names(unverified=True) if each.name == name), None)
        replaces = old is not None and old.kind in ("file", "folder")
        if old and replaces and path.exists() and not force:
            if (old.kind == "folder") != path.is_dir():
                raise UsageError(
                    f"{name!r} is a {old.kind}, and {path} is not",
                    hint="Choose another --name, or pass --force to replace it.",
                )
            if implied and user._state.synced(path) != name:
                raise UsageError(
                    f"you have a {old.kind} named {name!r} that did not come from {path}",
                    hint="Pass --name: another one, or that one to replace it.",
                )
        try:
            user.put(name, path, if_unchanged=not force, progress=bar)
        except Conflict as conflict:
            conflict.hint = f"{conflict.hint} To discard the newer one, pass --force."
            raise
    note(f"{'replaced' if replaces else 'stored'} {name!r}")


def get(
    name: NameArgument,
    state: UserState,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="PATH", help="Save it here, and do not print it."),
    ] = None,
    path: Annotated[
        str | None, typer.Option("--path", metavar="PATH", help="Only this, from a folder.")
    ] = None,
    unverified: Unverified = False,
) -> None:
    """Fetch a file or folder. Run it again to resume."""
    with User(state) as user, transfer_bar("Fetching") as bar:
        if output is None or str(output) in ("-", "/dev/stdout"):
            # Unless it lands in a file, there is no copy that a later `put` could come from.
            peek = not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
            user.get(name, output=sys.stdout.buffer, path=path, unverified=unverified, peek=peek)
        else:
            peek = is_device(output)
            user.get(name, output=output, path=path, progress=bar, unverified=unverified, peek=peek)


def ls(
    state: UserState,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="List what this folder holds.")
    ] = None,
    format: FormatFlag = Format.TABLE,
    unverified: Annotated[
        bool, typer.Option("--unverified", help="List your names though the server has cheated.")
    ] = False,
) -> None:
    """List your names, as they were when you last used them; or what one folder holds now."""
    with User(state) as user:
        if name is None:
            rows = [
                (n.name, n.kind, n.size, "you" if n.owned else "another", n.unverified)
                for n in user.names(unverified=unverified)
            ]
            print_rows(("name", "kind", "bytes", "owner", "unverified"), rows, format)
        else:
            files = [
                (f.path.encode(errors="backslashreplace").decode() + "/" * f.is_folder, f.size)
                for f in user.files(name)
            ]
            print_rows(("path", "bytes"), files, format)


def rm(name: NameArgument, state: UserState) -> None:
    """Delete what you own, for everyone and for good; or forget what was shared with you."""
    with User(state) as user:
        user.remove(name)
    note(f"removed {name!r}")
