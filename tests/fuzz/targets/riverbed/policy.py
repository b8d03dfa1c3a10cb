"""A server enforces the tidy text, so that must mean exactly what the user's file does."""

from html.parser import HTMLParser
from importlib import resources
from pathlib import Path

from hushkit import UsageError
from hushkit.riverbed import parse_policy

SAMPLE = Path(__file__).parents[3] / "compatibility/riverbed/fixtures/policy-1"
NESTED = f"""\ufeffuser id : "Zoë <b>" # me\r
e-mail: a@example.com
require measured boot: yes
FORBID-PROCESS: init >> !sh|cron
TOLERATE-SANDBOXED: telnetd IN bwrap
ALLOW-TO-NETWORK: [::1]:8, *.bücher.example, 10.0.0.1
ALLOW-TO-NETWORK: spam.example:25 {{
  TRUSTED-APP: {"a" * 64}
  REQUIRE-MEASURED-BOOT: no
  ALLOW-TO-NETWORK: b.example {{ TRUSTED-APP: sha256:{"B" * 64} }}
}}
"""


def seeds():
    yield from (SAMPLE.read_bytes(), NESTED.encode(), NESTED.encode("utf-16"))
    for template in (resources.files("hushkit.riverbed.policy") / "templates").iterdir():
        yield b"USER-ID: a\n" + template.read_bytes()


class _Tags(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in ("p", "b", "ul", "li", "details", "summary", "pre")
        assert {name for name, _ in attributes} <= {"style"}


def check(data):
    try:
        policy = parse_policy(data)
    except UsageError:
        return
    assert parse_policy(str(policy)) == policy
    _Tags().feed(policy._repr_html_())
