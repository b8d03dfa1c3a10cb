"""The shell, the cage and the page, in both real browsers."""

import json
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hushkit.veil.audit.browser import ENTER, BrowserError
from hushkit.veil.audit.visitor import VeilVisitor
from hushkit.veil.formats import blinding
from hushkit.veil.formats.root import object_hash
from hushkit.veil.publisher.static_host import plain_host
from tests.support.waiting import wait_until
from tests.veil.browsing import (
    BROWSERS,
    FIXTURES,
    Server,
    browser_for,
    choose,
    dialog,
    message,
    shell_cryptography,
    shell_says,
    until,
    visit,
    write_site,
)

FEATURES = FIXTURES / "features"
INDEX = "features.example/index.html"
ESCAPE, TAB = "\ue00c", "\ue004"
REPORT_STORAGE = """<!doctype html><script>
localStorage.framed = "by the frame";
let reach = "blocked";
try { reach = parent.document.title } catch {}
parent.postMessage({secret: localStorage.secret ?? null, reach}, "*")</script>"""


@pytest.fixture(scope="module")
def third_party(tmp_path_factory):
    folder = write_site(tmp_path_factory.mktemp("third"), {"frame.html": REPORT_STORAGE})
    with plain_host(folder) as address:
        yield address


@pytest.fixture(scope="module")
def server(tmp_path_factory, third_party):
    folder = tmp_path_factory.mktemp("server")
    other = {
        "index.html": "<!doctype html><title>Other</title><body>Other",
        "framing.html": f"""<!doctype html><script>localStorage.secret = "ours";
            onmessage = (m) => window.heard = {{...m.data, origin: m.origin}}</script>
            <iframe src="http://{third_party}/frame.html"></iframe>""",
        "tampered.html": "<!doctype html><script src=tampered.js></script>",
        "tampered.js": "window.honest = true",
        "cached.html": "<!doctype html><script src=a.js></script><script src=b.js></script>",
        "a.js": "window.a = 1",
        "b.js": "window.b = 2",
        "moved.html": '<!doctype html><meta http-equiv="refresh" content="0; url=index.html">',
    }
    with Server(folder, "features.example", "other.example").running() as server:
        server.publish("features.example", FEATURES, description="Plants <b>of</b> the marsh")
        server.publish(
            "other.example",
            write_site(folder / "other", other),
            include=[str(third_party)],
            cache=True,
            exit_links=["https://weather.invalid/"],
        )
        digest = object_hash(other["tampered.js"].encode())
        (server.state / "objects/other.example" / digest).write_text("window.honest = false")
        yield server


@pytest.fixture(scope="module")
def idle_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("idle"), "features.example").running("--idle-lock", 3) as s:
        s.publish("features.example", FEATURES)
        yield s


@pytest.fixture(scope="module")
def plain():
    with plain_host(FEATURES) as address:
        yield f"http://{address}"


@pytest.fixture(scope="module", params=BROWSERS)
def running_browser(request, tmp_path_factory, server, idle_server, plain):
    home = tmp_path_factory.mktemp("home")
    with browser_for(request.param, home, server.url, idle_server.url, plain) as browser:
        yield browser


@pytest.fixture
def page(running_browser, server):
    running_browser.enter(None)
    running_browser.open(f"{server.url}/healthz")
    running_browser.run("localStorage.clear()")
    return running_browser


def failures(page):
    outcomes = page.run("return window.runChecks()")
    assert len(outcomes) > 40
    return {name: outcome for name, outcome in outcomes.items() if outcome is not True}


def test_a_site_behaves_as_it_does_natively(page, server, plain):
    page.open(f"{plain}/index.html")
    assert failures(page) == {}
    visitor = visit(page, server.url, INDEX)
    assert failures(page) == {}
    blocked = {item["url"] for item in visitor.blocked()}
    assert blocked == {f"https://features.example/nothing.{end}" for end in ("json", "png")}


