import re

from hushkit.riverbed.cli import app
from hushkit.riverbed.policy import parser
from tests.riverbed.harness import EXAMPLES, copy_of
from tests.support.manual import ROOT, Page

PAGE = "docs/riverbed/reference.md"


def test_the_python_example(tmp_path):
    with Page(PAGE, copy_of(EXAMPLES / "backup", tmp_path / "app")) as page:
        printed = page.python("riverbed.Preview").stdout
    assert printed.startswith("200\n")
    assert "a fresh quote from a software TPM" in printed


def test_every_field_and_command_is_listed():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / PAGE).read_text(), re.MULTILINE)
    listed = set(re.findall(r"`([\w-]+)", " ".join(rows)))
    commands = {each.callback.__name__.replace("_", "-") for each in app.registered_commands}
    assert {*parser._SINGLE, *parser._REPEATED, *commands} <= listed
