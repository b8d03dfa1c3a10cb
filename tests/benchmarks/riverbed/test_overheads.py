"""Riverbed's costs, each beside the bare app's in the same run."""

import hashlib
import http.client
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from hushkit.common.host.requirements import require_program
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.riverbed import parse_policy
from hushkit.riverbed.link.dialer import Dialer, Target
from tests.riverbed.harness import (
    EXAMPLES,
    STORED,
    Proxy,
    Server,
    bare,
    copy_of,
    free_port,
    is_listening,
    run_async,
)

ROUND_TRIP = 0.014
TRIALS = 50
LIBRARIES = {"PYTHONPATH": sysconfig.get_path("purelib")}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("policies")) as proxy:
        yield proxy


def delayed(stack, port):
    return stack.enter_context(
        Relay(Address("127.0.0.1", port), round_trip=ROUND_TRIP)
    ).address.port


class Browser:
    """Keeps its connection for as long as the other side allows."""

    def __init__(self, port, base=""):
        self.connection, self.base = (
            http.client.HTTPConnection("127.0.0.1", port, timeout=120),
            base,
        )
        self.headers = {"Content-Type": "application/x-www-form-urlencoded"}

    def fetch(self, path, method="GET", body=None):
        started = time.perf_counter()
        self.connection.request(method, self.base + path, body, self.headers)
        response = self.connection.getresponse()
        content = response.read()
        seconds = time.perf_counter() - started
        assert response.status < 400, content
        if cookie := response.getheader("Set-Cookie"):
            self.headers["Cookie"] = cookie.partition(";")[0]
        return seconds


def compare(bench, name, plain, protected, path, quoted):
    pairs = [(plain.fetch(path), protected.fetch(path)) for _ in range(TRIALS + 10)][10:]
    without, with_ = (statistics.median(each) for each in zip(*pairs, strict=True))
    bench.record(
        f"riverbed end to end, {name}",
        with_ / without,
        "× bare",
        at_most=1.10,
        samples=[ours / theirs for theirs, ours in pairs],
        quoted=quoted,
        bare_ms=round(without * 1e3, 2),
        riverbed_ms=round(with_ * 1e3, 2),
    )


def both_ways(stack, tmp_path, proxy, example, keep_alive):
    """Flask's server closes each connection, which costs the bare app a second round trip."""
    folder, port = copy_of(EXAMPLES / example, tmp_path / "bare"), free_port()
    app, flags = (sys.executable, "app.py"), ["--app-port", port]
    if keep_alive:
        # Run once by itself, the app sets up its folder.
        with bare(folder):
            pass
        loader = "import app; app.app.secret_key = 'bench'; application = app.app"
        (folder / "wsgi.py").write_text(loader)
        app = (sys.executable, "-m", "gunicorn", "--threads=4", "--keep-alive=60", "wsgi")
    fenced = copy_of(folder, tmp_path / "fenced")
    flags += ["--env", f"PORT={port}"]
    server = stack.enter_context(Server(tmp_path / "state", *flags, folder=fenced, app=app))
    plain = Browser(delayed(stack, stack.enter_context(bare(folder, app))))
    base = f"http://{proxy.user(server, STORED).host}:{delayed(stack, server.port)}"
    return plain, Browser(proxy.port, base)


SERVERS = pytest.mark.parametrize("server", ["Flask's server", "gunicorn with keep-alive"])


@SERVERS
def test_microblog(bench, tmp_path, proxy, server):
    with ExitStack() as stack:
        browsers = both_ways(stack, tmp_path, proxy, "microblog", "gunicorn" in server)
        for browser in browsers:
            browser.fetch("/login", "POST", "name=alice&password=secret")
            for number in range(30):
                browser.fetch("/post", "POST", f"text=post+number+{number}")
        compare(bench, f"timeline, {server}", *browsers, "/", 252 / 229)


@SERVERS
def test_backup(bench, tmp_path, proxy, server):
    with ExitStack() as stack:
        browsers = both_ways(stack, tmp_path, proxy, "backup", "gunicorn" in server)
        for browser in browsers:
            browser.fetch("/files/photo", "PUT", os.urandom(300_000))
        compare(bench, f"300 KB download, {server}", *browsers, "/files/photo", 83.1 / 82.5)
        compare(bench, f"file listing, {server}", *browsers, "/files", 14.2 / 14.1)


