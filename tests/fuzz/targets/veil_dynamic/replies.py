"""An app's raw answer. The visitor gets a failure or an intact reply, and no header of the hop."""

import gzip
import hashlib

from tests.fuzz.targets.veil_dynamic._forwarding import NAME, framed, rig

HIDDEN = {"set-cookie", "connection", "keep-alive", "transfer-encoding", "content-encoding"}


def seeds():
    page = b"<!doctype html><link rel=stylesheet href=a.css><img src='/b.png'><a href=c>d</a>"
    answers = [
        b"200 OK\r\nContent-Type: text/html; charset=utf-8\r\nSet-Cookie: a=b\r\n\r\n" + page,
        b"200 OK\r\nContent-Type: text/css\r\nContent-Encoding: gzip\r\n\r\n"
        + gzip.compress(b"@import 'a.css';", mtime=0),
        b"200 \xe9\r\nContent-Type: text/javascript\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"8\r\nlocation\r\n0\r\n\r\n",
        b"200 OK\r\nContent-Disposition: attachment; filename*=utf-8''%c3%a9.txt\r\n"
        b"Content-Type: text/plain; charset*=utf-8''latin-1\r\nContent-Length: 1\r\n\r\na",
        b"302 Found\r\nLocation: //elsewhere.invalid/a?b#c\r\nConnection: x-hop\r\n\r\n",
        b"404 No\r\nContent-Security-Policy: sandbox\r\nContent-Type: text/html\r\n\r\n",
    ]
    return [b"HTTP/1.0 " + answer for answer in answers]


def check(data):
    for kind in ("page", "fetch"):
        reply, rest = rig().ask(framed(kind=kind, urls=[f"https://{NAME}/a"]), data)
        if reply["failure"]:
            continue
        assert not HIDDEN & {name for name, _ in reply["head"]["headers"]}
        assert {part["id"] for part in reply["parts"]} == {r["id"] for r in reply["resources"]}
        for part in reply["parts"]:
            assert hashlib.sha256(rest[: part["size"]]).hexdigest() == part["hash"]
            rest = rest[part["size"] :]
        assert not any(rest)
