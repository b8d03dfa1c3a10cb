"""Data that a server holds under one policy: its record, its files, and its way onward."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from hushkit.common.console.messages import note
from hushkit.common.net.address import Address
from hushkit.riverbed.link.channels import Channel
from hushkit.riverbed.link.handshake import DialedLink
from hushkit.riverbed.policy.model import Policy, identity
from hushkit.riverbed.protocol.messages import Enter, RefusedError, Service
from hushkit.riverbed.protocol.tickets import Claim, read_policy
from hushkit.riverbed.server.activity import record_event
from hushkit.riverbed.server.backup_keys import destroy_key
from hushkit.riverbed.server.host import Host
from hushkit.riverbed.server.sandbox.layers import Layer
from hushkit.riverbed.server.store import Change, Record, Trail

# The universe of requests that carry no policy.
OPEN = "open"
LOCAL_RULE = "--allow-local"


class Custody:
    def __init__(self, host: Host, record: Record) -> None:
        self.host = host
        self.record = record
        self.erased = False
        # A next hop may not have heard yet that her key is replaced.
        self._may_be_rekeying = True
        # The freshest delegation, with which data goes on to next hops.
        self.claim: Claim | None = None
        # The policies of a shared universe's members, once read. They can differ in trust.
        self.members: set[Policy] | None = None

    @cached_property
    def policy(self) -> Policy | None:
        return read_policy(self.record.policy) if self.record.id != OPEN else None

    @property
    def digest(self) -> str:
        return self.policy.digest if self.policy else ""

    def admits(self, policy: Policy) -> bool:
        return self.policy is not None and identity(policy) == identity(self.policy)

    def layer_for(self, policy: Policy | None) -> Layer:
        on_disk = policy is None or policy.persistent_storage
        base = self.host.settings.state if on_disk else self.host.scratch
        return Layer(base / "universes" / self.record.id)

    @property
    def layer(self) -> Layer:
        return self.layer_for(self.policy)

    @property
    def in_ram(self) -> bool:
        return self.policy is not None and not self.policy.persistent_storage

    @property
    def is_shared(self) -> bool:
        return bool(self.policy and self.policy.aggregation) and (
            self.record.exchanged or self.host.store.member_count(self.record.id) > 1
        )

    def update(self, record: Record) -> None:
        """Take on a record that the store already holds."""
        self.record = record
        self.__dict__.pop("policy", None)

    def revise(self, change: Change, **fields: Any) -> None:
        self.check_current()
        record = replace(self.record, **fields)
        change.save(record)
        change.then(partial(self.update, record))

    def check_current(self, claim: Claim | None = None) -> None:
        if self.erased or (claim and not self.admits(claim.policy)):
            raise RefusedError("the universe has just changed", hint="Try again.")

    async def note_exchange(self, trail: Trail | None = None) -> None:
        """Record durably that data is traded with another server; and where it goes, if it does."""
        store = self.host.store
        if not self.record.exchanged or (trail and trail not in store.trails(self.record.id)):
            async with store.changing() as change:
                self.revise(change, exchanged=True)
                if trail:
                    change.add_trail(self.record.id, trail)

    def refused(self, sink: str, rule: str, detail: str) -> None:
        """`rule` is empty where the host was allowed, and merely could not be reached."""
        self.layer.log(f"riverbed: refused a {sink}: {detail}\n".encode())
        record_event(self.layer, "refused", f"{sink}: {detail}")
        if rule:
            # The rest of a predicate may come from the host, which the app chose.
            rule = rule.partition(":")[0]
            owners = None if rule == LOCAL_RULE else self.owners
            self.host.reports.violation(self.record.id, sink, rule, owners)
        if self.host.settings.reveal:
            note(f"refused {sink}: {detail}")

    def void_backups(self) -> None:
        """Destroy the key without which no backup of it can be read."""
        destroy_key(self.host.backup_key(self.record.id))

    def report_cut(self, reason: str) -> None:
        self.layer.log(f"riverbed: work may have been cut short: {reason}\n".encode())
        record_event(self.layer, "cut", reason)
        self.host.reports.cut(self.record.id, reason, self.owners)

    async def owners(self) -> Iterator[tuple[str, str]]:
        claims = await self.host.store.claims(self.record.id)
        return ((claim.policy.email, claim.host) for claim in claims if claim.policy.email)

    async def next_hop(self, host: str, port: int, protocol: Service) -> Channel:
        claim = await self.delegation()
        onward = claim.policy.at(host, port)
        if onward is None:
            raise RefusedError("the policy has just changed")
        claim.check_carries_data()
        return await self._channel(
            claim, Trail(host, port, protocol, "", onward.digest), onward, protocol
        )

    def drop_delegation(self) -> None:
        self.claim, self._may_be_rekeying = None, True

    async def delegation(self) -> Claim:
        if self.claim is None or not self.admits(self.claim.policy):
            stored = await self.host.store.claims(self.record.id)
            self.claim = next((each for each in stored if self.admits(each.policy)), None)
        if self.claim is None:
            raise RefusedError("its user has not visited since she changed her policy")
        return self.claim

    @property
    def group_name(self) -> str | None:
        return self.record.group_name if self.policy and self.policy.aggregation else None

    async def attested(self, trail: Trail, onward: Policy) -> DialedLink:
        """A link to a server that every member trusts, or that runs just what this one does."""
        dialer, stack = self.host.dialer, frozenset(self.host.stack)
        if self.is_shared and not self.record.home:
            if self.members is None:
                claims = await self.host.store.claims(self.record.id)
                self.members = {replace(each.policy, user_id="", email=None) for each in claims}
            there = ((None if trail.name else p.at(*trail[:2])) or p for p in self.members)
            for trust in {policy.trust for policy in there} - {onward.trust}:
                widened = replace(trust, stacks=trust.stacks | {stack})
                dialer.release(await dialer.attested(trail.target, widened))
        return await dialer.attested(trail.target, onward.trust)

    async def _channel(
        self, claim: Claim, trail: Trail, onward: Policy, service: Service
    ) -> Channel:
        dialer = self.host.dialer
        if self._may_be_rekeying:
            if any(
                order.successor == claim.owner
                for order in (await self.host.store.errands()).values()
            ):
                raise RefusedError("a next hop has yet to confirm your new key", hint="Try again.")
            self._may_be_rekeying = False
        link = await self.attested(trail, onward)
        try:
            permit = self.host.pass_on(claim, trail, link, group=self.group_name)
            # Durable before the first byte, so that `forget` can follow the data.
            await self.note_exchange(trail)
        except BaseException:
            dialer.release(link)
            raise
        channel = dialer.channel(link, Enter(permit, service))
        channel.flush()
        return channel


def trail_to(peer: Address, claim: Claim) -> Trail:
    """A universe moves only to a host that its policy allows, or that is this same service."""
    allowed = claim.policy.at(*peer) == claim.policy
    return Trail(*peer, "http", peer.host if allowed else claim.host, claim.policy.digest)
