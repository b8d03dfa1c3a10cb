"""What an editable install hides: files missing from the wheel, and imports that point upward."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from hushkit.systems import FOLDERS

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


@pytest.fixture
def checkout(tmp_path):
    """A copy of the tracked files, so that building leaves nothing in the real one."""
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, listing.split("\0")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name, follow_symlinks=False)
    return tmp_path


@pytest.mark.slow
def test_the_wheel_built_from_the_sdist_holds_every_package_file(checkout):
    def files_in(folder):
        return (p.relative_to(checkout) for p in (checkout / folder).rglob("*") if p.is_file())

    expected = {str(path) for path in files_in("hushkit")}
    for name, folder in FOLDERS.items():
        expected |= {f"hushkit/{name}/{path.relative_to(folder)}" for path in files_in(folder)}

    build = [BIN / "uv", "build", "--quiet", "--no-build-isolation", "--python", sys.executable]
    subprocess.run(build, cwd=checkout, check=True)
    (wheel,) = checkout.glob("dist/*-cp311-abi3-*.whl")
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    built = ("native/_core", "riverbed/runtime/flow/_shortcuts")
    assert held == expected | {f"hushkit/{name}.abi3.so" for name in built}


@pytest.mark.parametrize(
    ("module", "planted"),
    [("common/errors.py", "hushkit.veil"), ("splinter/__init__.py", "hushkit.mage")],
)
def test_the_import_linter_catches_a_planted_import(checkout, module, planted):
    with (checkout / module).open("a") as source:
        source.write(f"\ndef planted():\n    import {planted}\n")
    command = [BIN / "lint-imports", "--no-cache"]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"-> {planted}" in result.stdout
