"""The code and commands of MAGE's docs."""

import re
import shlex
from pathlib import Path


def code_blocks(page, language):
    text = Path(__file__).parents[2].joinpath("docs/mage", page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def shell_commands(page):
    """The arguments of each `hushkit` command."""
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line]