def test_key_value_store(bench, tmp_path, proxy):
    """The key lives on the second node, which is beside the first."""
    with ExitStack() as stack:
        ports, folder = [], copy_of(EXAMPLES / "kvstore", tmp_path / "bare")
        servers = []
        for node in (1, 0):
            nodes = [
                f"-,http://127.0.0.1:{each[-1] if each else 0}"
                for each in (ports, [s.port for s in servers])
            ]
            ports.append(stack.enter_context(bare(folder, NODES=nodes[0], NODE=str(node))))
            flags = ("--env", f"NODES={nodes[1]}", "--env", f"NODE={node}")
            server = Server(tmp_path / str(node), *flags, folder=EXAMPLES / "kvstore")
            servers.append(stack.enter_context(server))
        trust = "\n".join(each.trust for each in servers)
        user = proxy.user(servers[-1], STORED, "ALLOW-TO-NETWORK: localhost", trust=trust)
        base = f"http://{user.host}:{delayed(stack, servers[-1].port)}"
        browsers = Browser(delayed(stack, ports[-1])), Browser(proxy.port, base)
        key = next(
            k for k in map("/{}".format, range(99)) if hashlib.sha256(k.encode()).digest()[-1] % 2
        )
        for browser in browsers:
            browser.fetch(key, "PUT", bytes(20))
        assert len(servers[0].universes()) == 1
        compare(bench, "GET across two nodes", *browsers, key, 28.0 / 27.5)


def test_attestation(bench, tmp_path):
    async def attest(port):
        dialer, started = Dialer(), time.perf_counter()
        (await dialer.attested(Target.at("127.0.0.1", port), trust)).socket.close()
        return (time.perf_counter() - started) * 1e3

    with ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path))
        trust = parse_policy(f"USER-ID: a\n{server.trust}").trust
        near = [run_async(attest(server.port)) for _ in range(20)]
        port = delayed(stack, server.port)
        far = [run_async(attest(port)) for _ in range(10)]
    bench.record("riverbed attestation", statistics.median(near), "ms", at_most=100, samples=near)
    name = "riverbed connection and attestation over 14 ms"
    bench.record(name, statistics.median(far), "ms", samples=far, quoted=846)


@pytest.mark.parametrize("interpreter", ["CPython", "PyPy"])
def test_a_new_universe(bench, tmp_path, proxy, interpreter):
    """From nothing to the first answer; for Riverbed, a new user's whole first request."""
    app = (sys.executable if interpreter == "CPython" else require_program("pypy3"), "app.py")
    folder = copy_of(EXAMPLES / "backup", tmp_path / "bare")
    environment = {**os.environ, **LIBRARIES}

    def start_bare():
        port, started = free_port(), time.perf_counter()
        variables = {**environment, "PORT": str(port)}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(app, cwd=folder, env=variables, **quiet) as process:
            try:
                while not is_listening(port):
                    assert process.poll() is None
                    time.sleep(0.002)
                Browser(port).fetch("/files")
                return time.perf_counter() - started
            finally:
                process.kill()

    with Server(tmp_path / "state", folder=EXAMPLES / "backup", app=app, env=environment) as server:
        pairs = [
            (start_bare(), Browser(proxy.port, proxy.user(server, STORED).url).fetch("/files"))
            for _ in range(10 if interpreter == "CPython" else 6)
        ][1:]
    without, with_ = (1e3 * statistics.median(each) for each in zip(*pairs, strict=True))
    bench.record(
        f"riverbed new universe, Flask on {interpreter}",
        with_,
        "ms",
        at_most=round(1.3 * without + 50, 1),
        samples=[ours * 1e3 for _, ours in pairs],
        bare_ms=round(without, 1),
    )


def test_200_live_universes(bench, tmp_path, proxy):
    with Server(tmp_path, "--pause-after", 3600, folder=EXAMPLES / "backup") as server:
        users, points = [], []
        while len(users) < 200:
            users.append(Browser(proxy.port, proxy.user(server, STORED).url))
            users[-1].fetch("/files/mine", "PUT", b"x" * len(users))
            if len(users) % 25 == 0:
                processes = [psutil.Process(server.child.process.pid), *server.descendants()]
                used = sum(each.memory_full_info().pss for each in processes)
                points.append((len(users), used / 2**20))
        answers = [user.fetch("/files/mine") for user in users]
        assert [row.state for row in server.universes().values()] == ["running"] * 200
    counts, sizes = np.array(points).T
    slope, base = np.polyfit(counts, sizes, 1)
    bench.record(
        "riverbed memory against universes, linear fit to 200",
        np.corrcoef(counts, sizes)[0, 1] ** 2,
        "R²",
        at_least=0.99,
        samples=sizes,
        mib_each=round(float(slope), 1),
        mib_base=round(float(base), 1),
        median_request_ms=round(statistics.median(answers) * 1e3, 2),
    )
