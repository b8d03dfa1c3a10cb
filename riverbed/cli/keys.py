"""A user's commands for her keys."""

import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from hushkit.common.console.flags import TlsCaFlag
from hushkit.common.console.messages import note
from hushkit.common.errors import PeerError
from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.riverbed.cli import flags
from hushkit.riverbed.policy.parser import parse_policy

User = Annotated[str, typer.Argument(help="A USER-ID.")]


def _user_id(user: str) -> str:
    return parse_policy(f"USER-ID: {user}", name="the USER-ID").user_id


def _key_file(user: str, policies: Path, state: Path | None) -> Path:
    from hushkit.riverbed.client.agent import Agent, key_file

    return key_file(Agent(state or policies / flags.OWN_STATE).state, _user_id(user))


def phrase(user: User, policies: flags.Policies, state: flags.UserState = None) -> None:
    """Print the words from which a key can be made again."""
    from hushkit.common.crypto.phrase import phrase_of

    print(phrase_of(_key_file(user, policies, state)))
    note("Write them down, with the USER-ID. Whoever has them can read and erase your data.")


def recover(user: User, policies: flags.Policies, state: flags.UserState = None) -> None:
    """Make a lost key again from its words, read from standard input."""
    from hushkit.common.crypto.phrase import recover_key

    words = input("The 24 words: ") if sys.stdin.isatty() else sys.stdin.read()
    recover_key(path := _key_file(user, policies, state), words)
    print(f"the key of {user} is in {path}")


def voter(user: User, policies: flags.Policies, state: flags.UserState = None) -> None:
    """Print the line with which a group's policy gives you a vote."""
    from hushkit.common.crypto.keys import load_or_create_key, public_bytes
    from hushkit.riverbed.protocol.tickets import owner_of

    key = public_bytes(load_or_create_key(_key_file(user, policies, state)))
    print(f"VOTER: {owner_of(key, _user_id(user))}  # {_user_id(user)}")


def offer(
    policies: flags.Policies,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="An address that the other device can reach.")
    ] = "127.0.0.1:7404",
    state: flags.UserState = None,
) -> None:
    """Give your policies and keys to the device that runs `key accept` with this code."""
    from hushkit.riverbed.client import pairing

    code = pairing.new_code()
    with open_listener(Address.parse(listen), encrypted=True) as listener:
        note(f"listening on {bound_address(listener)}")
        note(
            f"On the other device, run `hushkit riverbed key accept` with that and the code {code}"
        )
        listener.settimeout(pairing.TIMEOUT)
        try:
            with listener.accept()[0] as connection:
                connection.settimeout(60)
                pairing.offer(connection, code, policies, state or policies / flags.OWN_STATE)
        except (TimeoutError, ConnectionError):
            raise PeerError("the other device did not answer") from None
    print("your policies and keys are sent")


def accept(
    address: Annotated[str, typer.Argument(help="HOST:PORT of the device that runs `key offer`.")],
    code: Annotated[str, typer.Argument(help="The code that it shows.")],
    policies: flags.Policies,
    state: flags.UserState = None,
) -> None:
    """Take the policies and keys of your other device."""
    from hushkit.riverbed.client import pairing

    try:
        connection = socket.create_connection(Address.parse(address), 60)
    except OSError as error:
        raise PeerError(f"cannot reach {address}: {error.strerror or 'no answer'}") from None
    with connection:
        names = pairing.accept(connection, code, policies, state or policies / flags.OWN_STATE)
    print(f"this device is paired, for {', '.join(names) or 'no host yet'}")


def replace(
    user: User, policies: flags.Policies, state: flags.UserState = None, tls_ca: TlsCaFlag = None
) -> None:
    """Replace a key that may be stolen, and keep your universes."""
    import uvloop

    from hushkit.riverbed.client.agent import Agent
    from hushkit.riverbed.client.keys import replace_key
    from hushkit.riverbed.client.policies import PolicyFolder

    agent = Agent(state or policies / flags.OWN_STATE, tls_ca)
    uvloop.run(replace_key(agent, PolicyFolder(policies), _user_id(user), print))
