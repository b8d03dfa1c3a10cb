"""The `hushkit riverbed` commands."""

import typer

app = typer.Typer()
