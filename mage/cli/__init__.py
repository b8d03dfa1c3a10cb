"""The `hushkit mage` commands."""

import typer

from hushkit.mage.ckks import cli as ckks
from hushkit.mage.cli import identity, matching, planning, running

app = typer.Typer(
    epilog="Security is semi-honest: a party that departs from the protocol can learn more than "
    "the outputs."
)
app.command("match")(matching.match)
app.command("plan")(planning.plan)
app.command("inspect")(planning.inspect)
app.command("simulate")(running.simulate)
app.command("identity")(identity.identity)
app.command("run")(running.run)
app.add_typer(ckks.app, name="ckks", no_args_is_help=True)
