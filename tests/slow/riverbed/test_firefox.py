import pytest

from hushkit.veil.audit.firefox import Firefox
from tests.riverbed.conftest import server  # noqa: F401
from tests.riverbed.page_checks import CHEATS, NAVIGATIONS, PageChecks
from tests.support.waiting import wait_until

# As without tracking protection, which would itself stop one of the controls.
LAX = {"network.http.referer.disallowCrossSiteRelaxingDefault": False}
TYPED = "require-trusted-types-for 'script'"
TAME = "createHTML: text => text.replaceAll('<', '(')"
WRITING = """<p id="p"></p><script>
    const had = String(trustedTypes.defaultPolicy); POLICY
    const attempt = write => { try { write(); return p.innerHTML } catch { return 'refused' } };
    const named = trustedTypes.createPolicy('named', {createHTML: text => text});
    document.title = [had, attempt(() => p.innerHTML = '<i>a</i>'), attempt(() => eval('1')),
        attempt(() => p.innerHTML = named.createHTML('<b>b</b>'))]</script>"""


class _Trusting(Firefox):
    def command(self, name, /, **parameters):
        if name == "NewSession":
            parameters["acceptInsecureCerts"] = True
        return super().command(name, **parameters)


class TestFirefox(PageChecks):
    # A frame cannot move its top at all, as one of the cheats shows.
    WAYS_OUT = tuple(way for way in NAVIGATIONS if way != "from a frame")

    @pytest.fixture(scope="class")
    @classmethod
    def browser(cls, web, tmp_path_factory):
        with _Trusting(tmp_path_factory.mktemp("firefox"), web.proxy, [], LAX) as browser:
            yield browser

    @pytest.mark.parametrize("way", CHEATS)
    def test_a_page_written_to_cheat_reaches_no_host(self, web, browser, way):
        self.cheat(web, browser, way)

    @pytest.mark.parametrize("start", ['<html lang="x>', "<!-->", "<?a"])
    def test_the_guard_cannot_be_hidden_in_markup(self, web, browser, start):
        body = f"""{start}"><script>location = 'URL'</script>-->"""
        self.show(browser, web.protected, body, address := web.away("https", "hidden"))
        assert self.asked(browser) == address

    @pytest.mark.parametrize("policy", ["", f"trustedTypes.createPolicy('default', {{{TAME}}});"])
    @pytest.mark.parametrize("place", ["header", "tag", "nowhere"])
    def test_an_apps_own_trusted_types_hold_as_without_the_proxy(self, web, browser, place, policy):
        tag = f'<meta http-equiv="Content-Security-Policy" content="{TYPED}">' * (place == "tag")
        headers = {"Content-Security-Policy": TYPED} if place == "header" else {}
        titles = []
        for site in (web.control, web.protected):
            self.show(browser, site, tag + WRITING.replace("POLICY", policy), **headers)
            titles.append(wait_until(lambda: browser.run("return document.title")))
        assert titles[1] == titles[0]
        assert ("<i>" in titles[0]) == (place == "nowhere")

    def test_own_pages_open_in_place_and_scripts_still_write_markup(self, web, browser):
        body = """<a id="a" href="/" target="_blank">a</a><iframe id="f"></iframe><p id="p"></p>
            <a id="b" href="javascript:p.innerHTML = eval('`<i>b</i>`')">b</a>
            <script>f.contentDocument.body.innerHTML = '<b>c</b>'</script>"""
        self.show(browser, web.protected, body)
        browser.click(browser.find("#b"))
        wait_until(lambda: browser.run("return document.querySelector('i')?.textContent") == "b")
        assert browser.run("return window[0].document.body.textContent") == "c"
        browser.click(browser.find("#a"))
        wait_until(lambda: browser.run("return document.body?.textContent") == "probe")
