"""The shell as a visitor meets it, with real keys and clicks: leaving, passwords and dialogs."""

import socket
import threading
from contextlib import suppress

import pytest
from flask import Flask

from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.veil.audit.browser import ENTER, BrowserError
from hushkit.veil.audit.visitor import VeilVisitor
from tests.support.waiting import wait_until
from tests.veil.browsing import (
    Server,
    choose,
    click_at,
    dialog,
    message,
    middle_of,
    press_keys,
    shell_says,
    until,
    visit,
    write_site,
)
from tests.veil.dynamic.serving import running

NAME, OTHER = "shell.example", "other.example"
ESCAPE, SHIFT = "\ue00c", "\ue008"
SITE = {
    "index.html": """<!doctype html><title>Home</title><body style="background: teal">
        <a id=out href="https://outside.invalid/">out</a> <a id=next href=next.html>next</a>
        <a id=ask href=next.html onclick="return confirm('Sure?')">ask</a>
        <button id=alert onclick="alert('Mind')">alert</button>
        <button id=prompt onclick="said = [confirm('First?'), prompt('Name?', 'x')]">ask</button>
        <button id=later onclick="setTimeout(() => said = confirm('Late?'))">later</button>
        <input id=file type=file> <input id=text> <input id=secret type=password>
        <iframe id=empty></iframe><iframe id=framed src=next.html></iframe>""",
    "next.html": "<!doctype html><title>Next</title><a id=last href=last.html>last</a>",
    "last.html": """<!doctype html><title>Last</title><body style="margin: 0">
        <div style="height: 3000px"></div><a href=index.html style="display: block">home</a>""",
    "files.html": """<!doctype html><a id=linked href="Plan für 2026.odt">a</a>
        <a id=saved href="Plan für 2026.odt" download>b</a> <a id=odd href="100%.odt">c</a>""",
    "Plan für 2026.odt": "plan",
    "100%.odt": "all",
    "asking.html": "<!doctype html><script>document.title = prompt('Who?')</script>",
}


@pytest.fixture(scope="module")
def elsewhere():
    """The site that the quick exit leads to. It answers only while `answers` is set."""
    app = Flask("elsewhere")
    app.answers, app.asked = threading.Event(), threading.Event()
    app.add_url_rule("/", "home", lambda: (app.asked.set(), app.answers.wait(60), "Weather")[2])
    with running(app) as app.url:
        yield app


@pytest.fixture(scope="module")
def server(tmp_path_factory, elsewhere):
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, NAME, OTHER).running("--exit-url", f"{elsewhere.url}/") as server:
        for name in (NAME, OTHER):
            server.publish(name, write_site(folder / "site", SITE))
        yield server


@pytest.fixture
def page(loopback_browser, server, elsewhere):
    elsewhere.answers.set()
    elsewhere.asked.clear()
    loopback_browser.enter(None)
    loopback_browser.open(f"{server.url}/healthz")
    loopback_browser.run("localStorage.clear(); indexedDB.deleteDatabase('veil')")
    return loopback_browser


def click(page, selector):
    click_at(page, *middle_of(page, selector))


def enter_state(visitor, steps):
    page = visitor.browser
    for step in steps:
        if step.startswith("#"):
            click(page, step)
        elif step == "dialog":
            dialog(visitor)
        elif step == "shell":
            page.enter(None)
        else:
            page.run(step)


STATES = {
    "a page": [],
    "the menu": ["shell", "#menu"],
    "back from the menu": ["shell", "#menu", "#resume"],
    "a warning": ["#out", "dialog"],
    "after a warning": ["#out", "dialog", "#dialog .main"],
    "an alert": ["#alert", "dialog"],
    "a question": ["#prompt", "dialog"],
    "a frame": ["#framed"],
    "an empty frame": ["#empty", "return new Promise((done) => setTimeout(done, 200))"],
    "a page that opened itself anew": ["document.open()"],
    "locked": ["shell", "#menu", "#lock"],
}


