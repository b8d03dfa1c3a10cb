"""Each mode with every hop on TLS, under a private authority."""

import ssl
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from hushkit.common.net.identity import Identity
from tests.support.commands import run_hushkit
from tests.veil.browsing import Server
from tests.veil.dynamic.playground import LAMP, RED, Playground, is_near, place_of
from tests.veil.dynamic.serving import Session, Stub, free_origin, registration, running, service

NAME = "secure.example"


def certified(folder, name, identity):
    files = (folder / f"{name}.pem", folder / f"{name}.key")
    identity.save(*files)
    return files


@pytest.fixture(params=["trusted", "another authority", "another name"])
def world(request, tmp_path, monkeypatch):
    """The parameter says what is wrong with the app's certificate."""
    authority = Identity.authority("Test")
    ca, _ = certified(tmp_path, "ca", authority)
    for variable in ("REQUESTS_CA_BUNDLE", "WEBSOCKET_CLIENT_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(ca))
    certificate, key = certified(tmp_path, "service", authority.issue())
    flags = ["--tls-cert", certificate, "--tls-key", key, "--tls-ca", ca]
    identity = {
        "trusted": authority.issue(),
        "another authority": Identity.authority("Test").issue(),
        "another name": authority.issue(["other.example"]),
    }[request.param]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certified(tmp_path, "app", identity))
    site, origin = Playground(), free_origin().replace("http", "https")
    with ExitStack() as stack:
        app = stack.enter_context(running(site, context))
        allowed = [f"--allow-origin={NAME}={url}" for url in (app, origin)]
        server = stack.enter_context(Server(tmp_path, NAME).running(*flags, *allowed))
        assert server.url.startswith("https://")
        trusted = request.param == "trusted"
        yield SimpleNamespace(
            site=site, app=app, server=server, origin=origin, flags=flags, trusted=trusted
        )
    assert bool(site.asked) == trusted


def test_forwarding(world):
    def check():
        reply = Session(world.server.url, NAME).call("/second", "fetch")
        assert reply["failure"] == (None if world.trusted else "unreachable")
        assert not world.trusted or reply["files"]["/second"].endswith(b"second")

    run_hushkit("veil", "forward", world.app, *registration(world.server, NAME), *world.flags[-2:])
    check()
    with service("gateway", world.app, world.server, NAME, world.origin, *world.flags):
        check()


def test_dom_hiding(world):
    with (
        service("remote", world.app, world.server, NAME, world.origin, *world.flags, "--warm", 1),
        Stub(world.server.url, NAME) as stub,
    ):
        if world.trusted:
            stub.loaded().click(*place_of("click"))
            stub.until("frame", lambda _: is_near(stub.colour(*LAMP), RED))
            world.site.expect("click")
        else:
            assert stub.until("end")["reason"] == "unreachable"
