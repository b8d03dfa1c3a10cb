"""The `hushkit riverbed` commands. Each imports its machinery only when it runs."""

from collections.abc import Callable

import typer

from hushkit.riverbed.cli import admin, browse, keys, orders, policies, proxy, serve, trace

app = typer.Typer()
policy = typer.Typer(help="Write, check and apply policies.", no_args_is_help=True)
key = typer.Typer(help="Keep, copy and replace your keys.", no_args_is_help=True)


def _mount(group: typer.Typer, panel: str | None, *commands: Callable[..., None]) -> None:
    for command in commands:
        group.command(rich_help_panel=panel)(command)


_mount(app, "For operators", serve.preview, serve.serve, trace.trace, serve.daemon)
_mount(app, "For operators", admin.universes, admin.inspect, admin.stop, admin.run)
_mount(app, "For operators", admin.backup, admin.restore, admin.migrate, admin.sign_update)
_mount(app, "For users", browse.browse, proxy.proxy, policies.stack, orders.activity, orders.export)
_mount(app, "For users", orders.forget, orders.invite, orders.join)
_mount(policy, None, policies.new, policies.check, orders.apply, orders.vote)
_mount(key, None, keys.phrase, keys.recover, keys.offer, keys.accept, keys.replace, keys.voter)
app.add_typer(key, name="key", rich_help_panel="For users")
app.add_typer(policy, name="policy", rich_help_panel="For users")