@pytest.mark.parametrize("state", STATES)
def test_the_quick_exit_works_in_every_state(page, server, elsewhere, state):
    page.open(server.url)
    first_place = middle_of(page, "#exit")
    for way in (ESCAPE, SHIFT, "button") if page.is_chromium else (ESCAPE,):
        visitor = visit(page, server.url, NAME)
        enter_state(visitor, STATES[state])
        with suppress(BrowserError):
            click_at(page, *first_place) if way == "button" else press_keys(page, way * 3)
        wait_until(lambda v=visitor: shell_says(v, "location.origin") == elsewhere.url, 20)


def test_fewer_presses_or_capitals_do_not_exit(page, server, elsewhere):
    visitor = visit(page, server.url, NAME)
    enter_state(visitor, STATES["a warning"])
    press_keys(page, ESCAPE * 2 + f"{SHIFT}a" * 3)
    assert shell_says(visitor, "document.body.dataset.state") == "loaded"
    assert not elsewhere.asked.is_set()


def test_nothing_shows_while_the_next_site_is_slow(page, server, elsewhere):
    visitor = visit(page, server.url, NAME)
    assert visitor.in_shell("return document.body.getClientRects().length") == 1
    elsewhere.answers.clear()
    # Drivers wait for a navigation, so the shell itself says what it shows meanwhile.
    visitor.in_shell("""document.querySelector("#exit").addEventListener("click", () =>
        localStorage.shown = document.body.getClientRects().length)""")
    threading.Timer(0.5, elsewhere.answers.set).start()
    click(page, "#exit")
    wait_until(lambda: shell_says(visitor, "location.origin") == elsewhere.url)
    page.open(f"{server.url}/healthz")
    assert page.run("return localStorage.shown") == "0"


def answer(visitor, label, expected):
    assert expected in dialog(visitor)
    choose(visitor, label)


def test_a_page_gets_the_answers_to_its_questions(page, server):
    visitor = visit(page, server.url, NAME)
    click(page, "#prompt")
    answer(visitor, "Cancel", "First?")
    assert "Name?" in dialog(visitor)
    press_keys(page, "Ada" + ENTER)
    visitor.enter_page()
    until(page, "String(window.said) === 'false,Ada'")
    click(page, "#later")
    answer(visitor, "OK", "Late?")
    visitor.enter_page()
    until(page, "said === true")
    for label, title in (("Cancel", "Home"), ("OK", "Next")):
        click(page, "#ask")
        answer(visitor, label, "Sure?")
        wait_until(lambda title=title: title_of(visitor) == title)
    visitor.submit(f"{NAME}/asking.html")
    assert "Who?" in dialog(visitor)
    press_keys(page, "Bo" + ENTER)
    wait_until(lambda: title_of(visitor) == "Bo")


def title_of(visitor):
    with suppress(BrowserError):
        visitor.enter_page()
        return visitor.browser.run("return document.title")


def test_the_browser_is_kept_from_remembering_around_a_page(page, server):
    visitor = visit(page, server.url, NAME)
    menu = "arguments[0].dispatchEvent(new Event('contextmenu', {cancelable: true, bubbles: true}))"
    opens = [page.run(f"return {menu}", page.find(name)) for name in ("#next", "#text")]
    assert opens == [False, True]
    page.click(page.find("#text"))
    assert page.run("return [text.spellcheck, document.fullscreenEnabled]") == [False, False]
    click(page, "#file")
    assert "remember its folder" in dialog(visitor)


def test_a_first_password_is_typed_twice_and_is_no_address(page, server):
    visitor = VeilVisitor(page, server.url)
    page.open(server.url)
    assert page.run("return document.activeElement.id") == "address"
    page.type(page.find("#password"), NAME + ENTER)
    assert "seems to hold an address" in message(visitor)
    page.type(page.find("#address"), NAME + ENTER)
    assert "seems to hold an address" in message(visitor)
    page.type(page.find("#password"), " and more" + ENTER)
    press_keys(page, "another" + ENTER)
    assert "differ" in message(visitor) and page.run("return localStorage.length") == 0
    press_keys(page, f"{NAME} and more" + ENTER)
    until(page, "document.body.dataset.state === 'loaded' && localStorage.length === 1")


