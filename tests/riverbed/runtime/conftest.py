import os
from pathlib import Path

import pytest

from tests.riverbed.runtime.harness import (
    INTERPRETERS,
    Workshop,
    interpreter_path,
    link_libraries,
    snippet_server,
)


@pytest.fixture(scope="session", params=INTERPRETERS)
def workshop(request, tmp_path_factory):
    """HUSHKIT_TEST_REWRITES names a folder in which rewritten code outlasts the run."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    shared = Path(os.environ.get("HUSHKIT_TEST_REWRITES", shared))
    libraries = link_libraries(shared / "libraries")
    return Workshop(interpreter_path(request.param), shared / "rewrites", libraries)


@pytest.fixture(scope="session")
def storing(workshop, tmp_path_factory):
    """An app whose policy allows storage, and no host."""
    folder = tmp_path_factory.mktemp("storing")
    programs = {"/usr/bin/tr": "filter", "/bin/cat": "filter", "/bin/echo": "clean"}
    programs["/usr/bin/tee"] = "clean"
    with snippet_server(workshop, folder, persistent_storage=True, programs=programs) as server:
        yield server


@pytest.fixture(scope="session")
def untracked(workshop, tmp_path_factory):
    """The same app without the runtime."""
    with snippet_server(workshop, tmp_path_factory.mktemp("untracked"), tracked=False) as server:
        yield server
