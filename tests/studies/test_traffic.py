"""Synthetic traffic against formulas, and against BookSim2."""

import networkx as nx
import numpy as np
import pytest
from helpers import MB, end_of, loads, pod, run, send

import podsim
from podsim import InputError
from podsim.network import register_router
from podsim.network.routing.dimension_order import DimensionOrder

# Runs of BookSim2 at 28f43299: packets of one flit, links of one cycle, 8 virtual channels of 8 flits and
# an internal speed-up of 2. Saturation is the highest load with under three times the latency at 0.02.
BOOKSIM_SATURATION = {
    ("8x8", "dimension_order"): {"uniform": 0.942, "transpose": 0.278, "bitcomp": 0.497, "tornado": 0.325},
    ("8x8-mesh", "dimension_order"): {
        "uniform": 0.497,
        "transpose": 0.145,
        "bitcomp": 0.247,
        "tornado": 0.325,
    },
    ("8x8-mesh", "valiant"): {"uniform": 0.247, "transpose": 0.247, "bitcomp": 0.247, "tornado": 0.247},
    ("4x4x4", "dimension_order"): {"uniform": 0.981, "bitcomp": 1},
}
BOOKSIM_CYCLES = {
    "8x8": {0.02: 17.03, 0.2: 17.60, 0.4: 18.42, 0.6: 19.91, 0.8: 24.52, 0.9: 33.06},
    "8x8-mesh": {0.02: 20.74, 0.1: 21.14, 0.2: 21.63, 0.3: 22.75, 0.4: 24.94, 0.45: 27.60},
}
PACKET_S = 4096 / 100e9


def inject(topology, *beside, **step):
    result = run(topology, {"parallel": [{"traffic": step}, *beside]}, link_model="packet")
    return result, next(each.detail for each in result.history.records if each.kind == "traffic")


def curve(*arguments, **keywords):
    (only,) = podsim.traffic(*arguments, **keywords).curves
    return only


@pytest.mark.parametrize(
    ("network", "router", "pattern", "load"),
    [(*case, *row) for case, rows in BOOKSIM_SATURATION.items() for row in rows.items()],
)
@pytest.mark.thorough(every=3)
def test_saturation_matches_booksim(network, router, pattern, load):
    assert curve(network, pattern, routing=router)["saturation"] == pytest.approx(load, rel=0.1)


@pytest.mark.parametrize("network", BOOKSIM_CYCLES)
def test_latency_grows_as_in_booksim(network):
    cycles = np.array(list(BOOKSIM_CYCLES[network].values()))
    points = curve(network, loads=list(BOOKSIM_CYCLES[network]))["curve"]
    times = np.array([point["mean_latency_s"] for point in points]) / PACKET_S
    assert times - times[0] == pytest.approx(cycles - cycles[0], rel=0.15, abs=0.2)


def test_adaptive_routing_carries_more_transpose():
    ordered, adaptive = podsim.traffic(
        "8x8-mesh", "transpose", routing=["dimension_order", "adaptive"]
    ).curves
    assert 1.5 * ordered["saturation"] < adaptive["saturation"] <= adaptive["bound"]


@pytest.mark.parametrize("load", [0.1, 0.3, 0.45])
def test_two_streams_that_merge_wait_as_queueing_theory_says(load):
    """Two Bernoulli inputs to a slotted link wait u / 4(1 - u) slots at a use u (Karol et al., 1987)."""
    line = pod("3", wrap=False, latency="100 ns")
    _, found = inject(line, pattern="hotspot", hotspots=[2], load=load, size=1000, duration="4 ms")
    slot, use = 10e-9, 2 * load
    assert (found["mean_latency_s"] - 150e-9 - slot) / slot == pytest.approx(use / 4 / (1 - use), 0.05, 0.03)
    assert found["accepted"] == pytest.approx(load, rel=0.01)
    assert not found["saturated"]


@pytest.mark.parametrize(
    ("network", "pattern", "router", "bound"),
    [
        ("8x8", "uniform", None, 1),  # 8 / k on a torus, and half that on a mesh (Dally and Towles).
        ("16x16", "uniform", None, 1 / 2),
        ("8x8-mesh", "uniform", None, 1 / 2),
        ("8x8-mesh", "uniform", "adaptive", 1 / 2),
        ("8x8-mesh", "transpose", None, 1 / 7),
        ("8x8-mesh", "bitcomp", "valiant", 1 / 4),
        ("8x8", "tornado", None, 1 / 3),
        ("8", "neighbor", None, 1),
        ("switch-9", "hotspot", None, 1 / 8),
    ],
)
def test_the_bound_fills_the_busiest_link(network, pattern, router, bound):
    assert curve(network, pattern, routing=router, loads=[0.01])["bound"] == pytest.approx(bound, rel=0.02)


