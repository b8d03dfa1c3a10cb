"""What the first release stored must open in every later one. The keys here guard nothing."""

from pathlib import Path

from hushkit.riverbed import load_policy
from hushkit.riverbed.attestation.updates import load_update
from tests.riverbed.harness import STORED, Proxy, Server, copy_of

SAMPLES = Path(__file__).parent / "fixtures"


def test_a_policy_keeps_the_digest_that_finds_its_universe():
    expected = (SAMPLES / "policy-1.digest").read_text().strip()
    assert load_policy(SAMPLES / "policy-1").digest == expected


def test_an_update_is_still_genuine():
    update = load_update(SAMPLES / "update-1.json")
    assert (update.old, update.new) == ("a" * 64, "b" * 64)


def test_a_user_finds_her_universe_on_the_same_tpm(tmp_path):
    state, policies = (copy_of(SAMPLES / name, tmp_path / name) for name in ("state-1", "proxy-1"))
    with Server(state) as server, Proxy(policies) as proxy:
        assert server.report.tpm_root == (SAMPLES / "state-1.root").read_text().strip()
        alice = proxy.user(server, STORED, name="alice")
        assert alice.call("read", path="note") == "stored by the first release"
        assert alice.call("read", path="~/note") == "at home"