def test_hpke_gives_the_published_vector(page, server):
    """The CFRG's vector for RFC 9180: base mode, KEM 0x20, KDF 1, AEAD 2, first encryption."""
    vector = {
        "skEm": "179d4b53b6365c45b600c4163b61d95cbc2f4d9e36f1695558dce265ab8bab11",
        "pkEm": "6c93e09869df3402d7bf231bf540fadd35cd56be14f97178f0954db94b7fc256",
        "skRm": "497b4502664cfea5d5af0b39934dac72242a74f8480451e1aee7d6a53320333d",
        "pkRm": "430f4b9859665145a6b1ba274024487bd66f03a2dd577d7753c68d7d7d00c00c",
        "key": "f50b0609186798729ed0564b36ef2ef8044f1f9d05636874d1f46c819c7a669f",
        "nonce": "151d9929e2449747889bc923",
        "ct": "e5d84cd531cfb583096e7cfa9641bd3079cf3a91cda813c52deb5f512be99319"
        "80a41de125a925cdad859d5b7a",
    }
    info, plain = "Ode on a Grecian Urn", "Beauty is truth, truth beauty"
    script = """const [vector, info, plain] = arguments, { fromHex, toHex, utf8 } = shell;
        const secret = fromHex("302e020100300506032b656e04220420" + vector.skEm);
        const { subtle } = crypto;
        subtle.generateKey = async () => ({
          privateKey: await subtle.importKey("pkcs8", secret, "X25519", false, ["deriveBits"]),
          publicKey: await subtle.importKey("raw", fromHex(vector.pkEm), "X25519", true, []) });
        return shell.hpkeSeal(fromHex(vector.pkRm), utf8(info), utf8(plain)).then(toHex)"""
    page.open(f"{server.url}/healthz")
    page.enter(None)
    sealed = bytes.fromhex(page.run(shell_cryptography() + script, vector, info, plain))
    # Veil has no associated data here, so its tag is checked under the vector's key and nonce.
    known = {name: bytes.fromhex(value) for name, value in vector.items()}
    cipher = AESGCM(known["key"])
    assert cipher.encrypt(known["nonce"], plain.encode(), b"Count-0") == known["ct"]
    assert sealed == known["pkEm"] + cipher.encrypt(known["nonce"], plain.encode(), None)
    recipient = X25519PrivateKey.from_private_bytes(known["skRm"])
    assert blinding.SUITE.decrypt(sealed, recipient, info=info.encode()) == plain.encode()


def test_links_forms_and_history(page, server):
    visitor = visit(page, server.url, INDEX)
    page.click(page.find("#jump"))
    until(page, "scrollY > 2000 && getComputedStyle(bottom).color === 'rgb(7, 8, 9)'")
    page.run("onpopstate = (e) => window.popped = e.state; history.replaceState({n: 1}, '')")
    page.run("history.pushState({n: 2}, '', '/routed?x=1'); history.back()")
    until(page, "window.popped?.n === 1 && document.URL.endsWith('/index.html#bottom')")
    visitor.navigate(lambda: page.click(page.find("#next")))
    assert page.run("return document.title") == "The second quillwort page"
    visitor.navigate(lambda: visitor.in_shell("history.back()"))
    assert page.run("return [document.URL, history.state]") == [f"https://{INDEX}#bottom", {"n": 1}]
    visitor.navigate(lambda: visitor.in_shell("history.forward()"))
    visitor.navigate(lambda: page.click(page.find("#home")))
    visitor.navigate(lambda: page.type(page.find("#query"), "a b" + ENTER))
    assert page.run("return document.URL").endswith("/sub/next.html?q=a+b&more=")
    shown = visitor.in_shell("return [document.title, location.href, typeof history.state]")
    assert shown == ["Veil", f"{server.url}/", "number"]


@pytest.mark.parametrize(
    "script",
    [
        """setTimeout("location.href = 'sub/next.html'", 200)""",
        """setInterval("window.location = 'sub/next.html'", 1000)""",
    ],
)
def test_a_timers_string_navigates_through_the_shell(page, server, script):
    visitor = visit(page, server.url, INDEX)
    visitor.navigate(lambda: page.run(script))
    assert page.run("return document.title") == "The second quillwort page"


def test_a_link_in_a_frame_moves_only_the_frame(page, server):
    visitor = visit(page, server.url, INDEX)
    page.run("document.querySelector('iframe').onload = () => window.moved = true")
    page.enter(page.find("iframe"))
    page.run("setTimeout(() => document.querySelector('a').click(), 200)")
    visitor.enter_page()
    until(page, "window.moved")
    page.enter(page.find("iframe"))
    assert page.run("return document.title") == "The second quillwort page"


def test_links_that_leave_show_their_target_first(page, server):
    visitor = visit(page, server.url, INDEX)
    for link, words in {
        "#call": ["+12025550142", "call log"],
        "#outside": ["https://outside.invalid/quillwort", "history"],
        "#gone": ["has no page at /gone.html"],
        "#save": ["Downloads are off"],
    }.items():
        page.click(page.find(link))
        assert all(word in dialog(visitor) for word in [*words, "Quick exit"])
        page.click(page.find("dialog .main"))
        visitor.enter_page()
    assert not any(b"outside.invalid" in request for request in page.refused)


