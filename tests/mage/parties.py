"""Run the two parties as the real commands, each in its own process."""

from contextlib import contextmanager

from hushkit.common.host.children import Child, hushkit_command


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
