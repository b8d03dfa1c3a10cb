import pytest

from tests.riverbed.harness import Proxy, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("state")) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("policies")) as proxy:
        yield proxy