def test_the_page_reaches_nothing(page, server, third_party):
    visitor = visit(page, server.url, "other.example")
    attempts = """
    const fails = async (act) => { try { await act(); return false } catch { return true } };
    const [url] = arguments, bare = document.createElement("iframe");
    document.body.append(bare);
    document.body.insertAdjacentHTML("beforeend", `<link rel=preconnect href=${url}><img src=${url}>
      <p style="background: url(${url})"><video src=${url}></video><iframe src=${url}></iframe>`);
    return Promise.all([
      fails(() => top.localStorage.length), fails(() => top.document.title),
      fails(() => bare.contentWindow.RTCPeerConnection), fails(() => new RTCPeerConnection()),
      fails(() => fetch(url)), fails(() => import(url)),
      fails(() => new Promise((ok, no) =>
        Object.assign(new WebSocket(url.replace("http", "ws")), {onopen: ok, onerror: no}))),
    ])"""
    assert page.run(attempts, f"http://{third_party}/unlisted") == [True] * 7
    assert f"http://{third_party}/unlisted" in {item["url"] for item in visitor.blocked()}
    assert not any(str(third_party).encode() in request for request in page.refused)
    # The control: outside the cage, the same request does reach the proxy.
    page.open(f"{server.url}/healthz")
    page.run(
        "return fetch(arguments[0]).catch(() => null).then(() => 1)", f"http://{third_party}/c"
    )
    assert any(str(third_party).encode() in request for request in page.refused)


def test_storage_is_encrypted_and_kept_apart(page, server, third_party):
    visitor = visit(page, server.url, INDEX, "right")
    page.run("localStorage.secret = 'quillwort'; document.cookie = 'c=quillwort; max-age=9999'")
    wait_until(lambda: visitor.in_shell("return localStorage.length") == 2)
    stored = json.dumps(visitor.in_shell("return {...localStorage}"))
    assert "quillwort" not in stored and "features" not in stored
    visitor.go("other.example")
    assert page.run("return [localStorage.length, document.cookie]") == [0, ""]
    visitor.go("other.example/framing.html")
    until(page, "window.heard")
    heard = {"secret": None, "reach": "blocked", "origin": f"http://{third_party}"}
    assert page.run("return [window.heard, localStorage.framed ?? null]") == [heard, None]
    visitor.go(INDEX)
    assert page.run("return [veil.storage.secret, document.cookie]") == ["quillwort", "c=quillwort"]

    wrong = VeilVisitor(page, server.url, "wrong")
    assert wrong.submit(INDEX) == "error" and "password is wrong" in message(wrong)
    page.click(page.find("#erase"))
    choose(wrong, "Erase")
    wait_until(lambda: "Erased" in message(wrong))
    assert wrong.in_shell("return localStorage.length") == 0


def test_a_frames_own_sandbox_still_holds(page, server):
    visit(page, server.url, "other.example")
    script = """
    localStorage.secret = "ours";
    const heard = {};
    addEventListener("message", ({data, origin}) => (heard[data[0]] = [data[1], origin]));
    const loads = [null, "allow-scripts", "allow-same-origin"].map((sandbox) => {
      const frame = document.createElement("iframe");
      if (sandbox) frame.sandbox = sandbox;
      const report = `["${sandbox}", localStorage.secret]`;
      frame.srcdoc = `<script>parent.postMessage(${report}, "*")</script>`;
      document.body.append(frame);
      return new Promise((resolve) => (frame.onload = () => setTimeout(resolve, 500)));
    });
    return Promise.all(loads).then(() => heard)"""
    assert page.run(script) == {
        "null": ["ours", "https://other.example"],
        "allow-scripts": [None, "null"],
    }


def test_without_a_password_nothing_is_stored(page, server):
    visitor = visit(page, server.url, INDEX)
    page.run("localStorage.secret = 'quillwort'")
    visitor.navigate(lambda: page.click(page.find("#next")))
    assert page.run("return localStorage.secret") == "quillwort"
    assert visitor.in_shell("return localStorage.length + sessionStorage.length") == 0
    assert visitor.in_shell("return indexedDB.databases()") == []
    assert visitor.in_shell("return document.querySelector('[type=password]')") is None


def test_an_opted_in_site_is_served_from_the_cache(page, server):
    fetches = """return performance.getEntriesByType("resource").filter((e) => /v1.b./.test(e.name))
        .map((e) => [e.name, e.transferSize])"""
    visitor = visit(page, server.url, "other.example/cached.html", "right")
    first = dict(visitor.in_shell(fetches))
    visitor.go("other.example/cached.html")
    assert page.run("return window.a + window.b") == 3
    assert len(first) == 4 and all(first.values())
    assert dict(visitor.in_shell(fetches)) == dict.fromkeys(first, 0)


