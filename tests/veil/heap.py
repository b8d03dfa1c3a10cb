"""A page that holds a large secret, and the kernel's count of how much of it is touched."""

import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from hushkit import veil
from tests.veil.browsing import browser_for, visit, write_site

MEBIBYTES = 192
PAGE = f"""<!doctype html><script>
window.secret = {{ inner: {{ bytes: new Uint8Array({MEBIBYTES << 20}).fill(7) }} }};
secret.inner.outer = secret;
</script>"""


def _anonymous_kibibytes(process):
    with suppress(OSError):
        found = re.search(
            r"Anonymous: +(\d+)", Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        )
        return int(found[1]) if found else 0
    return 0


@contextmanager
def page_with_a_secret(browser, folder):
    """Yield a function that marks the secret, and the process that holds it."""
    site = veil.compile_site(write_site(folder / "site", {"index.html": PAGE}), name="a.example")
    with veil.preview(site) as url, browser_for(browser, folder, url) as page:
        visit(page, url, "a.example")
        family = psutil.Process(page.child.process.pid).children(recursive=True)
        renderer = max(family, key=_anonymous_kibibytes)
        yield lambda: page.run("window.veil.markAsSensitive(window.secret)"), renderer


def referenced_mebibytes(process, seconds):
    """Of the mappings that are large enough to hold the secret, how much is touched."""
    Path(f"/proc/{process.pid}/clear_refs").write_text("1")
    time.sleep(seconds)
    maps = Path(f"/proc/{process.pid}/smaps").read_text()
    pairs = re.findall(r"Referenced: +(\d+) kB\nAnonymous: +(\d+) kB", maps)
    return sum(int(used) for used, size in pairs if int(size) >= MEBIBYTES * 1024) / 1024
