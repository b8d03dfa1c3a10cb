"""Fuzz each parser under libFuzzer, guided by the coverage of its Python."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from tests.fuzz.catalogue import NAMES

RESULTS = Path("fuzz-results")


def fuzz(name, seconds):
    """Run one target, keeping its corpus for the next time. Return whether it found nothing."""
    folder = RESULTS / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    log = folder / "log"
    flags = [
        f"-max_total_time={seconds}",
        f"-artifact_prefix={folder}/",
        "-timeout=20",
        "-rss_limit_mb=2048",
        "-print_final_stats=1",
    ]
    command = [sys.executable, "-m", "tests.fuzz.driver", name, folder / "corpus", *flags]
    with log.open("wb") as stream:
        status = subprocess.run(command, stdout=stream, stderr=stream).returncode
    text = log.read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", text) or ["0"]
    edges = re.findall(r" cov: (\d+)", text) or ["0"]
    verdict = f"FAILED, see {log}" if status else "nothing found"
    print(f"{name}: {int(runs[-1]):,} inputs, {edges[-1]} edges, {verdict}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help=f"of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    options = parser.parse_args()
    chosen = [name for name in NAMES if name.startswith(tuple(options.prefixes))]
    if not chosen:
        parser.error(f"no such target; there are {', '.join(NAMES)}")
    clean = [fuzz(name, options.seconds) for name in chosen]
    sys.exit(0 if all(clean) else 1)


main()
