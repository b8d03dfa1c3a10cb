"""The operator's commands to a running server, over a socket in its --state folder."""

import asyncio
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from hushkit.common.console.sizes import format_size
from hushkit.common.errors import Error, UsageError
from hushkit.common.net.address import Address
from hushkit.common.net.framing import frame, receive_frame
from hushkit.common.net.messages import decode_json
from hushkit.common.net.sockets import SocketStream
from hushkit.riverbed.policy.terms import Trust
from hushkit.riverbed.server.backup_keys import check_keys_survive
from hushkit.riverbed.server.backups import SUFFIX, back_up, restore
from hushkit.riverbed.server.dispatch import Dispatcher
from hushkit.riverbed.server.sandbox.layers import VERSION
from hushkit.riverbed.server.universe import Universe

_NAME = "admin.sock"


class Command(msgspec.Struct):
    """For the universes named, or else for all. The reply lists them as they are afterwards."""

    verb: Literal["list", "inspect", "stop", "run", "backup", "restore", "migrate"] = "list"
    universes: list[str] = []
    # A shell command, a folder, or HOST:PORT.
    argument: str = ""


class Row(msgspec.Struct):
    id: str
    state: str
    users: int
    storage: str
    home: str | None


class Reply(msgspec.Struct):
    rows: list[Row] = []
    # By universe: why the command failed there.
    failures: dict[str, str] = {}
    details: dict[str, str] = {}
    error: str | None = None


@contextmanager
def _address(state: Path) -> Iterator[str]:
    # A socket's path may have only 107 bytes.
    folder = os.open(state, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{_NAME}"
    finally:
        os.close(folder)


def admin_listener(state: Path) -> socket.socket:
    (state / _NAME).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with _address(state) as address:
        listener.bind(address)
    (state / _NAME).chmod(0o600)
    listener.listen()
    return listener


def send_command(state: Path, command: Command) -> Reply:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with _address(state) as address:
                connection.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            raise UsageError(f"no server is running on {state}") from None
        connection.sendall(frame(msgspec.json.encode(command)))
        reply: Reply = decode_json(receive_frame(connection, limit=1 << 30), Reply)
    if reply.error:
        raise Error(reply.error)
    return reply


async def attend_admin(dispatcher: Dispatcher, stream: SocketStream) -> None:
    stream.keep()
    command: Command = decode_json(await stream.read_frame(limit=1 << 20), Command)
    try:
        reply = await _obey(dispatcher, command)
    except Error as error:
        reply = Reply(error=str(error))
    await stream.write(frame(msgspec.json.encode(reply)))


async def _obey(dispatcher: Dispatcher, command: Command) -> Reply:
    registry, reply, folder = dispatcher.registry, Reply(), Path(command.argument)
    known = {universe.record.id: universe for universe in registry.listed()}
    if command.verb == "restore":
        names = command.universes or sorted(path.stem for path in folder.glob(f"*{SUFFIX}"))
        if not names:
            raise UsageError(f"{folder} holds no backups")
    elif unknown := set(command.universes) - known.keys():
        raise UsageError(f"there is no universe {min(unknown)}", hint="`universes` lists them.")
    else:
        names = command.universes or [name for name in known if _concerns(command, known[name])]
    if command.verb == "backup":
        check_keys_survive(registry.host.settings.state, Path(command.argument))
    for name in names:
        try:
            if command.verb == "restore":
                await restore(registry, folder / f"{name}{SUFFIX}")
            else:
                reply.details = await _act(dispatcher, command, known[name]) or {}
        except (Error, OSError) as error:
            reply.failures[name] = str(error) or "time ran out"
    chosen = set(names)
    reply.rows = [_row(each) for each in registry.listed() if each.record.id in chosen]
    return reply


def _concerns(command: Command, universe: Universe) -> bool:
    if command.verb == "list":
        return True
    return universe.layer.path.exists() and not (command.verb == "backup" and universe.in_ram)


async def _act(
    dispatcher: Dispatcher, command: Command, universe: Universe
) -> dict[str, str] | None:
    match command.verb:
        case "inspect":
            return await _details(universe)
        case "stop":
            async with universe.turn:
                await universe.interrupt("its operator stopped it", drain=True)
        case "run":
            await universe.run(command.argument)
        case "backup":
            await back_up(universe, Path(command.argument))
        case "migrate":
            if universe.policy is None:
                raise UsageError("only a protected universe can move")
            peer = Address.parse(command.argument) if command.argument else None
            # The move goes on even if the server is stopping.
            await asyncio.shield(dispatcher.cluster.migrate(universe, peer))
    return None


async def _details(universe: Universe) -> dict[str, str]:
    """Nothing here is user data, or names its user."""
    host, layer, policy = universe.host, universe.layer, universe.policy
    usage = await asyncio.to_thread(layer.usage)
    hops = {str(trail.target) for trail in host.store.trails(universe.record.id)}
    terms = replace(policy, user_id="", email=None, trust=Trust()) if policy else "none"
    return {
        **{
            name: str(value or "here")
            for name, value in msgspec.structs.asdict(_row(universe)).items()
            if name != "users"
        },
        "users": str(host.store.member_count(universe.record.id)),
        "files": format_size(usage.total),
        "version": layer.read(VERSION) or "unknown",
        "served version": host.view.version,
        "tracking": "value" if universe.record.tracked else "universe",
        "idle for": "0 s" if universe.busy else f"{time.monotonic() - universe.last_used:.0f} s",
        "next hops": str(len(hops)),
        "output": str(layer.path / "output.log"),
        "policy": "; ".join(str(terms).splitlines()),
    }


def _row(universe: Universe) -> Row:
    record, users = universe.record, universe.host.store.member_count(universe.record.id)
    return Row(record.id, universe.state, users, "ram" if universe.in_ram else "disk", record.home)
