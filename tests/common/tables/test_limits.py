"""Input past a limit is refused within a cap on memory and processor time."""

import gzip
import json
import subprocess
import sys

import openpyxl
import pytest

from tests.support.faults import capped

CAPPED_LOAD = """
import sys, duckdb
from hushkit import UsageError
from hushkit.common.tables import load_table

try:
    load_table(duckdb.connect(config={"threads": 1}), "t", sys.argv[1])
except UsageError as error:
    print(error)
"""


def far_corner(path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "name", 1
    workbook.save(path)


def text(content):
    return lambda path: path.write_text(content())


def packed(line, times):
    return lambda path: path.write_bytes(gzip.compress(line) * times)


CASES = {
    "bomb.csv.gz": (packed(b"1\n" * 500_000, 300), "unpacks to more than"),
    "commas.csv.gz": (packed(b"," * 1_000_000 + b"\n", 100), "1000001 columns"),
    "long.csv": (text(lambda: "a,b\n1," + "x" * 3_000_000), "longer than the limit"),
    "deep.jsonl": (text(lambda: '{"a":' + "[" * 200_000 + "]" * 200_000 + "}"), "depth of 128"),
    "wide.jsonl": (text(lambda: json.dumps(dict.fromkeys(range(50_000)))), "50000 columns"),
    "keys.jsonl": (
        text(lambda: "".join(f'{{"{i}": 1}}\n' for i in range(50_000))),
        "50000 columns",
    ),
    "corner.xlsx": (far_corner, "limit exceeded"),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused_with_the_limit(name, tmp_path):
    write, expected = CASES[name]
    write(tmp_path / name)
    command = [sys.executable, "-c", CAPPED_LOAD, tmp_path / name]
    assert expected in subprocess.check_output(command, text=True, preexec_fn=capped(seconds=15))
