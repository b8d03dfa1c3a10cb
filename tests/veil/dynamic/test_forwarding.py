"""Both arrangements of forwarding, with real servers and a visitor in Python."""

import gzip
import html
import json
import socket
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import requests
from flask import Flask, Response, redirect, request

from hushkit import veil
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.veil.formats.forwarding import Cookie
from hushkit.veil.formats.layouts import padded_size
from hushkit.veil.forwarding.cookies import Jar
from hushkit.veil.publisher.dynamic import DynamicSite, Plan
from tests.support.commands import run_hushkit
from tests.veil.browsing import Server
from tests.veil.dynamic.serving import (
    Session,
    bystander,
    free_origin,
    registration,
    running,
    service,
)

FORWARDED, GATED, OTHER = "forwarded.example", "gated.example", "other.example"
WORDS = "the marmoset ledger was altered on several nights"


def make_app():
    app = Flask("probe")

    @app.get("/")
    def home():
        sheets = ["/site.css", *request.args.getlist("sheet")]
        links = "".join(f'<link rel=stylesheet href="{sheet}">' for sheet in sheets)
        return f'<!doctype html>{links}<p>{WORDS}</p><a href="/never">link</a>'

    @app.get("/site.css")
    def sheet():
        return Response("@import '/inner.css';", content_type="text/css")

    @app.get("/inner.css")
    def inner():
        text = gzip.compress(f".for-{request.cookies.get('who')} {{}}".encode())
        return Response(text, content_type="text/css", headers={"Content-Encoding": "gzip"})

    @app.route("/echo", methods=["GET", "POST", "PUT"])
    def echo():
        seen = {name.lower(): value for name, value in request.headers}
        return {"method": request.method, "headers": seen, "body": request.get_data().hex()}

    @app.route("/redirect", methods=["GET", "POST"])
    def moved():
        response = redirect(request.args["to"], int(request.args.get("status", 302)))
        response.set_cookie("who", "ada", httponly=True, max_age=60)
        return response

    @app.get("/upload.html")
    def upload():
        response = Response("<script>steal()</script>", headers=dict(request.args))
        if "untyped" in request.args:
            del response.headers["Content-Type"]
        return response

    @app.get("/hop")
    def hop():
        headers = {"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=5", "X-End": "1"}
        return gzip.compress(b"a" * 100), headers | {"Content-Encoding": "gzip"}

    app.add_url_rule("/long", "long", lambda: (WORDS * 99, dict(request.args)))
    app.add_url_rule("/loop", "loop", lambda: redirect("/loop"))
    app.add_url_rule("/huge", "huge", lambda: Response(bytes(1 << 20) for _ in range(65)))
    app.asked = []
    app.before_request(lambda: app.asked.append(request.path))
    return app


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    app, origin, spare = make_app(), free_origin(), free_origin()
    server = Server(tmp_path_factory.mktemp("forwarding"), FORWARDED, GATED, OTHER)
    with running(app) as url, Relay(Address.parse(origin[7:]), record=True) as relay:
        public = f"http://{relay.address}"
        allowed = [f"{FORWARDED}={url}", f"{GATED}={public}", f"{OTHER}={spare}"]
        with (
            server.running(*(f"--allow-origin={pair}" for pair in allowed)),
            service("gateway", url, server, GATED, origin, "--public-url", public),
        ):
            run_hushkit("veil", "forward", url, *registration(server, FORWARDED))
            yield SimpleNamespace(app=app, url=url, server=server, relay=relay, spare=spare)


@pytest.fixture(params=[FORWARDED, GATED])
def session(world, request):
    return Session(world.server.url, request.param)


def echoed(reply):
    return json.loads(next(iter(reply["files"].values())))


def test_a_page_comes_compiled_and_mutated_with_all_its_parts(world, session):
    first, second = session.call("/"), session.call("/")
    assert list(first["files"]) == ["/", "/site.css", "/inner.css"]
    assert first["files"]["/"] != second["files"]["/"]
    assert WORDS.encode() not in first["files"]["/"]
    assert WORDS in html.unescape(first["files"]["/"].decode())
    assert "/never" not in world.app.asked
    size = len(session.response.content) - 28
    assert size == padded_size(size)
    held = [resource["id"][:16] for resource in first["resources"][1:]]
    assert len(session.call("/", held=held)["parts"]) == 1


