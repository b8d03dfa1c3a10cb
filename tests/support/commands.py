"""Run the real `hushkit` command, as a user would."""

import subprocess
from contextlib import contextmanager

from hushkit.common.host.children import Child, hushkit_command


def run_hushkit(*arguments, status=0, timeout=120, **options):
    """Run to the end, and check the exit status; pass `status=None` to accept any."""
    command = hushkit_command(*map(str, arguments))
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert "Traceback (most recent call last)" not in result.stderr, result.stderr
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


@contextmanager
def hushkit_service(*arguments, **options):
    """Yield the child and its URL, once it listens."""
    command = hushkit_command(*map(str, arguments))
    with Child(command, name=" ".join(map(str, arguments[:2])), **options) as child:
        yield child, child.wait_until_listening()
