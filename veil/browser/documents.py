"""Assemble the shell and the cage from their modules.

A page may fetch nothing, so its runtime must reach it as one text. It comes with the shell, which
shares much of its code, and is handed to the cage.
"""

import base64
import hashlib
import json
import re
from functools import cache
from typing import NamedTuple

import msgspec

from hushkit.veil.browser.bundling import Bundler, read
from hushkit.veil.browser.languages import translate_markup, translate_script

_SPARE_IN_STYLES = re.compile(r"/\*.*?\*/|\n|; (?=\})|(?<=[:;{,]) | (?=\{)")
SANDBOX = "allow-scripts allow-forms"
_CAGE_POLICY = (
    f"sandbox {SANDBOX}; default-src blob:; frame-src 'none'; object-src 'none'; "
    "form-action 'none'; "
    "script-src 'unsafe-inline' 'unsafe-eval' blob: data:; style-src 'unsafe-inline' blob: data:; "
    "img-src blob: data:; font-src blob: data:; media-src blob: data:; connect-src blob: data:; "
    "worker-src blob: data:; base-uri about:; require-trusted-types-for 'script'"
)
_COMMON_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    # Firefox saves a thumbnail of any page that may be cached.
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class Document(NamedTuple):
    body: bytes
    headers: dict[str, str]


def _literal(value: object) -> str:
    return json.dumps(value).replace("<", "\\u003c")


def _markup(path: str) -> str:
    return re.sub(r"\n +", "\n", read(path))


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def bundled(entry: str) -> str:
    return f"(()=>{{{Bundler().script(entry)}}})()"


@cache
def _shell_code() -> tuple[str, str]:
    """The shell's own, and a function that holds the page's, which the shell only spells out."""
    shell, page, worker = map(Bundler().script, ("shell/main.js", "page/main.js", "page/worker.js"))
    runtime = f"function RUNTIME(){{{page}function WORKER_RUNTIME(){{{worker}}}}}"
    # Inside a script element, this opening would change where the element ends.
    return shell, runtime.replace("<!--", "<\\x21--")


class ShellSettings(msgspec.Struct, rename="camel"):
    server_key: str
    idle_seconds: float
    exit_url: str
    watch: bool = False
    decoys: bool = False
    providers: list[str] = []


def extension_code(name: str, language: str) -> str:
    return translate_script(bundled(f"{name}/main.js"), language)


def shell_document(settings: ShellSettings, language: str) -> Document:
    code, runtime = _shell_code()
    fixed = f"const SETTINGS={_literal(msgspec.to_builtins(settings))}"
    script = f"(()=>{{{fixed};(()=>{{{translate_script(code, language)}}})();{runtime}}})()"
    style = _SPARE_IN_STYLES.sub("", read("shell/shell.css") + read("remote/screen.css"))
    body = translate_markup(_markup("shell/shell.html"), language)
    body = body.replace("/* style */", style).replace("/* script */", script)
    extensions = (extension_code(name, language) for name in ("forwarding", "remote"))
    scripts = " ".join(map(_digest, (script, *extensions)))
    reachable = " ".join(["'self'", *settings.providers])
    policy = (
        f"default-src 'none'; script-src {scripts}; style-src {_digest(style)}; "
        f"img-src data:; connect-src {reachable}; frame-src 'self'; form-action 'none'; "
        "base-uri 'none'; frame-ancestors 'none'"
    )
    return Document(body.encode(), _COMMON_HEADERS | {"Content-Security-Policy": policy})


def cage_document() -> Document:
    body = _markup("cage/cage.html").replace("/* script */", bundled("cage/main.js"))
    return Document(body.encode(), _COMMON_HEADERS | {"Content-Security-Policy": _CAGE_POLICY})
