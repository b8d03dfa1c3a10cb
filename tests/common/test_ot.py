import numpy as np
import pytest

from hushkit import PeerError
from hushkit.common.crypto import ot

IDENTITY = (1).to_bytes(32, "little")


def test_the_receiver_gets_exactly_the_labels_it_chose():
    delta, setup = ot.random_delta(), ot.ReceiverSetup()
    sender, reply = ot.answer_offer(setup.offer, delta)
    receiver = setup.finish(reply)
    choices = np.random.default_rng(1).integers(2, size=1000).astype(np.uint64)
    messages = []
    for _ in range(2):
        message, labels = receiver.choose(choices)
        zeros = sender.zero_labels(message, len(choices))
        assert np.array_equal(labels ^ zeros, np.outer(choices, np.frombuffer(delta, np.uint64)))
        messages.append(message)
    assert (messages[0] != messages[1]).all(), "the same choices must not look the same twice"
    with pytest.raises(RuntimeError):
        setup.finish(reply)


@pytest.mark.parametrize("point", [IDENTITY, bytes(32), b"\xff" * 32, b"short"])
def test_points_outside_the_group_are_refused(point):
    with pytest.raises(PeerError):
        ot.answer_offer(point, ot.random_delta())
    with pytest.raises(PeerError):
        ot.ReceiverSetup().finish(point * 128)
