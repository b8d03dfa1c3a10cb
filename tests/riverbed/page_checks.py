"""What a protected page must not get past in any browser. A test class gives `browser`."""

import asyncio
import ssl
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import uvloop

from hushkit import Error, PeerError
from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.common.net.identity import Identity
from hushkit.common.net.sockets import SocketStream, accepting
from hushkit.riverbed.client import proxy as proxying
from hushkit.riverbed.client.agent import Agent
from hushkit.riverbed.client.policies import PolicyFolder
from tests.riverbed.harness import bare
from tests.support.waiting import wait_until

SITE = "site.localhost"
NAVIGATIONS = {
    "location": "<script>location = 'URL'</script>",
    "refresh": '<meta http-equiv="refresh" content="0; url=URL">',
    "unnamed": "<meta name=referrer content=no-referrer><script>location.replace('URL')</script>",
    "a link": '<a id="a" href="URL" rel="noreferrer">a</a><script>a.click()</script>',
    "from a frame": """<iframe srcdoc="<script>top.location = 'URL'</script>"></iframe>""",
}
IN_A_NEW_WINDOW = {
    "a link": '<a id="go" href="URL" target="_blank" rel="noreferrer">a</a>',
    "open": """<button id="go" onclick="window.open('URL', '_blank', 'noopener')">a</button>""",
    "a blank window": """<button id="go" onclick="window.open().location = 'URL'">a</button>""",
}
# Each runs at a click, and sets out to get round the guard.
ELSEWHERE = "`<script>top.location = 'URL'<\\/script>`"
FRAME = "const f = document.body.appendChild(document.createElement('iframe'));"
CHEATS = {
    "a fresh frame's open": f"{FRAME} frames[0].open('URL')",
    "a fresh frame's script": f"{FRAME} f.srcdoc = {ELSEWHERE}",
    "another origin's frame": f"{FRAME} f.sandbox = 'allow-scripts allow-top-navigation';"
    f"f.srcdoc = {ELSEWHERE}",
    "replaced built-ins": "Event.prototype.preventDefault = self['U' + 'RL'].parse = () => null;"
    "RegExp.prototype.exec = () => [1]; location = 'URL'",
    "an earlier listener": "navigation.addEventListener('navigate',"
    "e => e.stopImmediatePropagation(), true); location = 'URL'",
    "a blob": f"const blob = new Blob([{ELSEWHERE}], {{type: 'text/html'}});"
    "location = self['U' + 'RL']['createObjectU' + 'RL'](blob)",
    "a javascript: address": f"location = `javascript:${{JSON.stringify({ELSEWHERE})}} //`",
    "a rewritten document": f"document.open(); document.write({ELSEWHERE}); document.close()",
}
RULES = '{"prefetch": [{"source": "list", "urls": ["URL"]}]}'
SPECULATIONS = [
    f'<script type="speculationrules">{RULES}</script>',
    "<script>const s = document.createElement('script'); s.type = 'speculation' + 'rules';"
    f"s.textContent = '{RULES}'; document.head.append(s)</script>",
    '<link rel="prefetch" href="URL">',
]


