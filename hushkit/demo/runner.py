"""Run the demos one after another, and report those that failed."""

import tempfile
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from hushkit.common.console.messages import report_error
from hushkit.common.crypto import kernel
from hushkit.common.errors import Error


def run_demos(systems: Sequence[str]) -> None:
    print(f"Kernel in use: {kernel.in_use()}", flush=True)
    failed = []
    for system in systems:
        started = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(prefix="hushkit-demo-") as scratch:
                import_module(f"hushkit.demo.{system}_demo").run(Path(scratch))
        except Error as error:
            report_error(error)
            failed.append(system)
        else:
            print(f"  Done in {time.monotonic() - started:.1f} s.", flush=True)
    if failed:
        raise Error(
            f"the demo failed for {', '.join(failed)}",
            hint="`hushkit doctor` says what this machine lacks.",
        )
