"""DOM hiding against Selenium's click and screenshot, and against a plain first load."""

import statistics
import time
from contextlib import ExitStack

from selenium.webdriver import ActionChains

from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.veil.audit.servers import plain_host
from hushkit.veil.audit.visitor import VeilVisitor
from tests.support.browser import chromium
from tests.veil.browsing import browser_for, write_site
from tests.veil.dynamic.serving import previewing
from tests.veil.real_sites import installed

NAME = "bench.example"
PAGE = "/library/functions.html"
CLICKS, LOADS = 21, 5
SECONDS_TO_REFILL = 3
SWITCH = (
    """<!doctype html><body style="margin:0">
<button style="width:200px;height:100px;border:0;background:#000"
  onclick="style.background = (this.on ^= 1) ? '#fff' : '#000'"></button>"""
    + "<p>Some words. " * 20
)

# From the press of the button until the stub has drawn a frame that shows its effect.
WATCH_CLICK = """
const screen = document.querySelector("#screen");
const shade = () => screen.firstChild.getContext("2d").getImageData(50, 50, 1, 1).data[0] > 128;
const before = shade();
window.measured = new Promise((resolve) => addEventListener("mousedown", ({ timeStamp }) => {
  const check = () => shade() !== before && resolve(performance.now() - timeStamp);
  new MutationObserver(check).observe(screen, { attributes: true });
}, { once: true }));
"""
# Both first loads end once the page has loaded and has been painted.
NATIVE_LOAD = """return new Promise((resolve) => new PerformanceObserver((list) => {
  const { loadEventEnd } = performance.getEntriesByType("navigation")[0];
  resolve(Math.max(list.getEntries()[0].startTime, loadEventEnd));
}).observe({ type: "paint", buffered: true }))"""
VEIL_LOAD = """
document.querySelector("#address").value = arguments[0];
const started = performance.now();
document.querySelector("#go").click();
return new Promise((resolve, reject) => new MutationObserver(() => {
  const { state } = document.body.dataset;
  if (state === "error") reject(new Error(document.querySelector("#message").textContent));
  if (state === "loaded") requestAnimationFrame(() => resolve(performance.now() - started));
}).observe(document.body, { attributes: true }));
"""


def test_click_to_frame(bench, tmp_path):
    folder = write_site(tmp_path / "site", {"index.html": SWITCH})
    with plain_host(folder) as address, chromium(size=(1280, 900)) as driver:
        driver.get(f"http://{address}/")
        button = driver.find_element("tag name", "button")
        selenium = bench.time(
            lambda: (button.click(), driver.get_screenshot_as_png()), repeats=CLICKS
        )
    with (
        previewing(folder, NAME, "remote") as (_, url),
        browser_for("chromium", tmp_path / "home", url) as browser,
    ):
        assert VeilVisitor(browser, f"{url}/").submit(NAME) == "loaded"
        time.sleep(SECONDS_TO_REFILL)
        seconds = []
        for _ in range(CLICKS):
            browser.run(WATCH_CLICK)
            actions = ActionChains(browser.driver, duration=0)
            actions.w3c_actions.pointer_action.move_to_location(50, 50).click()
            actions.perform()
            seconds.append(browser.run("return measured") / 1000)
            time.sleep(0.2)
    bench.record(
        "veil.remote.click_to_frame",
        statistics.median(seconds) / selenium.median,
        "of Selenium's",
        at_most=0.25,
        samples=[second / selenium.median for second in seconds],
        veil_ms=round(1000 * statistics.median(seconds)),
        selenium_ms=round(1000 * selenium.median),
    )


def test_first_load(bench, tmp_path):
    with ExitStack() as stack:
        origin = stack.enter_context(plain_host(installed("python-docs")))
        _, shell = stack.enter_context(previewing(f"http://{origin}", NAME, "remote"))
        targets = (origin, Address.parse(shell.removeprefix("http://")))
        far = [stack.enter_context(Relay(target, round_trip=0.04)).address for target in targets]
        routes = {"loopback": targets, "40ms": far}
        urls = [f"http://{address}" for pair in routes.values() for address in pair]
        browser = stack.enter_context(browser_for("chromium", tmp_path, *urls))
        for route, (plain, veiled) in routes.items():
            native, hidden = [], []
            for _ in range(LOADS):
                browser.open("about:blank")
                clearing = {"cmd": "Network.clearBrowserCache", "params": {}}
                browser.driver.execute("executeCdpCommand", clearing)
                time.sleep(SECONDS_TO_REFILL)
                browser.open(f"http://{plain}{PAGE}")
                native.append(browser.run(NATIVE_LOAD))
                browser.open(f"http://{veiled}/")
                time.sleep(1)
                hidden.append(browser.run(VEIL_LOAD, NAME + PAGE))
            usual = statistics.median(native)
            bench.record(
                f"veil.remote.first_load.{route}",
                statistics.median(hidden) / usual,
                "times native",
                at_most=1.5,
                samples=[sample / usual for sample in hidden],
                quoted="1.2 to 2.1",
                veil_ms=round(statistics.median(hidden)),
                native_ms=round(usual),
            )
