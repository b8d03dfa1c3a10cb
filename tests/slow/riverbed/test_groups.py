"""Who may join a shared universe, and how its policy changes."""

import os

import pytest

from hushkit import UsageError
from hushkit.riverbed import parse_policy
from tests.riverbed.harness import INVITED, SECRET, SHARED, STORED, Proxy, Server, User, copy_of
from tests.support.commands import run_hushkit


def own_line():
    return f"ALLOW-TO-NETWORK: h{os.urandom(4).hex()}.localhost"


def voter_line(user):
    return run_hushkit(
        "riverbed", "key", "voter", user.name, "--policies", user.proxy.policies
    ).stdout


def test_joining_takes_an_invitation_unless_the_policy_is_open(server, proxy):
    line = own_line()
    alice, bob, stranger = (proxy.user(server, INVITED, line) for _ in range(3))
    alice.call("remember", value=SECRET)
    code = alice.order("invite").split()[0]
    assert "not an invitation" in bob.order("join", more=[code[:-1]], status=2)
    bob.order("join", more=[f" {code.upper()}\n"])
    assert (bob.call("recall"), stranger.call("recall")) == (SECRET, None)
    carol = proxy.user(server, INVITED, line)
    carol.join(bob)
    assert carol.call("recall") == SECRET
    with pytest.raises(UsageError, match="not the group's"):
        proxy.user(server, INVITED).join(alice)
    stranger.join(alice)
    stranger.set_policy(INVITED, line, "# a new signature")
    assert "cannot be merged" in stranger.refusal()
    founder, anyone = (proxy.user(server, SHARED, line) for _ in range(2))
    founder.call("remember", value="control")
    assert anyone.call("recall") == "control"


@pytest.mark.parametrize(("rule", "needed"), [("majority", 2), ("unanimous", 3), ("founder", 3)])
def test_a_group_changes_its_policy_by_its_own_rule(server, proxy, tmp_path, rule, needed):
    members = [proxy.user(server) for _ in range(3)]
    voters = map(voter_line, members) if rule == "majority" else ()
    old = (INVITED, STORED, f"AMENDMENT: {rule}", own_line(), *voters)
    new = (*old, "ALLOW-TO-NETWORK: friend.localhost")
    (tmp_path / "new").write_text("\n".join(["USER-ID: anyone", *new]))
    for member in members:
        member.set_policy(*old)
        member.join(members[0])
        member.call("write", path="note", text="ours")
    for count, member in enumerate(members[::-1][:needed], 1):
        assert members[0].call("resolve", name="friend.localhost") == {"failed": "gaierror"}
        said = member.order("policy", "vote", more=[tmp_path / "new"])
        assert ("under the new policy" if count == needed else "waits for") in said
    assert "ALLOW-TO-NETWORK: friend.localhost" in members[0].refusal()
    members[0].set_policy(*new)
    assert members[0].call("read", path="note") == "ours"
    assert isinstance(members[0].call("resolve", name="friend.localhost"), str)


@pytest.mark.parametrize("names_voters", [True, False])
def test_a_member_who_invites_herself_gains_no_vote(server, proxy, tmp_path, names_voters):
    alice, bob, mallory, *puppets = members = [proxy.user(server) for _ in range(5)]
    voters = map(voter_line, members[:3]) if names_voters else ()
    old = (INVITED, "AMENDMENT: majority", own_line(), *voters)
    new = ("USER-ID: anyone", *old, "ALLOW-TO-NETWORK: friend.localhost")
    (tmp_path / "new").write_text("\n".join(new))
    for member in members:
        member.set_policy(*old)
        member.join(mallory if member in puppets else alice)
        member.call("identity")
    for member in (mallory, *puppets):
        assert "waits for" in member.order("policy", "vote", more=[tmp_path / "new"])
    assert alice.call("resolve", name="friend.localhost") == {"failed": "gaierror"}
    for member in [bob] if names_voters else [bob, alice]:
        said = member.order("policy", "vote", more=[tmp_path / "new"])
    assert "under the new policy" in said


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("far")) as far:
        yield far


