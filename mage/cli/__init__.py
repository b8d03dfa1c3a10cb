"""The `hushkit mage` commands."""

import typer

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