def digitwise(step):
    return lambda rank: (rank // 4 + step) % 4 * 4 + (rank + step) % 4


@pytest.mark.parametrize(
    ("pattern", "target"),
    [
        ("transpose", lambda rank: (rank << 2 | rank >> 2) & 15),
        ("bitcomp", lambda rank: ~rank & 15),
        ("bitrev", lambda rank: int(f"{rank:04b}"[::-1], 2)),
        ("shuffle", lambda rank: (rank << 1 | rank >> 3) & 15),
        ("tornado", digitwise(1)),
        ("neighbor", digitwise(1)),
    ],
)
def test_patterns_have_booksims_definitions(pattern, target):
    """At a load of 1 a chip sends in every slot, so its links carry what a send of all those would."""
    mesh = pod("4x4", wrap=False)
    result, _ = inject(mesh, pattern=pattern, load=1, size=1000, duration="1 us")
    sends = [send(rank, target(rank), 100_000) for rank in range(16) if target(rank) != rank]
    assert loads(result) == loads(run(mesh, {"parallel": sends}))


def test_randperm_gives_each_chip_one_sender():
    result, _ = inject("switch-16", pattern="randperm", load=1, size=1000, duration="1 us")
    assert set(loads(result).values()) == {100_000}


def test_past_saturation_it_says_so_and_accepts_the_bound():
    result, found = inject("8x8", pattern="tornado", load=0.6, duration="200 us")
    assert found["saturated"]
    assert found["accepted"] == pytest.approx(1 / 3, rel=0.05)
    assert "saturated" in result.history.records[0].note


def test_traffic_takes_its_share_from_a_workload_beside_it():
    """The send's packets are the older, so they get at least what the stream leaves."""
    result, found = inject(pod("2"), send(0, 1, 10 * MB), pattern="bitcomp", load=0.5, duration="400 us")
    assert 110e-6 < end_of(result, "send") < 210e-6
    assert found["max_latency_s"] > 10 * found["p50_latency_s"]


def test_the_command_gives_a_curve_and_a_plot(cli, tmp_path):
    found = cli("traffic", "4x4", "--pattern", "tornado", "--routing", "valiant", "--json").json
    assert 0.7 * min(1, found["bound"]) < found["saturation"] <= found["bound"]
    assert all(
        {"load", "accepted", "mean_latency_s", "p99_latency_s"} <= set(each) for each in found["curve"]
    )
    outcome = cli("traffic", "4x4", "4x4-mesh", "--load", "0.1,0.5", "--plot", tmp_path / "curves.svg")
    assert "mesh" in outcome.out
    assert (tmp_path / "curves.svg").stat().st_size


@pytest.mark.parametrize(
    ("network", "step", "message"),
    [
        ("3x4", {"pattern": "transpose"}, "a square number of chips, and there are 12"),
        ("3x4", {"pattern": "bitrev"}, "a power of two"),
        ("2x2", {"pattern": "tornado"}, "every chip to itself"),
        ("4x4", {"hotspots": [3]}, "set `pattern: hotspot`"),
        ("4x4", {"warm_up": "2 ms"}, "nothing to measure"),
        ("4x4", {"duration": "1 ns"}, "lengthen"),
        ("4x4", {"duration": "10 s"}, "shorten"),
        ("4x4", {"load": 0}, "load"),
    ],
)
def test_refusals(network, step, message):
    with pytest.raises(InputError, match=message):
        inject(network, **{"load": 0.5, "duration": "1 ms"} | step)


@pytest.mark.parametrize("router", ["dimension_order", "own"])
def test_shared_routes_stay_within_their_channels(router):
    """Pairs that see a grid alike share a route, but need not change channel at the same hops."""

    @register_router("own")
    class Own:  # The packet model knows nothing of its routes.
        is_uniform = True

        def __init__(self, topology):
            self.routes = DimensionOrder(topology).routes

    network = pod("4x4", routing=router, faults=[{"link": [0, 1], "speed": 0.5}])
    result, found = inject(network, load=0.2, duration="200 us")
    assert found["accepted"] == pytest.approx(0.2, rel=0.03)
    # Uniform traffic goes 2 hops on average.
    assert sum(loads(result).values()) == pytest.approx(16 * 0.2 * 100e9 * 200e-6 * 2, rel=0.03)


@pytest.mark.parametrize("rate", ["10 GB/s", "1000 GB/s"])
def test_loads_are_shares_of_a_link_that_the_chips_have(rate):
    star = nx.star_graph(4)
    star.add_node(0, switch=True)
    nx.set_edge_attributes(star, rate, "bandwidth")
    for network in (star, {"base": "fat-tree-16", "link": {"bandwidth": {"chip": "10 GB/s"}}}):
        found = curve(network, "bitcomp", loads=[0.8, 1.2])
        assert (found["bound"], found["saturation"]) == (1, 0.8)
        assert found["curve"][1]["accepted"] == pytest.approx(1, rel=0.03)


def test_saturation_is_found_far_below_the_bound():
    """A link with one buffer of one packet sends a packet in each round trip."""
    found = curve("2", "bitcomp", packet={"buffer": 4096, "virtual_channels": 1})
    most = PACKET_S / 2e-6
    assert found["idle_latency_s"] == pytest.approx(1e-6 + PACKET_S, rel=0.1)
    # An M/D/1 queue's wait is twice the idle latency at two thirds of its rate.
    assert found["saturation"] == pytest.approx(most * 2 / 3, rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "tornado"}, "every chip to itself"),
        ({"loads": [0.1], "max_load": 0.5}, "max_load: only the loads that are listed"),
        ({"loads": [1e-9]}, "loads: 1e-09 is not a load"),
        ({"loads": "high"}, "loads: 'high' is not a load"),
        ({"loads": 64, "packet": {"size": 4}}, "the limit is 32,000,000; use lower loads"),
        ({"max_load": 0}, "max_load: 0 is not a load"),
        ({"routing": "valiant, best"}, "unknown routing 'best'"),
    ],
)
def test_the_study_refuses(options, message):
    with pytest.raises(InputError, match=message):
        podsim.traffic("2x2", **options)


def test_a_faulty_network_is_told_from_a_sound_one_by_name():
    networks = [pod("3", routing="balanced", faults=faults) for faults in ([], [{"link": [0, 1]}])]
    names = podsim.traffic(networks, loads=0.1).table["name"].tolist()
    assert names == ["ring of 3, balanced", "ring of 3 with faults, balanced"]
