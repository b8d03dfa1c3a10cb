import fcntl
import os
import tempfile
from pathlib import Path

import pytest

from tests.support.benchmark import Bench

_REPORT = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def bench(request):
    """The run's `Bench`. It holds a machine-wide lock, so that two timed runs never overlap."""
    lock = os.open(Path(tempfile.gettempdir(), "hushkit-bench.lock"), os.O_CREAT, 0o666)
    fcntl.flock(lock, fcntl.LOCK_EX)
    run = Bench()
    yield run
    path = run.save(request.config.rootpath / "bench-results")
    request.config.stash[_REPORT] = [
        f"B = {run.b / 1e6:.0f} million AES blocks a second",
        *run.summary(),
        f"written to {path}",
    ]
    os.close(lock)


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(_REPORT, []):
        terminalreporter.write_line(line)
