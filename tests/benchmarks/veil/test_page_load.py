"""Page loads through Veil against native ones, in one Chromium, on real sites."""

import os
import statistics
import time
from contextlib import ExitStack

from hushkit import veil
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from tests.benchmarks.veil.hosts import static_host
from tests.veil.browsing import browser_for
from tests.veil.real_sites import installed

PAGES = {
    "python-docs": "/library/collections.html",
    "mkdocs-material": "/index.html",
    "reveal": "/index.html",
    "leaflet": "/index.html",
    "three": "/index.html",
    "todomvc": "/index.html",
}
TARGETS = {0: 1.5, 40: 1.1}
REPEATS = int(os.environ.get("VEIL_REPEATS", 3))

NATIVE_TIME = 'return performance.getEntriesByType("navigation")[0].loadEventEnd'
VEIL_TIME = """
return new Promise((resolve) => {
  document.querySelector("#address").value = arguments[0];
  const started = performance.now();
  new MutationObserver(() => {
    const { state } = document.body.dataset;
    if (state !== "loading") resolve(state === "loaded" ? performance.now() - started : null);
  }).observe(document.body, { attributeFilter: ["data-state"] });
  document.querySelector("#go").click();
})"""
SHELL_TIME = """
const ends = performance.getEntriesByType("resource").map((entry) => entry.responseEnd);
return Math.max(performance.getEntriesByType("navigation")[0].loadEventEnd, ...ends)"""


def load_natively(browser, origin, path):
    """From a page of the same origin, so that the process and one connection are there."""
    browser.open(f"{origin}/healthz")
    time.sleep(0.15)
    browser.open(origin + path)
    return browser.run(NATIVE_TIME)


def load_through_veil(browser, shell, address):
    browser.open(shell)
    opening = browser.run(SHELL_TIME)
    time.sleep(0.15)
    return browser.run(VEIL_TIME, address), opening


def test_page_load(bench, tmp_path):
    ratios = {delay: [] for delay in TARGETS}
    openings = {delay: [] for delay in TARGETS}
    for name, path in PAGES.items():
        site = veil.compile_site(installed(name), name="real.example")
        with ExitStack() as stack:
            hosts = [
                stack.enter_context(c) for c in (static_host(installed(name)), veil.preview(site))
            ]
            urls = {0: hosts}
            for delay in TARGETS.keys() - {0}:
                targets = [Address.parse(host.removeprefix("http://")) for host in hosts]
                relays = [stack.enter_context(Relay(t, round_trip=delay / 1000)) for t in targets]
                urls[delay] = [f"http://{relay.address}" for relay in relays]
            everywhere = [url for pair in urls.values() for url in pair]
            browser = stack.enter_context(browser_for("chromium", tmp_path / name, *everywhere))
            load_natively(browser, hosts[0], path)
            load_through_veil(browser, hosts[1], f"real.example{path}")
            for delay, (origin, shell) in urls.items():
                native, veiled = [], []
                for _ in range(REPEATS):
                    native.append(load_natively(browser, origin, path))
                    loading, opening = load_through_veil(browser, shell, f"real.example{path}")
                    veiled.append(loading)
                    openings[delay].append(opening)
                a, b = statistics.median(native), statistics.median(veiled)
                ratios[delay].append(b / a)
                label = f"veil.load.{name}.{delay}ms"
                bench.record(label, b / a, "x native", native_ms=round(a), veil_ms=round(b))
    for delay, target in TARGETS.items():
        bench.record(
            f"veil.load.median.{delay}ms",
            statistics.median(ratios[delay]),
            "x native",
            at_most=target,
            samples=ratios[delay],
            quoted="1.25 to 3.25",
            opening_the_shell_ms=round(statistics.median(openings[delay])),
        )
