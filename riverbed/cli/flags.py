"""The flags of Riverbed's commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hushkit.riverbed.server.settings import BackendName


def _in(panel: str, name: str, metavar: str | None, text: str, **checks: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, **checks)


OWN_STATE = ".riverbed"

_APP, _LIMITS, _PROOF, _MAIL, _PEERS = "The app", "Limits", "Attestation", "Mail", "Other servers"
_PORT = {"min": 1, "max": 65535}

Command = Annotated[
    list[str], typer.Argument(metavar="-- PYTHON APP...", help="The interpreter and its arguments.")
]
Backend = Annotated[BackendName, typer.Option("--backend", help="What builds the sandboxes.")]
RequirePolicy = Annotated[
    bool, typer.Option("--require-policy", help="Refuse requests that carry no policy.")
]
TrustForwarded = Annotated[
    bool,
    typer.Option(
        "--trust-forwarded", help="A reverse proxy on loopback sets X-Forwarded-* itself."
    ),
]
Policies = Annotated[
    Path, typer.Option("--policies", metavar="DIR", help="One policy file for each host name.")
]
UserState = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="Your keys; by default .riverbed in --policies."),
]
Host = Annotated[str, typer.Argument(help="HOST, HOST:PORT or a URL, which may be smtp://.")]

AppPort = Annotated[int, _in(_APP, "--app-port", "PORT", "Where the app listens.", **_PORT)]
FirstStart = Annotated[
    str | None, _in(_APP, "--first-start", "COMMAND", "A shell command run once in a new universe.")
]
OnUpgrade = Annotated[
    str | None,
    _in(
        _APP,
        "--on-upgrade",
        "COMMAND",
        "A shell command run once in a universe of another version.",
    ),
]
AppVersion = Annotated[
    str | None, _in(_APP, "--app-version", "NAME", "By default, a digest of the app's files.")
]
AllowedLocal = Annotated[
    list[str] | None,
    _in(
        _APP, "--allow-local", "HOST:PORT", "A loopback or private address for data with no policy."
    ),
]
Schedule = Annotated[
    list[str] | None,
    _in(_APP, "--schedule", "EVERY=COMMAND", "Run it in each universe, every 90s, 15m, 6h or 1d."),
]
BackupKeys = Annotated[
    Path | None,
    typer.Option(
        "--backup-keys", metavar="DIR", help="Where `backup` keeps its keys: on another disk."
    ),
]
MetricsListen = Annotated[
    str | None, typer.Option("--metrics-listen", metavar="HOST:PORT", help="Serve /metrics here.")
]
Companions = Annotated[
    list[str] | None, _in(_APP, "--companion", "COMMAND", "A shell command run beside the app.")
]
CompanionPorts = Annotated[
    list[int] | None,
    _in(_APP, "--companion-port", "PORT", "A companion's port, which the app waits for.", **_PORT),
]
CompanionData = Annotated[
    list[Path] | None,
    _in(_APP, "--companion-data", "DIR", "Where a companion stores; value tracking taints it all."),
]
Variables = Annotated[
    list[str] | None, _in(_APP, "--env", "NAME[=VALUE]", "Set a variable, or pass ours on.")
]
VariableFiles = Annotated[
    list[Path] | None, _in(_APP, "--env-file", "FILE", "Lines of NAME=VALUE.")
]
Programs = Annotated[
    list[str] | None,
    _in(_APP, "--allow-program", "PATH=MODEL", "One that the app may run under value tracking."),
]
Shared = Annotated[
    list[Path] | None, _in(_APP, "--share", "PATH", "Show universes this too, read-only.")
]

MaxUniverses = Annotated[int, _in(_LIMITS, "--max-universes", "N", "Universes stored.", min=1)]
MaxLive = Annotated[int, _in(_LIMITS, "--max-live", "N", "Universes running or paused.", min=1)]
Spares = Annotated[int, _in(_LIMITS, "--spares", "N", "Clean universes started ahead.", min=0)]
MaxNew = Annotated[int, _in(_LIMITS, "--max-new-per-minute", "N", "Universes made.", min=1)]
MemoryLimit = Annotated[str, _in(_LIMITS, "--memory-limit", "SIZE", "Memory of each universe.")]
DiskLimit = Annotated[str, _in(_LIMITS, "--disk-limit", "SIZE", "Files of each universe.")]
CpuLimit = Annotated[
    float | None,
    _in(_LIMITS, "--cpu-limit", "CORES", "CPU of each universe; by default half of all.", min=0.05),
]
JobLimit = Annotated[
    float, _in(_LIMITS, "--job-limit", "SECONDS", "Time for work after the last request.", min=0)
]
StopTimeout = Annotated[
    float, _in(_LIMITS, "--stop-timeout", "SECONDS", "Time for each program to save.", min=0)
]
PauseAfter = Annotated[
    float, _in(_LIMITS, "--pause-after", "SECONDS", "Pause a universe idle this long.", min=0)
]
StopAfter = Annotated[
    float, _in(_LIMITS, "--stop-after", "SECONDS", "Stop a universe idle this long.", min=0)
]
StartTimeout = Annotated[
    float, _in(_LIMITS, "--start-timeout", "SECONDS", "Time for the app to listen.", min=0)
]

Tpm = Annotated[
    str | None, _in(_PROOF, "--tpm", "DEVICE", "Such as /dev/tpmrm0; by default a software TPM.")
]
TpmChain = Annotated[
    Path | None,
    _in(_PROOF, "--tpm-chain", "PATH", "The TPM maker's certificates, if they are not bundled."),
]
Measured = Annotated[
    list[Path] | None, _in(_PROOF, "--measure", "FILE", "Add this file to the stack.")
]
Updates = Annotated[
    list[Path] | None, _in(_PROOF, "--update", "FILE", "A vendor-signed update to offer clients.")
]
Release = Annotated[
    str | None, _in(_PROOF, "--release", "NOTE", "Sign this stack as a release, if it is new.")
]
ReleaseKey = Annotated[
    Path | None, _in(_PROOF, "--release-key", "FILE", "By default, release.key in --state.")
]
ShowProcesses = Annotated[
    bool, _in(_PROOF, "--show-processes", None, "Show any client this machine's process tree.")
]
AttestApp = Annotated[
    bool, _in(_PROOF, "--attest-app", None, "Attest the app's code too, for child policies.")
]

SmtpListen = Annotated[str | None, _in(_MAIL, "--smtp-listen", "HOST:PORT", "Take SMTP here.")]
SmtpPort = Annotated[
    int | None, _in(_MAIL, "--smtp-port", "PORT", "Where the app takes SMTP.", **_PORT)
]
SmtpServer = Annotated[
    str | None, _in(_MAIL, "--smtp-server", "HOST:PORT", "The protected server that mail goes to.")
]
MailRelay = Annotated[
    str | None, _in(_MAIL, "--mail-relay", "HOST:PORT", "Mail violations to owners through this.")
]
MailFrom = Annotated[str, _in(_MAIL, "--mail-from", "ADDRESS", "The sender of those reports.")]

Peers = Annotated[
    list[str] | None, _in(_PEERS, "--peer", "HOST:PORT", "A server to place universes on, by load.")
]
ClusterKey = Annotated[
    Path | None, _in(_PEERS, "--cluster-key", "FILE", "A secret that your servers share.")
]
