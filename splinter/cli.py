"""The `hushkit splinter` commands."""

import re
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hushkit.common.console.flags import (
    Format,
    FormatFlag,
    ListenFlag,
    OutputFlag,
    ReadFlag,
    TlsCaFlag,
    TlsCertFlag,
    TlsKeyFlag,
)
from hushkit.common.console.messages import note, printable
from hushkit.common.console.results import print_rows
from hushkit.common.console.sizes import parse_size
from hushkit.common.errors import UsageError
from hushkit.common.net.address import Address, open_listener
from hushkit.common.net.tls import ServerTls
from hushkit.common.tables import ReadOptions, table_name
from hushkit.splinter.apps.cli import app as applications
from hushkit.splinter.client.calculator import Untyped
from hushkit.splinter.client.connection import DEFAULT_TIMEOUT, Connection, connect
from hushkit.splinter.warming import derived_tables

app = typer.Typer()
app.add_typer(applications, name="app")

ProvidersFlag = Annotated[
    list[str], typer.Option("-p", "--provider", metavar="URL", help="A provider; give two or more.")
]
TokenFilesFlag = Annotated[
    list[Path] | None,
    typer.Option(
        "--token-file",
        metavar="FILE",
        help="Holds a provider's access token, or nothing; give one for each -p, in order.",
    ),
]
TimeoutFlag = Annotated[float, typer.Option(metavar="SECONDS", help="The wait for each answer.")]


def _size_option(text: str) -> object:
    return typer.Option(metavar="SIZE", help=text, show_default=False)


@app.command()
def serve(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="Each table is named after its file."),
    ] = None,
    table: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="A table under another name.")
    ] = None,
    listen: ListenFlag = "127.0.0.1:7001",
    tls_cert: TlsCertFlag = None,
    tls_key: TlsKeyFlag = None,
    read: ReadFlag = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Admit only these tokens, one a line.")
    ] = None,
    warm: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Queries to prepare at each load.")
    ] = None,
    cache_size: Annotated[
        str | None, _size_option("For derived tables. Default: 1/12 of the memory.")
    ] = None,
    work_memory: Annotated[
        str | None, _size_option("For building one of them. Default: 1/4 of the memory.")
    ] = None,
    max_cost: Annotated[
        str | None, _size_option("The most that one request may scan. Default: 32GiB.")
    ] = None,
    build_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="For building a derived table.")
    ] = 120,
    rate_limit: Annotated[
        float, typer.Option(metavar="N", min=0, help="Requests a second for each client; 0: any.")
    ] = 1000,
    threads: Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="This provider's own Dask scheduler, to spread over."),
    ] = None,
) -> None:
    """Serve tables as one provider. SIGHUP reloads the data, tokens and certificate."""
    # Only a provider needs aiohttp, which is slow to import.
    from hushkit.common.net import serving
    from hushkit.splinter.provider.access import Tokens
    from hushkit.splinter.provider.cluster.workers import Workers
    from hushkit.splinter.provider.library import Library, Limits
    from hushkit.splinter.provider.service import Provider

    address, tls = Address.parse(listen), ServerTls.from_flags(tls_cert, tls_key)
    open_listener(address, encrypted=tls is not None).close()  # fail before a long load
    tokens = Tokens(token_file) if token_file else None
    usual = Limits()
    limits = Limits(
        threads=threads or usual.threads,
        cache_bytes=parse_size(cache_size or usual.cache_bytes),
        work_bytes=parse_size(work_memory or usual.work_bytes),
        build_seconds=build_timeout,
        max_cost=parse_size(max_cost or usual.max_cost),
        requests_per_second=rate_limit,
    )
    warmer = partial(derived_tables, warm) if warm else None
    sources, options = _sources(files or [], table or []), ReadOptions.from_flags(read)
    with nullcontext() if cluster is None else closing(Workers(cluster)) as workers:
        library = Library(sources, options, limits, warmer, workers)
        for held in library.held.snapshots[0].tables.values():
            note(f"{held.name}: {held.rows:,} rows, version {held.version[:12]}")
        provider = Provider(library, tokens)
        serving.serve(provider.app, address, tls, reloads=[provider.reload])


def _sources(files: list[Path], renamed: list[str]) -> dict[str, Path]:
    pairs = [(table_name(path), path) for path in files]
    for text in renamed:
        name, _, path = text.partition("=")
        if not (name and path):
            raise UsageError(f"--table takes NAME=FILE, not {text!r}")
        pairs.append((name, Path(path)))
    if not pairs:
        raise UsageError("there is nothing to serve", hint="Name one or more files.")
    names = [name.lower() for name, _ in pairs]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"two tables would be called {repeated}", hint="Use --table NAME=FILE.")
    return dict(pairs)


def _connect(
    providers: list[str],
    token_files: list[Path] | None,
    tls_ca: Path | None,
    timeout: float,
    check_answers: bool = False,
) -> Connection:
    tokens = [path.read_text("utf-8-sig", "replace").strip() for path in token_files or ()]
    return connect(
        providers,
        check_answers=check_answers,
        tls_ca=tls_ca,
        tokens=tokens or None,
        timeout=timeout,
    )


# So that a negative number is a parameter, and not an unknown flag.
@app.command(context_settings={"ignore_unknown_options": True})
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL")],
    providers: ProvidersFlag,
    parameters: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PARAM...]", help="A secret for each ?, read as its column's type."
        ),
    ] = None,
    format: FormatFlag = Format.TABLE,
    output: OutputFlag = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Print what providers would see; send no share.")
    ] = False,
    sizes: Annotated[
        bool, typer.Option(help="With --explain: count rounds and bytes, which sends the shape.")
    ] = True,
    check_answers: Annotated[
        bool, typer.Option("--check-answers", help="Detect a provider that alters its answer.")
    ] = False,
    tls_ca: TlsCaFlag = None,
    token_file: TokenFilesFlag = None,
    timeout: TimeoutFlag = DEFAULT_TIMEOUT,
) -> None:
    """Run a query. Values that WHERE compares against stay secret, and so does the answer."""
    if mistyped := next((text for text in parameters or () if re.match("--[a-z]", text)), None):
        raise UsageError(
            f"there is no option {mistyped}",
            hint="See --help. If it is a value, write it in the query, where WHERE hides it too.",
        )
    with _connect(providers, token_file, tls_ca, timeout, check_answers) as database:
        values = [Untyped(text) for text in parameters] if parameters else None
        if explain:
            print(printable(str(database.explain(sql, values, sizes=sizes))))
            return
        cursor = database.execute(sql, values)
        names = [column[0] for column in cursor.description or ()]
        print_rows(names, cursor.fetchall(), format, output)


@app.command()
def describe(
    providers: ProvidersFlag,
    format: FormatFlag = Format.TABLE,
    output: OutputFlag = None,
    tls_ca: TlsCaFlag = None,
    token_file: TokenFilesFlag = None,
    timeout: TimeoutFlag = DEFAULT_TIMEOUT,
) -> None:
    """List the tables that all providers hold, with their columns and versions."""
    with _connect(providers, token_file, tls_ca, timeout) as database:
        rows = [
            (table.name, name, sql_type, table.rows, table.version)
            for table in database.tables()
            for name, sql_type in table.columns.items()
        ]
    print_rows(["table", "column", "type", "rows", "version"], rows, format, output)
