"""The kernel's referenced bits show that marked memory is touched, and other memory is not."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from hushkit import veil
from tests.veil.browsing import BROWSERS, browser_for, visit, write_site

MIB = 1 << 20
SIZE = 192
PAGE = f"""<!doctype html><script>
window.secret = {{ inner: {{ bytes: new Uint8Array({SIZE * MIB}).fill(7) }} }};
secret.inner.outer = secret;
</script>"""


def kibibytes(process, field):
    with suppress(OSError):
        found = re.search(
            rf"{field}: +(\d+)", Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        )
        return int(found[1]) if found else 0
    return 0


def referenced_mebibytes(process):
    """Of the process's anonymous memory, how much it touches in a few walks' time."""
    Path(f"/proc/{process.pid}/clear_refs").write_text("1")
    time.sleep(7)
    maps = Path(f"/proc/{process.pid}/smaps").read_text()
    pairs = re.findall(r"Referenced: +(\d+) kB\nAnonymous: +(\d+) kB", maps)
    return sum(int(used) for used, size in pairs if int(size) >= SIZE * 1024) / 1024


@pytest.mark.parametrize("browser", BROWSERS)
def test_marked_memory_stays_warm_and_unmarked_does_not(browser, tmp_path):
    site = veil.compile_site(write_site(tmp_path / "site", {"index.html": PAGE}), name="a.example")
    with veil.preview(site) as url, browser_for(browser, tmp_path, url) as page:
        visit(page, url, "a.example")
        family = psutil.Process(page.child.process.pid).children(recursive=True)
        renderer = max(family, key=lambda process: kibibytes(process, "Anonymous"))
        unmarked = referenced_mebibytes(renderer)
        page.run("window.veil.markAsSensitive(window.secret)")
        marked = referenced_mebibytes(renderer)
    print(f"\n{browser}: of {SIZE} MiB, {unmarked:.0f} referenced unmarked, {marked:.0f} marked")
    assert unmarked < 0.15 * SIZE and marked > 0.95 * SIZE
