"""The `hushkit splinter` commands."""

import typer

app = typer.Typer()
