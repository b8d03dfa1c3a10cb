"""Delegation: a user signs her policy over to one server, and each hop extends that chain."""

import hashlib
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hushkit.common.crypto import keys
from hushkit.common.errors import UsageError
from hushkit.common.net.messages import MalformedError, decode, encode
from hushkit.riverbed.policy.model import Policy
from hushkit.riverbed.policy.parser import parse_policy
from hushkit.riverbed.protocol.evidence import Signed
from hushkit.riverbed.protocol.messages import (
    MAX_HOPS,
    Grant,
    Hop,
    Pass,
    RefusedError,
    Ticket,
)

GRANT_SECONDS = 7 * 24 * 3600
CLOCK_SKEW = 3600

read_policy = lru_cache(maxsize=256)(parse_policy)


def _statement(role: str, previous: Signed | None, body: bytes) -> bytes:
    chained = hashlib.sha256(previous.signature + previous.body if previous else b"").digest()
    return f"riverbed {role} 1\0".encode() + chained + body


def _passed(ticket: Ticket, key: Ed25519PrivateKey, tls_key: bytes) -> Pass:
    return Pass(ticket, key.sign(_statement("proof", (ticket.grant, *ticket.hops)[-1], tls_key)))


def issue(grant: Grant, user: Ed25519PrivateKey, tls_key: bytes) -> Pass:
    body = encode(grant)
    return _passed(Ticket(Signed(body, user.sign(_statement("grant", None, body)))), user, tls_key)


def extend(ticket: Ticket, hop: Hop, server: Ed25519PrivateKey, tls_key: bytes) -> Pass:
    if len(ticket.hops) >= MAX_HOPS:
        raise RefusedError(f"data may pass through at most {MAX_HOPS} servers", final=True)
    body = encode(hop)
    signature = server.sign(_statement("hop", (ticket.grant, *ticket.hops)[-1], body))
    return _passed(Ticket(ticket.grant, (*ticket.hops, Signed(body, signature))), server, tls_key)


def invitation_token(secret: bytes | None) -> str | None:
    return hashlib.sha256(b"riverbed invitation 1\0" + secret).hexdigest() if secret else None


def owner_of(key: bytes, user_id: str) -> str:
    """The name by which servers, and a policy's `VOTER` lines, know a user."""
    return hashlib.sha256(key + user_id.encode()).hexdigest()


@dataclass(frozen=True)
class Claim:
    """What a ticket means at the server where its chain ends."""

    ticket: Ticket
    grant: Grant
    hops: tuple[Hop, ...]
    policy: Policy
    # The hosts on the way at which a child policy took over.
    children: tuple[str, ...]

    @classmethod
    def of(cls, ticket: Ticket) -> "Claim":
        """Checks no signature: for tickets that `verify` has passed."""
        grant: Grant = decode(ticket.grant.body, Grant)
        hops: tuple[Hop, ...] = tuple(decode(each.body, Hop) for each in ticket.hops)
        policy, children = read_policy(grant.policy), []
        for hop in (each for each in hops if not each.moved):
            onward = policy.at(hop.host, hop.port)
            # An order must also reach hosts that the policy has ceased to allow.
            if onward is None and not hop.sent_under:
                raise RefusedError("the data came by a host that its policy forbids", final=True)
            if onward not in (None, policy):
                children.append(hop.host)
            policy = onward or policy
        return cls(ticket, grant, hops, policy, tuple(children))

    @cached_property
    def owner(self) -> str:
        return owner_of(self.grant.user, self.policy.user_id)

    @property
    def successor(self) -> str | None:
        """The owner that an order to replace her key names."""
        key = self.grant.successor
        return owner_of(key, self.policy.user_id) if key else None

    @property
    def site(self) -> str:
        return " ".join((self.grant.site, *self.children))

    @property
    def host(self) -> str:
        """The name under which this service was addressed."""
        return next((hop.host for hop in self.hops[::-1] if not hop.moved), self.grant.host)

    @property
    def from_an_app(self) -> bool:
        return any(not hop.moved for hop in self.hops)

    @property
    def revision(self) -> int:
        """When she signed it, in nanoseconds."""
        return int(min(self.grant.issued, time.time() + CLOCK_SKEW) * 1e9)

    @property
    def invitation(self) -> str | None:
        is_withdrawn = any(hop.withdrawn for hop in self.hops)
        return None if is_withdrawn else invitation_token(self.grant.invitation)

    @property
    def upstream_group(self) -> str | None:
        """Only the server that signed the last hop can speak for its own group."""
        if not self.hops:
            return None
        signer = self.hops[-2].delegate if self.hops[1:] else self.grant.delegate
        group = (self.hops[-1].group or "").encode()
        return hashlib.sha256(b"riverbed group 1\0" + signer + group).hexdigest()

    @cached_property
    def tokens(self) -> list[str]:
        """What admits her to a shared universe: any one that a member has shown there."""
        if not self.policy.aggregation:
            return []
        if self.policy.membership == "open" or self.children:
            return ["open"]
        return list(filter(None, [self.invitation, self.upstream_group]))

    def check_carries_data(self) -> None:
        """Orders need none of this: they never expire, as a host may be down for long."""
        if self.grant.purpose != "use" or any(hop.sent_under for hop in self.hops):
            raise RefusedError("the ticket is for an order, and carries no data", final=True)
        self.check_is_fresh()

    def check_is_fresh(self) -> None:
        now = time.time()
        if not self.grant.issued < now + CLOCK_SKEW:
            raise RefusedError("the ticket is from the future", hint="Check your clock.")
        if not now < self.grant.issued + GRANT_SECONDS:
            raise RefusedError("the user's delegation has expired", hint="Check your clock.")


def verify(permit: Pass, server_key: bytes, tls_key: bytes) -> Claim:
    """Check every signature, but not the time, of a pass shown to the server with these keys."""
    ticket = permit.ticket
    try:
        grant: Grant = decode(ticket.grant.body, Grant)
        signer, holder, previous = grant.user, grant.delegate, ticket.grant
        keys.verify(signer, previous.signature, _statement("grant", None, previous.body))
        for signed in ticket.hops:
            keys.verify(holder, signed.signature, _statement("hop", previous, signed.body))
            hop: Hop = decode(signed.body, Hop)
            signer, holder = holder, hop.delegate
            previous = signed
        keys.verify(signer, permit.proof, _statement("proof", previous, tls_key))
        if holder != server_key:
            raise keys.SignatureError("it names another server")
    except (keys.SignatureError, MalformedError):
        raise RefusedError("the ticket is not signed over to this server", final=True) from None
    claim = Claim.of(ticket)
    if not _can_be_stored(claim.policy):
        raise RefusedError("the policy's tidy text does not mean the same as it", final=True)
    return claim


@lru_cache(maxsize=256)
def _can_be_stored(policy: Policy) -> bool:
    """A server keeps the tidy text, and could not start again if that were unreadable."""
    try:
        return read_policy(str(policy)).digest == policy.digest
    except UsageError:
        return False
