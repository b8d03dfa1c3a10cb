"""Run an application as a user would, and ask its server as its page does."""

from contextlib import ExitStack, contextmanager

import requests

from tests.support.commands import hushkit_service

ANY_PORT = ("--listen", "127.0.0.1:0")


class Site:
    def __init__(self, url, ca=None):
        self.url = url
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.verify = str(ca) if ca else True
        self.reload()

    def reload(self):
        response = self.http.post(f"{self.url}/start")
        assert response.ok, response.text
        self.start = response.json()

    def post(self, request, **options):
        query = {"version": self.start["version"]}
        return self.http.post(f"{self.url}/search", params=query, json=request, **options)

    def search(self, **request):
        response = self.post(request)
        assert response.ok, response.text
        return response.json()


def traffic(reply):
    """All that a search showed to the providers."""
    return [{**exchange, "catalogue": 0} for exchange in reply["exchanges"]]


@contextmanager
def application(*arguments, ca=None):
    with hushkit_service("splinter", "app", *arguments, *ANY_PORT) as (_, url):
        site = Site(url, ca)
        with site.http:
            yield site


@contextmanager
def providers(folder, count=2, *flags):
    """Yield the children, and the flags that name them."""
    with ExitStack() as stack:
        command = ["splinter", "serve", *sorted(folder.glob("*.parquet")), *ANY_PORT, *flags]
        started = [stack.enter_context(hushkit_service(*command)) for _ in range(count)]
        yield [child for child, _ in started], [word for _, url in started for word in ("-p", url)]
