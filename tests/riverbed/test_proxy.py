import http.client
import os
import socket
from urllib.parse import urlencode

import psutil
import pytest
import websocket

from hushkit.common.errors import UsageError
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.riverbed import parse_policy
from hushkit.riverbed.client.confinement import RedirectError, confined
from hushkit.riverbed.client.policies import PolicyFolder, Protection
from tests.riverbed.harness import SECRET, Listener, bare, session
from tests.support.browser import chromium
from tests.support.waiting import wait_until

PROTECTION = Protection(
    "site.test", parse_policy("USER-ID: a\nCOVER-SUBDOMAINS: yes\nEXEMPT-CDN: cdn.site.test"), 0
)


def page(**parts):
    return f"/page?{urlencode(parts)}"


def test_https_goes_through_the_local_authority(server, proxy):
    user = proxy.user(server)
    born = user.call("identity")
    user.url = user.url.replace("http:", "https:")
    user.session.verify = str(proxy.policies / ".riverbed/ca.pem")
    assert user.call("identity") == born
    headers = user.request("GET", "/headers").json()
    assert headers["X-Forwarded-Proto"] == "https"
    assert not any("riverbed" in name.lower() or "proxy" in name.lower() for name in headers)


def test_bodies_stream_in_both_directions(server, proxy):
    user, piece = proxy.user(server), os.urandom(1 << 18)
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
    connection.putrequest("PUT", f"{user.url}/")
    connection.putheader("Transfer-Encoding", "chunked")
    connection.endheaders()
    response = connection.getresponse()
    memory = psutil.Process(proxy.child.process.pid).memory_info
    before = memory().rss
    for _ in range(400):
        connection.send(b"%x\r\n%s\r\n" % (len(piece), piece))
        assert response.read(len(piece)) == piece
    assert memory().rss - before < 30 << 20
    connection.send(b"0\r\n\r\n")
    assert response.read() == b""


def test_connections_are_kept_alive_and_the_wire_shows_nothing(server, proxy):
    with Relay(Address("127.0.0.1", server.port), record=True) as relay:
        user = proxy.user(server)
        url = f"http://{user.host}:{relay.address.port}"
        browser = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
        ports = set()
        for _ in range(30):
            browser.request("GET", url + page(body=SECRET))
            assert browser.getresponse().read() == SECRET.encode()
            ports.add(browser.sock.getsockname())
        assert len(ports) == 1
        assert len({segment.connection for segment in relay.segments}) <= 8
        assert wait_until(lambda: proxy.log.count(f"attested {user.host}")) == 1
        assert not any(SECRET.encode() in segment.data for segment in relay.segments)
        session().get(f"http://127.0.0.1:{relay.address.port}/{SECRET}")
        assert SECRET.encode() in relay.recorded(to_target=True)


def test_a_request_on_a_connection_that_the_app_drops_is_repeated(server, proxy):
    user = proxy.user(server)
    assert [user.request("GET", "/once").text for _ in range(5)] == ["once"] * 5


def test_websockets_pass(server, proxy):
    url = proxy.user(server).url.replace("http:", "ws:")
    through = {
        "http_proxy_host": "127.0.0.1",
        "http_proxy_port": proxy.port,
        "http_no_proxy": ["-"],
    }
    connection = websocket.create_connection(url, timeout=60, **through)
    for text in ("one", "two"):
        connection.send(text)
        assert connection.recv() == text
    connection.shutdown()


def test_a_host_with_no_policy_is_tunnelled_until_it_gets_one(proxy):
    with Listener() as listener, socket.create_connection(("127.0.0.1", proxy.port), 60) as browser:
        browser.sendall(
            f"CONNECT late.localhost:{listener.port} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
        )
        assert browser.recv(1024).startswith(b"HTTP/1.1 200")
        browser.sendall(b"\x16 any bytes")
        wait_until(lambda: listener.received == b"\x16 any bytes")
        (proxy.policies / "late.localhost").write_text("USER-ID: a")
        assert browser.recv(1024) == b""
    with bare() as port:
        plain = session(proxy.url).get(f"http://plain.localhost:{port}" + page(body="hello"))
        assert plain.text == "hello"
        assert "Content-Security-Policy" not in plain.headers


def test_a_broken_policy_blocks_its_host(server, proxy):
    user = proxy.user(server, "AGGREGATION: <b>perhaps")
    assert "line 2: expected True or False, and found '&lt;b&gt;perhaps'" in user.refusal()
    assert "Blocked" in session().get(proxy.url).text
    user.set_policy()
    assert user.call("recall") is None


def test_the_status_page(server, proxy):
    user = proxy.user(server)
    user.call("identity")
    text = session().get(proxy.url).text
    assert f"Attested {user.host}:{server.port}" in text
    assert "software TPM" in text
    assert session().get(proxy.url, headers={"Host": "rebound.example"}).status_code == 403


