"""New users get universes that were started ahead, and that share nothing."""

import time

import psutil
import pytest

from tests.riverbed.harness import SECRET, STORED, Listener, Server, files_holding
from tests.support.waiting import wait_until

# So that a test can tell when a universe was started.
STAMP = ("--first-start", "date +%s.%N > started")


def started(server):
    """Each spare is ready before the next is begun."""
    # Not its descendants: a sandbox has a second process of that name while it is set up.
    children = psutil.Process(server.child.process.pid).children()
    return sum(each.name() == "bwrap" for each in children)


@pytest.mark.parametrize("lines", [[STORED], [], [STORED, "TRACKING: value"]], ids=str)
def test_no_state_or_seed_passes_and_the_fence_holds(tmp_path, proxy, lines):
    with Server(tmp_path, *STAMP, spares=3) as server, Listener() as listener:
        first = proxy.user(server, *lines)
        first.call("remember", value=SECRET)
        first.call("write", path="/dev/shm/note")
        wait_until(lambda: started(server) == 4, timeout=300)
        asked, users = time.time(), [proxy.user(server, *lines) for _ in range(2)]
        for user in users:
            assert float(user.call("read", path="started")) < asked
            assert (user.call("recall"), user.call("listing", path="/dev/shm").count("note")) == (
                None,
                0,
            )
        seeds = [user.call("seeds") for user in (first, *users)]
        assert all(len(set(each)) == 3 for each in zip(*seeds, strict=True))
        # The control: copies made by fork would have these in common.
        assert first.call("seeds_of_a_fork")[:3] == seeds[0][:3]
        users[0].call("write", path="note", text=SECRET)
        users[0].request("POST", "/by_socket", json={"port": listener.port, "text": SECRET})
        wait_until(lambda: (tmp_path / "violations.log").exists())
        assert "spare" not in (tmp_path / "violations.log").read_text()
        assert not listener.got(SECRET)
        server.kill()
        server.start()
        assert not (tmp_path / "spares").exists()
        kept = SECRET if lines else {"failed": "FileNotFoundError"}
        assert users[0].call("read", path="note") == kept
        assert bool(files_holding(tmp_path, SECRET)) == bool(lines)


def test_an_app_that_connects_while_it_starts_is_not_started_ahead(tmp_path, proxy):
    with Listener() as listener:
        flags = ("--env", f"EARLY={listener.port}", *listener.allowed)
        with Server(tmp_path, *flags, spares=2) as server:
            proxy.user(server, STORED).call("identity")
            time.sleep(1)
            assert not (tmp_path / "spares").exists()
