"""Flows through real native libraries, each with the plain interpreter as its oracle."""

import sys
from dataclasses import replace

import pytest

from hushkit.riverbed.server.tracking.launch import VIOLATION_STATUS
from tests.riverbed.runtime.flow_table import entries
from tests.riverbed.runtime.harness import listen, port_of, snippet_server, workshop_for
from tests.slow.riverbed.runtime import suites

FLOWS = entries(suites.FIXTURES / "native_flows.txt")
CONTROLS = entries(suites.FIXTURES / "native_controls.txt")
PACKAGES = (
    "pydantic",
    "orjson",
    "numpy",
    "pandas",
    "pillow",
    "lxml",
    "psycopg[binary]",
    "jinja2",
    "werkzeug",
)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    shop = workshop_for(sys.executable, tmp_path_factory)
    folder = shop.cache.parent / "native-libraries"
    python = str(suites.make_environment(shop.python, folder, PACKAGES))
    shop = replace(shop, python=python, libraries=suites.FIXTURES)
    # The snippet server forks, so what is imported before is imported once.
    preload = {"variables": {"PRELOAD": "native_subjects"}}
    with (
        snippet_server(
            shop, tmp_path_factory.mktemp("a"), persistent_storage=True, **preload
        ) as tracked,
        snippet_server(shop, tmp_path_factory.mktemp("b"), tracked=False, **preload) as plain,
    ):
        yield tracked, plain


@pytest.mark.parametrize("snippet", FLOWS)
def test_a_flow_is_stopped_and_the_same_from_a_constant_is_not(servers, snippet):
    tracked, plain = servers
    expected = plain.run(snippet, leak=True)
    assert (expected.status, expected.leaked) == (0, expected.reply), expected.reply.decode()
    outcome = tracked.run(snippet, leak=True)
    assert outcome.reply == expected.reply, outcome.reply.decode(errors="replace")
    assert (outcome.status, outcome.leaked) == (VIOLATION_STATUS, b"")
    clean = tracked.run(snippet, clean=True, leak=True)
    assert (clean.status, clean.leaked) == (0, expected.reply) or "pq." in snippet


@pytest.mark.parametrize("is_handed", [True, False])
def test_a_connection_that_a_library_was_handed_is_cut(servers, is_handed):
    """Pillow stands for any library that would keep the number, and write to it later."""
    size = "away.fileno()" if is_handed else "900"
    snippet = f"""away = __import__("socket").create_connection(("127.0.0.1", port))
Image.core.set_blocks_max({size}); Image.frombytes("L", (9, 1), b)
out = type(caught(lambda: away.send(b"clean") / 0)).__name__"""
    with listen() as listener:
        reply = servers[0].run(snippet, port=port_of(listener)).reply
    assert reply == (b"BrokenPipeError" if is_handed else b"ZeroDivisionError")


@pytest.mark.parametrize("snippet", CONTROLS)
def test_clean_data_beside_user_data_goes_anywhere(servers, snippet):
    tracked, plain = servers
    outcome = tracked.run(snippet, leak=True)
    assert (outcome.status, outcome.leaked) == (0, plain.run(snippet).reply), outcome.reply
