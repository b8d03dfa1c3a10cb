import pytest

from tests.benchmarks.splinter import datasets


@pytest.fixture(scope="session")
def flights(tmp_path_factory):
    return datasets.flights(tmp_path_factory.mktemp("flights"))


@pytest.fixture(scope="session")
def roads(bench, tmp_path_factory):
    return datasets.roads(tmp_path_factory.mktemp("roads"), full=bench.full)