def test_mistakes_and_tampering_get_a_clear_message(page, server):
    visitor = VeilVisitor(page, server.url)
    for address, words in {
        "unknown.example": "No site called unknown.example",
        "www.other.example": "Try it without",
        "other.example/nothing": "has no page at /nothing",
        "/": "Type a site's address",
        "other.example/tampered.html": "tampered with",
    }.items():
        assert visitor.submit(address) == "error" and words in message(visitor)


def test_the_directory_lists_only_who_opted_in(page, server):
    page.open(server.url)
    page.click(page.find("#browse"))
    until(page, "document.querySelector('#directory button')")
    listed = page.run("return [...directory.children].map((item) => item.textContent)")
    assert listed == ["features.examplePlants <b>of</b> the marsh"]
    page.click(page.find("#directory button"))
    until(page, "document.body.dataset.state === 'loaded'")


def test_the_shell_works_by_keyboard_on_a_narrow_screen(page, server):
    page.open(server.url)
    narrow = "document.documentElement.style.width = '320px'; return document.body.scrollWidth"
    assert page.run(narrow) == 320
    page.type(page.find("#password"), TAB + "other.example" + ENTER)
    until(page, "document.body.dataset.state === 'loaded' && document.activeElement === cage")


def test_a_refresh_pragma_is_followed(page, server):
    visitor = VeilVisitor(page, server.url)
    visitor.submit("other.example/moved.html")
    until(page, "document.body.dataset.loads === '2'")
    visitor.enter_page()
    assert page.run("return document.title") == "Other"


@pytest.mark.parametrize("how", ["keys", "the site's own link"])
def test_the_quick_exit_survives_back(page, server, how):
    visitor = visit(page, server.url, "other.example")
    page.run("history.pushState(1, '', '/a'); document.body.innerHTML = '<input>'")
    if how == "keys":
        page.run("addEventListener('keydown', (e) => e.stopImmediatePropagation(), true)")
        field = page.find("input")
        with suppress(BrowserError):
            page.type(field, ESCAPE * 3)
    else:
        page.run(
            "setTimeout(() => __veil.value(location).replace('https://weather.invalid/'), 200)"
        )
    wait_until(lambda: shell_says(visitor, "location.href") == "about:blank")
    page.run("setTimeout(() => history.back())")
    wait_until(lambda: shell_says(visitor, "document.body.dataset.state") == "locked")
    assert "other" not in page.run("return document.body.innerText + address.value").split()


def test_an_idle_shell_locks(page, idle_server):
    visitor = VeilVisitor(page, idle_server.url)
    visitor.submit("features.example/sub/next.html")
    wait_until(lambda: "Locked" in message(visitor))
    assert page.run("return [cage.inert, document.body.dataset.state]") == [True, "locked"]


def test_marked_objects_are_scrubbed_at_unload(page, server):
    visitor = visit(page, server.url, "other.example")
    script = """
    const secret = {key: new Uint8Array([1, 2]), notes: new window.Map([["a", "b"]]),
                    get trap() { window.sprung = true }};
    const [inner, shallow] = [{key: secret.key, notes: secret.notes}, {kept: [1]}];
    secret.self = secret;
    const kept = shallow.kept;
    veil.markAsSensitive(secret);
    window.markAsSensitive(shallow, false);
    // A page's last act is to answer the shell, and this looks just before.
    const post = MessagePort.prototype.postMessage;
    MessagePort.prototype.postMessage = function (message) {
      const seen = [Object.keys(secret), [...inner.key], inner.notes.size, kept, !!window.sprung];
      if (!message.method) sessionStorage.seen = JSON.stringify(seen);
      post.call(this, message);
    };
    setTimeout(() => __veil.value(location).assign("?again"), 200)"""
    visitor.navigate(lambda: page.run(script))
    assert json.loads(page.run("return sessionStorage.seen")) == [[], [0, 0], 0, [1], False]


def test_feedback_from_debug_mode_mends_a_crawl(page, server, tmp_path):
    files = {
        "index.html": """<!doctype html><script>const r = new XMLHttpRequest();
            r.open("GET", ["data", "bin"].join("."), false); r.send()</script>""",
        "data.bin": "found",
    }
    with plain_host(write_site(tmp_path / "site", files)) as origin:
        url, feedback = f"http://{origin}/", tmp_path / "feedback.json"
        server.publish("features.example", url)
        visitor = visit(page, server.url, "features.example")
        assert page.run("return window.eval('r.status')") == 404
        feedback.write_text(json.dumps({"format": 1, "blocked": visitor.blocked()}))
        server.publish("features.example", url, feedback=feedback)
        visitor.go("features.example")
        assert page.run("return window.eval('r.responseText')") == "found"
    server.publish("features.example", FEATURES, description="Plants <b>of</b> the marsh")