def test_cookies_follow_redirects_and_stay_with_their_visitor(world, session):
    reply = session.call(f"/redirect?to={world.url}/echo", method="POST", body=b"a=1")
    assert reply["resources"][0]["url"] == f"https://{session.site}/echo"
    assert (echoed(reply)["method"], echoed(reply)["headers"]["cookie"]) == ("GET", "who=ada")
    assert reply["cookies"] == [
        {"name": "who", "value": "ada", "path": "/", "http_only": True, "seconds": 60}
    ]
    assert "set-cookie" not in dict(reply["head"]["headers"])
    hers = session.call("/inner.css", "exact", cookies=reply["cookies"])
    assert hers["files"]["/inner.css"] == b".for-ada {}"
    assert session.call("/inner.css", "exact")["files"]["/inner.css"] == b".for-None {}"
    kept = session.call("/redirect?to=/echo&status=307", "fetch", method="POST", body=b"\0\xff")
    assert (echoed(kept)["method"], echoed(kept)["body"]) == ("POST", "00ff")


def test_the_app_sees_its_own_origin_and_no_header_of_a_proxy(world, session):
    forged = ["Host", "X-Forwarded-For", "X_Forwarded_Host", "Remote-User", "Cookie", "Origin"]
    headers = [[name, "forged"] for name in forged] + [["X-Token", "kept"]]
    referrer = f"https://{session.site}/form?a"
    reply = session.call("/echo", "fetch", method="PUT", headers=headers, referrer=referrer)
    seen = echoed(reply)["headers"]
    assert "forged" not in seen.values() and seen["x-token"] == "kept"
    assert (seen["origin"], seen["referer"]) == (world.url, f"{world.url}/form?a")


def test_a_page_is_told_nothing_of_the_connection_to_the_app(session):
    reply = session.call("/hop", "fetch")
    assert reply["files"]["/hop"] == b"a" * 100
    assert set(dict(reply["head"]["headers"])) == {"server", "date", "content-type", "x-end"}


def test_no_redirect_reference_or_address_leads_to_another_origin(world, session):
    with bystander() as (other, asked):
        moved = session.call(f"/redirect?to={other}/moved")
        assert (moved["head"]["status"], moved["resources"][0]["url"]) == (0, f"{other}/moved")
        page = session.call(f"/?sheet={other}/a.css&sheet=/redirect?to={other}/b.css")
        assert len(page["files"]) == 3
        for url in (f"{other}/asked", f"{world.url}@{other[7:]}/", f"//{other[7:]}/path"):
            assert session.call(url, "fetch", follow=False)["head"]["status"] in (0, 308, 404)
        assert asked == []
        requests.get(f"{other}/control")
        assert asked == ["/control"]


@pytest.mark.parametrize(
    "query", ["Content-Disposition=attachment", "Content-Security-Policy=sandbox", "untyped=1"]
)
def test_what_an_app_keeps_from_running_is_no_page(world, query):
    session = Session(world.server.url, FORWARDED)
    assert session.call("/upload.html")["resources"][0]["type"] == "text/html"
    assert session.call(f"/upload.html?{query}")["resources"][0]["type"] != "text/html"


def test_a_download_keeps_a_name_outside_ascii(world):
    header = quote(f"attachment; filename=.csv; filename*=UTF-8''{quote('отчёт.csv')}")
    reply = Session(world.server.url, FORWARDED).call(f"/upload.html?Content-Disposition={header}")
    assert "отчёт.csv" in reply["head"].values()


def test_a_publisher_hears_that_the_app_is_down(capfd):
    with socket.create_server(("127.0.0.1", 0)) as app:
        origin = f"http://127.0.0.1:{app.getsockname()[1]}"
        site = DynamicSite(origin, Plan(mode="gateway", name="a.example"))
        site.warn_if_down()
        assert capfd.readouterr().err == ""
    site.warn_if_down()
    assert f"cannot reach {origin}" in capfd.readouterr().err


def test_failures_are_named(world):
    session = Session(world.server.url, FORWARDED)
    assert session.call("/loop")["failure"] == "redirects"
    assert session.call("/huge")["failure"] == "too large"
    assert session.call("/absent")["head"]["status"] == 404
    assert session.call("/echo", method="CONNECT") is None
    for junk in (b"", b"junk" * 20, session.seal(b""), session.seal(b"\0\0\0\2{}")):
        assert session.post(junk).status_code == 400
    assert "Traceback" not in world.server.child.log and "absent" not in world.server.child.log