def group_across(server, far, proxy, count, *lines):
    lines = (INVITED, STORED, own_line(), "ALLOW-TO-NETWORK: localhost", *lines)
    trust = f"{server.trust}\n{far.trust}"
    return lines, [proxy.user(server, *lines, trust=trust) for _ in range(count)]


def test_a_withdrawn_invitation_admits_nobody_here_or_onward(server, far, proxy):
    lines, (alice, bob, late, direct, control) = group_across(server, far, proxy, 5)
    alice.call("remember", value=SECRET)
    for user in (bob, late, direct, control):
        user.join(alice)
    bob.call("call", url=f"{far.url}/remember", value=SECRET)
    for user in (direct, control):
        user.url = f"http://{user.host}:{far.port}"
    assert control.call("recall") == SECRET
    assert "no longer takes your old invitation" in alice.order("invite", more=["--renew"])
    assert bob.call("recall") == bob.call("call", url=f"{far.url}/recall") == SECRET
    assert "has been withdrawn" in late.refusal() and "has been withdrawn" in direct.refusal()
    late.join(alice)
    late.set_policy(*lines, "# a new signature")
    assert late.call("recall") == SECRET


def test_a_members_stolen_key_is_replaced_and_its_invitation_withdrawn(server, proxy, tmp_path):
    line = own_line()
    alice, bob, guest = (proxy.user(server, INVITED, STORED, line) for _ in range(3))
    alice.call("remember", value=SECRET)
    bob.join(alice)
    guest.join(alice)
    bob.call("identity")
    with Proxy(copy_of(proxy.policies, tmp_path / "stolen")) as thiefs:
        thief = User(thiefs, bob.name, bob.host, server.port)
        assert thief.call("recall") == SECRET
        run_hushkit("riverbed", "key", "replace", bob.name, "--policies", proxy.policies)
        assert "has been withdrawn" in thief.refusal()
    assert bob.call("recall") == alice.call("recall") == SECRET
    assert "has been withdrawn" in guest.refusal()


def test_a_vote_follows_the_groups_data_to_its_next_hop(server, far, proxy, tmp_path):
    old, members = group_across(server, far, proxy, 2, "AMENDMENT: unanimous")
    new = (*old, "ALLOW-TO-NETWORK: friend.localhost")
    (tmp_path / "new").write_text("\n".join(["USER-ID: anyone", *new]))
    members[0].call("call", url=f"{far.url}/remember", value=SECRET)
    onward = {"url": f"{far.url}/resolve", "name": "friend.localhost"}
    assert members[0].call("call", **onward) == {"failed": "gaierror"}
    members[1].join(members[0])
    members[1].call("identity")
    for member in members:
        member.order("policy", "vote", more=[tmp_path / "new"])
    members[1].set_policy(*new)
    assert members[1].call("call", url=f"{far.url}/recall") == SECRET
    assert isinstance(members[1].call("call", **onward), str)


def test_without_a_rule_no_vote_counts(server, proxy, tmp_path):
    user = proxy.user(server, INVITED)
    user.call("identity")
    (tmp_path / "new").write_text(f"USER-ID: a\n{SHARED}")
    assert "no AMENDMENT rule" in user.order("policy", "vote", more=[tmp_path / "new"], status=1)
    with pytest.raises(UsageError, match="anyone can make a majority"):
        parse_policy(f"USER-ID: a\n{SHARED}\nAMENDMENT: majority")
    with pytest.raises(UsageError, match="line 3: a VOTER counts only under"):
        parse_policy(f"USER-ID: a\nAMENDMENT: founder\nVOTER: {'0' * 64}")
    with pytest.raises(UsageError, match="'alice' is not a voter"):
        parse_policy("USER-ID: a\nAMENDMENT: majority\nVOTER: alice")
