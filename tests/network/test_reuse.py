"""A topology that is given back as input, or changed in part."""

import networkx as nx
import pytest
from helpers import MB, run, send, us

import podsim
from podsim import InputError

STEP = {"all_to_all": {"size": MB}}


def partly_slow():
    graph = nx.petersen_graph()
    graph.edges[0, 1]["bandwidth"] = "1 GB/s"
    return graph


@pytest.mark.parametrize(
    "source",
    [
        "v5p-4x4x8-twisted",
        "v5e-4x16",
        "v5p-fat-tree-16",
        {"base": "v4-2x2x4", "slices": 2, "faults": [{"random_links": 2}, {"chip": 2, "speed": 0.5}]},
        {"shape": "2x2", "slices": 2, "network": {"oversubscription": 2, "latency": 0}},
        {"base": "dragonfly-32", "link": {"latency": {"global": "2 us"}}, "routing": "valiant"},
        {"base": "fat-tree-16", "slices": 2, "faults": [{"link": ["edge 0.0", "middle 0.0"], "speed": 0.1}]},
        {"shape": "3x3", "link": {"bandwidth": {"x": "1 GB/s", "y": "2 GB/s"}}},
        {"shape": "3x3", "chip": "v1", "link": {"bandwidth": "100 GB/s"}},
        {"graph": partly_slow(), "chip": "v4"},
    ],
)
def test_a_built_topology_runs_as_its_source_does(source):
    """Its faults were drawn when it was built, so another seed does not move them."""
    first, again = run(source, STEP, seed=5), run(podsim.make_topology(source, seed=5), STEP)
    assert str(again.topology) == str(first.topology)
    assert (again.topology.link, again.topology.network) == (first.topology.link, first.topology.network)
    assert again.topology.chip_speeds == first.topology.chip_speeds
    assert again.time == first.time
    assert again.links.equals(first.links)


@pytest.mark.thorough
def test_a_built_topology_goes_wherever_a_name_does(tmp_path):
    star, ring = podsim.make_topology("switch-8"), podsim.make_topology("8")
    scenario = {"topology": star, "program": [send(0, 4)]}
    assert podsim.run(scenario, {"topology.link.latency": 0}).time == us(10)
    assert podsim.compare(scenario, [star, ring]).table["diameter"].tolist() == [2, 4]
    assert podsim.sweep(scenario, {"topology": [star, ring]}).table["time_s"].tolist() == [us(12), us(9)]
    assert podsim.traffic(star, "bitcomp", routing="balanced", loads=0.1).curves[0]["bound"] == 1
    podsim.run(scenario).save(tmp_path / "run.zip")
    loaded = podsim.load(tmp_path / "run.zip")
    assert podsim.run(loaded.scenario).time == run(loaded.topology, send(0, 4)).time == us(12)


def test_what_is_no_topology_says_what_one_is():
    with pytest.raises(InputError, match="is not a topology; give a name such as 4x4"):
        podsim.make_topology((4, 4))
    with pytest.raises(InputError, match="<topology: 4x4 torus> is not a graph"):
        podsim.make_topology({"graph": podsim.make_topology("4x4")})


def test_changing_one_axis_leaves_the_others_as_they_were():
    slow = {"shape": "4x4", "link": {"bandwidth": "10 GB/s"}}
    based = podsim.make_topology({"base": slow, "link": {"bandwidth": {"x": "5 GB/s"}}})
    changed = podsim.run({"topology": slow, "program": [STEP]}, {"topology.link.bandwidth.x": "5 GB/s"})
    assert based.kind_speeds[0].tolist() == changed.topology.kind_speeds[0].tolist() == [5e9, 10e9]


def test_one_value_for_every_axis_is_as_good_as_one_for_all():
    speed, step = {"bandwidth": "2 GB/s", "latency": "50 us"}, {"all_reduce": {"size": MB}}
    by_axis = {key: dict.fromkeys("xyz", value) for key, value in speed.items()}
    one, each = (run({"base": "v5p-4x4x2-torus", "link": link}, step) for link in (speed, by_axis))
    assert one.time == each.time


@pytest.mark.parametrize(
    ("base", "changes", "name"),
    [
        ("v8i-64", {"shape": "4x4x4", "wrap": True}, "v8i 4x4x4 torus"),
        ("v5p-4x4x8-twisted", {"graph": {"fat_tree": 16}}, "v5p fat tree of 16"),
        ("fat-tree-16", {"graph": {"dragonfly": 72}}, "dragonfly of 72"),
        ("fat-tree-16", {"graph": {"fat-tree": {"pods": 2}}}, "fat tree of 8"),
    ],
)
def test_other_wiring_replaces_that_of_the_base(base, changes, name):
    assert str(podsim.make_topology({"base": base, **changes})) == name


def test_a_field_can_be_set_under_a_short_form():
    scenario = {"topology": {"graph": {"fat_tree": 16}}, "link_model": "packet", "program": [send(0, 1)]}
    result = podsim.run(scenario, {"topology.graph.fat_tree.pods": 2, "link_model.packet.buffer": 100_000})
    assert result.topology.chips == 8
    assert result.time == us(22, rel=0.1)  # The buffer is half of a round trip's bytes.
