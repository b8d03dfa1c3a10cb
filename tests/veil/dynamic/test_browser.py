"""Dynamic sites as a visitor uses them, in Chromium."""

import time

import psutil
import pytest
from flask import Flask, request
from selenium.webdriver import ActionChains, Keys

from hushkit.veil.audit.visitor import VeilVisitor
from tests.support.waiting import wait_until
from tests.veil.browsing import (
    Server,
    browser_for,
    choose,
    click_at,
    devtools,
    dialog,
    middle_of,
    until,
    visit,
    write_site,
)
from tests.veil.dynamic.journeys import send_a_tip, stub_shows, with_probe
from tests.veil.dynamic.playground import BLACK, GREEN, LAMP, RED, Playground, place_of
from tests.veil.dynamic.serving import act, free_origin, press, running, service, text_of, tipline

TIPS, HIDDEN = "tips.example", "hidden.example"
LINK = f"<!doctype html><a href=https://{TIPS}/return>to the tip line</a>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), TIPS, HIDDEN)
    server.origins = {name: free_origin() for name in (TIPS, HIDDEN)}
    with server.running(*(f"--allow-origin={n}={o}" for n, o in server.origins.items())):
        yield server


@pytest.fixture(scope="module")
def browser(server, tmp_path_factory):
    with browser_for("chromium", tmp_path_factory.mktemp("home"), server.url) as browser:
        yield browser


@pytest.mark.slow
def test_the_tip_line_through_a_gateway_that_restarts(server, browser, tmp_path):
    with running(with_probe(tipline())) as app:
        with service("gateway", app, server, TIPS, server.origins[TIPS]):
            send_a_tip(browser, server.url, TIPS, tmp_path)
            visitor = visit(browser, server.url, TIPS)
        with service("gateway", app, server, TIPS, server.origins[TIPS]):
            press(visitor, "a[href='/advice']")
            assert text_of(browser, "h1") == "Staying safe as a source"


def test_a_dead_app_and_a_dead_gateway_are_told_apart(server, browser):
    def message():
        assert VeilVisitor(browser, f"{server.url}/").submit(TIPS) == "error"
        return text_of(browser, "#message")

    with service("gateway", free_origin(), server, TIPS, server.origins[TIPS]):
        assert message().startswith("The site did not answer")
    assert message().startswith("A gateway on the way")
    assert "sent" not in message(), "she has sent nothing"


def test_a_refresh_leads_on_and_runs_no_code(server, browser):
    app, seen = Flask("refreshing"), []
    code = "javascript:fetch(`/code-ran`)"
    later = "<script>setTimeout(() => fetch('/waited'), 1000)</script>"

    @app.route("/<name>")
    def answer(name):
        seen.append(name)
        return {
            "header": ("<!doctype html>Wait", {"Refresh": f"0; url={request.host_url}arrived"}),
            "code-in-header": (later, {"Refresh": f"0; url={code}"}),
            "code-in-tag": f'<meta http-equiv=refresh content="0; url={code}">{later}',
        }.get(name, "<!doctype html>Here")

    with running(app) as url, service("gateway", url, server, TIPS, server.origins[TIPS]):
        ends = {"header": "arrived", "code-in-header": "waited", "code-in-tag": "waited"}
        for name, end in ends.items():
            seen.clear()
            VeilVisitor(browser, f"{server.url}/").submit(f"{TIPS}/{name}")
            wait_until(lambda end=end: end in seen)
            assert seen == [name, end]


def test_a_sandboxed_frame_neither_reads_nor_posts_as_the_visitor(server, browser):
    app, seen = Flask("framing"), {}
    inner = """<form method=post action=/{0}-post></form><script>
        document.body.append(Object.assign(new Image(), {{ src: '/{0}-image' }}));
        setTimeout(() => document.forms[0].submit(), 200)</script>"""

    @app.route("/<name>", methods=["GET", "POST"])
    def answer(name):
        seen[name] = request.cookies.get("who")
        sandbox = "sandbox='allow-scripts allow-forms'" if name == "sandboxed" else ""
        page = f'<!doctype html><iframe {sandbox} srcdoc="{inner.format(name)}"></iframe>'
        return ("", 204) if "-" in name else (page, {"Set-Cookie": "who=ada; HttpOnly"})

    with running(app) as url, service("gateway", url, server, TIPS, server.origins[TIPS]):
        for name in ("sandboxed", "own"):
            VeilVisitor(browser, f"{server.url}/").submit(f"{TIPS}/{name}")
            wait_until(lambda name=name: f"{name}-image" in seen)
        wait_until(lambda: "own-post" in seen)
    assert (seen["own-post"], seen["own-image"]) == ("ada", "ada")
    assert seen["sandboxed-image"] is None and "sandboxed-post" not in seen


