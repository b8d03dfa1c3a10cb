"""Search the memory of the visitor's browser, which this test has started, for the site's text."""

import mmap
import re
from contextlib import suppress

import numpy as np
import psutil
from selenium.webdriver import ActionChains, Keys

from hushkit.veil.audit.visitor import VeilVisitor
from tests.support.waiting import wait_until
from tests.veil.browsing import browser_for
from tests.veil.dynamic.journeys import stub_shows
from tests.veil.dynamic.playground import GREEN, LAMP, RED, Playground, place_of
from tests.veil.dynamic.serving import previewing, running

NAME = "hidden.example"
MARKERS = {
    "Quillwort ledger title",
    "Quillwort button label",
    "Quillwort first option",
    "Quillwort dialog question",
    "Quillwort script constant",
    "quillwort-private-address",
}
_PAGE = mmap.PAGESIZE


def _chunks(pid):
    """Each run of writable pages that are in memory or in swap. Most mappings are nearly empty."""
    with (
        open(f"/proc/{pid}/smaps") as smaps,
        open(f"/proc/{pid}/pagemap", "rb", 0) as pagemap,
        open(f"/proc/{pid}/mem", "rb", 0) as memory,
    ):
        pattern = r"^(\w+)-(\w+) rw.*?^Rss: +(\d+).*?^Swap: +(\d+)"
        for start, end, *sizes in re.findall(pattern, smaps.read(), re.M | re.S):
            if sizes == ["0", "0"]:
                continue
            first, last = (int(address, 16) // _PAGE for address in (start, end))
            pagemap.seek(8 * first)
            held = np.frombuffer(pagemap.read(8 * (last - first)), np.uint64) >> 62 > 0
            for low, high in np.flatnonzero(np.diff(held, prepend=0, append=0)).reshape(-1, 2):
                with suppress(OSError):
                    memory.seek((first + low) * _PAGE)
                    yield memory.read((high - low) * _PAGE)


def in_memory(browser, texts):
    spellings = {text.encode(code): text for text in texts for code in ("utf-8", "utf-16-le")}
    found = set()
    for process in psutil.Process(browser.child.process.pid).children(recursive=True):
        with suppress(FileNotFoundError, ProcessLookupError):
            for chunk in _chunks(process.pid):
                found |= {
                    text for raw, text in spellings.items() if text not in found and raw in chunk
                }
    return found


def click(browser, name):
    actions = ActionChains(browser.driver, duration=0)
    actions.w3c_actions.pointer_action.move_to_location(*place_of(name)).click()
    actions.perform()


def test_only_a_plain_visit_leaves_the_sites_text_in_memory(tmp_path):
    site = Playground()
    with running(site) as app:
        with browser_for("chromium", tmp_path / "plain", app) as browser:
            browser.open(app)
            click(browser, "click")
            site.expect("click")
            assert in_memory(browser, MARKERS) == MARKERS

        with (
            previewing(app, NAME, "remote") as (_, url),
            browser_for("chromium", tmp_path / "veil", url) as browser,
        ):
            assert VeilVisitor(browser, f"{url}/").submit(NAME) == "loaded"
            click(browser, "click")
            stub_shows(browser, LAMP, RED)
            click(browser, "choice")
            ActionChains(browser.driver).send_keys(Keys.DOWN, Keys.ENTER).perform()
            site.expect("choice", "second")
            click(browser, "prompt")
            stub_shows(browser, (1100, 600), (119, 119, 119))
            # The name was typed here, so finding it shows that this memory is being read.
            assert in_memory(browser, MARKERS | {NAME}) == {NAME}
            ActionChains(browser.driver).send_keys(Keys.ENTER).perform()
            wait_until(lambda: ["prompt", "x"] in site.notes)
            stub_shows(browser, (1100, 600), (255, 255, 255))
            click(browser, "link")
            stub_shows(browser, LAMP, GREEN)
            assert in_memory(browser, MARKERS) == set()
