"""Install whichever of the system programs that Hushkit calls are missing."""

import subprocess
import sys
from pathlib import Path

from hushkit.common.host.requirements import PROGRAMS, locate_program


def main() -> int:
    missing = [program for name, program in PROGRAMS.items() if locate_program(name) is None]
    packages = [package for program in missing for package in program.debian_packages]
    if not packages:
        return 0
    return subprocess.call([Path(__file__).with_name("install-packages"), *packages])


if __name__ == "__main__":
    sys.exit(main())
