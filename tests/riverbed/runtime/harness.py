"""Run programs under the runtime, on both interpreters, against sinks that the tests own."""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hushkit.common.host.children import Child
from hushkit.common.host.requirements import require_program
from hushkit.riverbed.server.tracking.launch import RUNTIME, Flow, Tracking, read_violations

FIXTURES = Path(__file__).parent / "fixtures"
SECRET = b"Secret-42"
PATIENCE = 200
# HUSHKIT_TEST_PYTHONS names other interpreters to test, such as each CPython from 3.9 on.
INTERPRETERS = os.environ.get("HUSHKIT_TEST_PYTHONS", "cpython pypy").split()
PROGRAMS = {"/usr/bin/tr": "filter", "/bin/cat": "filter"}
PROGRAMS |= {"/bin/echo": "clean", "/usr/bin/tee": "clean"}
_LIBRARIES = "blinker click flask itsdangerous jinja2 markupsafe werkzeug"


def interpreter_path(name):
    return {"cpython": lambda: sys.executable, "pypy": lambda: require_program("pypy3")}.get(
        name, lambda: name
    )()


def link_libraries(folder, names=_LIBRARIES):
    """Give any interpreter these pure-Python packages of our environment, and no others."""
    folder.mkdir(exist_ok=True)
    for name in names.split():
        package = Path(importlib.util.find_spec(name).origin).parent
        for source in [package, *package.parent.glob(f"{name}-*.dist-info")]:
            # Another worker of the test run may be making the same links.
            with suppress(FileExistsError):
                (folder / source.name).symlink_to(source)
    return folder


@dataclass(frozen=True)
class Workshop:
    """An interpreter, with a rewrite cache that all tests share."""

    python: str
    cache: Path
    libraries: Path

    def launch(self, arguments, *, tracked=True, variables=(), **options):
        """The command and the environment for a program."""
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(self.libraries)}
        environment |= {"PYTHONDONTWRITEBYTECODE": "1", "LANG": "C.UTF-8", **dict(variables)}
        command = [self.python, *map(str, arguments)]
        if not tracked:
            return command, environment
        tracking = Tracking(caches=[self.cache], **{"scratch": self.cache.parent, **options})
        return tracking.command(command), environment | tracking.environment()

    def run(self, *arguments, cwd=None, stdin="", **options):
        command, environment = self.launch(arguments, **options)
        return subprocess.run(
            command,
            env=environment,
            cwd=cwd,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )


def workshop_for(python, tmp_path_factory):
    """HUSHKIT_TEST_REWRITES names a folder in which rewritten code outlasts the run."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    shared = Path(os.environ.get("HUSHKIT_TEST_REWRITES", shared))
    return Workshop(python, shared / "rewrites", link_libraries(shared / "libraries"))


def runtime_without_c(folder):
    return shutil.copytree(RUNTIME, folder / "runtime", ignore=shutil.ignore_patterns("*.so"))


def self_signed(folder):
    """One file that holds a key and its certificate."""
    path = folder / "identity.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout"
    subprocess.run([*command.split(), path, "-out", path], check=True, capture_output=True)
    return path


def listen():
    return socket.create_server(("127.0.0.1", 0))


def port_of(listener):
    return listener.getsockname()[1]


def read_to_end(connection):
    connection.settimeout(PATIENCE)
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def arrived_at(listener):
    """All that was sent to a listener by processes that have ended."""
    listener.setblocking(False)
    received = b""
    while True:
        try:
            received += read_to_end(listener.accept()[0])
        except BlockingIOError:
            return received


@dataclass(frozen=True)
class Outcome:
    status: int
    reply: bytes
    leaked: bytes
    violations: list[Flow]
    folder: Path


class SnippetServer:
    def __init__(self, folder, port, child):
        self._folder, self._port, self.child = folder, port, child

    def run(self, snippet, *, clean=False, leak=False, folder=None, **names):
        """Run a snippet on the user's secret, or, if `clean`, on an equal constant. With `leak`,
        its result then goes to a host that no policy allows."""
        folder = folder or Path(tempfile.mkdtemp(dir=self._folder))
        report = self._folder / "report"
        report.write_bytes(b"")
        with listen() as sink:
            order = {"snippet": snippet, "clean": clean, "folder": str(folder), "names": names}
            (self._folder / "order").write_text(
                json.dumps({**order, "sink": leak and port_of(sink)})
            )
            user = socket.create_connection(("127.0.0.1", self._port))
            user.sendall(SECRET)
            try:
                reply, _, status = read_to_end(user).rpartition(b"\n")
            except OSError as error:
                raise AssertionError(self.child.log) from error
            leaked = arrived_at(sink)
        return Outcome(int(status), reply, leaked, read_violations(report.read_bytes()), folder)

    @contextmanager
    def in_background(self, snippet):
        """Yield the snippet's folder, and its future outcome."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        with ThreadPoolExecutor() as pool:
            yield folder, pool.submit(self.run, snippet, folder=folder)


@contextmanager
def snippet_server(workshop, folder, variables=(), **options):
    listener = listen()
    port, descriptor = port_of(listener), listener.fileno()
    command, environment = workshop.launch(
        [FIXTURES / "snippet_server.py", descriptor, folder / "order"],
        user_ports=[port],
        report=folder / "report",
        # A violation kills the family's first process; this names none, so the server lives.
        variables={"RIVERBED_FAMILY": f"0-none.{port}", **dict(variables)},
        **options,
    )
    with Child(command, name="the app", env=environment, pass_fds=[descriptor]) as child:
        listener.close()
        yield SnippetServer(folder, port, child)
