import subprocess
import sys

import psutil
import pytest

from hushkit import Error, UsageError
from hushkit.common.host.children import Child
from tests.support.waiting import has_ended, wait_until

WITH_GRANDCHILD = ["sh", "-c", 'sleep 600 & echo "listening on $!" >&2; wait']


def test_stopping_ends_the_whole_group():
    with Child(WITH_GRANDCHILD, name="shell") as child:
        grandchild = psutil.Process(int(child.wait_until_listening()))
        assert not has_ended(grandchild)
    wait_until(lambda: has_ended(grandchild))


def test_children_end_when_their_parent_is_killed():
    program = (
        "from hushkit.common.host.children import Child\n"
        f"child = Child({WITH_GRANDCHILD}, name='shell')\n"
        "print(child.wait_until_listening(), flush=True)\n"
        "child.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        grandchild = psutil.Process(int(parent.stdout.readline()))
        assert not has_ended(grandchild)
        parent.kill()
    wait_until(lambda: has_ended(grandchild))


def test_a_child_that_fails_to_start_is_quoted():
    with (
        Child(["sh", "-c", "echo no such table >&2; exit 3"], name="provider") as child,
        pytest.raises(Error, match="provider ended before it was ready\nno such table"),
    ):
        child.wait_until_listening()
    with pytest.raises(UsageError, match="cannot start ghost"):
        Child(["/nonexistent"], name="ghost")


def test_a_silent_child_times_out():
    with Child(["sleep", "600"], name="sleeper") as child, pytest.raises(Error, match="not ready"):
        child.wait_until_listening(0.05)
