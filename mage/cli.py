"""The `hushkit mage` commands."""

import typer

app = typer.Typer()
