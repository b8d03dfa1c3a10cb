"""The paper's three kinds of app under `TRACKING: value`, through a real proxy and universes."""

import os

import pytest

from tests.riverbed.harness import (
    EXAMPLES,
    SECRET,
    SHARED,
    STORED,
    Proxy,
    Server,
    files_holding,
    free_port,
)

BY_VALUE = "TRACKING: value"


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("policies")) as proxy:
        yield proxy


def is_labelled(path):
    return "user.riverbed.content" in os.listxattr(path)


def test_the_microblog(tmp_path, proxy):
    server = Server(tmp_path, folder=EXAMPLES / "microblog")
    with server:
        alice, bob = (proxy.user(server, SHARED, STORED, BY_VALUE) for _ in "ab")
        for user in (alice, bob):
            user.request("POST", "/login", data={"name": user.name, "password": "secret"})
        alice.request("POST", "/post", data={"text": SECRET})
        assert SECRET not in bob.request("GET").text
        assert SECRET in bob.request("POST", "/follow", data={"author": alice.name}).text
    with server:
        assert SECRET in bob.request("GET").text
        assert "violation" not in server.log
    (database,) = tmp_path.rglob("microblog.db")
    assert is_labelled(database)


def test_the_backup_service(tmp_path, proxy):
    content = SECRET.encode() + os.urandom(2 << 20)
    with Server(tmp_path, folder=EXAMPLES / "backup") as server:
        alice = proxy.user(server, STORED, BY_VALUE)
        assert alice.request("PUT", "/files/photo", data=content).status_code == 201
        assert alice.request("GET", "/files/photo").content == content
        assert alice.request("GET", "/files").json() == {"photo": len(content)}
        (stored,) = files_holding(tmp_path, SECRET)
        assert is_labelled(stored)
        alice.request("DELETE", "/files/photo")
        assert "violation" not in server.log

        passing = proxy.user(server, BY_VALUE)
        assert passing.request("PUT", "/files/photo", data=content).status_code == 502
        assert files_holding(tmp_path, SECRET) == []


def test_the_key_value_store_on_two_nodes(tmp_path, proxy):
    ports = [free_port(), free_port()]
    nodes = "--env=NODES=" + ",".join(f"http://localhost:{port}" for port in ports)
    first, second = (
        Server(tmp_path / str(i), nodes, f"--env=NODE={i}", folder=EXAMPLES / "kvstore", port=port)
        for i, port in enumerate(ports)
    )
    with first, second:
        lines = (STORED, BY_VALUE, "ALLOW-TO-NETWORK: localhost")
        alice = proxy.user(first, *lines, host="localhost", trust=f"{first.trust}\n{second.trust}")
        keys = [f"/key{number}" for number in range(8)]
        for key in keys:
            assert alice.request("PUT", key, data=SECRET + key).status_code == 201
        assert [alice.request("GET", key).text for key in keys] == [SECRET + key for key in keys]
        for node in (first, second):
            assert {is_labelled(path) for path in files_holding(node.state, SECRET)} == {True}
            assert "violation" not in node.log

        strict = proxy.user(first, STORED, BY_VALUE, name="strict")
        assert {strict.request("PUT", key, data="x").status_code for key in keys[:4]} == {201, 502}
        assert "ALLOW-TO-NETWORK" in first.log
        alice.order("forget")
        assert files_holding(tmp_path, SECRET) == []
