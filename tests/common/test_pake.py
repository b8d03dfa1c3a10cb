from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from hushkit import PeerError
from hushkit.common.crypto import pake


@pytest.mark.parametrize("their_code", [b"ours", b"another"])
def test_only_the_same_code_gives_the_same_key(their_code):
    inboxes = SimpleQueue(), SimpleQueue()

    def side(number, code):
        def exchange(message):
            inboxes[1 - number].put(message)
            return inboxes[number].get()

        return pake.agree(code, b"label", first=not number, exchange=exchange)

    with ThreadPoolExecutor(2) as pool:
        ours, theirs = pool.map(side, (0, 1), (b"ours", their_code))
    assert (ours == theirs) == (their_code == b"ours")


@pytest.mark.parametrize(
    "exchange",
    [lambda _: b"", lambda _: b"B" + bytes(32), lambda own: own, lambda own: b"B" + own[1:]],
    ids=["nothing", "a point of small order", "the same side", "a reflection"],
)
def test_a_malformed_exchange_is_refused(exchange):
    with pytest.raises(PeerError, match="malformed"):
        pake.agree(b"code", b"label", first=True, exchange=exchange)
