"""Browsers and servers for Veil's tests."""

from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from hushkit import veil
from hushkit.veil.audit.run import launch
from hushkit.veil.audit.servers import dead_end
from hushkit.veil.audit.visitor import VeilVisitor
from tests.support.commands import hushkit_service
from tests.support.waiting import wait_until

BROWSERS = ["chromium", "firefox"]
FIXTURES = Path(__file__).parent / "fixtures"


@contextmanager
def browser_for(name, home, *urls):
    """A browser that reaches only `urls`. What it tries elsewhere is in its `strays`."""
    hosts = [urlsplit(url).netloc for url in urls]
    with dead_end() as (proxy, strays), launch(name, home, proxy, hosts) as browser:
        browser.strays = strays
        yield browser


def visit(browser, url, address, password=""):
    visitor = VeilVisitor(browser, f"{url}/", password)
    visitor.go(address)
    return visitor


def until(browser, condition):
    wait_until(lambda: browser.run(f"return Boolean({condition})"), timeout=40)


def write_site(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


class Server:
    """A real blinding server's folder, with one key for each of `names`."""

    def __init__(self, folder, *names):
        self.state = folder / "state"
        self.keys = {name: folder / f"{name}.key" for name in names}
        self.flags = ["--state", self.state, "--listen", "127.0.0.1:0"]
        for name, key in self.keys.items():
            self.flags += ["--publisher", f"{name}={veil.generate_key(key)}"]

    @contextmanager
    def running(self, *flags):
        with hushkit_service("veil", "serve", *self.flags, *flags) as (self.child, self.url):
            yield self

    def publish(self, name, source, **options):
        site = veil.compile_site(source, name=name, **options)
        return veil.publish(site, key=self.keys[name], server=self.url)
