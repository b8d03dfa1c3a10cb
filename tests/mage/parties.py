"""Run the two parties as the real commands, each in its own process."""

import time
from contextlib import contextmanager

import psutil

from hushkit.common.host.children import Child, hushkit_command
from hushkit.common.net.identity import Identity


def party(name, plan, *arguments, prefix=(), **options):
    command = hushkit_command("mage", "run", str(plan), "--party", name, *map(str, arguments))
    return Child([*prefix, *command], name=f"the {name}", **options)


@contextmanager
def both_parties(plan, garbler_arguments, evaluator_arguments, *, evaluator_plan=None, **options):
    with party(
        "garbler", plan, "--listen", "127.0.0.1:0", *garbler_arguments, **options
    ) as garbler:
        connect = ("--connect", garbler.wait_until_listening())
        with party(
            "evaluator", evaluator_plan or plan, *connect, *evaluator_arguments, **options
        ) as evaluator:
            yield garbler, evaluator


def finish(*children, status=0):
    """Await the last first: if it failed to start, the listener would wait for an hour."""
    for child in reversed(children):
        assert child.wait(120) == status, child.log
    logs = "\n\n".join(child.log for child in children)
    assert "Traceback" not in logs, logs


def tls_flags(folder):
    """For the garbler and for the evaluator."""
    for name in ("ann", "bob"):
        Identity.self_signed(name).save(folder / f"{name}.pem", folder / f"{name}.key")
    return [
        ["--tls-cert", f"{me}.pem", "--tls-key", f"{me}.key", "--tls-ca", f"{other}.pem"]
        for me, other in (("ann", "bob"), ("bob", "ann"))
    ]


def wait_for_traffic(pid):
    """Until the process has filled 32 MiB more memory, which an idle one would not."""
    process, deadline = psutil.Process(pid), time.monotonic() + 100
    before = process.memory_info().rss
    while process.memory_info().rss < before + 2**25:
        assert time.monotonic() < deadline
        time.sleep(0.02)
