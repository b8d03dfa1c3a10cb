"""What all of a server's universes share."""

from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from hushkit.riverbed.link.dialer import Dialer
from hushkit.riverbed.link.handshake import DialedLink
from hushkit.riverbed.protocol.messages import Hop, Pass
from hushkit.riverbed.protocol.tickets import Claim, extend
from hushkit.riverbed.server.backup_keys import KEYS
from hushkit.riverbed.server.reports import Reports
from hushkit.riverbed.server.sandbox.backend import Backend
from hushkit.riverbed.server.sandbox.view import View
from hushkit.riverbed.server.settings import Settings
from hushkit.riverbed.server.store import Store, Trail


@dataclass(frozen=True)
class Host:
    settings: Settings
    scratch: Path
    key: Ed25519PrivateKey
    store: Store
    backend: Backend
    view: View
    dialer: Dialer
    reports: Reports
    # The hashes of this server's own software.
    stack: set[str] = field(default_factory=set)

    def backup_key(self, universe: str) -> Path:
        return self.settings.state / KEYS / universe

    def pass_on(
        self,
        claim: Claim,
        trail: Trail,
        link: DialedLink,
        *,
        order: bool = False,
        group: str | None = None,
    ) -> Pass:
        """Extend the claim's chain to the server that `link` has attested."""
        sent_under = (trail.digest,) if order else ()
        hop = Hop(trail.host, trail.port, link.server_key, bool(trail.name), sent_under)
        if group and link.version > 1:
            hop = replace(hop, group=group)
        if not order and self.store.is_withdrawn(claim.invitation):
            hop = replace(hop, withdrawn=True)
        return extend(claim.ticket, hop, self.key, link.tls_key)
