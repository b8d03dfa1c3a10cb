"""Flask's, Jinja2's and the standard library's tests give the same results under the runtime."""

import os
from pathlib import Path

import pytest

from tests.riverbed.runtime.harness import INTERPRETERS, Workshop, interpreter_path
from tests.slow.riverbed.runtime import suites
from tests.slow.riverbed.runtime.differences import REASONS


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return Path(os.environ.get("HUSHKIT_TEST_REWRITES") or tmp_path_factory.mktemp("suites"))


@pytest.fixture(params=INTERPRETERS)
def name(request):
    return request.param


def assert_same(plain, tracked):
    assert list(plain.values()).count("passed") > 0.7 * len(plain) > 50
    different = {test for test in plain | tracked if plain.get(test) != tracked.get(test)}
    print(f"{len(plain)} tests, {len(different)} different: {sorted(different)[:40]}")
    assert {test for test in different if test.partition("[")[0] not in REASONS} == set()


@pytest.mark.parametrize("literals", ["clean", "tainted"])
@pytest.mark.parametrize("project", ["flask", "jinja2"])
def test_a_library(name, project, literals, downloads, tmp_path):
    python = interpreter_path(name)
    libraries = suites.install_libraries(python, downloads / f"for-{name.replace('/', '-')}")
    workshop = Workshop(python, downloads / "rewrites", libraries)
    source = suites.source_of(project, downloads)
    plain = suites.pytest_outcomes(workshop, source, tmp_path / "plain.xml", tracked=False)
    if literals == "tainted":
        source = suites.tainted_copy(source, tmp_path / "tainted")
    assert_same(plain, suites.pytest_outcomes(workshop, source, tmp_path / "tracked.xml"))


def test_the_standard_library(name, downloads, tmp_path):
    python = interpreter_path(name)
    tests = suites.standard_tests(python, downloads / f"tests-of-{name.replace('/', '-')}")
    workshop = Workshop(python, downloads / "rewrites", tests)
    text = "test_str" if (tests / "test" / "test_str.py").exists() else "test_unicode"
    modules = [f"test.{module}" for module in ("test_json", "test_re", text, "test_csv")]
    plain = suites.unittest_outcomes(workshop, modules, tmp_path / "plain.json", tracked=False)
    assert_same(plain, suites.unittest_outcomes(workshop, modules, tmp_path / "tracked.json"))
