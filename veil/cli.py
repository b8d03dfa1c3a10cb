"""The `hushkit veil` commands. Each imports what it needs, so that start-up stays quick."""

import io
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from hushkit import veil
from hushkit.common.console.csv_output import write_csv
from hushkit.common.console.flags import (
    Format,
    FormatFlag,
    ListenFlag,
    OutputFlag,
    StateFlag,
    TlsCaFlag,
    TlsCertFlag,
    TlsKeyFlag,
)
from hushkit.common.console.messages import note, printable, warn
from hushkit.common.console.sizes import format_size
from hushkit.common.errors import Error, UsageError
from hushkit.common.host.children import READY_PREFIX
from hushkit.common.host.files import write_atomically
from hushkit.common.net.address import Address
from hushkit.veil.compiler.report import OUTSIDE_LINK, Finding
from hushkit.veil.formats.root import checked_name

app = typer.Typer()


class Mode(StrEnum):
    STATIC = "static"


class BrowserName(StrEnum):
    CHROMIUM = "chromium"
    FIREFOX = "firefox"


def _many(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeatable.")


Source = Annotated[str, typer.Argument(metavar="DIR_OR_URL", help="A folder, or a URL to crawl.")]
Name = Annotated[str, typer.Option("--name", help="The site's name, such as example.org.")]
Key = Annotated[Path, typer.Option("--key", metavar="FILE", help="The publisher's private key.")]
Server = Annotated[str, typer.Option("--server", metavar="URL", help="The blinding server.")]
ModeFlag = Annotated[Mode, typer.Option("--mode", help="How the site is served.")]
Include = Annotated[list[str] | None, _many("--include", "HOST", "Take in files from this host.")]
NoMutate = Annotated[list[str] | None, _many("--no-mutate", "GLOB", "Serve these files unchanged.")]
ExitLink = Annotated[
    list[str] | None, _many("--exit-link", "URL", "Links that start so are the quick exit.")
]
Feedback = Annotated[
    Path | None,
    typer.Option("--feedback", metavar="FILE", help="A list from debug mode or from an audit."),
]
Cache = Annotated[bool, typer.Option("--cache", help="Let browsers cache encrypted files.")]
Downloads = Annotated[bool, typer.Option("--downloads", help="Let visitors save files.")]
Description = Annotated[
    str | None,
    typer.Option("--description", metavar="TEXT", help="List the site in the server's directory."),
]


@app.command()
def keygen(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE")] = Path("publisher.key"),
) -> None:
    """Make a publisher's key, and its public half in FILE.pub."""
    public = veil.generate_key(output)
    note(f"wrote {output}; keep it secret, and give {public} to the server's operator")


@app.command()
def serve(
    state: StateFlag,
    listen: ListenFlag = "127.0.0.1:7300",
    publisher: Annotated[
        list[str] | None, _many("--publisher", "NAME=KEY.pub", "Let this key publish this name.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes that serve.")] = 1,
    idle_lock: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="Lock a shell that is unused this long.")
    ] = 600,
    exit_url: Annotated[
        str, typer.Option(metavar="URL", help="Where the quick exit leads.")
    ] = "about:blank",
    tls_cert: TlsCertFlag = None,
    tls_key: TlsKeyFlag = None,
) -> None:
    """Run a blinding server."""
    from hushkit.veil.server.app import Settings
    from hushkit.veil.server.workers import run_server

    if exit_url != "about:blank" and not exit_url.startswith(("https://", "http://")):
        raise UsageError(f"{exit_url!r} is not a URL", hint="Write one that starts with https://.")
    settings = Settings(
        state=str(state),
        publishers=_publishers(publisher or []),
        idle_lock=idle_lock,
        exit_url=exit_url,
        tls_cert=str(tls_cert) if tls_cert else None,
        tls_key=str(tls_key) if tls_key else None,
    )
    run_server(settings, Address.parse(listen), workers)


