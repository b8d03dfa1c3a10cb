"""`TRACKING: value` in a real universe. The runtime's own tests are in runtime/."""

import json

import pytest

from tests.riverbed.harness import SECRET, STORED, Listener, Server
from tests.support.waiting import wait_until

VALUE = "TRACKING: value"
APP = """\
import os, socket
from http.server import BaseHTTPRequestHandler, HTTPServer

class Web(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/keep":
            open("kept", "wb", buffering=0).write(body)
        else:
            data = b"a visit" if self.path == "/count" else open("kept", "rb").read()
            with socket.create_connection(("counter.localhost", int(os.environ["TO"]))) as out:
                out.sendall(data)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass

HTTPServer(("127.0.0.1", 8000), Web).serve_forever()
"""


@pytest.fixture(scope="module")
def listener():
    with Listener() as listener:
        yield listener


@pytest.fixture(scope="module")
def server(tmp_path_factory, listener):
    folder = tmp_path_factory.mktemp("app")
    (folder / "app.py").write_text(APP)
    with Server(folder / "state", "--env", f"TO={listener.port}", folder=folder) as server:
        yield server


def post(user, path):
    return user.request("POST", path, data=SECRET).status_code


def test_clean_data_leaves_and_user_data_ends_the_process(server, proxy, listener):
    user = proxy.user(server, VALUE, STORED)
    assert (post(user, "/keep"), post(user, "/count")) == (204, 204)
    wait_until(lambda: listener.got("a visit"))
    for _ in range(2):  # the second time, the taint comes from the disk
        assert post(user, "/leak") == 502
        wait_until(lambda: {row.state for row in server.universes().values()} == {"stopped"})
    assert post(user, "/count") == 204
    assert not listener.got(SECRET)
    report = json.loads((server.state / "violations.log").read_text().splitlines()[0])
    assert report["rule"] == "ALLOW-TO-NETWORK"
    assert report["source"].endswith("app.py:12")
    assert any((server.state / "cache").iterdir())


def test_data_that_entered_untracked_stays_under_universe_tracking(server, proxy, listener):
    user = proxy.user(server, STORED)
    assert (post(user, "/keep"), post(user, "/count")) == (204, 502)
    user.set_policy(STORED, VALUE)
    server.stop()
    server.start()
    assert (post(user, "/count"), post(user, "/leak")) == (502, 502)
    assert not listener.got(SECRET)
