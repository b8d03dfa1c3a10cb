"""Riverbed holds an unmodified Python web app to each user's privacy policy."""

from hushkit.riverbed.attesting import Attestation, attest
from hushkit.riverbed.policy.model import Policy
from hushkit.riverbed.policy.parser import load_policy, parse_policy
from hushkit.riverbed.trial import Preview
from hushkit.riverbed.violations import load_violations

__all__ = [
    "Attestation",
    "Policy",
    "Preview",
    "attest",
    "load_policy",
    "load_violations",
    "parse_policy",
]
