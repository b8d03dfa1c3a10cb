"""The `hushkit riverbed` commands."""

import typer

from hushkit.riverbed.commands import hosting, operating, using
from hushkit.riverbed.tracking.command import trace

app = typer.Typer()
app.command(rich_help_panel="For operators")(hosting.preview)
app.command(rich_help_panel="For operators")(hosting.serve)
app.command(rich_help_panel="For operators")(trace)
app.command(rich_help_panel="For operators")(operating.universes)
app.command(rich_help_panel="For operators")(operating.migrate)
app.command(rich_help_panel="For operators")(hosting.daemon)
app.command(rich_help_panel="For operators")(operating.sign_update)
app.command(rich_help_panel="For users")(using.proxy)
app.command(rich_help_panel="For users")(using.stack)
app.command(rich_help_panel="For users")(using.forget)

policy = typer.Typer(help="Write, check and apply policies.", no_args_is_help=True)
policy.command()(using.new)
policy.command()(using.check)
policy.command()(using.apply)
app.add_typer(policy, name="policy", rich_help_panel="For users")