def _publishers(flags: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for flag in flags:
        name, _, file = flag.partition("=")
        if not file:
            raise UsageError(f"{flag!r} names no key", hint="Write example.org=publisher.key.pub.")
        if files.setdefault(checked_name(name), file) != file:
            raise UsageError(f"{name} is given two keys")
    return files


@app.command()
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
    tls_ca: TlsCaFlag = None,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Compile a site, upload what has changed, and list what could not be blinded."""
    # A wrong key or server should show before a long crawl, not after it.
    veil.usage(name, key=key, server=server, tls_ca=tls_ca)
    site = veil.compile_site(
        source,
        name=name,
        include=include or (),
        feedback=feedback,
        no_mutate=no_mutate or (),
        cache=cache,
        downloads=downloads,
        description=description,
        exit_links=exit_link or (),
    )
    done = veil.publish(site, key=key, server=server, tls_ca=tls_ca)
    if format is Format.JSON:
        findings = [finding._asdict() for finding in site.findings]
        print(_json({"format": 1, **msgspec.to_builtins(done), "findings": findings}))
    elif format is Format.CSV:
        print(_csv(Finding._fields, site.findings), end="")
    else:
        print(_findings_text(site.findings), end="")
    for warning in done.warnings:
        warn(warning)
    uploaded = f"{done.uploaded_objects} objects ({format_size(done.uploaded_bytes)})"
    note(f"published {done.name}: {done.files} files; uploaded {uploaded}")


def _findings_text(findings: list[Finding]) -> str:
    lines = [printable(str(finding)) for finding in findings if finding.kind != OUTSIDE_LINK]
    if links := Counter(finding.kind for finding in findings)[OUTSIDE_LINK]:
        lines.append(f"links that lead outside, with a warning: {links} (--format csv lists them)")
    return "".join(f"{line}\n" for line in lines)


@app.command()
def unpublish(name: Name, key: Key, server: Server, tls_ca: TlsCaFlag = None) -> None:
    """Take a site off a server."""
    veil.unpublish(name, key=key, server=server, tls_ca=tls_ca)
    note(f"unpublished {name}")


@app.command()
def usage(
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="A server's state.")] = None,
    name: Annotated[str | None, typer.Option(help="A site's name.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Its server.")] = None,
    tls_ca: TlsCaFlag = None,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Show storage and traffic: of every site with --state, or of your own from its server."""
    from hushkit.veil.server.store import Store

    if state is not None:
        store = Store(state, create=False)
        accounts = [store.usage(site) for site in store.names() if name in (None, site)]
    elif name and key and server:
        accounts = [veil.usage(name, key=key, server=server, tls_ca=tls_ca)]
    else:
        raise UsageError("whose usage?", hint="Pass --state, or --name, --key and --server.")
    if format is Format.JSON:
        print(_json({"format": 1, "sites": accounts}))
    elif format is Format.CSV:
        print(
            _csv(veil.Usage.__struct_fields__, [msgspec.structs.astuple(a) for a in accounts]),
            end="",
        )
    else:
        for a in accounts:
            stored = f"{a.objects} objects, {format_size(a.stored_bytes)}"
            sent = f"{a.responses} responses, {format_size(a.sent_bytes)}"
            print(f"{a.name}: {stored if a.published else 'not published'}; {sent}")


@app.command()
def gc(state: StateFlag) -> None:
    """Delete the objects of uploads that were abandoned over a day ago. Safe while serving."""
    from hushkit.veil.server.store import Store

    store = Store(state, create=False)
    note(f"freed {format_size(sum(store.collect(name) for name in store.names()))}")


@app.command()
def preview(
    source: Source,
    name: Name = "example.org",
    listen: ListenFlag = "127.0.0.1:7300",
    mode: ModeFlag = Mode.STATIC,
    include: Include = None,
    feedback: Feedback = None,
    no_mutate: NoMutate = None,
    cache: Cache = False,
    downloads: Downloads = False,
    exit_link: ExitLink = None,
) -> None:
    """Compile a site and serve it from a temporary blinding server."""
    site = veil.compile_site(
        source,
        name=name,
        include=include or (),
        feedback=feedback,
        no_mutate=no_mutate or (),
        cache=cache,
        downloads=downloads,
        description="The site being previewed",
        exit_links=exit_link or (),
    )
    sys.stderr.write(_findings_text(site.findings))
    with veil.preview(site, listen=listen) as url:
        endings = {signal.SIGINT, signal.SIGTERM}
        for number in endings:
            signal.signal(number, lambda *_: sys.exit(0))
        note(f"{READY_PREFIX}{url}")
        note(f"open it and go to {site.name}; {url}/#debug lists what is blocked")
        while True:
            signal.pause()


@app.command()
def audit(
    source: Source,
    name: Annotated[str | None, typer.Option(help="The site's name.")] = None,
    mode: ModeFlag = Mode.STATIC,
    browser: Annotated[BrowserName, typer.Option(help="The browser.")] = BrowserName.CHROMIUM,
    start: Annotated[str | None, typer.Option(metavar="PATH", help="The first page.")] = None,
    pages: Annotated[int, typer.Option(min=1, max=200, help="How many pages to visit.")] = 4,
    marker: Annotated[list[str] | None, _many("--marker", "TEXT", "Search for this too.")] = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Where you will publish; checks its name.")
    ] = None,
    include: Include = None,
    feedback: Feedback = None,
    no_mutate: NoMutate = None,
    cache: Cache = False,
    format: FormatFlag = Format.TABLE,
    output: OutputFlag = None,
) -> None:
    """Visit a site plainly and through Veil, and search what the browser left behind."""
    report = veil.audit_site(
        source,
        name=name,
        browser=browser.value,
        start=start,
        pages=pages,
        markers=marker or (),
        server=server,
        include=include or (),
        feedback=feedback,
        no_mutate=no_mutate or (),
        cache=cache,
    )
    if format is Format.CSV:
        visits = {"plain": report.plain, "veil": report.veil}
        rows = [(v, t.kind, t.marker, t.place, t.form) for v in visits for t in visits[v].traces]
        text = _csv(("visit", "kind", "marker", "place", "form"), rows)
    else:
        text = (_json(report) if format is Format.JSON else printable(str(report))) + "\n"
    if output is None:
        print(text, end="")
    else:
        write_atomically(output, text.encode())
    for warning in report.warnings:
        warn(warning)
    if not report.passed:
        raise Error(report.verdict)


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _csv(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    write_csv(text, header, rows)
    return text.getvalue()
