"""A publisher's commands for a static site."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from hushkit import veil
from hushkit.common.console.flags import (
    Format,
    FormatFlag,
    TlsCaFlag,
)
from hushkit.common.console.messages import counted, note, warn
from hushkit.common.console.results import print_json, print_rows
from hushkit.common.console.sizes import format_size
from hushkit.common.errors import UsageError
from hushkit.common.host.files import private_directory, write_atomically
from hushkit.veil.cli.flags import (
    AllowTellingServer,
    Cache,
    Description,
    Downloads,
    ExitLink,
    Feedback,
    Include,
    Key,
    Name,
    NoMutate,
    RunScripts,
    Server,
    Source,
    StoreKey,
    ask_to_take_in,
    repeatable,
)
from hushkit.veil.cli.output import findings_text
from hushkit.veil.compiler.report import Finding


def keygen(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE")] = Path("publisher.key"),
) -> None:
    """Make a publisher's key, and its public half in FILE.pub."""
    public = veil.generate_key(output)
    note(f"wrote {output}; keep it secret, and give {public} to the server's operator")


def publish(
    source: Source,
    name: Name,
    key: Key,
    server: Server,
    include: Include = None,
    feedback: Feedback = None,
    no_mutate: NoMutate = None,
    cache: Cache = False,
    downloads: Downloads = False,
    description: Description = None,
    exit_link: ExitLink = None,
    inbox: Annotated[
        bool, typer.Option("--inbox", help="Send forms to `hushkit veil inbox`.")
    ] = False,
    run_scripts: RunScripts = True,
    allow_telling_server: AllowTellingServer = False,
    tls_ca: TlsCaFlag = None,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Compile a site, upload what has changed, and list what could not be blinded."""
    from hushkit.veil.publisher.client import refuse_telling_server
    from hushkit.veil.publisher.crawl import compile_whole

    # A wrong key or server should show before a long crawl, not after it.
    if not allow_telling_server:
        refuse_telling_server(server, name)
    veil.usage(name, key=key, server=server, tls_ca=tls_ca)
    site = compile_whole(
        source,
        run_scripts=run_scripts,
        take_in=ask_to_take_in,
        inbox=inbox,
        name=name,
        include=include or (),
        feedback=feedback,
        no_mutate=no_mutate or (),
        cache=cache,
        downloads=downloads,
        description=description,
        exit_links=exit_link or (),
    )
    done = veil.publish(
        site, key=key, server=server, tls_ca=tls_ca, allow_telling_server=allow_telling_server
    )
    if format is Format.JSON:
        findings = [finding._asdict() for finding in site.findings]
        print_json({"format": 1, **msgspec.to_builtins(done), "findings": findings})
    elif format is Format.CSV:
        print_rows(Finding._fields, site.findings, format)
    else:
        print(findings_text(site.findings), end="")
    for warning in done.warnings:
        warn(warning)
    uploaded = f"{done.uploaded_objects} objects ({format_size(done.uploaded_bytes)})"
    note(f"published {done.name}: {done.files} files; uploaded {uploaded}")


def unpublish(name: Name, key: Key, server: Server, tls_ca: TlsCaFlag = None) -> None:
    """Take a site off a server."""
    veil.unpublish(name, key=key, server=server, tls_ca=tls_ca)
    note(f"unpublished {name}")


def rollback(name: Name, key: Key, server: Server, tls_ca: TlsCaFlag = None) -> None:
    """Bring back the version before the last publish."""
    veil.rollback(name, key=key, server=server, tls_ca=tls_ca)
    note(f"rolled {name} back; rolling back again undoes this")


def inbox(
    name: Name,
    key: Key,
    server: Server,
    files: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save attachments here.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Then delete what was shown.")] = False,
    delete_unreadable: Annotated[
        bool, typer.Option("--delete-unreadable", help="Delete the messages that no key opens.")
    ] = False,
    old_key: Annotated[
        list[str] | None, repeatable("--old-key", "FILE", "A key that was replaced.")
    ] = None,
    tls_ca: TlsCaFlag = None,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Show the forms that visitors have sent, a row for each field."""
    account: dict[str, Any] = {"key": key, "server": server, "tls_ca": tls_ca}
    messages = veil.inbox(name, **account, old_keys=old_key or ())
    rows = []
    for message in messages:
        fields = list(message.fields)
        for number, attachment in enumerate(message.files):
            # A stranger chose the name.
            tame = re.sub(r"[^\w.-]", "_", attachment.name)[-40:]
            saved = f"{message.id}-{number}-{tame}"
            if files:
                write_atomically(private_directory(files) / saved, attachment.content, secret=True)
            fields.append((attachment.field, saved))
        rows += [(message.id, message.received, message.page, *field) for field in fields]
    print_rows(("message", "received", "page", "field", "value"), rows, format)
    sys.stdout.flush()
    unreadable = [message.id for message in messages if message.page is None]
    if unreadable and not delete_unreadable:
        advice = "after a new key, pass --old-key; for junk, --delete-unreadable"
        warn(f"{counted(len(unreadable), 'message')} did not open; {advice}")
    if not files and any(message.files for message in messages):
        warn("messages with attachments stay on the server until --files DIR has saved them")
    if delete or delete_unreadable:
        shown = [m.id for m in messages if m.page is not None and (files or not m.files)]
        unwanted = shown * delete + unreadable * delete_unreadable
        veil.inbox(name, **account, delete=unwanted)
        note(f"deleted {counted(len(unwanted), 'message')}")


def usage(
    state: Annotated[
        str | None, typer.Option(metavar="DIR_OR_URL", help="A server's state.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="A site's name.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Its server.")] = None,
    store_key: StoreKey = None,
    tls_ca: TlsCaFlag = None,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Show storage and traffic: of every site with --state, or of your own from its server."""
    from hushkit.veil.server.storage.state import open_store

    if state is not None:
        store = open_store(state, store_key, tls_ca)
        accounts = [store.usage(site) for site in store.names() if name in (None, site)]
    elif name and key and server:
        accounts = [veil.usage(name, key=key, server=server, tls_ca=tls_ca)]
    else:
        raise UsageError("whose usage?", hint="Pass --state, or --name, --key and --server.")
    if format is Format.JSON:
        print_json({"format": 1, "sites": accounts})
    elif format is Format.CSV:
        print_rows(veil.Usage.__struct_fields__, map(msgspec.structs.astuple, accounts), format)
    else:
        for a in accounts:
            stored = f"{a.objects} objects, {format_size(a.stored_bytes)}"
            sent = f"{a.responses} responses, {format_size(a.sent_bytes)}"
            print(f"{a.name}: {stored if a.published else 'not published'}; {sent}")
