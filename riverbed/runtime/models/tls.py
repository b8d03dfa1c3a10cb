"""TLS, whose native layer writes to the descriptor, or to a memory buffer, by itself."""

from __future__ import annotations

from ..exits import connections
from ..flow.marking import mark, taint_object
from ..flow.tainted_types import handovers
from ..flow.values import carries, register, tainted
from ..interpreter import PYPY
from .cffi_based import treat_as_native
from .sockets import guard_send, received_user_data

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _wrap(owner: Any, name: str, model: Any) -> None:
    original = getattr(owner, name)

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return model(original, self, *args, **kwargs)

    method.__name__, method.__doc__ = name, original.__doc__
    setattr(owner, name, method)


def _send(original: Any, socket: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    if tainted(data):
        guard_send(socket)
    return original(socket, data, *args, **kwargs)


def _delivered(result: Any, buffer: Any) -> Any:
    if buffer is not None:
        taint_object(buffer)
    handovers.count += 1
    return mark(result)


def _receive(original: Any, socket: Any, len: int = 1024, buffer: Any = None) -> Any:
    result = original(socket, len, buffer)
    return _delivered(result, buffer) if received_user_data(socket) else result


def _encrypt(original: Any, session: Any, data: Any) -> Any:
    if tainted(data):
        taint_object(session._riverbed_buffers[1])
    return original(session, data)


def _decrypt(original: Any, session: Any, len: int = 1024, buffer: Any = None) -> Any:
    result = original(session, len, buffer)
    return _delivered(result, buffer) if register.has(session._riverbed_buffers[0]) else result


def _guard_server_name(name: Any) -> None:
    if carries(name):
        connections.guard_lookup(name)


def _wrap_socket(original: Any, context: Any, /, *args: Any, **kwargs: Any) -> Any:
    _guard_server_name(args[4] if len(args) > 4 else kwargs.get("server_hostname"))
    return original(context, *args, **kwargs)


def _wrap_buffers(
    original: Any, context: Any, incoming: Any, outgoing: Any, *args: Any, **kwargs: Any
) -> Any:
    _guard_server_name(args[1] if len(args) > 1 else kwargs.get("server_hostname"))
    session = original(context, incoming, outgoing, *args, **kwargs)
    session._riverbed_buffers = incoming, outgoing
    return session


def model_tls(module: Any) -> None:
    for name in ("send", "sendall", "write"):
        _wrap(module.SSLSocket, name, _send)
    # `recv` and `recv_into` go through this.
    _wrap(module.SSLSocket, "read", _receive)
    _wrap(module.SSLObject, "write", _encrypt)
    _wrap(module.SSLObject, "read", _decrypt)
    _wrap(module.SSLContext, "wrap_socket", _wrap_socket)
    _wrap(module.SSLContext, "wrap_bio", _wrap_buffers)
    if PYPY:
        treat_as_native(module.MemoryBIO)
