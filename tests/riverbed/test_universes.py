import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hushkit.common.host.children import hushkit_command
from hushkit.riverbed.client.agent import Agent
from hushkit.riverbed.client.orders import Orders
from hushkit.riverbed.client.policies import PolicyFolder
from tests.riverbed.harness import (
    PROBE,
    SECRET,
    SHARED,
    STORED,
    Listener,
    Proxy,
    Server,
    files_holding,
    free_port,
    is_listening,
    session,
)
from tests.support.commands import run_hushkit
from tests.support.waiting import has_ended, wait_until

MISSING = {"failed": "FileNotFoundError"}


def own_policy():
    """A line that no other test's users share."""
    return f"ALLOW-TO-NETWORK: h{os.urandom(4).hex()}.localhost"


def test_users_share_only_when_they_allow_it_under_the_same_policy(server, proxy):
    line = own_policy()
    alice = proxy.user(server, SHARED, line)
    bob = proxy.user(
        server, line.upper(), "aggregation : yes", "Membership: OPEN", "EMAIL: bob@example.com"
    )
    others = [proxy.user(server, line), proxy.user(server, line)]
    others.append(proxy.user(server, SHARED, line, STORED))
    assert alice.call("identity") == bob.call("identity")
    apart = [user.call("identity") for user in (alice, *others)] + [server.call("identity")]
    assert len(set(apart)) == 5


def test_a_user_id_is_worth_nothing_without_its_key(server, proxy, tmp_path):
    alice = proxy.user(server)
    alice.call("remember", value=SECRET)
    with Proxy(tmp_path) as other:
        namesake = other.user(server, name=alice.name)
        assert namesake.call("recall") is None
        said = namesake.order("forget")
        assert "1 universe, with 0 files" in said
        assert "with another key is not touched" in said
        assert "nothing was erased" in namesake.order("forget", status=1)
        assert alice.call("recall") == SECRET
        key = f".riverbed/keys/{alice.name}.key"
        (tmp_path / key).write_bytes((proxy.policies / key).read_bytes())
        wait_until(lambda: namesake.call("recall") == SECRET)
    assert (proxy.policies / key).stat().st_mode & 0o777 == 0o600


def test_first_requests_that_come_at_once_make_one_universe(server, proxy):
    user = proxy.user(server)

    def ask(_):
        return session(proxy.url).post(f"{user.url}/identity", "{}").json()

    with ThreadPoolExecutor(40) as pool:
        assert len(set(pool.map(ask, range(200)))) == 1


def test_one_crash_leaves_the_others_alone(server, proxy):
    alice, bob = proxy.user(server), proxy.user(server)
    born = bob.call("identity")
    alice.call("write", path="note", text="in RAM")
    assert alice.request("POST", "/crash", data="{}").status_code == 502
    wait_until(lambda: "its app ended" in server.log)
    assert alice.call("read", path="note") == "in RAM"
    assert bob.call("identity") == born


def test_forget_erases_a_lone_users_universe(server, proxy):
    user, marker = proxy.user(server, STORED), os.urandom(8).hex()
    user.call("write", path="note", text=marker)
    assert files_holding(server.state, marker)
    assert files_holding(server.state, f"ID: {user.name}")
    assert "has erased" in user.order("forget")
    assert (
        files_holding(server.state, marker) == files_holding(server.state, f"ID: {user.name}") == []
    )
    assert "holds no data" in user.order("forget", status=1)
    assert user.call("read", path="note") == MISSING


def test_forget_finds_every_server_behind_a_name(server, proxy):
    user = proxy.user(server, "COVER-SUBDOMAINS: yes")
    user.url = f"http://www.{user.host}:{server.port}"
    user.call("remember", value=SECRET)
    said = run_hushkit("riverbed", "forget", user.host, "--policies", proxy.policies).stdout
    assert f"www.{user.host}:{server.port} has erased" in said
    # In this process first, so that a mistake dials nothing.
    again = Orders(Agent(proxy.policies / ".riverbed"), PolicyFolder(proxy.policies), user.host)
    assert [target.port for target in again.targets] == [server.port]
    result = run_hushkit("riverbed", "forget", user.host, "--policies", proxy.policies, status=1)
    assert "holds no data" in result.stdout and "nothing was erased" in result.stderr
    assert user.call("recall") is None


