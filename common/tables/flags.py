"""The flag of every command that reads a table; `ReadOptions.from_flags` takes its value."""

from typing import Annotated

import typer

ReadFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="NAME=VALUE",
        help="Settle what a file leaves open: encoding, separator, header_line, footer_rows, "
        "sheet, decimal, date_order, missing, text. Repeatable.",
    ),
]
