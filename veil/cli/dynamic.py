"""A publisher's commands for an app: forwarding, the gateway and DOM hiding."""

from typing import Annotated

import typer

from hushkit.common.console.flags import (
    ListenFlag,
    TlsCaFlag,
    TlsCertFlag,
    TlsKeyFlag,
)
from hushkit.common.net.tls import ServerTls
from hushkit.veil.cli.flags import (
    AllowTellingServer,
    Description,
    Downloads,
    ExitLink,
    Include,
    Key,
    Name,
    NoMutate,
    Server,
)

Origin = Annotated[str, typer.Argument(metavar="ORIGIN", help="The app: http://127.0.0.1:5000.")]
PublicUrl = Annotated[
    str | None,
    typer.Option(metavar="ORIGIN", help="Where the server reaches us, if not at --listen."),
]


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
    allow_telling_server: AllowTellingServer = False,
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
    Registration(key, server, tls_ca, allow_telling_server).publish(
        DynamicSite(origin, plan).site()
    )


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
    allow_telling_server: AllowTellingServer = False,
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
    run_service(
        origin,
        plan,
        Registration(key, server, tls_ca, allow_telling_server),
        listen,
        tls,
        public_url,
    )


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
    allow_telling_server: AllowTellingServer = False,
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
        tls_ca=tls_ca,
        max_visitors=max_visitors,
        warm=warm,
        idle_seconds=idle,
    )
    tls = ServerTls.from_flags(tls_cert, tls_key)
    run_service(
        source,
        plan,
        Registration(key, server, tls_ca, allow_telling_server),
        listen,
        tls,
        public_url,
    )
