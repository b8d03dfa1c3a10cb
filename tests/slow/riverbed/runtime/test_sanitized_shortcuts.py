"""The shortcuts in C under ASan and UBSan. They are no part of the core's sanitized build."""

import subprocess
import sys
import sysconfig

import pytest

from tests.riverbed.runtime.harness import FIXTURES, runtime_without_c, workshop_for
from tests.sanitizers.building import FLAGS


@pytest.mark.parametrize("planted", [False, True])
def test_no_operand_makes_them_misuse_memory(tmp_path, tmp_path_factory, planted):
    runtime = runtime_without_c(tmp_path)
    source = runtime / "flow/_shortcuts.c"
    if planted:
        source.write_text(source.read_text().replace("Py_XINCREF(value);", ""))
    include = f"-I{sysconfig.get_path('include')}"
    build = ["gcc", "-shared", *FLAGS, include, source, "-o", source.with_suffix(".abi3.so")]
    subprocess.run(build, check=True)
    asan = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    variables = {"LD_PRELOAD": asan, "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
    shop = workshop_for(sys.executable, tmp_path_factory)
    ended = shop.run(FIXTURES / "operands.py", runtime=runtime, variables=variables)
    if planted:
        assert "AddressSanitizer" in ended.stderr
    else:
        assert (ended.returncode, ended.stderr) == (0, "")
        assert ended.stdout.count("True") > 1000
