"""The simulator shows each effect that its mechanisms are for. All figures are simulated."""

import json

import pytest

from hushkit import UsageError, tcplp
from hushkit.tcplp import simulate
from hushkit.tcplp.cli.simulator import topology
from hushkit.tcplp.simulator.topology_file import parse_topology
from tests.support.commands import run_hushkit

FORK = """
links = [["gate", "a"], ["gate", "b"], {between = ["a", "b"], loss = 1}]
[nodes]
a = {role = "leaf"}
gate = {role = "border"}
b = {role = "leaf"}
"""


def test_a_seed_gives_one_result_and_one_capture(tmp_path):
    runs = [
        simulate(hops=3, seconds=10, seed=s, pcap=tmp_path / n)
        for s, n in ((1, "a"), (1, "b"), (2, "c"))
    ]
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert runs[0] == runs[1] == simulate(hops=3, seconds=10) and a == b != c


@pytest.mark.parametrize(("hops", "least"), [(1, 75), (2, 22.6), (3, 15.6), (4, 14)])
def test_goodput_lies_between_the_target_and_the_ceiling(hops, least):
    result = simulate(hops=hops)
    assert 1000 * least <= result.goodput <= result.ceiling
    assert result.goodput == pytest.approx(result.predicted_goodput, rel=0.15)
    assert result.duty_cycle == 1


def test_a_full_frame_costs_its_time():
    result = simulate(hops=1, transport="udp", frames=12)
    assert 0.0066 < 60 / result.nodes[1].frames < 0.0072


def test_the_retry_delay_parts_hidden_terminals():
    losses = [simulate(hops=3, retry_delay=delay).segment_loss for delay in (0, 0.04)]
    assert losses[0] > 0.04 and losses[1] < 0.01


def test_nodes_that_hear_each_other_collide_less():
    hidden = FORK.replace(', {between = ["a", "b"], loss = 1}', "")
    losses = [
        simulate(topology=parse_topology(t.encode()), seconds=20).frame_loss for t in (FORK, hidden)
    ]
    assert 2 * losses[0] < losses[1]


def test_large_segments_and_listening_in_backoff_pay():
    usual = simulate(seconds=20).goodput
    assert usual > 2 * simulate(seconds=20, frames=1).goodput
    assert usual > 1.2 * simulate(seconds=20, deaf_listening=True).goodput


def test_adaptive_polling_halves_a_requests_latency():
    slow, fast = (simulate(hops=3, workload="web", seconds=200, adaptive=a) for a in (False, True))
    assert slow.latency > 1.8 * fast.latency and fast.reliability == 1


def test_priority_at_the_parent_saves_a_leafs_radio():
    mesh = parse_topology(b"""
        links = [{between = ["gate", "relay"], loss = 0.4}, ["relay", "a"]]
        nodes = {gate = {role = "border"}, relay = {}, a = {role = "leaf"}}
    """)
    run = {"topology": mesh, "workload": "sensor", "seconds": 600}
    assert simulate(**run).duty_cycle < 0.85 * simulate(**run, priority=False).duty_cycle


def test_red_marks_packets_and_so_loses_fewer():
    red, tail = (simulate(hops=2, sensors=4, window=8, seconds=200, red=r) for r in (True, False))
    assert red.nodes[1].marks > 0 == tail.nodes[1].marks
    assert red.segment_loss < 0.8 * tail.segment_loss


@pytest.mark.parametrize("transport", ["tcp", "one-segment", "coap", "cocoa", "udp"])
def test_only_plain_udp_loses_readings(transport):
    result = simulate(hops=2, workload="sensor", transport=transport, seconds=600, loss=0.05)
    assert (0.85 < result.reliability < 1) if transport == "udp" else result.reliability == 1
    assert 0 < result.duty_cycle < 0.05 and 0 < result.segment_loss < 0.15


def test_batches_save_the_radio():
    single, batched = (simulate(hops=3, workload="sensor", batch=n, seconds=300) for n in (1, 64))
    assert single.duty_cycle > 1.5 * batched.duty_cycle
    assert batched.goodput == pytest.approx(82 * 8, rel=0.02)


@pytest.mark.parametrize("transport", ["tcp", "coap"])
def test_a_large_page_arrives(transport):
    result = simulate(hops=2, workload="web", transport=transport, size=5000, loss=0.02)
    assert result.reliability == 1 and len(result.latencies) > 3


