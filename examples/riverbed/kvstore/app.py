"""One node of a key-value store, on the standard library: PUT and GET /KEY at any node.

NODES lists every node's URL, and NODE is this one's place in that list. A key lives on the node
that its hash picks, so a policy must allow the nodes with ALLOW-TO-NETWORK.
"""

import hashlib
import os
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NODES = os.environ.get("NODES", "").split(",")
NODE = int(os.environ.get("NODE", "0"))
DATA = Path(os.environ.get("DATA", "data"))


class Node(BaseHTTPRequestHandler):
    def handle_key(self) -> None:
        value = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        digest = hashlib.sha256(self.path.encode()).hexdigest()
        owner = int(digest, 16) % len(NODES)
        status, body = self.here(DATA / digest, value) if owner == NODE else self.ask(owner, value)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = handle_key  # noqa: N815

    def here(self, file: Path, value: bytes) -> tuple[int, bytes]:
        if self.command == "PUT":
            file.write_bytes(value)
            return 201, b""
        return (200, file.read_bytes()) if file.exists() else (404, b"no such key\n")

    def ask(self, owner: int, value: bytes) -> tuple[int, bytes]:
        onward = urllib.request.Request(NODES[owner] + self.path, value, method=self.command)
        try:
            with urllib.request.urlopen(onward, timeout=60) as answer:
                return answer.status, answer.read()
        except urllib.error.HTTPError as answer:
            return answer.code, answer.read()
        except OSError:
            return 502, b"the node that holds this key cannot be reached\n"


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Node).serve_forever()
