"""The `hushkit veil` commands. Each imports what it needs, so that start-up stays quick."""

import typer

from hushkit.veil.cli import dynamic, publishing, serving, trying

app = typer.Typer()
app.command("keygen")(publishing.keygen)
app.command("serve")(serving.serve)
app.command("publish")(publishing.publish)
app.command("forward")(dynamic.forward)
app.command("gateway")(dynamic.gateway)
app.command("remote")(dynamic.remote)
app.command("unpublish")(publishing.unpublish)
app.command("usage")(publishing.usage)
app.command("gc")(serving.gc)
app.command("copy")(serving.copy)
app.command("preview")(trying.preview)
app.command("audit")(trying.audit)
