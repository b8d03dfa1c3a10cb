import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushkit.common.errors import UsageError
from hushkit.riverbed import parse_policy
from tests.support.commands import run_hushkit

A, B, C = (letter * 64 for letter in "abc")
TIDY = f"""\
USER-ID: ALICE
AGGREGATION: False
PERSISTENT-STORAGE: True
ALLOW-TO-NETWORK: x.com
ALLOW-TO-NETWORK: *.y.com
TRUSTED-SERVER-STACK: {{
    {A},
    {B}
}}
"""
CHILD = f"ALLOW-TO-NETWORK: spam.y.com {{\nAGGREGATION: True\nTRUSTED-APP: {C}\n}}\n"


@pytest.mark.parametrize(
    "typed",
    [
        TIDY.lower(),
        TIDY.upper(),
        TIDY.replace("\n", "\r\n"),
        TIDY.replace("\n", "\r"),
        TIDY.replace("\n", "  # a note: {with braces}\n\n"),
        TIDY.replace(": ", " \t:\u00a0 "),
        TIDY.replace("True", "yes").replace("False", '"No"'),
        TIDY.replace("-", "_"),
        TIDY.replace("-", " "),
        TIDY.replace("x.com", "X.com."),
        TIDY.replace("\nALLOW-TO-NETWORK: *", ", *"),
        TIDY.replace(": {", ":\n{").replace(",", ""),
        TIDY.replace(",", ",\n    ..."),
        TIDY.replace(",", ", \u2026,"),
        TIDY + "AGGREGATION: no\nTRACKING: Universe",
        TIDY.encode("utf-8-sig"),
        TIDY.encode("utf-16"),
        ("# café\n" + TIDY).encode("cp1252"),
    ],
)
def test_files_as_people_type_them(typed):
    assert parse_policy(typed) == parse_policy(TIDY)


def test_the_tidy_file_means_what_it_says():
    policy = parse_policy(TIDY + f"TRUSTED-SERVER-STACK: {{{C}}}\nEMAIL: a#1@example.com")
    assert (policy.user_id, policy.email) == ("alice", "a#1@example.com")
    assert (policy.aggregation, policy.persistent_storage) == (False, True)
    assert policy.trust.stacks == {frozenset([A, B]), frozenset([C])}


def test_policies_compare_without_order_user_or_email():
    lines = TIDY.splitlines()
    shuffled = ["EMAIL: bob@example.com", *lines[5:], *lines[4:0:-1], "USER-ID: bob"]
    assert parse_policy("\n".join(shuffled)).digest == parse_policy(TIDY).digest
    others = ["TRACKING: value", "ALLOW-TO-NETWORK: z.com", f"TRUSTED-TPM-ROOT: {C}", CHILD, ""]
    assert len({parse_policy(TIDY + line).digest for line in others}) == len(others)


@pytest.mark.parametrize(
    ("host", "port", "allowed"),
    [
        ("x.com", 443, True),
        ("www.x.com", 443, False),
        ("a.y.com", 80, True),
        ("a.b.y.com", 80, False),
        ("y.com", 80, False),
        ("evily.com", 80, False),
        ("127.0.0.1", 9000, True),
        ("127.0.0.1", 9001, False),
        ("xn--bcher-kva.example", 443, True),
    ],
)
def test_which_hosts_are_allowed(host, port, allowed):
    policy = parse_policy(TIDY + "ALLOW-TO-NETWORK: localhost:9000, Bücher.example")
    assert policy.at(host, port) == (policy if allowed else None)


