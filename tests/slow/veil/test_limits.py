"""Input past a limit is refused, and large input within them is taken, under a cap on both
memory and processor time."""

import gzip
import os
import struct
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest

from tests.support.faults import capped
from tests.veil.browsing import write_site

COMPILE = """
import hushkit
try:
    print(len((site := hushkit.veil.compile_site(argument, name="a.example")).findings), "findings")
    print(*site.findings[-1:])
except hushkit.UsageError as error:
    print(error)
"""
MUTATE = """
from hushkit.veil.mutation.variants import make_variants
import mimetypes, pathlib
content = pathlib.Path(argument).read_bytes()
kind = mimetypes.guess_type(argument)[0] or "image/webp"
print(len(make_variants(content, kind, 1)[0]) - len(content))
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10)
"""
MANY = 200_000


def run_capped(script, argument):
    start = "import sys\nfrom hushkit import veil\nargument = sys.argv[1]"
    command = [sys.executable, "-c", start + script, argument]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(command, preexec_fn=capped(), env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-1000:]
    return result.stdout


DEEP = {
    "blocks.html": "<div>" * MANY,
    "lists.html": "<ul><li>" * MANY,
    "map.html": "<script type=importmap>" + "[" * MANY,
    "blocks.css": "a{b:url(c);" * MANY,
    "brackets.js": "(location," * MANY + "1" + ")" * MANY,
    "members.js": "a" + ".location" * 4000,
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_nesting_is_refused(tmp_path, name):
    folder = write_site(tmp_path, {"index.html": "<p>", name: DEEP[name]})
    assert f"{name} is nested too deeply" in run_capped(COMPILE, folder)


def test_a_very_long_page_is_compiled_with_its_lines(tmp_path):
    row = '<tr><td><font><a href="https://other.example/{0}">{0}</a><img src="lost/{0}.png"></td>\n'
    page = "<!doctype html><table>" + "".join(map(row.format, range(20_000)))
    printed = run_capped(COMPILE, write_site(tmp_path, {"index.html": page}))
    assert "40000 findings" in printed and "index.html:20000: outside-link" in printed


def test_a_crawled_decompression_bomb_is_refused():
    bomb = gzip.compress(bytes(64 << 20)) * 64

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(bomb)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert "larger than 128 MiB" in run_capped(
            COMPILE, f"http://127.0.0.1:{server.server_port}/"
        )


def png(side, rows):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    # Marked as animated, so that its rows are deflated anew and not decoded.
    body = chunk(b"acTL", bytes(8)) + chunk(b"IDAT", zlib.compress(bytes(rows), 1))
    return b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b"")


def gif(side, frames):
    frame = b"," + struct.pack("<4HB", 0, 0, 1, 1, 0) + b"\2\2\x44\1\0"
    return (
        b"GIF89a" + struct.pack("<HH3B", side, side, 0x80, 0, 0) + bytes(6) + frame * frames + b";"
    )


def flat(extension, *settings):
    return cv2.imencode(extension, np.zeros((8000, 8000), np.uint8), settings)[1].tobytes()


BOMBS = {
    "large.png": lambda: flat(".png"),
    "large.jpg": lambda: flat(".jpg"),
    "large.webp": lambda: flat(".webp", cv2.IMWRITE_WEBP_QUALITY, 101),
    "overlong.png": lambda: png(8, 300 << 20),
    "frames.gif": lambda: gif(2000, 500),
    "comments.css": lambda: b"/* " * MANY,
    "comments.svg": lambda: b"<!-- <a '" * MANY + b">",
}


@pytest.mark.parametrize("name", BOMBS)
def test_the_mutator_passes_a_bomb_on_without_opening_it(tmp_path, name):
    (tmp_path / name).write_bytes(BOMBS[name]())
    growth, peak_mebibytes = map(int, run_capped(MUTATE, tmp_path / name).split())
    assert growth < 32 and peak_mebibytes < 200
