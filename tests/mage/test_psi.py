"""The protocols of set intersection: what they compute, what they show, and cheating at them."""

import numpy as np
import pytest

from hushkit import PeerError
from hushkit.mage.formats.set_sizes import Sizes
from hushkit.mage.psi import intersection, switching
from hushkit.mage.psi.oprf import Store
from hushkit.mage.psi.partitions import random_digests
from hushkit.mage.psi.peer import Peer, random_bytes
from hushkit.native.psi import structures
from tests.mage.streams import both, converse

SIZES = Sizes(512, 512)
OURS = random_digests(512)


def theirs(shared):
    return np.vstack([OURS[:shared], random_digests(512 - shared)])


def sides(function, receivers, senders, checked=False):
    return [
        lambda link, own=own, r=r: function(Peer(link, is_receiver=r, checked=checked), own)
        for own, r in ((receivers, True), (senders, False))
    ]


def rows(peer, keys):
    return intersection.shared_keys(peer, SIZES, keys, tell_sender=True)


def bins(peer, keys):
    return intersection.shared_bins(peer, SIZES, keys, keys.view(np.uint8)[:, :5])


def test_a_store_gives_back_its_values_and_has_no_blank_cell():
    values = random_bytes(512, 21)
    store = Store.of(bytes(16), OURS, values)
    assert np.array_equal(store.look_up(OURS), values) and store.cells.any(axis=1).all()


def test_narrower_bands_fail_as_often_as_expected():
    def failures(bits):
        draw, failed = np.random.default_rng(bits), 0
        for _ in range(60):
            bands = np.zeros((1 << 12, 5), np.uint64)
            bands[:, :2] = draw.integers([4500 - bits, 1 << bits], size=(1 << 12, 2))
            failed += (
                structures.encode(bands, bands[:, :1].copy(), np.zeros((4800, 1), np.uint64))
                is None
            )
        return failed

    assert failures(24) > 40 > failures(40) > failures(62) <= 1


def message_lengths(protocol):
    """Each side's, with no key shared and with all."""
    sent = [converse(*sides(protocol, OURS, theirs(shared)))[1] for shared in (0, 512)]
    return [[list(map(len, side)) for side in each] for each in sent]


@pytest.mark.parametrize("protocol", [rows, bins])
def test_the_traffic_is_as_predicted_whatever_is_shared(protocol):
    lengths = message_lengths(protocol)
    assert lengths[0] == lengths[1]
    predicted = SIZES.rows_traffic(checked=False) if protocol is rows else SIZES.bins_traffic(5)
    assert sum(map(sum, lengths[0])) == pytest.approx(predicted, rel=0.1)


def test_the_control_that_lists_the_shared_keys_shows_in_the_traffic():
    def listing(peer, keys):
        peer.swap(keys[rows(peer, keys)].view(np.uint8))

    none, every = message_lengths(listing)
    assert none != every
    assert sum(map(sum, every)) - sum(map(sum, none)) == 2 * OURS.nbytes


@pytest.mark.parametrize("shared", [0, 512])
def test_each_sides_flags_look_random_and_together_tell_the_truth(shared):
    own, other = both(*sides(bins, OURS, theirs(shared)))
    assert all(0.4 < each.flags.mean() < 0.6 for each in (own, other))
    flags, payloads = own.flags ^ other.flags, (own.payloads ^ other.payloads)[own.of_key]
    assert flags.sum() == flags[own.of_key].sum() == shared
    assert (payloads == OURS.view(np.uint8)[:, :5]).all(axis=1).sum() == shared
    assert not (own.payloads[own.of_key] == OURS.view(np.uint8)[:, :5]).all(axis=1).any()


@pytest.mark.parametrize(("size", "count"), [(1, 1), (5, 40), (100, 7)])
def test_shared_rows_move_to_the_receivers_places(size, count):
    shares, indices = random_bytes(2, size, 19), np.random.default_rng(0).integers(size, size=count)
    a, b = both(
        *sides(
            lambda peer, own: switching.gathered(
                peer, own, count, indices if peer.is_receiver else None
            ),
            *shares,
        )
    )
    assert np.array_equal(a ^ b, (shares[0] ^ shares[1])[indices])


def test_no_spoilt_message_makes_the_honest_side_report_a_key_that_is_not_shared():
    """A cheater can always leave keys out. So what is found must be a part of the truth."""
    players, caught = sides(rows, OURS, theirs(100), checked=True), 0
    found, sent = converse(*players)
    assert all(np.flatnonzero(each).tolist() == list(range(100)) for each in found)
    for cheater in (0, 1):
        for number in range(len(sent[cheater])):
            spoil = [number if side == cheater else None for side in (0, 1)]
            result = converse(*players, spoil, place=0.02)[0][1 - cheater]
            caught += isinstance(result, PeerError)
            assert isinstance(result, PeerError) or not result[100:].any()
    assert caught > len(sent[0] + sent[1]) / 2


def test_a_receiver_cannot_claim_a_key_that_it_lacks(monkeypatch):
    packbits = np.packbits
    monkeypatch.setattr(
        np, "packbits", lambda a, **o: packbits(a | (a.dtype == bool and not o), **o)
    )
    _, sender = converse(*sides(rows, OURS, theirs(100)))[0]
    assert "claimed a key that it does not hold" in str(sender)
