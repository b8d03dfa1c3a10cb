"""The manual's tests again, as a new user has it: an installed wheel, no source, and not root."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.manual import ROOT

UV = Path(sys.executable).with_name("uv")
# Unlike an interpreter in root's home, any user may run this one.
PYTHON = "/usr/bin/python3"
WITHOUT_SOURCE = (
    "LICENSE",
    "README.md",
    "splinter/apps/samples",
    "pyproject.toml",
    "docs",
    "examples",
    "tests",
)


def install(folder):
    def uv(*arguments):
        subprocess.run([UV, "--quiet", *arguments], cwd=folder, check=True)

    uv("build", "--python", sys.executable, "--out-dir", "dist", ROOT)
    (wheel,) = folder.glob("dist/*.whl")
    uv("venv", "--python", PYTHON, "venv")
    flags = ["--python=venv", "--compile-bytecode", "--link-mode=copy"]
    uv("pip", "install", *flags, wheel, "--requirements", ROOT / "requirements.lock")
    for name in WITHOUT_SOURCE:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / name)
    (folder / "home").mkdir()


def test_the_manual_holds():
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = Path(scratch)
        install(folder)
        subprocess.run(["chown", "-R", str(user.pw_uid), folder], check=True)
        result = subprocess.run(
            [folder / "venv/bin/pytest", "-n", "2", "tests/manual", "tests/notebooks"],
            cwd=folder,
            env={"HOME": str(folder / "home"), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
            **(account if os.geteuid() == 0 else {}),
        )
    assert result.returncode == 0
