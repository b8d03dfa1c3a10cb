import pytest

from tests.riverbed.runtime.harness import (
    INTERPRETERS,
    PROGRAMS,
    interpreter_path,
    snippet_server,
    workshop_for,
)


@pytest.fixture(scope="session", params=INTERPRETERS)
def workshop(request, tmp_path_factory):
    return workshop_for(interpreter_path(request.param), tmp_path_factory)


@pytest.fixture(scope="session")
def storing(workshop, tmp_path_factory):
    """An app whose policy allows storage, and no host."""
    folder = tmp_path_factory.mktemp("storing")
    with snippet_server(workshop, folder, persistent_storage=True, programs=PROGRAMS) as server:
        yield server


@pytest.fixture(scope="session")
def untracked(workshop, tmp_path_factory):
    """The same app without the runtime."""
    with snippet_server(workshop, tmp_path_factory.mktemp("untracked"), tracked=False) as server:
        yield server
