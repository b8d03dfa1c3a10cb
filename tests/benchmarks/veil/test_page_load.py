"""Page loads through Veil against native ones, in one Chromium, on real sites."""

import statistics
import time
from contextlib import ExitStack

import pytest

from hushkit import veil
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from tests.benchmarks.veil.hosts import static_host
from tests.benchmarks.veil.pages import PAGES, SITES_DIFFER, prepared
from tests.veil.browsing import Server, browser_for

TARGETS = {0: 1.5, 40: 1.1}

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


def delayed(stack, url):
    """The URL by which a host is reached with each delay."""
    address = Address.parse(url.removeprefix("http://"))
    relays = {d: stack.enter_context(Relay(address, round_trip=d / 1000)) for d in TARGETS if d}
    return {0: url} | {delay: f"http://{relay.address}" for delay, relay in relays.items()}


def measure(scratch, repeats):
    """Yield a site, a delay, and milliseconds: natively, through Veil, and to open the shell."""
    with ExitStack() as stack:
        server = stack.enter_context(Server(scratch, *(f"{n}.example" for n in PAGES)).running())
        shells, origins = delayed(stack, server.url), {}
        for name in PAGES:
            folder, site = prepared(name, scratch)
            veil.publish(site, key=server.keys[site.name], server=server.url)
            origins[name] = delayed(stack, stack.enter_context(static_host(folder)))
        everywhere = [url for urls in (shells, *origins.values()) for url in urls.values()]
        browser = stack.enter_context(browser_for("chromium", scratch / "home", *everywhere))
        for name, path in PAGES.items():
            address = f"{name}.example{path}"
            load_natively(browser, origins[name][0], path)
            load_through_veil(browser, shells[0], address)
            for delay in TARGETS:
                rounds = [
                    (
                        load_natively(browser, origins[name][delay], path),
                        *load_through_veil(browser, shells[delay], address),
                    )
                    for _ in range(repeats)
                ]
                yield name, delay, *zip(*rounds, strict=True)


@pytest.mark.figure("veil-2-8")
def test_page_load(bench, tmp_path):
    figure = bench.figure(
        "veil-2-8",
        "Page load times",
        method="One headless Chromium on loopback, with no HTTP cache. Native is from the start of "
        "navigation to the end of `load`; Veil is from Go in an open shell to its `loaded` state.",
        differs=f"{SITES_DIFFER} Cryptography cannot be switched off, so the paper's middle series "
        "is not made. Each load is repeated 3 times (15 in full), not 100.",
    )
    times = figure.panel("site", "ms to load")
    slowdowns = figure.panel("site", "times the native load", kind="table")
    slowdowns.quote("Veil", "the paper's sites", "1.25 to 3.25", source="§2.7.2")
    ratios = {delay: [] for delay in TARGETS}
    openings = {delay: [] for delay in TARGETS}
    for name, delay, native, veiled, opening in measure(tmp_path, 15 if bench.full else 3):
        a, b = statistics.median(native), statistics.median(veiled)
        ratios[delay].append(b / a)
        openings[delay] += opening
        label = f"veil.load.{name}.{delay}ms"
        bench.record(label, b / a, "x native", native_ms=round(a), veil_ms=round(b))
        if delay == 0:
            times.add("native", name, native)
            times.add("Veil", name, veiled)
            slowdowns.add("Veil", name, [each / a for each in veiled])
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
