"""A visitor's call. Whatever it says, the app gets well-formed requests, and no forged header."""

import re

import h11

from tests.fuzz.targets.veil_dynamic._forwarding import NAME, framed, rig

ANSWER = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"
FORGED = re.compile(rb"x-forwarded-.*|forwarded|remote-user|transfer-encoding|upgrade|proxy")


def seeds():
    own = f"https://{NAME}"
    cookies = [{"name": "a", "value": "b", "path": "/"}]
    headers = [["x-token", "t"], ["X-Forwarded-For", "f"], ["accept", "*/*"], ["Host", "h"]]
    calls = [
        framed(kind="page", urls=[f"{own}/a b?c=é#d"], cookies=cookies, referrer=f"{own}/"),
        framed(b"a=1", kind="fetch", method="POST", urls=[f"{own}/"], headers=headers),
        framed(kind="parts", urls=[f"{own}/a.css", f"{own}:443/../b.js"], held=["00"]),
        framed(kind="exact", urls=[f"{own}/%0d%0a", "//[", f"{own}@{NAME}/"], follow=False),
    ]
    return [call[4:] for call in calls]


def check(data):
    # The length is put right, or nearly every mutant would fail at it.
    reply, _ = rig().ask((data.rfind(b"}") + 1).to_bytes(4) + data, ANSWER)
    for head in rig().heads:
        parser = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 22)
        parser.receive_data(head)
        request = parser.next_event()
        assert reply and request.target.startswith(b"/") and not parser.trailing_data[0]
        assert dict(request.headers)[b"host"] == rig().host.encode()
        # Some servers read any punctuation in a name as a hyphen.
        names = [re.sub(rb"[\W_]", b"-", name) for name, _ in request.headers]
        assert not any(map(FORGED.fullmatch, names))
