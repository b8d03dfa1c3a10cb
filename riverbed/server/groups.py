"""Orders about a shared universe: withdraw an invitation, and vote for a new policy."""

from hushkit.common.crypto.keys import public_bytes
from hushkit.riverbed.policy.model import Policy, identity
from hushkit.riverbed.protocol.messages import Done, RefusedError
from hushkit.riverbed.protocol.tickets import Claim, invitation_token
from hushkit.riverbed.server.registry import Registry
from hushkit.riverbed.server.store import Change, Store
from hushkit.riverbed.server.universe import Universe


def withdraw(registry: Registry, change: Change, order: Claim) -> None:
    """Her invitation admits nobody from now on, here or onward. Members keep their seats."""
    for universe in registry.opened_by(filter(None, [order.invitation])):
        change.withdraw(universe.record.id, order.invitation or "")
        change.add_errands(order, registry.host.store.trails(universe.record.id))


async def renew_invitation(registry: Registry, order: Claim, hers: list[Universe]) -> Done:
    old, new = order.invitation, invitation_token(order.grant.next_invitation)
    if not (old and new):
        raise RefusedError("the order names no invitation", final=True)
    async with registry.host.store.changing() as change:
        # Whoever merely holds an invitation has no say in it.
        groups = {*hers, *registry.opened_by([old])} if order.hops else set(hers)
        if groups:
            withdraw(registry, change, order)
        for universe in groups:
            universe.check_current()
            change.admit(universe.record.id, new)
    return Done(len(groups))


def _votes_missing(store: Store, universe: str, policy: Policy, wanted: str) -> int:
    votes = store.voters(universe, wanted)
    if policy.amendment == "founder":
        return int(store.founder(universe) not in votes)
    of_everyone = store.member_count(universe) - len(votes)
    if not policy.voters:
        return of_everyone
    # A member can join again under any number of keys, so a majority is of those who are named.
    return min(of_everyone, len(policy.voters) // 2 + 1 - len(policy.voters.intersection(votes)))


async def count_vote(registry: Registry, order: Claim, hers: list[Universe]) -> Done:
    """By the rule in the old policy."""
    if not hers or not (policy := hers[0].policy):
        raise RefusedError("you are in no group on this server", final=True)
    store, universe, wanted = registry.host.store, hers[0], identity(order.policy)
    if policy.amendment == "never":
        raise RefusedError("your group chose no AMENDMENT rule, so no vote counts", final=True)
    own_key, claims = public_bytes(registry.host.key), await store.claims(universe.record.id)
    if universe.record.home or any(c.hops and c.grant.delegate != own_key for c in claims):
        raise RefusedError(
            "this server does not know all of your group, since some of it comes by another",
            hint="Vote on the server that all members visit.",
            final=True,
        )
    if not order.policy.aggregation or order.policy.persistent_storage < policy.persistent_storage:
        raise RefusedError("a vote cannot end AGGREGATION or erase files", final=True)
    async with store.changing() as change:
        universe.check_current()
        change.vote(universe.record.id, order.owner, wanted)
    missing = _votes_missing(store, universe.record.id, policy, wanted)
    if missing <= 0:
        await registry.change(universe, order, "group")
    return Done(1, votes_missing=0 if universe.admits(order.policy) else missing)


async def follow_vote(registry: Registry, order: Claim) -> Done:
    """At a next hop: the server that counted speaks for a universe that only it has filled."""
    changed = 0
    for universe in registry.opened_by(filter(None, [order.upstream_group, "open"])):
        if universe.record.exchanged and not universe.admits(order.policy):
            claims = await registry.host.store.claims(universe.record.id)
            sources = {claim.upstream_group for claim in claims}
            if sources == {order.upstream_group}:
                await registry.change(universe, order, "group")
                changed += 1
            elif order.upstream_group in sources:
                raise RefusedError("others, who have not voted, share its universe", final=True)
    return Done(changed)