@pytest.mark.parametrize("workload", ["bulk", "web", "sensor", "event"])
def test_a_dead_mesh_delivers_nothing(workload):
    result = simulate(workload=workload, noise=1, seconds=1000)
    assert result.goodput == 0 and not result.reliability


def test_an_overload_shows_in_a_long_run_and_is_warned_of_in_a_short_one():
    overload = {"hops": 3, "workload": "sensor", "sensors": 8, "size": 820}
    assert "too short" in simulate(**overload, seconds=60).caution
    assert simulate(**overload, seconds=600).reliability < 0.8
    assert simulate(hops=3, workload="sensor", seconds=600).caution is None


def test_a_slow_sensor_needs_a_long_run_and_its_figures_do_not_round_to_nothing():
    hourly = {"workload": "sensor", "interval": 3600, "batch": 1}
    assert "at least 10800 s" in simulate(**hourly).caution
    day = simulate(**hourly, seconds=86400)
    shown = dict(day.summary())
    assert day.caution is None
    assert float(shown["goodput"].removesuffix(" b/s")) == pytest.approx(day.goodput, rel=0.01)
    assert float(shown["radio duty cycle"][:-1]) == pytest.approx(100 * day.duty_cycle, rel=0.05)


def test_an_update_reaches_a_sleeping_leaf():
    result = simulate(hops=2, downlink=True, sleepy=True)
    assert result.goodput > 20_000 and result.duty_cycle < 0.8


def test_routes_avoid_bad_links_and_leaves():
    mesh = parse_topology(b"""
        range = 10
        links = [{between = ["far", "gate"], loss = 0.5}]
        nodes.gate = {role = "border", at = [0, 0]}
        nodes.leaf = {role = "leaf", at = [7, 1]}
        nodes.relay = {at = [7, 0, 3]}
        nodes.far = {at = [14, 0], source = true}
    """)
    assert mesh.route("far") == ["far", "relay", "gate"] and mesh.sources == ["leaf", "far"]
    assert mesh.address("far") == "fd00::4"


def test_nodes_may_be_numbers():
    mesh = parse_topology(b"""
        links = [[1, 2], {between = [2, "3"]}]
        nodes = {1 = {role = "border"}, 2 = {}, 3 = {}}
    """)
    assert mesh.route("3") == ["3", "2", "1"]


def test_a_node_exactly_at_the_range_is_reached():
    mesh = parse_topology(b"""
        range = 12.2
        nodes = {gate = {role = "border", at = [24.4, 0]}, far = {at = [36.6, 0]}}
    """)
    assert mesh.hops("far") == 1


def test_a_key_below_the_nodes_is_named():
    with pytest.raises(UsageError, match="`loss` must stand above"):
        parse_topology(FORK.encode() + b"loss = 0.1")


def test_the_example_topology_never_replaces_a_file(tmp_path):
    (mine := tmp_path / "office.toml").write_text(FORK)
    with pytest.raises(UsageError, match="exists already"):
        topology(mine)
    assert mine.read_text() == FORK


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_topology_is_read_however_it_was_saved(encoding):
    text = FORK.replace('"a"', '"Küche"').replace("\na =", '\n"Küche" =').replace("\n", "\r\n")
    assert parse_topology(text.encode(encoding)).sources == ["Küche", "b"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"hops": 0}, "hops must be"),
        ({"hops": 2, "topology": "mesh.toml"}, "not both"),
        ({"topology": "missing.toml"}, "cannot read"),
        ({"seconds": float("inf")}, "seconds must be"),
        ({"retry_delay": 40}, "from 0 to 1"),
        ({"workload": "video"}, "one of bulk"),
        ({"sleepy": "no"}, "True or False"),
        ({"size": 100_000}, "not of bulk"),
        ({"pcap_all": True}, "needs pcap"),
        ({"windows": 2}, "no setting"),
        ({"workload": "sensor", "transport": "coap", "frames": 1}, "does not fit"),
    ],
)
def test_bad_settings_are_named(settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        simulate(**settings)


def test_the_command_gives_the_librarys_result():
    printed = run_hushkit("tcplp", "simulate", "--hops=2", "--workload=web", "--format=json").stdout
    expected = tcplp.simulate(hops=2, workload="web").to_dict()
    assert json.loads(printed) == json.loads(json.dumps(expected)) and expected["simulated"]
