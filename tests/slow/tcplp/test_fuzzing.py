"""The C parsers under libFuzzer, ASan and UBSan. TCPLP_FUZZ_SECONDS makes the run longer."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.manual import ROOT

LIBRARY = ROOT / "native/tcp"


@pytest.mark.parametrize(("target", "least_edges"), [("tcp", 800), ("lowpan", 150)])
def test_the_fuzzer_finds_nothing(target, least_edges, tmp_path):
    sources = [Path(__file__).with_name(f"fuzz_{target}.c"), *LIBRARY.glob("*.c")]
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["clang", *flags, "-I", LIBRARY, *sources, "-o", tmp_path / "fuzz"], check=True)
    seconds = os.environ.get("TCPLP_FUZZ_SECONDS", "60")
    options = [f"-max_total_time={seconds}", "-max_len=1500", "-len_control=0", "-timeout=20"]
    # A direct child inherits this process's peak memory, which libFuzzer would take for its own.
    command = ["timeout", str(int(seconds) + 120), "./fuzz", *options]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-5000:]
    runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", ended.stderr)[0]
    print(f"{target}: {runs} inputs, {edges} edges")
    assert int(edges) >= least_edges
