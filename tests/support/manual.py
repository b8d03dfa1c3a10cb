"""Run the commands and code of a page of the manual, as its reader would."""

import os
import re
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

from hushkit.common.host.children import Child

ROOT = Path(__file__).parents[2]
RUNNABLE = ("sh", "python", "js")
_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks_of(page):
    """Each fenced block's language and text."""
    found = _FENCE.findall((ROOT / page).read_text())
    return [(language, textwrap.dedent(text)) for _, language, text in found]


class Page:
    """A page, tried in `folder`. Leaving the `with` block fails if some of its code was not run.

    Code is picked by a few of its words. A shell block counts command by command. `replace` maps
    the page's fixed ports and made-up hosts to the test's own, and may grow as services start.
    """

    def __init__(self, page, folder, *, replace=None, env=None):
        self.folder = folder
        self.replace = dict(replace or {})
        programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = os.environ | {"PATH": programs} | (env or {})
        self._page = page
        self._services = ExitStack()
        self._untried = []
        for language, text in blocks_of(page):
            pieces = _commands(text) if language == "sh" else [text]
            self._untried += [(language, piece) for piece in pieces]

    def take(self, words, *, replace=None):
        """The first untried command or block with those words, for the test to use by itself."""
        entry = next((entry for entry in self._untried if words in entry[1]), None)
        assert entry, f"{self._page} has no untried code with {words!r}"
        self._untried.remove(entry)
        text = entry[1]
        for old, new in (self.replace | (replace or {})).items():
            text = text.replace(old, str(new))
        return text

    def save(self, words, name):
        """Write a block to the file that the page tells its reader to make."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.take(words))
        return path

    def run(self, words, *, status=0, replace=None, timeout=200):
        """Run a command to its end."""
        command = self.take(words, replace=replace)
        return self._finish(["bash", "-eo", "pipefail", "-c", command], status, timeout)

    def start(self, words, *, replace=None):
        """Start a command that goes on running, and return its `Child`."""
        command = re.sub(r"\s*&\s*(#.*)?$", "", self.take(words, replace=replace))
        child = Child(["bash", "-c", command], name=words, env=self.env, cwd=self.folder)
        return self._services.enter_context(child)

    def python(self, *picks, before="", after="", replace=None):
        """Run Python blocks as one script, between the test's own lines."""
        blocks = [self.take(words, replace=replace) for words in picks]
        script = self.folder / "reader_script.py"
        script.write_text("\n".join([textwrap.dedent(before), *blocks, textwrap.dedent(after)]))
        return self._finish([sys.executable, script], 0)

    def leave_out(self, words, *, because):
        """For what no test here can run, such as a command that needs a hardware TPM."""
        assert because
        self.take(words)

    def _finish(self, command, status, timeout=200):
        result = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=timeout
        )
        assert result.returncode == status, f"{command[-1]}\n{result.stdout}{result.stderr}"
        return result

    def __enter__(self):
        return self

    def __exit__(self, failure, *_details):
        self._services.close()
        missed = [text for language, text in self._untried if language in RUNNABLE]
        assert failure or not missed, f"{self._page} has code that no test runs: {missed}"


def _commands(block):
    lines = re.split(r"(?<!\\)\n", block)
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
