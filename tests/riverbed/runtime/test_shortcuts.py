"""The C in front of CPython's hooks changes nothing but their speed."""

import sys

import pytest

from tests.riverbed.runtime.harness import FIXTURES, runtime_without_c, workshop_for

IS_IN_C = "print(type(vars(__builtins__)['_@item']) is type(len))"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return workshop_for(sys.executable, tmp_path_factory)


def test_every_operand_gives_the_same_value_and_taint(shop, tmp_path):
    bare = {"runtime": runtime_without_c(tmp_path)}
    assert [shop.run("-c", IS_IN_C, **each).stdout for each in ({}, bare)] == ["True\n", "False\n"]
    in_c, in_python = (shop.run(FIXTURES / "operands.py", **each) for each in ({}, bare))
    assert (in_c.returncode, in_c.stderr) == (0, "")
    assert in_c.stdout.count("True") > 1000
    assert in_c.stdout.splitlines() == in_python.stdout.splitlines()


def test_no_reference_is_kept_or_lost(shop):
    program = """import sys
text = sys.modules["_riverbed.flow.tainted_types"].twin("a b")
row, table = [text], {}
def work():
    table["k"] = f"<{row[0]}>{text[1:]}{len(text)}" + text.strip() + text.partition(" ")[0]
    table.get(text), [*text.encode().split(), *row], type(text), 2 * len(row), "".join(row)
    try: text.index("z")
    except ValueError: pass
def counts():
    for _ in range(1000): work()
    return sys.getallocatedblocks(), *map(sys.getrefcount, (text, row, table, None, False, True))
counts()
print(max(abs(after - before) for before, after in zip(counts(), counts())))"""
    result = shop.run("-c", program)
    assert int(result.stdout) < 100, result.stderr
