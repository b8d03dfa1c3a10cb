"""Flags that mean the same in every command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatFlag = Annotated[Format, typer.Option("--format", help="How to print the result.")]
ListenFlag = Annotated[
    str,
    typer.Option(
        "--listen",
        metavar="HOST:PORT",
        help="Where to listen. Port 0 picks a free one; beyond loopback, TLS is required.",
    ),
]
OutputFlag = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the result here.")
]
ReadFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="NAME=VALUE",
        help="Settle what a file leaves open: encoding, separator, quote, comment, header_line, "
        "skip_rows, footer_rows, totals, sheet, decimal, date_order, missing, text, type. "
        "Repeatable.",
    ),
]
StateFlag = Annotated[
    Path, typer.Option("--state", metavar="DIR", help="The folder that holds all stored data.")
]
TlsCertFlag = Annotated[
    Path | None, typer.Option("--tls-cert", metavar="FILE", help="Our certificate chain, in PEM.")
]
TlsKeyFlag = Annotated[
    Path | None, typer.Option("--tls-key", metavar="FILE", help="The key of --tls-cert, in PEM.")
]
TlsCaFlag = Annotated[
    Path | None,
    typer.Option("--tls-ca", metavar="FILE", help="Trust only peers certified by this PEM file."),
]
