"""The `hushkit veil` commands."""

import typer

app = typer.Typer()
