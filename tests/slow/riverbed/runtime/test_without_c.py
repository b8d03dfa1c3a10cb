"""The table of flows on a CPython that cannot load the shortcuts in C."""

import sys

import pytest

from tests.riverbed.runtime.harness import PROGRAMS, runtime_without_c, snippet_server, workshop_for
from tests.riverbed.runtime.test_flows import (  # noqa: F401
    test_a_flow_is_stopped_at_the_sink,
    test_clean_data_beside_user_data_goes_anywhere,
)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return workshop_for(sys.executable, tmp_path_factory)


@pytest.fixture(scope="module")
def storing(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("storing")
    options = {"programs": PROGRAMS, "runtime": runtime_without_c(folder)}
    with snippet_server(shop, folder, persistent_storage=True, **options) as server:
        yield server


@pytest.fixture(scope="module")
def untracked(shop, tmp_path_factory):
    with snippet_server(shop, tmp_path_factory.mktemp("untracked"), tracked=False) as server:
        yield server