def test_a_child_overrides_its_parent_and_sends_nothing_on():
    child = parse_policy(TIDY + CHILD).at("spam.y.com", 443)
    assert (child.aggregation, child.persistent_storage, child.user_id) == (True, True, "alice")
    assert (child.trust.apps, child.trust.stacks) == ({C}, {frozenset([A, B])})
    assert child.at("x.com") is None


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("AGREGATION: True", "line 10: unknown field AGREGATION; did you mean AGGREGATION"),
        ("AGGREGATION: True", "line 10: AGGREGATION contradicts line 2"),
        ("USER-ID: bob", "line 10: USER-ID contradicts line 1"),
        ("TRACKING: none", "line 10: expected universe or value"),
        ("ALLOW-TO-NETWORK:", "line 10: ALLOW-TO-NETWORK has no value"),
        ("ALLOW-TO-NETWORK: *", "line 10: '*' is not a pattern"),
        ("ALLOW-TO-NETWORK: https://z.com", "line 10: 'https://z.com' is a URL"),
        ("ALLOW-TO-NETWORK: 127.1", "line 10: '127.1' is not a host name"),
        ("ALLOW-TO-NETWORK: z.com {\nAGGREGATION: True\n}", "line 10: a child policy must name"),
        (CHILD.replace("spam.y", "x"), "line 10: the rule for x.com contradicts line 4"),
        (CHILD.replace("AGGREGATION", "USER-ID"), "line 11: USER-ID cannot stand in a child"),
        (f"TRUSTED-SERVER-STACK: {{\n{A},\netc\n}}", "line 12: 'etc' is not a hash"),
        ("TRUSTED-SERVER-STACK: { ... }", "line 10: TRUSTED-SERVER-STACK has no value"),
        ("TRUSTED-SERVER-STACK: ...", "line 10: TRUSTED-SERVER-STACK names no hash"),
        ("ALLOW-TO-NETWORK: None", "line 10: 'None' is not a host"),
        ("EXEMPT-CDN: a.com and b.com", "line 10: 'and' is not a host"),
        ("TRUSTED-SERVER-STACK: {", "line 10: this { is never closed"),
        ("TRUSTED-SERVER-STACK: {}", "line 10: TRUSTED-SERVER-STACK has no value"),
        ("}", "line 10: this } closes nothing"),
        ("EMAIL: a@b.com, c@d.com", "line 10: 'a@b.com, c@d.com' is not an email address"),
        ("REQUIRE-PROCESS: a\nFORBID-PROCESS: A", "line 11: FORBID-PROCESS contradicts line 10"),
        ("ALLOW-TO-NETWORK: a..com", "line 10: 'a..com' is not a host name"),
        ("ALLOW-TO-NETWORK: z.com:0", "line 10: 'z.com:0' is not a host name, or a name and"),
        ("ALLOW-TO-NETWORK: *.192.0.2.1", "line 10: '*.192.0.2.1' puts a wildcard on an address"),
        ("ALLOW-TO-NETWORK: v.com w.com {\nTRACKING: value\n}", "line 10: a child policy belongs"),
        ("ALLOW-UNATTESTED: *.z.com", "line 10: a host that does not attest must be named in"),
        ("ALLOW-UNATTESTED: x.com", "line 10: line 4 says that x.com must attest"),
        ("USER-ID: " + "a" * 129, "line 10: a USER-ID has 1 to 128 characters"),
        ("TRACKING: value {\n}", "line 10: TRACKING takes no braces"),
        ("VOTER: bob", "line 10: 'bob' is not a voter"),
        (f"VOTER: {'a' * 64}", "line 10: a VOTER counts only under AMENDMENT: majority"),
        ("MEMBERSHIP: open\nAMENDMENT: majority", "line 11: in an open group, anyone can make"),
        ("REQUIRE-PROCESS: /bin/sh", "line 10: '/bin/sh' is not a program's file name"),
        ("REQUIRE-PROCESS: a" + " > a" * 99, "line 10: a process pattern has at most"),
        ("TOLERATE-SANDBOXED: telnetd", "line 10: write PROGRAM IN SANDBOX"),
        ("just words", "line 10: expected FIELD: value"),
        ("ALLOW-TO-NETWORK: a.com {\n" * 5000, "nest at most"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_are_errors_with_their_line(added, message):
    with pytest.raises(UsageError) as caught:
        parse_policy(TIDY + added)
    assert message in str(caught.value)


_PIECES = [*(TIDY + CHILD).splitlines(), "FORBID-PROCESS: a >> !b|c", "TOLERATE-SANDBOXED: a in *"]


@given(
    st.text(max_size=12), st.lists(st.sampled_from(_PIECES[1:]) | st.text(max_size=3), max_size=4)
)
def test_whatever_is_accepted_survives_its_own_spelling(user, lines):
    try:
        policy = parse_policy("\n".join([f"USER-ID: {user}", *lines, CHILD]))
    except UsageError:
        return
    assert parse_policy(str(policy)) == policy


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("private", "never combined"),
        ("ephemeral", "may not be stored"),
        ("social", "may be combined"),
    ],
)
def test_templates_are_explained_in_plain_words(tmp_path, template, words):
    path = tmp_path / "example.com"
    new = ("riverbed", "policy", "new", template, "--user", "ann", "--allow", "x.com", "-o", path)
    run_hushkit(*new)
    explained = run_hushkit("riverbed", "policy", "check", path).stdout
    assert words in explained
    assert "may be sent to x.com" in explained


def test_a_new_policy_replaces_no_file(tmp_path):
    (tmp_path / "mine").write_text("kept")
    run_hushkit("riverbed", "policy", "new", "-o", tmp_path / "mine", status=2)
    assert (tmp_path / "mine").read_text() == "kept"
