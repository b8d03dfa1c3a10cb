"""The fields of a policy."""

from dataclasses import dataclass, field
from typing import Generic, Literal, Self, TypeVar

from hushkit.riverbed.policy.hosts import HostPattern
from hushkit.riverbed.policy.predicates import Lineage, Tolerance

Child = TypeVar("Child")


@dataclass(frozen=True)
class Trust:
    """What a server must prove before it gets data. Hashes and keys are lower-case hex."""

    stacks: frozenset[frozenset[str]] = frozenset()
    tpm_roots: frozenset[str] = frozenset()
    vendors: frozenset[str] = frozenset()
    release_keys: frozenset[str] = frozenset()
    apps: frozenset[str] = frozenset()
    measured_boot: bool = False
    required: frozenset[Lineage] = frozenset()
    forbidden: frozenset[Lineage] = frozenset()
    tolerated: frozenset[Tolerance] = frozenset()

    @property
    def needs_processes(self) -> bool:
        return bool(self.required or self.forbidden or self.tolerated)


@dataclass(frozen=True)
class Destination(Generic[Child]):
    """An allowed host. Data arrives there under `child`, if given, and else the same policy."""

    pattern: HostPattern
    child: Child | None = None


@dataclass(frozen=True, kw_only=True)
class Terms:
    user_id: str = ""
    email: str | None = None
    aggregation: bool = False
    membership: Literal["invited", "open"] = "invited"
    amendment: Literal["never", "founder", "majority", "unanimous"] = "never"
    # The owners whose votes count towards a majority.
    voters: frozenset[str] = frozenset()
    persistent_storage: bool = False
    tracking: Literal["universe", "value"] = "universe"
    destinations: frozenset[Destination[Self]] = frozenset()
    # Hosts that may get data without attesting.
    unattested: frozenset[HostPattern] = frozenset()
    trust: Trust = field(default_factory=Trust)
    covers_subdomains: bool = False
    exempt_cdns: frozenset[HostPattern] = frozenset()
