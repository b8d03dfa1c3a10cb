"""Run the demos one after another, and report those that failed."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from hushkit.common.console.messages import report_error
from hushkit.common.crypto import kernel
from hushkit.common.errors import Error


def run_demos(systems: Sequence[str]) -> None:
    demos = {system: partial(_run_here, system) for system in systems}
    run_each(demos, hint="`hushkit doctor` says what this machine lacks.")


def _run_here(system: str, scratch: Path) -> None:
    import_module(f"hushkit.demo.{system}_demo").run(scratch)


def run_each(demos: Mapping[str, Callable[[Path], None]], *, hint: str) -> None:
    """Give each demo an empty folder."""
    print(f"Kernel in use: {kernel.in_use()}", flush=True)
    failed = []
    for system, demo in demos.items():
        started = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(prefix="hushkit-demo-") as scratch:
                demo(Path(scratch))
        except Error as error:
            report_error(error)
            failed.append(system)
        else:
            print(f"  Done in {time.monotonic() - started:.1f} s.", flush=True)
    if failed:
        raise Error(f"the demo failed for {', '.join(failed)}", hint=hint)