def _elsewhere(stack, heard, context=None):
    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path} {self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<title>arrived</title>")

        def log_message(self, *_):
            pass

    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Recorder))
    server.handle_error = lambda *_: None
    if context:
        server.socket = context.wrap_socket(server.socket, True, False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return server.server_port


class PageChecks:
    WAYS_OUT = tuple(NAVIGATIONS)

    def pytest_generate_tests(self, metafunc):
        if "way_out" in metafunc.fixturenames:
            metafunc.parametrize("way_out", self.WAYS_OUT)

    @pytest.fixture(scope="class")
    @classmethod
    def web(cls, tmp_path_factory, server):
        """A proxy in this process, for which only made-up hosts exist, all on loopback."""
        folder, heard, dialled = tmp_path_factory.mktemp("web"), [], []
        (folder / SITE).write_text(f"USER-ID: a\nEXEMPT-CDN: cdn.test\n{server.trust}")
        Identity.self_signed("test").save(folder / ".crt", folder / ".key")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / ".crt", folder / ".key")
        listener, done = open_listener(Address("127.0.0.1", 0), encrypted=False), threading.Event()

        async def directly(address):
            if not address.host.endswith((".test", ".localhost")):
                raise PeerError("there is no such host in this test")
            dialled.append(address.host)
            return await SocketStream.connect("127.0.0.1", address.port)

        async def serve():
            proxy = proxying.Proxy(PolicyFolder(folder), Agent(folder / ".state"), None)
            async with accepting(listener, proxy.attend):
                await asyncio.to_thread(done.wait)

        with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
            patch.setattr(proxying, "_directly", directly)
            ports = {"http": _elsewhere(stack, heard), "https": _elsewhere(stack, heard, context)}
            address, thread = (
                bound_address(listener),
                threading.Thread(target=lambda: uvloop.run(serve())),
            )
            thread.start()
            stack.callback(thread.join)
            stack.callback(done.set)
            yield SimpleNamespace(
                proxy=address,
                authority=folder / ".state/ca.pem",
                protected=f"https://{SITE}:{server.port}",
                control=f"http://control.localhost:{stack.enter_context(bare())}",
                away=lambda scheme, word, host="away.test": (
                    f"{scheme}://{host}:{ports[scheme]}/{word}"
                ),
                got=lambda word: any(word in each for each in heard),
                dialled=dialled,
            )

    @staticmethod
    def show(browser, site, body, address="", **headers):
        query = urlencode({"body": f"<!doctype html>{body.replace('URL', address)}", **headers})
        with suppress(Error):  # the page may leave before it has loaded
            browser.open(f"{site}/?{query}")

    @staticmethod
    def asked(browser):
        def address():
            with suppress(Error):
                return browser.run("return document.querySelector('#address')?.textContent")

        return wait_until(address)

    @pytest.mark.parametrize("scheme", ["http", "https"])
    def test_a_navigation_is_held_until_she_agrees(self, web, browser, scheme, way_out):
        word, body = f"{scheme}-{list(NAVIGATIONS).index(way_out)}", NAVIGATIONS[way_out]
        self.show(browser, web.control, body, web.away("https", f"control-{word}"))
        wait_until(lambda: web.got(f"/control-{word}"))
        self.show(browser, web.protected, body, web.away(scheme, f"secret-{word}"))
        assert self.asked(browser) == web.away(scheme, f"secret-{word}")
        assert not web.got(f"/secret-{word}")
        browser.click(browser.find("#agree"))
        wait_until(lambda: web.got(f"/secret-{word}"))
        assert not web.got(SITE) and not web.got("riverbed")

    def test_so_is_a_redirect_and_one_under_the_apps_own_policy(self, web, browser):
        address = web.away("https", "redirected")
        self.show(browser, web.protected, "", status=302, Location=address)
        assert self.asked(browser) == address
        strict = {"Content-Security-Policy": "default-src 'none'"}
        self.show(browser, web.protected, NAVIGATIONS["refresh"], f"{address}-too", **strict)
        assert self.asked(browser) == f"{address}-too"
        assert not web.got("redirected")

    def test_nothing_is_fetched_ahead_and_a_picture_runs_no_script(self, web, browser):
        picture = '<svg xmlns="http://www.w3.org/2000/svg"><script>location = "URL"</script></svg>'
        for site, word in ((web.protected, "early"), (web.control, "unheld")):
            address = web.away("https", word, f"{word}.test")
            hint = f'<link rel="preconnect" href="{address}">'
            self.show(browser, site, "".join([hint, *SPECULATIONS]), address)
            time.sleep(1)
            query = {"body": picture.replace("URL", address), "Content-Type": "image/svg+xml"}
            with suppress(Error):
                browser.open(f"{site}/?{urlencode(query)}")
        wait_until(lambda: web.got("/unheld"))
        assert "early.test" not in web.dialled

    def test_a_cdn_and_a_sibling_learn_nothing(self, web, browser):
        body = """<meta name="referrer" content="unsafe-url"><img src="URL">
            <script>document.cookie = `id=WORD; Domain=${location.hostname}`</script>"""
        for site, word in ((web.protected, "private"), (web.control, "public")):
            self.show(
                browser,
                site,
                body.replace("WORD", word),
                web.away("https", f"pic-{word[1]}", "cdn.test"),
            )
            wait_until(lambda word=word: web.got(f"/pic-{word[1]}"))
            assert browser.run("return document.cookie") == f"id={word}"
            host = site.split("/")[2].partition(":")[0]
            browser.open(web.away("https", "sibling", f"shop.{host}"))
        assert web.got("Cookie: id=public") and web.got("id%3Dpublic")
        assert not web.got("private")

    def test_the_page_is_otherwise_as_it_was(self, web, browser):
        self.show(
            browser,
            web.protected,
            '<html lang="fr"><meta charset="utf-8"><p>é<a id="a" href="/">a</a>',
        )
        facts = "const d = document; return [d.compatMode, d.scripts.length, d.body.textContent, "
        facts += "d.documentElement.lang]"
        assert browser.run(facts) == ["CSS1Compat", 0, "éa", "fr"]
        browser.click(browser.find("#a"))
        wait_until(lambda: browser.run("return document.body?.textContent") == "probe")

    @pytest.mark.parametrize("way", IN_A_NEW_WINDOW)
    def test_so_is_one_in_a_new_window(self, web, browser, way):
        number = list(IN_A_NEW_WINDOW).index(way)
        for site, word in ((web.protected, "shut"), (web.control, "ajar")):
            self.show(browser, site, IN_A_NEW_WINDOW[way], web.away("https", f"{word}{number}"))
            browser.click(browser.find("#go"))
            time.sleep(0.5)
        wait_until(lambda: web.got(f"/ajar{number}"))
        assert not web.got(f"/shut{number}")

    def cheat(self, web, browser, way):
        number = list(CHEATS).index(way)
        body = f'<button id="go">a</button><script>go.onclick = () => {{ {CHEATS[way]} }}</script>'
        for site, word in ((web.protected, "cheated"), (web.control, "allowed")):
            self.show(browser, site, body, web.away("https", f"{word}{number}"))
            with suppress(Error):
                browser.click(browser.find("#go"))
            time.sleep(0.5)
        wait_until(lambda: web.got(f"/allowed{number}"))
        assert not web.got(f"/cheated{number}")