def saved_note(page, server):
    visitor = visit(page, server.url, NAME, "right")
    page.run("localStorage.note = 'kept'")
    wait_until(lambda: visitor.in_shell("return localStorage.length") == 2)
    return visitor


def note_shown(visitor):
    wait_until(
        lambda: shell_says(visitor, "door.hidden && document.body.dataset.state") == "loaded"
    )
    visitor.enter_page()
    return visitor.browser.run("return localStorage.note ?? null")


def test_a_double_tap_on_go_keeps_the_password_and_a_wrong_one_locks(page, server):
    visitor = saved_note(page, server)
    for pause in (60, 150):
        page.open(server.url)
        page.enter(None)
        page.run("password.value = 'right'; address.value = arguments[0]", f"{NAME}.")
        click_at(page, *middle_of(page, "#go"), again_after=pause)
        assert note_shown(visitor) == "kept"
    page.enter(None)
    click(page, "#menu")
    page.type(page.find("#password"), "wrong" + ENTER)
    wait_until(lambda: "leave it empty" in message(visitor))
    page.run("password.value = ''; go.click()")
    assert note_shown(visitor) is None


def test_erasing_reaches_a_tab_without_a_password(page, server):
    visitor = visit(page, server.url, NAME)
    visitor.in_shell("menu.onclick = () => (window.second = open(location.href))")
    click(page, "#menu")
    until(page, "window.second?.document.querySelector('#erase') && second.cage")
    assert page.run("return resume.hidden") is False
    page.run(
        "second.erase.click(); second.document.querySelector('#dialog-choices').lastChild.click()"
    )
    until(page, "document.body.dataset.state === 'locked' && resume.hidden")
    until(page, "second.message.textContent.startsWith('Erased') && !second.message.className")
    page.run("second.close()")


def test_one_site_cannot_fill_the_storage_of_others(page, server):
    large = "'\\u0001'.repeat(1e6)"
    visitor = visit(page, server.url, NAME, "right")
    page.run(f"localStorage.large = {large}")
    more = f"try {{ localStorage.more = {large} }} catch (error) {{ return error.name }}"
    assert page.run(more) == "QuotaExceededError"
    size = """return navigator.locks.request("veil.vault", async () =>
        (await indexedDB.databases()).length && JSON.stringify(localStorage).length)"""
    assert wait_until(lambda: visitor.in_shell(size)) < 1000
    visitor.go(OTHER)
    page.run("localStorage.note = 'kept'")
    wait_until(lambda: visitor.in_shell("return localStorage.length") == 2)
    visitor.go(NAME)
    assert page.run(f"return localStorage.large === {large}")
    visitor.go(OTHER)
    assert page.run("return localStorage.note") == "kept"


@pytest.mark.slow
def test_a_site_and_its_frames_share_one_quota(page, server):
    """Each frame of another origin has storage of its own, which must not multiply the room."""
    fill = """<!doctype html><script>localStorage.large = '\\u0001'.repeat(1e6)</script>"""
    frames = [f"<iframe {'sandbox=allow-scripts' * (n % 2)} src={n + 1}.html>" for n in range(6)]
    pages = {f"{n}.html": fill + frame for n, frame in enumerate([*frames, ""])}
    server.publish(OTHER, write_site(server.state.parent / "site", pages))
    visitor = VeilVisitor(page, server.url, "right")
    visitor.submit(f"{OTHER}/0.html")
    assert "used up its room" in dialog(visitor)
    sizes = visitor.in_shell("""return navigator.locks.request("veil.vault", () => new Promise(
        (resolve) => indexedDB.open("veil").onsuccess = ({target: {result}}) => {
          result.transaction("records").objectStore("records").getAll().onsuccess = ({target}) =>
            resolve(target.result.map(({length}) => length));
          result.close() }))""")
    assert len(sizes) == 4 and 32 << 20 < sum(sizes) <= 33 << 20
    visitor.go(NAME)
    page.run("localStorage.large = 'x'.repeat(1e5)")
    visitor.in_shell("return navigator.locks.request('veil.vault', () => {})")
    visitor.go(NAME)
    assert page.run("return localStorage.large.length") == 100_000


