"""Fetch other projects' test suites from the registries, and run them."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

FIXTURES = Path(__file__).parent / "fixtures"
# Flask's tests need these; its newest release cannot yet be tested with pytest 9.
_TEST_TOOLS = ["pytest<9", "asgiref", "python-dotenv", "click<8.2"]


def _run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def make_environment(python, folder, packages):
    """A virtual environment for `python`; returns its interpreter."""
    uv, made = Path(sys.executable).with_name("uv"), folder / "bin" / "python"
    _run(uv, "venv", "--allow-existing", "--python", python, folder)
    _run(uv, "pip", "install", "--compile-bytecode", "--python", made, *packages)
    return made


def install_libraries(python, folder):
    """Flask, Jinja2 and what their tests need, for `python`, in the versions that we use."""
    if not folder.exists():
        pinned = [f"{name}=={metadata.version(name)}" for name in ("flask", "jinja2")]
        uv = Path(sys.executable).with_name("uv")
        # Pure-Python wheels suit PyPy too, and MarkupSafe falls back from its extension.
        version = _run(python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])").strip()
        options = ["--python", sys.executable, "--python-version", version, "--target", folder]
        _run(uv, "pip", "install", *options, *pinned, *_TEST_TOOLS)
        shutil.copy(FIXTURES / "trio.py", folder)
    return folder


def source_of(name, folder):
    """The unpacked source distribution of a package, which holds its tests."""
    version = metadata.version(name)
    unpacked = folder / f"{name}-{version}"
    if not unpacked.exists():
        options = ["--no-deps", "--no-binary", name, "--dest", folder]
        _run(sys.executable, "-m", "pip", "download", *options, f"{name}=={version}")
        with tarfile.open(folder / f"{name}-{version}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    return unpacked


def standard_tests(python, folder):
    """A folder that holds the interpreter's `test` package, whole."""
    if not folder.exists():
        query = "import sys, test; print(test.__path__[0], sys.implementation.name, sep='\\n')"
        installed, implementation = _run(python, "-c", query).splitlines()
        shutil.copytree(installed, folder / "test", ignore=shutil.ignore_patterns("__pycache__"))
        if not (folder / "test" / "test_csv.py").exists():
            library = Path(installed).parent.name
            is_pypy = implementation == "pypy"
            _run(
                "apt-get",
                "download",
                "pypy3-lib-testsuite" if is_pypy else f"lib{library}-testsuite",
                cwd=folder,
            )
            _run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder / "package")
            extracted = folder / "package" / "usr" / "lib" / library / "test"
            shutil.copytree(extracted, folder / "test", dirs_exist_ok=True)
    return folder


def tainted_copy(source, target):
    """A copy of some tests in which every literal is user data."""
    shutil.copytree(source, target)
    for path in target.rglob("test_*.py"):
        os.setxattr(path, "user.riverbed.content", b"1")
    return target


def _run_suite(workshop, arguments, report, cwd, **options):
    # A folder in which a test makes a tainted name stays labelled, so that is not the system's.
    variables = {"TMPDIR": str(report.parent)}
    command, environment = workshop.launch(
        arguments, persistent_storage=True, variables=variables, **options
    )
    with report.with_suffix(".log").open("w") as log:
        subprocess.run(
            command,
            env=environment,
            cwd=cwd,
            stdout=log,
            stderr=log,
            stdin=subprocess.DEVNULL,
        )
    assert report.exists(), report.with_suffix(".log").read_text()[-4000:]


def pytest_outcomes(workshop, project, report, **options):
    arguments = ["-m", "pytest", "tests", "-q", "-p", "no:cacheprovider", f"--junitxml={report}"]
    _run_suite(
        workshop, [*arguments, "--tb=short", f"--basetemp={report}.tmp"], report, project, **options
    )
    return {
        f"{case.get('classname')}.{case.get('name')}": next((part.tag for part in case), "passed")
        for case in ElementTree.parse(report).iter("testcase")
    }


def unittest_outcomes(workshop, modules, report, **options):
    arguments = [FIXTURES / "run_unittests.py", report, *modules]
    _run_suite(workshop, arguments, report, report.parent, **options)
    return json.loads(report.read_text())
