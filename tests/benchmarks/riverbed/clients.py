"""What Riverbed's benchmarks send their requests with."""

import http.client
import time

from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay

ROUND_TRIP = 0.014


def delayed(stack, port, round_trip=ROUND_TRIP):
    relay = Relay(Address("127.0.0.1", port), round_trip=round_trip)
    return stack.enter_context(relay).address.port


class Browser:
    """Keeps its connection for as long as the other side allows."""

    def __init__(self, port, base=""):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.base = base
        self.headers = {"Content-Type": "application/x-www-form-urlencoded"}

    def fetch(self, path, method="GET", body=None):
        """Return the milliseconds that it took."""
        started = time.perf_counter()
        self.connection.request(method, self.base + path, body, self.headers)
        response = self.connection.getresponse()
        content = response.read()
        seconds = time.perf_counter() - started
        assert response.status < 400, content
        if cookie := response.getheader("Set-Cookie"):
            self.headers["Cookie"] = cookie.partition(";")[0]
        return seconds * 1e3