def test_a_shared_universe_refuses_forget_and_change(server, proxy):
    lines = (SHARED, STORED, own_policy())
    alice, bob = proxy.user(server, *lines), proxy.user(server, *lines)
    alice.call("write", path="note", text="ours")
    bob.call("identity")
    assert "nothing was erased: your universe is shared" in alice.order("forget", status=1)
    alice.set_policy(SHARED, STORED)
    assert "cannot change: your universe is shared" in alice.refusal()
    alice.set_policy(*lines)
    assert alice.call("read", path="note") == bob.call("read", path="note") == "ours"


def test_a_user_alone_under_aggregation_can_still_leave(server, proxy):
    user = proxy.user(server, SHARED, own_policy())
    user.call("remember", value=SECRET)
    assert "has erased" in user.order("forget")


def test_a_change_of_hosts_keeps_the_app_running(server, proxy):
    user = proxy.user(server, "ALLOW-TO-NETWORK: friend.localhost")
    user.call("remember", value=SECRET)
    assert isinstance(user.call("resolve", name="friend.localhost"), str)
    user.set_policy()
    assert user.call("resolve", name="friend.localhost") == {"failed": "gaierror"}
    assert user.call("recall") == SECRET


def test_a_change_of_storage_moves_the_files(server, proxy):
    user, marker = proxy.user(server, STORED), os.urandom(8).hex()
    user.call("write", path="note", text=marker)
    user.set_policy()
    assert "your files here have not been touched" in user.refusal()
    assert "have not been touched" in user.order("policy", "apply", status=1)
    user.set_policy("PERSISTENT-STORAGE: False")
    assert "have not been touched" in user.refusal()
    assert files_holding(server.state, marker)
    assert "under this policy" in user.order("policy", "apply")
    assert files_holding(server.state, marker) == []
    assert user.call("read", path="note") == marker
    user.set_policy(STORED)
    user.order("policy", "apply")
    assert user.call("read", path="note") == marker
    assert files_holding(server.state, marker)


def test_an_old_copy_of_a_policy_does_not_undo_a_change(server, proxy):
    here = proxy.user(server, "ALLOW-TO-NETWORK: friend.localhost")
    there = proxy.user(
        server, "ALLOW-TO-NETWORK: friend.localhost", name=here.name, host="second.localhost"
    )
    assert here.call("identity") == there.call("identity")
    here.set_policy()
    here.call("identity")
    assert "newer policy" in there.refusal()
    (proxy.policies / there.host).touch()
    assert "newer policy" in there.refusal()
    there.order("policy", "apply")
    assert isinstance(there.call("resolve", name="friend.localhost"), str)
    assert "newer policy" in here.refusal()


@pytest.mark.slow
def test_limits_on_number_and_requests_without_a_policy(tmp_path, proxy):
    with Server(tmp_path, "--max-universes", 3, "--max-live", 1, "--require-policy") as server:
        stored, other, in_ram = (proxy.user(server, *lines) for lines in ([STORED], [STORED], []))
        stored.call("write", path="note", text="kept")
        other.call("identity")
        assert stored.call("read", path="note") == "kept"
        in_ram.call("remember", value="not evicted")
        assert "runs as many universes as it may" in stored.refusal()
        assert "holds as many universes as it may" in proxy.user(server).refusal()
        assert in_ram.call("recall") == "not evicted"
        assert session().get(server.url).status_code == 403
        assert session().get(f"{server.url}/healthz").text == "ok\n"
        listed = run_hushkit("riverbed", "universes", "--state", tmp_path, "--format", "csv")
        assert listed.stdout.count("stopped,1,disk") == 2


def test_limits_on_rate_memory_and_disk(tmp_path, proxy):
    flags = ("--max-new-per-minute", 2, "--memory-limit", "100MiB", "--disk-limit", "2MiB")
    with Server(tmp_path, *flags) as server:
        greedy, hoarder = proxy.user(server), proxy.user(server, STORED)
        born = hoarder.call("identity")
        greedy.request("POST", "/hoard", json={"megabytes": 150})
        wait_until(lambda: "over its memory limit" in server.log)
        assert "too fast" in proxy.user(server).refusal()
        assert hoarder.call("write", path="a", text="x", repeat=3 << 20) == {"failed": "OSError"}
        hoarder.call("write", path="b", text="x", repeat=1 << 20)
        wait_until(lambda: hoarder.call("write", path="c", text="x") == {"failed": "OSError"})
        hoarder.call("remove", path="a")
        wait_until(lambda: hoarder.call("write", path="c", text="x") is None)
        assert hoarder.call("identity") == born


