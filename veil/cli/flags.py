"""Flags that several Veil commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from hushkit.common.console.messages import printable
from hushkit.common.errors import UsageError


class Mode(StrEnum):
    STATIC = "static"
    FORWARD = "forward"
    GATEWAY = "gateway"
    REMOTE = "remote"


def repeatable(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeatable.")


Source = Annotated[str, typer.Argument(metavar="DIR_OR_URL", help="A folder, or a URL to crawl.")]
Name = Annotated[str, typer.Option("--name", help="The site's name, such as example.org.")]
Key = Annotated[Path, typer.Option("--key", metavar="FILE", help="The publisher's private key.")]
Server = Annotated[str, typer.Option("--server", metavar="URL", help="The blinding server.")]
State = Annotated[
    str,
    typer.Option(
        "--state",
        metavar="DIR_OR_URL",
        help="The folder that holds all stored data, or a bucket that several servers share.",
    ),
]
StoreKey = Annotated[
    Path | None,
    typer.Option("--store-key", metavar="FILE", help="The key that encrypts a shared bucket."),
]
ModeFlag = Annotated[Mode, typer.Option("--mode", help="How the site is served.")]
Include = Annotated[
    list[str] | None, repeatable("--include", "HOST", "Take in files from this host.")
]
NoMutate = Annotated[
    list[str] | None, repeatable("--no-mutate", "GLOB", "Serve these files unchanged.")
]
ExitLink = Annotated[
    list[str] | None, repeatable("--exit-link", "URL", "Links that start so are the quick exit.")
]
Provider = Annotated[
    list[str] | None,
    repeatable("--provider", "ORIGIN", "Let pages make Splinter lookups at this provider."),
]
Feedback = Annotated[
    Path | None,
    typer.Option("--feedback", metavar="FILE", help="A list from debug mode or from an audit."),
]
RunScripts = Annotated[
    bool, typer.Option(help="In a crawl, run pages in Chromium to find what scripts ask for.")
]
Cache = Annotated[bool, typer.Option("--cache", help="Let browsers cache encrypted files.")]
Downloads = Annotated[bool, typer.Option("--downloads", help="Let visitors save files.")]
AllowTellingServer = Annotated[
    bool,
    typer.Option("--allow-telling-server", help="Use a server whose host name is the site's own."),
]
Description = Annotated[
    str | None,
    typer.Option("--description", metavar="TEXT", help="List the site in the server's directory."),
]


def ask_to_take_in(hosts: list[str]) -> bool:
    listed = printable(", ".join(hosts))
    question = f"Publish copies of the fonts and libraries from {listed}, if their licences allow?"
    return sys.stdin.isatty() and typer.confirm(question, err=True)


def pairs(flags: list[str], example: str) -> list[tuple[str, str]]:
    if any("=" not in flag for flag in flags):
        raise UsageError("a flag lacks its =", hint=f"Write {example}.")
    return [(name, value) for name, _, value in (flag.partition("=") for flag in flags)]