def test_what_a_visitor_sends_arrives_once_and_the_apps_own_guards_hold(server, browser):
    app, posts, cookies = Flask("forms"), [], []
    page = """<!doctype html><form method=post action=/send enctype=multipart/form-data>
        <input name=a value=1><button id=send>Send</button></form>
        <button id=ask onclick="fetch('/send', {method: 'POST'}).then(() =>
          document.title = confirm('Saved. Go on?'))">Ask</button>"""
    guarded = """<!doctype html><script nonce=n>ran = ["own"]</script>
        <script>ran.push("injected")</script><img src=/none onerror="ran.push('handler')">
        <script src="data:text/javascript,ran.push('data')"></script>
        <script nonce=n>document.body.insertAdjacentHTML("beforeend",
          "<img src=/none onerror='ran.push(`late`)'>")</script>"""

    @app.post("/send")
    def send():
        posts.append(request.form.get("a"))
        time.sleep(0.3)
        return page

    @app.get("/<name>")
    def answer(name):
        cookies.extend(request.cookies if name == "return" else [])
        headers = [("Set-Cookie", "lax=1"), ("Set-Cookie", "strict=1; SameSite=Strict")]
        if name == "guarded":
            headers.append(("Content-Security-Policy", "script-src 'nonce-n'"))
        return (guarded if "guarded" in name else page), 404 if name == "none" else 200, headers

    with running(app) as url, service("gateway", url, server, TIPS, server.origins[TIPS]):
        visitor = visit(browser, server.url, f"{TIPS}/form")
        place = middle_of(browser, "#send")
        act(visitor, lambda: click_at(browser, *place, again_after=100))
        assert posts == ["1"]
        press(visitor, "#send")
        assert posts == ["1", "1"], "a later click is meant"
        browser.click(browser.find("#ask"))
        assert "Go on?" in dialog(visitor)
        choose(visitor, "OK")
        visitor.enter_page()
        until(browser, "document.title === 'true'")
        assert len(posts) == 3

        server.publish(HIDDEN, write_site(server.state.parent / "links", {"index.html": LINK}))
        for route, expected in ((HIDDEN, ["lax"]), (f"{TIPS}/return", ["lax", "strict"])):
            cookies.clear()
            enter_address(visitor, route)
            if route == HIDDEN:
                browser.click(browser.find("a"))
                dialog(visitor)
                choose(visitor, "Try it in Veil")
            assert wait_until(lambda: cookies) == expected

        visitor.go(f"{TIPS}/unguarded")
        until(browser, "ran.length === 5")
        visitor.go(f"{TIPS}/guarded")
        assert browser.run("return ran") == ["own"]


def test_a_form_is_posted_however_its_action_is_spelled(server, browser):
    app, seen = Flask("actions"), []
    actions = ["?", "?#sent", "#sent", "?a=?"]
    form = "<form method=post action='{1}'><button id=b{0} name=n value={0}>Send</button></form>"

    @app.route("/", methods=["GET", "POST"])
    def answer():
        seen.append(request.form.get("n"))
        return "<!doctype html>" + "".join(form.format(*each) for each in enumerate(actions))

    with running(app) as url, service("gateway", url, server, TIPS, server.origins[TIPS]):
        visitor = visit(browser, server.url, TIPS)
        for number in range(len(actions)):
            press(visitor, f"#b{number}")
    assert seen == [None, "0", "1", "2", "3"]


