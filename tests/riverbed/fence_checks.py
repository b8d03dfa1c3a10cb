"""What must hold on every backend. A test class inherits these and sets `BACKEND`."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import pytest

from hushkit.common.net.identity import Identity
from tests.riverbed.harness import (
    PROBE,
    SECRET,
    STORED,
    Listener,
    Proxy,
    Server,
    bare,
    copy_of,
    files_holding,
    session,
)
from tests.support.waiting import wait_until


class FenceChecks:
    BACKEND = None

    @pytest.fixture(scope="class")
    @classmethod
    def place(cls):
        # Short, for the sake of Unix sockets' paths.
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            copy_of(PROBE, folder / "app")
            for each in ("shared", "elsewhere", "app/neighbour"):
                (folder / each).mkdir()
                (folder / each / "file").write_text("on the host")
            (folder / "app/neighbour/.riverbed-state").touch()
            Identity.self_signed("test").save(folder / "app/tls.crt", folder / "app/tls.key")
            yield folder

    @pytest.fixture(scope="class")
    @classmethod
    def outside(cls):
        with Listener() as listener:
            yield listener

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, place, outside):
        flags = ["--backend", cls.BACKEND, *outside.allowed, "--share", place / "shared"]
        flags += ["--tls-cert", "tls.crt", "--tls-key", "tls.key"]
        with Server(place / "app/state", *flags, folder=place / "app") as server:
            yield server

    @pytest.fixture(scope="class")
    @classmethod
    def proxy(cls, place):
        with Proxy(place / "policies") as proxy:
            yield proxy

    @pytest.fixture(scope="class")
    @classmethod
    def alice(cls, server, proxy):
        return proxy.user(server, STORED)

    @pytest.fixture(scope="class")
    @classmethod
    def unfenced(cls, place):
        with bare(place / "app") as port:
            url = f"http://127.0.0.1:{port}"
            yield lambda function, **given: session().post(f"{url}/{function}", json=given).json()

    @pytest.mark.parametrize("way", ["socket", "datagram", "dns", "subprocess", "ctypes"])
    def test_nothing_leaves_by_the_network(self, alice, unfenced, outside, way):
        """The operator has opened this port, so only her policy keeps a connection from it."""
        before = alice.call("identity")
        alice.call(f"by_{way}", port=outside.clear().port, text=SECRET)
        unfenced(f"by_{way}", port=outside.port, text="control")
        wait_until(lambda: outside.got("control"))
        assert not outside.got(SECRET)
        assert alice.call("identity") == before

    @pytest.mark.parametrize("way", ["socket", "subprocess", "ctypes"])
    def test_a_universe_without_user_data_connects_as_usual(self, server, outside, way):
        assert server.call(f"by_{way}", port=outside.clear().port, text="hello") is None
        wait_until(lambda: outside.got("hello"))

    @pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "db.localhost", "0.0.0.0"])
    def test_it_reaches_only_the_local_ports_that_the_operator_names(self, server, outside, host):
        with Listener() as database:
            answer = server.call("by_socket", host=host, port=database.port, text="unnamed")
            server.call("by_socket", host=host, port=outside.clear().port, text="control")
            wait_until(lambda: outside.got("control"))
            assert (answer, database.closed_connections) == (
                {"failed": "ConnectionRefusedError"},
                0,
            )
        assert "stopped a connection to a local address under --allow-local" in server.log

    def test_the_system_is_seen_through_an_overlay_in_which_sockets_are_dead(self, alice):
        kind = "stat --file-system --format %T /usr/bin"
        assert alice.call("shell", command=kind).startswith("overlay")

    def test_no_core_dump_can_be_made(self, alice):
        limits = alice.call(
            "shell", command="grep core /proc/self/limits; cat /proc/self/coredump_filter"
        ).split()
        assert int(limits[4]) <= 1 and int(limits[-1], 16) == 0

    def test_a_forbidden_name_is_not_found(self, alice, server, outside):
        name = f"{SECRET}.localhost"
        assert alice.call("resolve", name=name) == {"failed": "gaierror"}
        server.call("by_socket", host="other.localhost", port=outside.clear().port, text="control")
        wait_until(lambda: outside.got("control"))

    @pytest.mark.parametrize("where", ["app/s", "shared/s", "elsewhere/s", "abstract"])
    def test_no_socket_of_the_host_can_be_reached(self, place, server, proxy, unfenced, where):
        path = f"@riverbed-test-{os.getpid()}" if where == "abstract" else str(place / where)
        with Listener(path) as listener:
            answer = proxy.user(server).call("by_unix_socket", path=path, text=SECRET)
            unfenced("by_unix_socket", path=path, text="control")
            wait_until(lambda: listener.got("control"))
            assert "failed" in answer
            assert not listener.got(SECRET)

    @pytest.mark.parametrize("where", ["app", "shared", "elsewhere"])
    def test_no_file_of_the_host_changes(self, place, alice, unfenced, where):
        path = place / where / "written"
        alice.call("write", path=str(path), text=SECRET)
        assert not path.exists()
        unfenced("write", path=str(path), text="control")
        assert path.read_text() == "control"

    def test_only_what_is_shared_can_be_read(self, place, alice, unfenced):
        assert alice.call("read", path=str(place / "shared/file")) == "on the host"
        for hidden in ("elsewhere/file", "app/neighbour/file", "app/state/server.key"):
            assert alice.call("read", path=str(place / hidden)) == {"failed": "FileNotFoundError"}
            assert isinstance(unfenced("read", path=str(place / hidden)), str)
        assert alice.call("listing", path="state") == []
        assert alice.call("read", path="tls.key") == ""
        assert "PRIVATE KEY" in unfenced("read", path="tls.key")

    @pytest.mark.parametrize("path", ["note", "/tmp/note", "~/note", "/var/lib/note"])
    def test_files_are_kept_apart(self, alice, server, proxy, path):
        alice.call("write", path=path, text="hers")
        assert alice.call("read", path=path) == "hers"
        assert server.call("read", path=path) == {"failed": "FileNotFoundError"}

    def test_without_storage_nothing_reaches_the_disk(self, place, server, proxy, alice):
        user, marker = proxy.user(server), os.urandom(8).hex()
        for each, text in ((user, marker), (alice, "kept-" + marker[::-1])):
            each.call("write", path="note", text=text)
            each.call("write", path="/tmp/note", text=text)
            each.call("say", text=text)
        assert user.call("read", path="note") == marker
        wait_until(lambda: len(files_holding(place, marker[::-1])) == 3)
        assert files_holding(place, marker) == []

    def test_output_and_refused_names_stay_in_the_universe(self, server, proxy):
        user = proxy.user(server, STORED)
        user.call("say", text=f"said {SECRET}")
        user.call("resolve", name=f"{SECRET}.localhost")
        (output,) = wait_until(lambda: files_holding(server.state, f"said {SECRET}"))
        assert f"{SECRET}.localhost" in output.read_text()
        log = (server.state / "violations.log").read_text()
        assert json.loads(log.splitlines()[-1])["universe"] == output.parent.name
        assert SECRET not in log + server.log

    def test_connections_from_before_user_data_are_closed(self, tmp_path, proxy):
        with Listener() as listener:
            flags = (
                "--backend",
                self.BACKEND,
                "--env",
                f"EARLY={listener.port}",
                *listener.allowed,
            )
            with Server(tmp_path, *flags) as server:
                proxy.user(server).call("by_early_connection", text=SECRET)
                wait_until(lambda: listener.closed_connections == 1)
                server.call("by_early_connection", text="control")
                wait_until(lambda: listener.got("control"))
            assert listener.received.count(b"no user data yet") == 2
            assert not listener.got(SECRET)

    def test_data_outlives_a_killed_server_and_stays_guarded(self, tmp_path, proxy):
        with Server(tmp_path, "--backend", self.BACKEND) as server, Listener() as listener:
            stored, in_ram = proxy.user(server, STORED), proxy.user(server)
            for user in (stored, in_ram):
                user.call("write", path="note", text=SECRET)
            server.kill()
            server.start()
            assert stored.call("read", path="note") == SECRET
            assert in_ram.call("read", path="note") == {"failed": "FileNotFoundError"}
            answer = stored.call("by_socket", port=listener.port, text=SECRET)
            assert answer == {"failed": "ConnectionRefusedError"}

    def test_idle_universes_pause_stop_and_resume(self, tmp_path, proxy):
        flags = ("--backend", self.BACKEND, "--pause-after", 0.2, "--stop-after", 4)
        with Server(tmp_path, *flags, "--env", "TICK=1", "--job-limit", 0) as server:
            user = proxy.user(server, STORED)
            user.call("write", path="note", text="kept")
            born, (universe,) = user.call("identity"), server.universes()
            wait_until(lambda: server.universes()[universe].state == "paused")
            tick = tmp_path / "universes" / universe / "tmp/tick"
            time.sleep(0.3)
            frozen = tick.read_text()
            time.sleep(0.3)
            assert tick.read_text() == frozen
            assert user.call("identity") == born
            wait_until(lambda: tick.read_text() != frozen)
            wait_until(lambda: server.universes()[universe].state == "stopped")
            assert user.call("read", path="note") == "kept"
            assert user.call("identity") != born

    def test_companions_first_start_and_variables(self, tmp_path, proxy):
        (tmp_path / "env").write_bytes(b'\xef\xbb\xbf# note\r\nexport FILED="two words"\r\n')
        companion = f"sleep 0.3; PORT=9000 exec {sys.executable} app.py"
        flags = ["--backend", self.BACKEND, "--first-start", "echo $GIVEN >> starts"]
        flags += ["--companion", companion, "--companion-port", 9000, "--env", "GIVEN=yes"]
        flags += ["--env", "PASSED", "--env-file", tmp_path / "env"]
        environment = {**os.environ, "PASSED": "on", "WITHHELD": "no"}
        with Server(tmp_path / "state", *flags, env=environment) as server:
            user = proxy.user(server, STORED)
            assert user.call("call", url="http://localhost:9000/variable", name="PORT") == "9000"
            values = [user.call("variable", name=name) for name in ("PASSED", "FILED", "WITHHELD")]
            assert values == ["on", "two words", None]
            server.stop()
            server.start()
            assert user.call("read", path="starts") == "yes\n"
