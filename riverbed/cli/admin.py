"""Commands for a running server's operator, and for the vendors of its software."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hushkit.common.console.flags import Format, FormatFlag, StateFlag
from hushkit.common.console.messages import counted, note
from hushkit.common.errors import Error, UsageError

if TYPE_CHECKING:
    from hushkit.riverbed.server.admin import Reply

Id = Annotated[str, typer.Argument(help="Its id, from `universes`.")]
Only = Annotated[
    list[str] | None,
    typer.Option("--universe", metavar="ID", help="Only this one; by default all."),
]


def _send(state: Path, verb: Any, names: list[str] | None = None, argument: str = "") -> "Reply":
    from hushkit.riverbed.server.admin import Command, send_command

    reply = send_command(state, Command(verb, names or [], argument))
    if reply.failures:
        done = len({row.id for row in reply.rows} - reply.failures.keys())
        lines = [f"universe {name}: {why}" for name, why in reply.failures.items()]
        raise Error(
            "\n".join(lines), hint=f"It was done in {counted(done, 'other')}." if done else None
        )
    return reply


def universes(state: StateFlag, output_format: FormatFlag = Format.TABLE) -> None:
    """List the universes of the server that runs on --state."""
    from msgspec.structs import astuple, replace

    from hushkit.common.console.results import print_rows
    from hushkit.riverbed.server.admin import Row

    rows = _send(state, "list").rows
    if output_format is Format.TABLE:
        rows = [replace(row, home=row.home or "here") for row in rows]
    print_rows(Row.__struct_fields__, map(astuple, rows), output_format)


def inspect(universe: Id, state: StateFlag, output_format: FormatFlag = Format.TABLE) -> None:
    """Show a universe's state, size, version and policy, and nothing of its user."""
    from hushkit.common.console.results import print_rows

    print_rows(
        ("field", "value"), _send(state, "inspect", [universe]).details.items(), output_format
    )


def stop(universe: Id, state: StateFlag) -> None:
    """Stop a universe's app. It keeps its files, and starts again at its next request."""
    _send(state, "stop", [universe])
    print(f"universe {universe} is stopped")


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    state: StateFlag,
    universe: Only = None,
) -> None:
    """Run a command in each universe, under its policy. The output stays in its output.log."""
    reply = _send(state, "run", universe, shlex.join(command))
    print(f"it succeeded in {counted(len(reply.rows), 'universe')}")


def backup(
    folder: Annotated[Path, typer.Argument(help="Gets one encrypted file for each universe.")],
    state: StateFlag,
    universe: Only = None,
) -> None:
    """Back up the universes of a running server, one at a time."""
    reply = _send(state, "backup", universe, str(folder.absolute()))
    print(f"{counted(len(reply.rows), 'universe')} backed up")


def restore(
    folder: Annotated[Path, typer.Argument(help="From `backup`.")],
    state: StateFlag,
    universe: Only = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Also where a universe exists, and so loses its files."),
    ] = False,
) -> None:
    """Restore universes into a running server."""
    existing = {row.id for row in _send(state, "list").rows}
    names = universe or [path.stem for path in folder.glob("*.backup")]
    if not replace and (taken := existing.intersection(names)):
        raise UsageError(
            f"this would replace the files of {counted(len(taken), 'universe')}",
            hint="Pass --replace, or choose others with --universe.",
        )
    reply = _send(state, "restore", universe, str(folder.absolute()))
    print(f"{counted(len(reply.rows), 'universe')} restored")


def migrate(
    universe: Id,
    state: StateFlag,
    to: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="By default, the least loaded --peer.")
    ] = None,
) -> None:
    """Move a universe to another server, once that attests to its policy."""
    for row in _send(state, "migrate", [universe], to or "").rows:
        print(f"universe {universe} now lives on {row.home}")


def sign_update(
    old: Annotated[str, typer.Argument(help="The hash that policies trust.")],
    new: Annotated[str, typer.Argument(help="The hash that replaces it.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The vendor's key; made if missing.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The update.")],
) -> None:
    """As a vendor, vouch that one version of a component replaces another."""
    from hushkit.common.crypto.keys import load_or_create_key, public_bytes
    from hushkit.common.host.files import write_atomically
    from hushkit.riverbed.attestation import updates

    signer = load_or_create_key(key)
    write_atomically(output, updates.sign_update(signer, old, new))
    note("policies with this line accept the update:")
    print(f"TRUSTED-VENDOR: {public_bytes(signer).hex()}")
