import pytest

from tests.riverbed.harness import Proxy


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("policies")) as proxy:
        yield proxy