def test_an_idle_universe_without_storage_is_lost(tmp_path, proxy):
    with Server(tmp_path, "--stop-after", 0.5) as server:
        user = proxy.user(server)
        user.call("write", path="note", text=SECRET)
        wait_until(lambda: not server.universes())
        assert user.call("read", path="note") == MISSING


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_nothing_outlives_the_server(tmp_path, proxy, end):
    with Server(tmp_path) as server:
        user, marker = proxy.user(server), os.urandom(8).hex()
        user.call("write", path="note", text=marker)
        lock = (tmp_path / ".riverbed-state").stat()
        (scratch,) = Path("/dev/shm").glob(f"riverbed-{lock.st_dev:x}-{lock.st_ino:x}-*")
        assert files_holding(scratch, marker)
        descendants = server.descendants()
        getattr(server, end)()
        wait_until(lambda: all(map(has_ended, descendants)) and not scratch.exists())
        assert server.child.process.returncode == (0 if end == "stop" else -9)


def test_the_owner_gets_mail_without_her_data(tmp_path, proxy):
    def reply(data):
        return b"354 go on\r\n" if data.lower() == b"data\r\n" else b"250 ok\r\n"

    with (
        Listener(greeting=b"220 relay\r\n", replies=reply) as relay,
        Server(tmp_path, "--mail-relay", f"127.0.0.1:{relay.port}") as server,
    ):
        user = proxy.user(server, "EMAIL: alice@example.com")
        user.call("resolve", name=f"{SECRET}.localhost")
        wait_until(lambda: relay.got("quit") or relay.got("QUIT"))
        assert relay.got("To: alice@example.com")
        assert relay.got("name look-up")
        assert not relay.got(SECRET)


def test_an_app_that_does_not_start_is_explained_to_the_operator(tmp_path, proxy):
    with Server(tmp_path, app=(sys.executable, "-m", "no_such_module")) as server:
        assert "the app did not start" in proxy.user(server).refusal()
        wait_until(lambda: "No module named no_such_module" in server.log)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "no-such-python", "app.py"], "cannot run no-such-python"),
        (["--", "true"], "is not a Python interpreter"),
        (["--", sys.executable, "missing.py"], "there is no missing.py"),
        (["--listen", "0.0.0.0:0", "--", sys.executable], "needs TLS"),
        (["--env", "NO_SUCH_VARIABLE", "--", sys.executable], "is not set here"),
    ],
)
def test_mistakes_on_the_command_line(tmp_path, words, message):
    common = ("riverbed", "serve", "--state", tmp_path, "--listen", "127.0.0.1:0")
    assert message in run_hushkit(*common, *words, status=2, cwd=PROBE).stderr


def test_the_app_cannot_write_to_the_operators_terminal(tmp_path, proxy):
    screen, terminal = pty.openpty()
    server, port = Server(tmp_path), free_port()
    flags = ["serve", "--state", tmp_path, "--listen", f"127.0.0.1:{port}", *server.command]
    # setsid makes standard input the controlling terminal, as a login shell has it.
    script = ["sh", "-c", 'echo control > /dev/tty; exec "$@"', "sh"]
    command = ["setsid", "--ctty", *script, *hushkit_command("riverbed", *flags)]
    with subprocess.Popen(command, stdin=terminal, cwd=PROBE) as process:
        try:
            server.port = port
            wait_until(lambda: is_listening(port))
            answer = proxy.user(server).call("write", path="/dev/tty", text=SECRET)
        finally:
            process.terminate()
    assert answer == {"failed": "OSError"}
    assert os.read(screen, 1000) == b"control\r\n"


def test_two_servers_cannot_use_one_state(server):
    words = ("--state", server.state, "--listen", "127.0.0.1:0", "--", sys.executable, "app.py")
    result = run_hushkit("riverbed", "serve", *words, status=2, cwd=PROBE)
    assert "another Riverbed process" in result.stderr
