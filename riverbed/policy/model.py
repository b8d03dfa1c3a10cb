"""A policy as a value, and its one tidy spelling."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hushkit.riverbed.policy.explanation import as_html, explain
from hushkit.riverbed.policy.hosts import HostPattern
from hushkit.riverbed.policy.terms import Terms, Trust


@dataclass(frozen=True, kw_only=True)
class Policy(Terms):
    """A user's rules for her data. Get one from `load_policy` or `parse_policy`."""

    @cached_property
    def digest(self) -> str:
        """Equal for policies that differ only in spelling, line order, user or email."""
        terms = str(replace(self, user_id="", email=None))
        return hashlib.sha256(f"riverbed policy 1\n{terms}".encode()).hexdigest()

    @cached_property
    def _identity(self) -> str:
        """The digest without the software and TPMs that are trusted, which is each member's say."""

        def terms(policy: Policy) -> Policy:
            none = frozenset[Any]()
            trust = replace(
                policy.trust, stacks=none, tpm_roots=none, vendors=none, release_keys=none
            )
            onward = (replace(d, child=d.child and terms(d.child)) for d in policy.destinations)
            return replace(policy, trust=trust, destinations=frozenset(onward))

        return terms(self).digest

    def at(self, host: str, port: int | None = None) -> "Policy | None":
        """The policy under which data arrives at `host`, or None if it may not go there."""
        matching = [each for each in self.destinations if each.pattern.matches(host, port)]
        if not matching:
            return None
        closest = min(matching, key=lambda each: _distance(each.pattern, host))
        if closest.child is None:
            return self
        return replace(closest.child, user_id=self.user_id, email=self.email)

    def explain(self) -> str:
        """The policy in plain words."""
        return "\n".join(explain(self))

    def __str__(self) -> str:
        # Stored universes are found by a hash of this text: a new field must add no line
        # while it has its default value.
        return "".join(f"{line}\n" for line in _lines(self))

    def _repr_html_(self) -> str:
        return as_html(self)


def identity(policy: Policy) -> str:
    """Equal for policies whose users can be in one universe."""
    return policy._identity if policy.aggregation else policy.digest


def consents(policy: Policy, host: str, port: int | None = None) -> bool:
    """Whether data may go to `host` though it does not attest."""
    return any(pattern.matches(host, port) for pattern in policy.unattested)


def _distance(pattern: HostPattern, host: str) -> tuple[bool, bool, bool, str]:
    return pattern.wildcard, pattern.port is None, pattern.host != host, pattern.host


def _each(name: str, values: Iterable[object]) -> list[str]:
    return sorted(f"{name}: {value}" for value in values)


def _lines(policy: Policy) -> Iterator[str]:
    yield from _each("USER-ID", filter(None, [policy.user_id]))
    yield from _each("EMAIL", filter(None, [policy.email]))
    yield f"AGGREGATION: {policy.aggregation}"
    if policy.membership != "invited":
        yield f"MEMBERSHIP: {policy.membership}"
    if policy.amendment != "never":
        yield f"AMENDMENT: {policy.amendment}"
    yield from _each("VOTER", policy.voters)
    yield f"PERSISTENT-STORAGE: {policy.persistent_storage}"
    yield f"TRACKING: {policy.tracking}"
    for destination in sorted(policy.destinations, key=lambda each: str(each.pattern)):
        if destination.child is None:
            yield f"ALLOW-TO-NETWORK: {destination.pattern}"
        else:
            yield f"ALLOW-TO-NETWORK: {destination.pattern} {{"
            yield from (f"    {line}" for line in _lines(destination.child))
            if policy.trust.measured_boot and not destination.child.trust.measured_boot:
                yield "    REQUIRE-MEASURED-BOOT: False"  # or the child would inherit it
            yield "}"
    yield from _each("ALLOW-UNATTESTED", policy.unattested)
    if policy.covers_subdomains:
        yield "COVER-SUBDOMAINS: True"
    yield from _each("EXEMPT-CDN", policy.exempt_cdns)
    yield from trust_lines(policy.trust)


def trust_lines(trust: Trust) -> Iterator[str]:
    stacks = (f"{{ {', '.join(sorted(stack))} }}" for stack in trust.stacks)
    yield from _each("TRUSTED-SERVER-STACK", stacks)
    yield from _each("TRUSTED-TPM-ROOT", trust.tpm_roots)
    yield from _each("TRUSTED-VENDOR", trust.vendors)
    yield from _each("TRUSTED-RELEASES", trust.release_keys)
    yield from _each("TRUSTED-APP", trust.apps)
    if trust.measured_boot:
        yield "REQUIRE-MEASURED-BOOT: True"
    yield from _each("REQUIRE-PROCESS", trust.required)
    yield from _each("FORBID-PROCESS", trust.forbidden)
    yield from _each("TOLERATE-SANDBOXED", trust.tolerated)