def test_a_redirect_elsewhere_is_refused(server, proxy):
    user = proxy.user(server)
    with Listener() as listener:
        away = page(status=302, Location=f"http://127.0.0.1:{listener.port}/{SECRET}")
        assert user.request("GET", away).status_code == 403
        assert listener.received == b""
    assert user.request("GET", page(status=302, Location=page(body="home"))).text == "home"


@pytest.mark.parametrize(
    "url",
    [
        *("http://evil.test/", "//evil.test", "/\\evil.test", "\\\\evil.test", "/\t/evil.test"),
        *("https:evil.test", "http://site.test@evil.test/", "http://evil.test\\@site.test/"),
        *("http://site.test.evil.test", "http://evilsite.test", "///evil.test", "mailto:a@b.test"),
        "https://cdn.site.test/",
    ],
)
def test_redirects_are_read_as_browsers_read_them(url):
    for header in ((b"location", url.encode()), (b"Refresh", f"0; URL='{url}'".encode())):
        with pytest.raises(RedirectError):
            confined([header], 302, PROTECTION)


@pytest.mark.parametrize("url", ["/a?b=//c", "next", "?x", "https://WWW.site.test:8443/", ""])
def test_redirects_at_home_pass(url):
    assert (b"Location", url.encode()) in confined([(b"Location", url.encode())], 302, PROTECTION)


def test_headers_that_call_other_hosts_are_dropped():
    headers = [
        (b"Content-Security-Policy", b"img-src 'none'; report-uri //evil.test/x"),
        (b"Report-To", b"evil.test"),
        (b"Link", b"<//evil.test>; rel=preconnect"),
        (b"Access-Control-Allow-Origin", b"https://evil.test"),
        (b"Referrer-Policy", b"unsafe-url"),
    ]
    kept = confined(headers, 200, PROTECTION)
    assert (b"Content-Security-Policy", b"img-src 'none';") in kept
    assert (b"Referrer-Policy", b"same-origin") in kept
    assert not any(b"evil" in value for _, value in kept)


def test_which_policy_covers_a_host(tmp_path):
    (tmp_path / "Site.test.policy").write_text(str(PROTECTION.policy))
    (tmp_path / "own.site.test").write_text("USER-ID: b")
    (tmp_path / "localhost.txt").write_text("USER-ID: c")
    (tmp_path / "broken.test").write_text("?")
    folder = PolicyFolder(tmp_path)
    for host, site in {
        "a.b.site.test": "site.test",
        "own.site.test": "own.site.test",
        "x.own.site.test": "site.test",
        "127.0.0.1": "localhost",
        "cdn.site.test": None,
        "othersite.test": None,
        "a.localhost": None,
    }.items():
        assert getattr(folder.lookup(host), "site", None) == site
    with pytest.raises(UsageError, match="line 1"):
        folder.lookup("www.broken.test")
    (tmp_path / "*.typo.test").touch()
    with pytest.raises(UsageError, match="not named for a host"):
        folder.lookup("www.typo.test")


def test_a_real_browser_is_confined_over_http_and_https(server, proxy):
    ok = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    # The browser's own calls home bypass the proxy, and so find no address. Later rules win.
    only_ours = "--proxy-bypass-list=*;<-loopback>"
    with (
        Listener(replies=lambda _: ok) as listener,
        bare() as port,
        chromium(
            f"--proxy-server={proxy.url}", only_ours, "--ignore-certificate-errors"
        ) as browser,
    ):
        user = proxy.user(server, "EXEMPT-CDN: cdn.localhost")
        away = f"http://elsewhere.localhost:{listener.port}"

        def visit(site, word):
            body = f"""<img src="{away}/img-{word}"><script src="{away}/script-{word}"></script>
                <iframe name="f"></iframe><form action="{away}/form-{word}" target="f"></form>
                <img src="http://cdn.localhost:{listener.port}/cdn"><script>
                fetch("{away}/fetch-{word}"); navigator.sendBeacon("{away}/beacon-{word}");
                document.forms[0].submit();
                const own = new WebSocket(location.origin.replace("http", "ws"));
                own.onopen = () => own.send("echo");
                own.onmessage = (event) => document.title = event.data;
                </script>"""
            browser.get(site + page(body=body))
            wait_until(lambda: browser.title == "echo")

        visit(user.url, SECRET)
        wait_until(lambda: listener.got("GET /cdn"))
        visit(user.url.replace("http:", "https:"), SECRET)
        assert not listener.got(SECRET)
        visit(f"http://control.localhost:{port}", "control")
        for way in ("img", "script", "form", "fetch", "beacon"):
            wait_until(lambda way=way: listener.got(f"/{way}-control"))
        assert not listener.got(SECRET)
        browser.get(proxy.user(server, trust="").url)
        assert browser.title == "Riverbed stopped this request"
