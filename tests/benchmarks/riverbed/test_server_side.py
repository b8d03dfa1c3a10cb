"""The example apps on PyPy: plain, and under value tracking without and with tainted input."""

import os
from contextlib import ExitStack

import pytest

from hushkit.common.host.children import Child
from tests.benchmarks.riverbed.clients import Browser
from tests.riverbed.harness import EXAMPLES, copy_of, free_port, is_listening
from tests.riverbed.runtime.harness import Workshop, interpreter_path, link_libraries
from tests.support.waiting import wait_until

MODES = ("regular PyPy", "tracked, no taint", "tracked, with taint")
# Each request, with the paper's milliseconds in the three modes.
OPERATIONS = {
    "microblog": {
        "post a message": (("/post", "POST", "text=hello"), (14, 15, 15)),
        "view the timeline": (("/",), (4.1, 4.2, 4.2)),
        "follow a user": (("/follow", "POST", "author=bob"), (13, 15, 15)),
    },
    "backup": {
        "upload": (("/files/photo", "PUT", os.urandom(300_000)), (2.3, 2.5, 2.5)),
        "download": (("/files/photo",), (4.8, 5.0, 5.0)),
        "list files": (("/files",), (0.43, 0.50, 0.50)),
    },
    "kvstore": {
        "PUT": (("/key", "PUT", bytes(20)), (0.16, 0.17, 0.19)),
        "GET": (("/key",), (0.19, 0.24, 0.24)),
    },
}


def start(stack, shop, example, folder, mode):
    port = free_port()
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{shop.cache.parent}/plain"}
    command, environment = shop.launch(
        # The runtime turns this off for itself, and regular PyPy gains as much from that.
        ["--jit", "decay=0", "app.py"] if mode == MODES[0] else ["app.py"],
        tracked=mode != MODES[0],
        variables={"PORT": str(port), **bytecode},
        user_ports=[port] if mode == MODES[2] else [],
        persistent_storage=True,
    )
    app = Child(command, name=example, env=environment, cwd=copy_of(EXAMPLES / example, folder))
    stack.enter_context(app)
    wait_until(lambda: app.process.poll() is not None or is_listening(port), timeout=300)
    assert app.process.poll() is None, app.log
    browser = Browser(port)
    if example == "microblog":
        browser.fetch("/login", "POST", "name=alice&password=secret")
    return browser


@pytest.mark.figure("riverbed-5")
def test_server_side_times(bench, tmp_path, tmp_path_factory):
    warm_up, trials = (3000, 50) if bench.full else (10, 15)
    panel = bench.figure(
        "riverbed-5",
        "Server-side time of a request",
        method=f"{trials} requests over loopback to each of three copies of an app in turn, after "
        f"{warm_up} to warm it. No universe is involved, and the store has one node.",
        differs="Our own apps, on a runtime that rewrites code where the paper patches PyPy. The "
        "times include a new connection and the client's work."
        + ("" if bench.full else " The JIT is still cold; FULL=1 warms it."),
    ).panel("request", "time (ms)", log_y=True)
    base = tmp_path_factory.getbasetemp()
    shop = Workshop(interpreter_path("pypy"), base / "rewrites", link_libraries(base / "libraries"))
    for example, operations in OPERATIONS.items():
        with ExitStack() as stack:
            apps = [start(stack, shop, example, tmp_path / example / m, m) for m in MODES]
            for name, (request, quoted) in operations.items():
                rounds = [[app.fetch(*request) for app in apps] for _ in range(warm_up + trials)]
                for index, mode in enumerate(MODES):
                    panel.add(mode, name, [times[index] for times in rounds[warm_up:]])
                    panel.quote(mode, name, quoted[index], source="Figure 5")