def test_the_server_passes_a_gateways_traffic_unread(world):
    session = Session(world.server.url, GATED)
    reply = session.call("/echo?private-query", "fetch", method="POST", body=b"private words")
    assert bytes.fromhex(echoed(reply)["body"]) == b"private words"
    passed = world.relay.recorded(to_target=True) + world.relay.recorded(to_target=False)
    assert session.response.content in passed
    assert b"private" not in passed and b"private words".hex().encode() not in passed
    # Keys that are wrapped for the server open nothing at the gateway.
    session.greeting["session"] = session.greeting["key"]
    assert session.call("/") is None and session.response.status_code == 409
    key = world.server.keys[GATED]
    assert veil.usage(GATED, key=key, server=world.server.url).published


def test_an_origin_is_approved_for_one_name(world):
    flags = registration(world.server, OTHER)
    refusal = run_hushkit("veil", "forward", world.url, *flags, status=None)
    assert refusal.returncode and f"--allow-origin {OTHER}={world.url}" in refusal.stderr
    with_path = run_hushkit("veil", "forward", f"{world.spare}/admin", *flags, status=None)
    assert "is not an origin" in with_path.stderr
    run_hushkit("veil", "forward", world.spare, *flags)
    assert Session(world.server.url, OTHER).call("/")["failure"] == "unreachable"


def test_an_included_origin_gets_no_cookie_and_approval_can_be_withdrawn(world, tmp_path):
    server = Server(tmp_path, FORWARDED)
    with running(make_app()) as files:
        allowed = [f"--allow-origin={FORWARDED}={origin}" for origin in (world.url, files)]
        with server.running(*allowed):
            flags = [*registration(server, FORWARDED), "--include", files[7:]]
            run_hushkit("veil", "forward", world.url, *flags)
            session = Session(server.url, FORWARDED)
            cookies = [{"name": "who", "value": "ada", "path": "/"}]
            reply = session.call(f"{files}/inner.css", "exact", cookies=cookies)
            assert list(reply["files"].values()) == [b".for-None {}"]
            assert session.call(f"{files}/echo", "fetch", method="POST")["head"]["status"] == 0
    with server.running():
        session = Session(server.url, FORWARDED)
        assert session.call("/") is None and session.response.status_code == 403


def test_a_cookies_limit_counts_the_bytes_of_its_name_and_value():
    jar = Jar([])
    for line in (f"a={'x' * 4095}; Path=/shop", f"b={'x' * 4096}", f"c={'é' * 2048}"):
        jar.receive(line, "/")
    assert [cookie.name for cookie in jar.changes] == ["a"]


def test_only_files_that_are_the_same_for_everyone_are_compressed(session):
    def is_deflated(query):
        return "deflated" in session.call(f"/long?{query}", "fetch", compress=True)["parts"][0]

    assert is_deflated("Last-Modified=then")
    assert not is_deflated("") and not is_deflated("Last-Modified=then&Vary=Cookie")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a=b", Cookie("a", "b", "/shop")),
        ('a="x=y" ; PATH=/ ;HTTPONLY; Partitioned', Cookie("a", '"x=y"', "/", True)),
        (
            "a=b; Max-Age=5; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
            Cookie("a", "b", "/shop", False, 5),
        ),
        ("a=; expires=Thu, 01-Jan-1970 00:00:01 GMT", Cookie("a", "", "/shop", False, 0)),
        ("a=; expires=Mon, 01 Jan 2001 00:00:00 GMT", Cookie("a", "", "/shop", False, 0)),
        (
            "a=b; expires=Fri, 01 Jan 2100 00:00:00 GMT",
            Cookie("a", "b", "/shop", False, 34_560_000),
        ),
        ("a=b; expires=soon; path=relative", Cookie("a", "b", "/shop")),
        ("a=b; Max-Age=5; Max-Age=soon", Cookie("a", "b", "/shop", False, 5)),
        ("a=; Expires=Sun Nov  6 08:49:37 1994", Cookie("a", "", "/shop", False, 0)),
        ("a=; Expires=Thursday, 01-Jan-70 00:00:00 GMT", Cookie("a", "", "/shop", False, 0)),
        ("a=b; Expires=1 Jan 2100 0:0:0 +1000", Cookie("a", "b", "/shop", False, 34_560_000)),
        ("a=b; Expires=31 Feb 2001 00:00:00 GMT", Cookie("a", "b", "/shop")),
    ],
)
def test_cookie_lines(line, expected):
    jar = Jar([])
    jar.receive(line, "/shop/cart")
    assert jar.changes == [expected]
    assert bool(jar.header("/shop/list")) == (expected.seconds != 0)
    assert bool(jar.header("/shopping")) == (expected.path == "/")
