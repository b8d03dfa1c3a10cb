"""Riverbed holds an unmodified Python web app to each user's privacy policy."""

from hushkit.riverbed.policy.model import Policy
from hushkit.riverbed.policy.parser import load_policy, parse_policy

__all__ = ["Policy", "load_policy", "parse_policy"]
