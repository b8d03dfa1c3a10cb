"""What a user asks of the servers that hold her data, and their answers in plain words."""

import hashlib
from collections.abc import AsyncIterator, Callable

from hushkit.common.console.messages import counted
from hushkit.common.console.sizes import format_size
from hushkit.common.crypto.keys import load_private_key, public_bytes
from hushkit.common.errors import Error, PeerError
from hushkit.common.net.messages import decode
from hushkit.riverbed.client.agent import Agent
from hushkit.riverbed.client.policies import PolicyFolder, www_alias
from hushkit.riverbed.policy.hosts import same_host, split_host
from hushkit.riverbed.protocol.display import one_line
from hushkit.riverbed.protocol.messages import Activity, Done, Purpose
from hushkit.riverbed.protocol.target import Target

_MAX_ACTIVITY_BYTES = 16 << 20


class Orders:
    """For `host`. A name alone means every port and covered host that has got data."""

    def __init__(self, agent: Agent, policies: PolicyFolder, host: str) -> None:
        target = Target.parse(host)
        self.agent = agent
        self.protection = protection = policies.require(target.host, target.port)
        self.file = policies.sites()[protection.site]
        self.targets = [target]
        if "://" not in host and split_host(host.strip().partition("/")[0])[1] is None:
            whole_site = same_host(target.host, protection.site)
            names = (target.host, www_alias(target.host))
            holding, erased = (
                [t for t in known.of(protection.site) if whole_site or t.host in names]
                for known in (agent.visits, agent.erased)
            )
            self.targets = holding or erased or [target]
        self._unconfirmed: dict[str, str] = {}

    async def _each(
        self, purpose: Purpose, erases: bool = False
    ) -> AsyncIterator[tuple[Target, Done]]:
        for target in self.targets:
            try:
                done = await self.agent.order(purpose, target, self.protection, erases=erases)
            except PeerError as error:
                if len(self.targets) == 1:
                    raise
                self._unconfirmed[str(target)] = error.message
                continue
            self._unconfirmed |= done.unconfirmed
            yield target, done
        if self._unconfirmed:
            raise PeerError(
                "these hosts got your data too, and have not confirmed:\n"
                + "\n".join(f"  {one_line(': '.join(each))}" for each in self._unconfirmed.items()),
                hint="Servers go on asking their next hops. Run this command again later.",
            )

    @property
    def _owner(self) -> str:
        key = public_bytes(load_private_key(self.agent.key_path(self.protection)))
        return (
            f"{self.protection.policy.user_id} under the key {hashlib.sha256(key).hexdigest()[:8]}"
        )

    async def forget(self, say: Callable[[str], None]) -> None:
        agent, site, has_erased = self.agent, self.protection.site, False
        async for target, done in self._each("forget"):
            was_waiting = target in agent.unconfirmed.of(site)
            has_erased |= was_waiting or bool(done.universes)
            if done.universes:
                say(f"{target} has erased the data of {self._owner}: {_erased(done)}")
            else:
                confirmed = "; its next hops have now confirmed" * (
                    was_waiting and not done.unconfirmed
                )
                say(f"{target} holds no data of {self._owner}{confirmed}")
            for host in done.unattested or ():
                say(f"{one_line(host)} got data with your consent, and Riverbed cannot erase that")
            if done.unconfirmed:
                agent.unconfirmed.add(site, target)
            else:
                agent.unconfirmed.remove(site, target)
                agent.erased.add(site, target)
                agent.visits.remove(site, target)
        others = (
            "Data that another device sent with another key is not touched, even under the same "
            "USER-ID. Run `forget` there, or copy that key here."
        )
        if not has_erased:
            raise Error("nothing was erased", hint=others)
        say(others)

    async def apply(self, say: Callable[[str], None], *, erases: bool) -> None:
        async for target, done in self._each("use", erases):
            if done.universes:
                say(
                    f"{target} holds the data of {self.protection.policy.user_id} under this policy"
                )
            else:
                say(f"{target} holds no data of {self._owner}")

    async def vote(self, say: Callable[[str], None]) -> None:
        async for target, done in self._each("vote"):
            if done.votes_missing:
                say(f"{target} has counted your vote, and waits for {done.votes_missing} more")
            else:
                say(f"{target} holds your group under the new policy; every member must now use it")

    async def renew_invitation(self, say: Callable[[str], None]) -> None:
        async for target, done in self._each("withdraw"):
            if done.universes:
                say(f"{target} no longer takes your old invitation; those who have joined stay")
        self.agent.invitations.move_on(self.protection)

    async def activity(self, target: Target) -> Activity:
        content = b""
        async for piece in self.agent.export("activity", target, self.protection):
            if len(content := content + piece) > _MAX_ACTIVITY_BYTES:
                raise PeerError(f"{target} sent a list without end")
        activity: Activity = decode(content, Activity)
        return activity


def _erased(done: Done) -> str:
    universes = counted(done.universes, "universe")
    if not isinstance(done.files, int):
        return universes
    return f"{universes}, with {counted(done.files, 'file')} of {format_size(done.size or 0)}"
