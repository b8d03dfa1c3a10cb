"""Visits in a real browser: Chromium among the ordinary tests, and Firefox among the slow ones."""

import hashlib
import os

from flask import request
from selenium.webdriver.remote.file_detector import UselessFileDetector

from hushkit.veil.audit.browser import ENTER
from tests.support.waiting import wait_until
from tests.veil.browsing import until, visit
from tests.veil.dynamic.serving import DJANGO_LOGIN, act, press, text_of

_CALLS = """return (async () => {
  const xhr = new XMLHttpRequest();
  xhr.open("POST", "/probe");
  xhr.setRequestHeader("X-CSRF-Token", document.forms[0].token.value);
  await new Promise((done) => { xhr.onloadend = done; xhr.send(new URLSearchParams({a: "é"})); });
  const refused = await fetch("/probe", {method: "POST"});
  const seen = xhr.getResponseHeader("X-Seen");
  return [xhr.status, seen, xhr.responseText, refused.status, document.cookie];
})()"""


def with_probe(app):
    def probe():
        return request.form["a"], 201, {"X-Seen": "yes", "Set-Cookie": "theme=dark; Path=/"}

    app.add_url_rule("/probe", "probe", probe, methods=["POST"])
    return app


def attach(browser, field, path):
    if hasattr(browser, "driver"):
        browser.driver.file_detector = UselessFileDetector()
        browser.type(field, str(path))
        return
    # Firefox's driver reports any file as not found in the page's frame.
    script = """const chosen = new DataTransfer();
        chosen.items.add(new File([Uint8Array.fromHex(arguments[1])], arguments[2]));
        arguments[0].files = chosen.files"""
    browser.run(script, field, path.read_bytes().hex(), path.name)


def send_a_tip(browser, url, name, folder):
    document = folder / "minutes.bin"
    document.write_bytes(os.urandom(1_500_000))
    visitor = visit(browser, url, f"{name}/desk", password="long enough")
    assert browser.run("return document.URL") == f"https://{name}/"
    browser.type(browser.find("[name=code_name]"), "short")
    press(visitor, "#enter")
    assert "at least 8" in text_of(browser, ".notice")
    browser.type(browser.find("[name=code_name]"), "héron marsh")
    press(visitor, "#enter")
    assert text_of(browser, "#source") == "héron marsh"
    assert browser.run(_CALLS) == [201, "yes", "é", 403, "theme=dark"]

    browser.type(browser.find("[name=text]"), "The minutes were changed")
    until(browser, "saved.textContent == 'Draft saved: 4 words.'")
    attach(browser, browser.find("[name=document]"), document)
    press(visitor, "#send")
    assert hashlib.sha256(document.read_bytes()).hexdigest() in text_of(browser, "#tips")
    press(visitor, "#leave")
    act(visitor, lambda: browser.run("history.back()"))
    assert browser.run("return document.URL") == f"https://{name}/"
    assert visitor.blocked() == []


def administer(browser, url, name):
    visitor = visit(browser, url, f"{name}/admin")
    for field, value in DJANGO_LOGIN.items():
        browser.type(browser.find(f"[name={field}]"), value)
    press(visitor, "[type=submit]")
    assert "nightclerk" in text_of(browser, "#user-tools")
    assert "csrftoken" in browser.run("return document.cookie")
    assert "sessionid" not in browser.run("return document.cookie")
    press(visitor, ".model-group .addlink")
    browser.type(browser.find("#id_name"), "Night desk")
    browser.click(browser.find("#id_permissions_add_all, #id_permissions_add_all_link"))
    press(visitor, "[name=_save]")
    assert "added successfully" in text_of(browser, ".messagelist")
    act(visitor, lambda: browser.type(browser.find("#searchbar"), f"night{ENTER}"))
    press(visitor, "#result_list tbody a")
    assert browser.run("return id_permissions_to.length") > 10
    press(visitor, ".deletelink")
    press(visitor, "#content [type=submit]")
    assert "deleted successfully" in text_of(browser, ".messagelist")
    press(visitor, "#logout-form button")
    assert "Logged out" in text_of(browser, "h1")
    assert visitor.blocked() == []


def stub_shows(browser, place, colour):
    script = """const canvas = document.querySelector("#screen canvas");
        return canvas ? [...canvas.getContext("2d").getImageData(...arguments, 1, 1).data] : []"""

    def is_shown():
        found = browser.run(script, *place)
        return found and all(abs(a - b) < 24 for a, b in zip(found, colour, strict=False))

    wait_until(is_shown)
