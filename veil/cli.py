"""The `hushkit veil` commands. Each imports what it needs, so that start-up stays quick."""

import io
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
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
from hushkit.common.net.tls import ServerTls
from hushkit.veil.compiler.report import OUTSIDE_LINK, Finding
from hushkit.veil.formats.root import checked_name

app = typer.Typer()


class Mode(StrEnum):
    STATIC = "static"
    FORWARD = "forward"
    GATEWAY = "gateway"
    REMOTE = "remote"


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
Origin = Annotated[str, typer.Argument(metavar="ORIGIN", help="The app: http://127.0.0.1:5000.")]
PublicUrl = Annotated[
    str | None,
    typer.Option(metavar="ORIGIN", help="Where the server reaches us, if not at --listen."),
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
    allow_origin: Annotated[
        list[str] | None, _many("--allow-origin", "NAME=ORIGIN", "Let this name forward there.")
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
    tls_ca: TlsCaFlag = None,
) -> None:
    """Run a blinding server."""
    from hushkit.veil.server.app import Settings
    from hushkit.veil.server.workers import run_server

    if exit_url != "about:blank" and not exit_url.startswith(("https://", "http://")):
        raise UsageError(f"{exit_url!r} is not a URL", hint="Write one that starts with https://.")
    settings = Settings(
        state=str(state),
        publishers=_publishers(publisher or []),
        origins=_origins(allow_origin or []),
        idle_lock=idle_lock,
        exit_url=exit_url,
        tls_cert=str(tls_cert) if tls_cert else None,
        tls_key=str(tls_key) if tls_key else None,
        tls_ca=str(tls_ca) if tls_ca else None,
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


def _pairs(flags: list[str], example: str) -> list[tuple[str, str]]:
    if any("=" not in flag for flag in flags):
        raise UsageError("a flag lacks its =", hint=f"Write {example}.")
    return [(name, value) for name, _, value in (flag.partition("=") for flag in flags)]


def _origins(flags: list[str]) -> dict[str, list[str]]:
    from hushkit.veil.server.forwarding.origins import checked_origin

    origins: dict[str, list[str]] = {}
    for name, url in _pairs(flags, "--allow-origin example.org=https://app.example.org"):
        origins.setdefault(checked_name(name), []).append(checked_origin(url))
    return origins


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
def forward(
    origin: Origin,
    name: Name,
    key: Key,
    server: Server,
    include: Include = None,
    no_mutate: NoMutate = None,
    downloads: Downloads = False,
    description: Description = None,
    exit_link: ExitLink = None,
    tls_ca: TlsCaFlag = None,
) -> None:
    """Have the blinding server forward visitors to an app, and compile what it answers."""
    from hushkit.veil.publisher.dynamic import DynamicSite, Plan
    from hushkit.veil.publisher.service import Registration

    plan = Plan(
        mode="forward",
        name=name,
        include=include or (),
        no_mutate=no_mutate or (),
        downloads=downloads,
        description=description,
        exit_links=exit_link or (),
    )
    Registration(key, server, tls_ca).publish(DynamicSite(origin, plan).site())


@app.command()
def gateway(
    origin: Origin,
    name: Name,
    key: Key,
    server: Server,
    listen: ListenFlag = "127.0.0.1:7310",
    public_url: PublicUrl = None,
    include: Include = None,
    no_mutate: NoMutate = None,
    downloads: Downloads = False,
    description: Description = None,
    exit_link: ExitLink = None,
    tls_cert: TlsCertFlag = None,
    tls_key: TlsKeyFlag = None,
    tls_ca: TlsCaFlag = None,
) -> None:
    """Compile an app's answers here, encrypted so that the blinding server sees none of them."""
    from hushkit.veil.publisher.dynamic import Plan
    from hushkit.veil.publisher.service import Registration, run_service

    plan = Plan(
        mode="gateway",
        name=name,
        include=include or (),
        no_mutate=no_mutate or (),
        downloads=downloads,
        description=description,
        exit_links=exit_link or (),
        tls_ca=tls_ca,
    )
    tls = ServerTls.from_flags(tls_cert, tls_key)
    run_service(origin, plan, Registration(key, server, tls_ca), listen, tls, public_url)


@app.command()
def remote(
    source: Annotated[str, typer.Argument(metavar="DIR_OR_ORIGIN", help="A folder, or an app.")],
    name: Name,
    key: Key,
    server: Server,
    listen: ListenFlag = "127.0.0.1:7310",
    public_url: PublicUrl = None,
    include: Include = None,
    max_visitors: Annotated[int, typer.Option(min=1, max=1000, help="Refuse any more.")] = 8,
    warm: Annotated[int, typer.Option(min=0, help="Browser contexts to keep ready.")] = 2,
    idle: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="End a visit that is unused this long.")
    ] = 300,
    description: Description = None,
    exit_link: ExitLink = None,
    tls_cert: TlsCertFlag = None,
    tls_key: TlsKeyFlag = None,
    tls_ca: TlsCaFlag = None,
) -> None:
    """Run a site in a browser here, and send visitors only pictures of it (DOM hiding)."""
    from hushkit.veil.publisher.dynamic import Plan
    from hushkit.veil.publisher.service import Registration, run_service

    plan = Plan(
        mode="remote",
        name=name,
        include=include or (),
        description=description,
        exit_links=exit_link or (),
        max_visitors=max_visitors,
        warm=warm,
        idle_seconds=idle,
    )
    tls = ServerTls.from_flags(tls_cert, tls_key)
    run_service(source, plan, Registration(key, server, tls_ca), listen, tls, public_url)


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
    from hushkit.veil.publisher.dynamic import trial

    with ExitStack() as stack:
        served = trial(
            source,
            mode.value,
            feedback=feedback,
            cache=cache,
            name=name,
            include=include or (),
            no_mutate=no_mutate or (),
            downloads=downloads,
            description="The site being previewed",
            exit_links=exit_link or (),
        )
        site = stack.enter_context(served).site
        sys.stderr.write(_findings_text(site.findings))
        url = stack.enter_context(veil.preview(site, listen=listen))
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
    login: Annotated[
        list[str] | None, _many("--login", "FIELD=VALUE", "Send the first page's form with this.")
    ] = None,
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
        mode=mode.value,
        login=dict(_pairs(login or [], "--login username=ada")),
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
