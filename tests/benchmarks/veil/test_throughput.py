"""The blinding server against the same HTTP stack serving plain files, and against nginx."""

import selectors
import socket
import statistics
import time
from urllib.parse import urlsplit

import pytest

from hushkit import veil
from tests.benchmarks.veil.hosts import nginx, static_host
from tests.veil.browsing import write_site
from tests.veil.real_sites import installed
from tests.veil.visiting import Visitor

CONNECTIONS = 16
SECONDS = 0.4
ROUNDS = 3
SERVERS = ("Veil", "aiohttp, static files", "aiohttp, from memory", "nginx")
PAGE = "_static/page.html"
FILES = ["_static/pygments.css", "_static/searchtools.js", "_static/jquery.js"]


def requests_a_second(url, request):
    """Keep every connection busy. The client only counts bytes, so that it costs little."""
    address = (urlsplit(url).hostname, urlsplit(url).port)
    buffer, done, left = bytearray(1 << 20), 0, {}
    with selectors.DefaultSelector() as selector:
        for _ in range(CONNECTIONS):
            connection = socket.create_connection(address)
            selector.register(connection, selectors.EVENT_READ)
            connection.sendall(request)
            left[connection] = 0
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < SECONDS:
            for key, _ in selector.select(1):
                connection = key.fileobj
                size = connection.recv_into(buffer)
                if left[connection] == 0:
                    head = bytes(buffer[: buffer.index(b"\r\n\r\n") + 4])
                    assert head.startswith(b"HTTP/1.1 200")
                    left[connection] = len(head) + int(head.split(b"Content-Length:")[1].split()[0])
                left[connection] -= size
                if left[connection] == 0:
                    done += 1
                    connection.sendall(request)
    for connection in left:
        connection.close()
    return done / elapsed


@pytest.mark.table
@pytest.mark.figure("veil-2-10")
def test_throughput(bench, tmp_path):
    figure = bench.figure(
        "veil-2-10",
        "Throughput of a blinding server and of plain web servers",
        method=f"One worker each, {CONNECTIONS} kept-alive connections, {ROUNDS} rounds of "
        f"{SECONDS} s. At these rates visits outrun the pools, and share variants.",
        differs="The client is a loop that counts bytes, not ab, and shares the machine.",
    )
    panel = figure.panel("object", "requests a second", log_y=True)
    panel.quote("Veil", "against its plain baseline", "about 70% lower", source="§2.7.2")
    files = {name: (installed("python-docs") / name).read_bytes() for name in FILES}
    page = (installed("python-docs") / "library/heapq.html").read_bytes()
    folder = write_site(tmp_path / "site", {PAGE: page, **files})
    site = veil.compile_site(folder, name="a.example")
    with (
        veil.preview(site) as blinding,
        static_host(folder) as plain,
        nginx(folder, tmp_path) as peer,
    ):
        visitor = Visitor(blinding)
        for name, content in files.items():
            assert visitor.page("a.example", f"/{name}")[0]["parts"]
            post = visitor.post(visitor.page_request("a.example", f"/{name}", page=False))
            get = f"GET /{name} HTTP/1.1\r\nHost: a\r\n\r\n".encode()
            runs = [
                (blinding, post),
                (plain, get),
                (plain, get.replace(b"/", b"/memory/", 1)),
                (peer, get),
            ]
            rounds = [[requests_a_second(*run) for run in runs] for _ in range(ROUNDS)]
            ours, stack, memory, best = map(statistics.median, zip(*rounds, strict=True))
            rates = {"veil": round(ours), "aiohttp": round(stack), "nginx": round(best)}
            rates["aiohttp_from_memory"] = round(memory)
            for server, samples in zip(SERVERS, zip(*rounds, strict=True), strict=True):
                panel.add(server, f"{round(len(content) / 1024)} KiB", samples)
            label = f"veil.server.{round(len(content) / 1024)}KiB"
            bench.record(
                label, 100 * ours / stack, "% of aiohttp", at_least=70, quoted="30", **rates
            )
            bench.record(f"{label}.memory", ours / memory, "of aiohttp", at_least=0.7, **rates)
        # The dearest of the usual requests, against aiohttp sending that page alone.
        post = visitor.post(visitor.page_request("a.example", f"/{PAGE}"))
        get = f"GET /memory/{PAGE} HTTP/1.1\r\nHost: a\r\n\r\n".encode()
        assert visitor.page("a.example", f"/{PAGE}")[0]["parts"]
        runs = [(blinding, post), (plain, get)]
        rounds = [[requests_a_second(*run) for run in runs] for _ in range(ROUNDS)]
        ours, memory = map(statistics.median, zip(*rounds, strict=True))
        rates = {"veil": round(ours), "aiohttp_from_memory": round(memory)}
        bench.record("veil.server.first_page", ours / memory, "of aiohttp", **rates)
