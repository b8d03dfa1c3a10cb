"""Set up correlated oblivious transfer between a garbler and an evaluator, free of I/O.

    evaluator: setup = ReceiverSetup()           sends setup.offer
    garbler:   sender, reply = answer_offer(offer, delta)      sends reply
    evaluator: receiver = setup.finish(reply)

The 128 base OTs are Chou and Orlandi's (2015), over Ed25519's prime-order group, with the roles
reversed as IKNP requires. Security is semi-honest. A setup serves one connection, once.
"""

import hashlib
import os

import numpy as np
from nacl import bindings as sodium

from hushkit.common.errors import PeerError
from hushkit.native.kernels.blocks import BLOCK_BYTES
from hushkit.native.kernels.extension import BASE_COUNT, Receiver, Sender, message_blocks

__all__ = [
    "OFFER_BYTES",
    "REPLY_BYTES",
    "Receiver",
    "ReceiverSetup",
    "Sender",
    "answer_offer",
    "message_blocks",
    "random_delta",
]

OFFER_BYTES = _POINT_BYTES = 32
REPLY_BYTES = BASE_COUNT * _POINT_BYTES
_PURPOSE = b"hushkit base OT v1"

_times = sodium.crypto_scalarmult_ed25519_noclamp
_times_generator = sodium.crypto_scalarmult_ed25519_base_noclamp


def random_delta() -> bytes:
    """The free-XOR offset. Its low bit is set, so that a wire's two labels differ in theirs."""
    random = os.urandom(BLOCK_BYTES)
    return bytes([random[0] | 1]) + random[1:]


class ReceiverSetup:
    def __init__(self) -> None:
        self._secret = _random_scalar()
        self._finished = False
        self.offer = _times_generator(self._secret)

    def finish(self, reply: bytes) -> Receiver:
        if self._finished:
            raise RuntimeError("a second receiver would reuse the first one's randomness")
        self._finished = True
        if len(reply) != REPLY_BYTES:
            raise PeerError("the peer's base OT reply has the wrong length")
        shift = _times(self._secret, self.offer)
        zero_seeds = one_seeds = b""
        for index in range(BASE_COUNT):
            point = _valid_point(reply[index * _POINT_BYTES : (index + 1) * _POINT_BYTES])
            shared = _times(self._secret, point)
            shifted = sodium.crypto_core_ed25519_sub(shared, shift)
            zero_seeds += _seed(index, self.offer, point, shared)
            one_seeds += _seed(index, self.offer, point, shifted)
        return Receiver(zero_seeds, one_seeds)


def answer_offer(offer: bytes, delta: bytes) -> tuple[Sender, bytes]:
    offer = _valid_point(offer)
    masks = -np.unpackbits(np.frombuffer(delta, np.uint8), bitorder="little")
    seeds = reply = b""
    for index, mask in enumerate(masks):
        secret = _random_scalar()
        plain = _times_generator(secret)
        both = plain + sodium.crypto_core_ed25519_add(plain, offer)
        # Compute both and mask, so that the time taken says nothing of delta.
        if_zero, if_one = np.frombuffer(both, np.uint8).reshape(2, -1)
        point = (if_zero ^ ((if_zero ^ if_one) & mask)).tobytes()
        seeds += _seed(index, offer, point, _times(secret, offer))
        reply += point
    return Sender(delta, seeds), reply


def _random_scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(os.urandom(64))


def _valid_point(encoded: bytes) -> bytes:
    point = bytes(encoded)
    if len(point) != _POINT_BYTES or not sodium.crypto_core_ed25519_is_valid_point(point):
        raise PeerError("the peer sent a base OT point outside the prime-order group")
    return point


def _seed(index: int, offer: bytes, point: bytes, shared: bytes) -> bytes:
    transcript = _PURPOSE + bytes([index]) + offer + point + shared
    return hashlib.sha256(transcript).digest()[:BLOCK_BYTES]
