"""The kernels under other compilers, CPUs and checkers. All must give the same outputs."""

import re
import subprocess
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[3] / "native"
SOURCES = [Path(__file__).with_name("exercise.c"), *NATIVE.glob("kernels/**/*.c")]
VALGRIND = ["valgrind", "--quiet", "--error-exitcode=9"]
# The code for a last, partly filled vector of gates, which a kernel of one lane never has.
PART_OF_A_VECTOR = rb"\blast\b|size = count - i;|to\[i\] = from\[i\]|^}$"


def build(folder, compiler, *flags):
    program = folder / "exercise"
    options = ["-std=gnu11", "-O3", "-Wall", "-Wextra", "-Werror", f"-I{NATIVE}", *flags]
    subprocess.run([compiler, *options, *SOURCES, "-o", program], check=True)
    return program


def digests(*command):
    return dict(map(str.split, subprocess.check_output(command, text=True).splitlines()))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """From the ordinary build, which the ordinary tests hold to the reference and to FIPS-197."""
    (digest,) = set(digests(build(tmp_path_factory.mktemp("plain"), "cc")).values())
    return digest


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_no_branch_or_index_depends_on_a_secret(tmp_path, expected, compiler):
    program = build(tmp_path, compiler, "-DMARK_SECRETS")
    assert set(digests(program).values()) == {expected}
    # Valgrind's CPU has no VAES.
    assert digests(*VALGRIND, program) == {"aesni": expected, "portable": expected}
    assert subprocess.run([*VALGRIND, program, "leak"], capture_output=True).returncode == 9


def test_the_exercise_reaches_every_entry_point_and_every_line(tmp_path):
    """What the checkers never run, they cannot vouch for."""
    exported = set(re.findall(r"\b(hk_\w+)\(", (NATIVE / "kernels/api.h").read_text()))
    assert exported == set(re.findall(r"\b(hk_\w+)\(", SOURCES[0].read_text()))
    digests(build(tmp_path, "gcc", "-O0", "--coverage", "-DHK_KEEP_LOOPS"))
    for name in ("aesni", "portable", "ot", "tree_keys"):
        listing = subprocess.check_output(["gcov", "-t", tmp_path / f"exercise-{name}.gcda"])
        assert re.search(rb"^ +\d+:", listing, re.MULTILINE)
        missed = re.findall(rb"^ +#####: +\d+:(.*)", listing, re.MULTILINE)
        assert not [line for line in missed if not re.search(PART_OF_A_VECTOR, line)], name


def test_sanitizers_find_nothing(tmp_path, expected):
    sanitize = ["-fsanitize=address,undefined", "-fno-sanitize-recover"]
    program = build(tmp_path, "gcc", "-O1", "-DHK_KEEP_LOOPS", *sanitize)
    assert set(digests(program).values()) == {expected}
    assert subprocess.run([program, "leak"], capture_output=True).returncode != 0


def test_armv8_agrees(tmp_path, expected):
    program = build(tmp_path, "aarch64-linux-gnu-gcc", "-static")
    assert digests("qemu-aarch64", program) == {"armv8": expected, "portable": expected}


@pytest.mark.parametrize(
    ("cpu", "kernels"), [("Nehalem", ["portable"]), ("Westmere", ["aesni", "portable"])]
)
def test_older_cpus_get_a_kernel_they_can_run(tmp_path, expected, cpu, kernels):
    program = build(tmp_path, "cc")
    assert digests("qemu-x86_64", "-cpu", cpu, program) == dict.fromkeys(kernels, expected)
