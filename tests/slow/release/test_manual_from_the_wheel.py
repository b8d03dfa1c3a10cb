"""The manual's tests again, from an installed wheel."""

import shutil

from tests.slow.release.installing import OLDEST, new_account
from tests.support.manual import ROOT

WITHOUT_SOURCE = (
    "LICENSE",
    "README.md",
    "splinter/apps/samples",
    "native/tcp",
    "pyproject.toml",
    "docs",
    "examples",
    "tests",
)


def test_the_manual_holds():
    with new_account() as account:
        pins = ("--requirements", ROOT / "requirements.lock")
        account.install(account.python(OLDEST), account.wheel(), *pins)
        for name in WITHOUT_SOURCE:
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, account.home / name)
        account.run("pytest", "-n", "2", "tests/manual", "tests/notebooks")
