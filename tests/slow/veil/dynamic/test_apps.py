"""The tip line and Django's admin: used in both browsers, and audited in each mode."""

import json

import pytest

from hushkit.veil.audit.visitor import VeilVisitor
from tests.support.commands import run_hushkit
from tests.veil.browsing import browser_for
from tests.veil.dynamic.journeys import administer, send_a_tip, stub_shows, with_probe
from tests.veil.dynamic.playground import LAMP, RED, Playground
from tests.veil.dynamic.serving import DJANGO_LOGIN, django_admin, previewing, running, tipline

NAME = "newsroom.example"
AUDITS = [("forward", "chromium"), ("gateway", "firefox"), ("remote", "chromium")]


@pytest.fixture(scope="module")
def django(tmp_path_factory):
    with django_admin(tmp_path_factory.mktemp("django")) as url:
        yield url


@pytest.mark.parametrize(("mode", "name"), [("forward", "chromium"), ("gateway", "firefox")])
def test_djangos_admin_works(django, mode, name, tmp_path):
    with previewing(django, NAME, mode) as (_, url), browser_for(name, tmp_path, url) as browser:
        administer(browser, url, NAME)


def test_the_tip_line_works_in_firefox(tmp_path):
    with (
        running(with_probe(tipline())) as app,
        previewing(app, NAME, "forward") as (_, url),
        browser_for("firefox", tmp_path / "home", url) as browser,
    ):
        send_a_tip(browser, url, NAME, tmp_path)


def test_the_stub_works_in_firefox(tmp_path):
    site = Playground()
    with (
        running(site) as app,
        previewing(app, NAME, "remote") as (_, url),
        browser_for("firefox", tmp_path, url) as browser,
    ):
        assert VeilVisitor(browser, f"{url}/").submit(NAME) == "loaded"
        browser.type(browser.find("#keyboard"), "\ue004 \ue004Ab")
        stub_shows(browser, LAMP, RED)
        site.expect("value", "Ab")


def audit(url, mode, browser, login, paths):
    flags = ["--name", NAME, "--mode", mode, "--browser", browser, "--pages", len(paths)]
    flags += [f"--login={field}={value}" for field, value in login.items()]
    report = json.loads(
        run_hushkit("veil", "audit", url, *flags, "--format=json", timeout=600).stdout
    )
    print(report["verdict"], report["pages"])
    assert report["passed"] and report["plain"]["traces"] and not report["veil"]["traces"]
    assert [page["path"] for page in report["pages"]] == paths
    assert report["veil"]["broken"] == report["blocked"] == []
    # A frame is a JPEG, which blurs the edges of letters.
    most = 0.03 if mode == "remote" else 0.01
    assert all(page["pixel_difference"] < most for page in report["pages"])


@pytest.mark.parametrize(("mode", "browser"), AUDITS)
def test_the_tip_line_leaves_no_trace(mode, browser):
    with running(tipline()) as url:
        audit(url, mode, browser, {"code_name": "heronmarsh42"}, ["/desk", "/advice"])


@pytest.mark.parametrize(("mode", "browser"), AUDITS)
def test_djangos_admin_leaves_no_trace(mode, browser, tmp_path):
    with django_admin(tmp_path) as url:
        audit(
            f"{url}/admin/auth/user/", mode, browser, DJANGO_LOGIN, ["/admin/auth/user/", "/admin/"]
        )