def test_back_keeps_what_was_typed_and_closes_a_dialog(page, server):
    visitor = visit(page, server.url, NAME)
    for field in ("#text", "#secret"):
        click(page, field)
        press_keys(page, "typed")
        visitor.enter_page()
    visitor.navigate(lambda: page.click(page.find("#next")))
    page.run("alert('Mind')")
    dialog(visitor)
    page.run("history.back()")
    wait_until(lambda: title_of(visitor) == "Home")
    until(page, "text.value === 'typed' && secret.value === ''")
    assert not visitor.in_shell("return dialog.open")


def test_a_new_entry_after_back_shortens_the_history(page, server):
    visitor = visit(page, server.url, NAME)

    def in_page(script):
        # WebKit's driver loses its frame whenever the shell's history changes.
        with suppress(BrowserError):
            visitor.enter_page()
            return page.run(script)

    def push(count):
        before = visitor.in_shell("return history.state")
        visitor.enter_page()
        seen = page.run(
            f"for (let n = 1; n <= {count}; n++) history.pushState(n, ''); return history.length"
        )
        wait_until(lambda: visitor.in_shell("return history.state") == before + count, 10)
        wait_until(lambda: visitor.in_shell("return history.length") == seen, 10)

    push(3)
    in_page("history.go(-2)")
    wait_until(lambda: in_page("return history.state") == 1)
    push(1)
    push(1)
    visitor.enter_page()
    visitor.navigate(lambda: page.click(page.find("#next")))
    visitor.navigate(lambda: visitor.in_shell("history.go(-2)"))
    push(1)
    push(55)


def test_a_file_is_offered_under_its_own_name(page, server):
    visitor = visit(page, server.url, f"{NAME}/files.html")
    plan = "Plan für 2026.odt"
    for link, name in {"#linked": plan, "#saved": plan, "#odd": "100%.odt"}.items():
        page.click(page.find(link))
        assert name in dialog(visitor)
        choose(visitor, "Close")
        visitor.enter_page()


def test_the_bar_makes_room_for_a_last_link(page, server):
    visitor = visit(page, server.url, f"{NAME}/last.html")
    is_clear = "return cage.getBoundingClientRect().bottom <= bar.getBoundingClientRect().top"
    assert not visitor.in_shell(is_clear)
    visitor.enter_page()
    page.run("scrollTo(0, 9999)")
    wait_until(lambda: visitor.in_shell(is_clear))


class Line(Relay):
    """A connection to the server that can be lost."""

    is_down = False

    def set_offline(self, offline):
        self.is_down = offline
        for end in list(self._sockets) * offline:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _join(self, client, number):
        client.close() if self.is_down else super()._join(client, number)


@pytest.fixture
def line(server):
    with Line(Address.parse(server.url.removeprefix("http://"))) as line:
        yield line


def test_a_lost_connection_leaves_nothing_broken(page, line):
    url, set_offline = f"http://{line.address}", line.set_offline
    visitor = visit(page, url, NAME)
    for link in ("#next", "#last"):
        visitor.navigate(lambda link=link: page.click(page.find(link)))
    number = visitor.in_shell("return history.state")
    set_offline(True)
    page.run("history.back()")
    answer(visitor, "Close", "cannot be reached")
    until(page, f"history.state === {number}")
    set_offline(False)
    page.run("history.back()")
    wait_until(lambda: title_of(visitor) == "Next")

    set_offline(True)
    visitor.in_shell("""lock.click(); return new Promise((resolve) => {
        cage.onload = () => resolve(); setTimeout(resolve, 3100) })""")
    set_offline(False)
    page.run("address.value = arguments[0]; go.click()", NAME)
    assert page.run("return document.querySelector('#status').textContent") in ("Loading…", "")
    wait_until(lambda: title_of(visitor) == "Home")
