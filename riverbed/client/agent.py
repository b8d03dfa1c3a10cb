"""Acts for the user: holds her keys, and signs her policy over to servers once they attest."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from msgspec.structs import replace

from hushkit.common.console.messages import note
from hushkit.common.crypto.keys import load_or_create_key, load_private_key, public_bytes
from hushkit.common.errors import PeerError, UsageError
from hushkit.common.host.files import private_directory
from hushkit.riverbed.client.invitations import Invitations
from hushkit.riverbed.client.policies import Protection
from hushkit.riverbed.client.pool import ChannelPool
from hushkit.riverbed.client.releases import follow
from hushkit.riverbed.client.visits import Visits
from hushkit.riverbed.link.channels import Channel
from hushkit.riverbed.link.dialer import Attestation, Dialer
from hushkit.riverbed.link.handshake import DialedLink
from hushkit.riverbed.protocol.marker import STATE_MARKER
from hushkit.riverbed.protocol.messages import Done, Enter, Export, Grant, Order, Pass, Purpose
from hushkit.riverbed.protocol.target import Target
from hushkit.riverbed.protocol.tickets import issue

ORDER_TIMEOUT = 300
# A burst of requests shares one signature. For longer, a grant could predate a `forget`.
_REUSE_SECONDS = 0.5


def key_file(state: Path, user_id: str) -> Path:
    return state / "keys" / f"{quote(user_id, safe='@ ')[:240]}.key"


class Agent:
    def __init__(self, state: Path, authority: Path | None = None) -> None:
        self.state = private_directory(state)
        (state / STATE_MARKER).touch()
        self.dialer = Dialer(authority)
        self.pool = ChannelPool()
        self.visits = Visits(state)
        # Servers that have erased her data, but wait for a next hop to confirm.
        self.unconfirmed = Visits(state, "unconfirmed")
        # Servers that have erased it, and that a name alone still means.
        self.erased = Visits(state, "erased")
        # Servers that have yet to hear that her key is replaced.
        self.rekeying = Visits(state, "rekeying")
        self.invitations = Invitations(state)
        self._recent: dict[Target, tuple[Protection, bytes, float, Pass]] = {}
        self._announced: dict[Target, Attestation] = {}

    async def close(self) -> None:
        self.pool.close()
        await self.dialer.close()

    def key_path(self, protection: Protection) -> Path:
        return key_file(self.state, protection.policy.user_id)

    def old_key_path(self, protection: Protection) -> Path:
        return self.key_path(protection).with_suffix(".old")

    def _sign(
        self, purpose: Purpose, under: Protection, link: DialedLink, *, erases: bool = False
    ) -> Pass:
        key, successor = load_or_create_key(self.key_path(under)), None
        if purpose == "rekey":
            key, successor = load_private_key(self.old_key_path(under)), public_bytes(key)
        elif self.rekeying.of(under.site):
            raise UsageError(
                f"{under.site} has not heard of your new key", hint="Run `key replace` again."
            )
        grant = Grant(
            purpose=purpose,
            user=public_bytes(key),
            policy=str(under.policy),
            site=under.site,
            host=link.target.host,
            revision=under.revision,
            issued=time.time(),
            delegate=link.server_key,
            successor=successor,
        )
        if link.version > 1:
            grant = replace(grant, erases=erases, invitation=self.invitations.secret(under, key))
        if purpose == "withdraw":
            grant = replace(grant, next_invitation=self.invitations.next_secret(under))
        return issue(grant, key, link.tls_key)

    def _sign_visit(self, under: Protection, link: DialedLink) -> Pass:
        try:
            permit = self._sign("use", under, link)
            self.visits.add(under.site, link.target)
        except OSError as error:
            raise UsageError(
                f"cannot keep your key and the hosts that got data in {self.state}: "
                f"{error.strerror}",
                hint="Nothing was sent, since you could not have had it forgotten.",
            ) from None
        return permit

    async def _attested(self, target: Target, protection: Protection) -> DialedLink:
        link = await self.dialer.attested(target, protection.policy.trust)
        latest = self.dialer.latest.get(target)
        history = latest.report.history if latest else None
        if latest and self._announced.get(target) is not latest:
            try:
                if history and history.key in protection.policy.trust.release_keys:
                    follow(self.state, str(target), history)
            except BaseException:
                self.dialer.release(link)
                raise
            kept = {t: each for t, each in self._announced.items() if t in self.dialer.latest}
            self._announced = kept | {target: latest}
            note(f"attested {target}: {latest.report.summary()}")
        return link

    async def enter(
        self, target: Target, protection: Protection, *, confirm: bool = False
    ) -> Channel:
        """Return a channel to the app in her universe. Nothing of hers is sent before it."""
        link = await self._attested(target, protection)
        now, recent = time.monotonic(), self._recent.get(target)
        if not (recent and recent[:2] == (protection, link.tls_key) and now < recent[2]):
            try:
                permit = self._sign_visit(protection, link)
            except BaseException:
                self.dialer.release(link)
                raise
            recent = (protection, link.tls_key, now + _REUSE_SECONDS, permit)
            self._recent = {t: r for t, r in self._recent.items() if now < r[2]} | {target: recent}
        return self.dialer.channel(link, Enter(recent[3], target.protocol, confirm))

    async def _for_order(self, target: Target, protection: Protection) -> DialedLink:
        if not self.key_path(protection).exists():
            raise UsageError(
                f"there is no key for {protection.policy.user_id} at {self.key_path(protection)}",
                hint="Only the key that sent the data can speak for it. Pass the proxy's --state.",
            )
        return await self._attested(target, protection)

    async def order(
        self, purpose: Purpose, target: Target, protection: Protection, *, erases: bool = False
    ) -> Done:
        link = await self._for_order(target, protection)
        try:
            with closing(link.socket):
                answer = link.ask(Order(self._sign(purpose, protection, link, erases=erases)), Done)
                return await asyncio.wait_for(answer, ORDER_TIMEOUT)
        except OSError:
            raise PeerError(f"{target} did not confirm", hint="Ask again.") from None

    async def export(
        self, what: Literal["files", "activity"], target: Target, protection: Protection
    ) -> AsyncIterator[bytes]:
        link = await self._for_order(target, protection)
        try:
            with closing(link.socket):
                if link.version == 1:
                    raise PeerError(f"{target} runs a release of Hushkit that cannot export")
                channel = Channel(link, Export(self._sign("read", protection, link), what))
                await asyncio.wait_for(channel.confirmation(), ORDER_TIMEOUT)
                while piece := await asyncio.wait_for(channel.read(), ORDER_TIMEOUT):
                    yield piece
        except OSError:
            raise PeerError(f"{target} broke off", hint="Ask again.") from None