def enter_address(visitor, address):
    """Through the menu, so that the session goes on."""
    browser = visitor.browser
    wait_until(lambda: visitor.in_shell("return document.body.dataset.state") == "loaded")
    loads = visitor.in_shell("return document.body.dataset.loads")
    browser.click(browser.find("#menu"))
    browser.run("address.value = arguments[0]; go.click()", address)
    wait_until(lambda: visitor.in_shell("return document.body.dataset.loads") != loads)
    if not visitor.in_shell("return document.querySelector('#screen')"):
        visitor.enter_page()


def test_the_stub_passes_on_every_kind_of_input(server, browser):
    site, driver = Playground(), browser.driver

    def mouse(*steps):
        actions = ActionChains(driver, duration=0)
        for step in steps:
            pointer = actions.w3c_actions.pointer_action
            getattr(pointer, step)() if isinstance(step, str) else pointer.move_to_location(*step)
        actions.perform()

    with (
        running(site) as app,
        service("remote", app, server, HIDDEN, server.origins[HIDDEN], "--warm", 1) as (child, _),
    ):
        assert VeilVisitor(browser, f"{server.url}/").submit(HIDDEN) == "loaded"
        mouse(place_of("click"), "click")
        stub_shows(browser, LAMP, RED)
        mouse(place_of("hover"))
        site.expect("hover")
        until(browser, "document.querySelector('#screen canvas').style.cursor == 'help'")
        mouse(place_of("slider", 5), "pointer_down", place_of("slider"), (260, 260), "pointer_up")
        site.expect("slider", "100")
        path = [place_of("dragged", 120), place_of("drop"), place_of("drop", 110)]
        mouse(place_of("dragged"), "pointer_down", *path, "pointer_up")
        site.expect("drop", "cargo")

        mouse(place_of("field"), "click")
        keys = ActionChains(driver).send_keys("Ab.c", Keys.BACKSPACE)
        keys.key_down(Keys.SHIFT).send_keys(Keys.RIGHT).key_up(Keys.SHIFT).perform()
        site.expect("key", "ArrowRight", True)
        devtools(browser, "Input.imeSetComposition", text="にほ", selectionStart=2, selectionEnd=2)
        site.expect("composing", "にほ")
        devtools(browser, "Input.insertText", text="日本")
        devtools(browser, "Input.insertText", text="🙂")
        site.expect("value", "Ab.日本🙂")
        browser.run("""addEventListener("copy", (event) => {
            event.clipboardData.setData("text/plain", " pasted"); event.preventDefault(); });
            document.execCommand("copy")""")
        copy = {"type": "rawKeyDown", "key": "F5", "commands": ["copy"]}
        devtools(browser, "Input.dispatchKeyEvent", **copy)
        ActionChains(driver).key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()
        site.expect("paste", " pasted")
        site.expect("value", "Ab.日本🙂 pasted")
        assert browser.run("return document.querySelector('#keyboard').value") == ""

        mouse(place_of("link"), "click")
        stub_shows(browser, LAMP, GREEN)
        browser.run("history.back()")
        site.expect("shown", "visited=yes", "visited=yes")
        browser.run("history.forward()")
        stub_shows(browser, LAMP, GREEN)

        found = psutil.Process(child.process.pid).children(recursive=True)
        next(p for p in found if p.name() == "chromium" and p.parent().name() == "sh").kill()
        until(browser, "document.querySelector('#screen p')?.textContent.includes('crashed')")
        browser.click(browser.find("#reconnect"))
        stub_shows(browser, LAMP, GREEN)
        site.notes.clear()
        browser.run("history.back()")
        site.expect("shown", "", None)
        stub_shows(browser, LAMP, BLACK)

        browser.resize(900, 800)
        site.expect("width", 900)
        x, y = place_of("hover")
        devtools(
            browser, "Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": x, "y": y}]
        )
        devtools(browser, "Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        site.expect("touch", 1)
        x, y = place_of("click")
        devtools(
            browser, "Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": x, "y": y}]
        )
        devtools(browser, "Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        stub_shows(browser, LAMP, RED)
        ActionChains(driver).scroll_by_amount(0, 120).perform()
        site.expect("scroll", 120)
        site.notes.clear()
        enter_address(VeilVisitor(browser, ""), f"{HIDDEN}/?typed")
        site.expect("shown", "visited=yes", "visited=yes")
        assert driver.title == "Veil" and driver.current_url == f"{server.url}/"
