"""Whose bytes are on a link, and what the report says of it."""

import numpy as np
import pytest
from helpers import MB, compute, pod, ring, run, send
from matplotlib.colors import to_rgba

import podsim
from podsim import InputError
from podsim.collectives import ALGORITHMS
from podsim.export import archive
from podsim.network import register_router
from podsim.plots import style
from podsim.results.explain import senders

RANDOM = np.random.default_rng(0)


@pytest.fixture
def crowded():
    steps = send(41, 45, 20 * MB, name="big"), send(43, 44, 5 * MB)
    return run(pod("8x8", wrap=False), {"repeat": {"times": 2, "program": list(steps)}}, send(42, 44, 5 * MB))


def test_the_pairs_on_a_link_come_heaviest_first(crowded):
    rows = [[41, 45, "big", 40 * MB], [43, 44, "send", 10 * MB], [42, 44, "send", 5 * MB]]
    assert crowded.pairs(link=(43, 44)).values.tolist() == crowded.pairs().values.tolist() == rows
    assert list(crowded.pairs(link=(44, 43))) == ["source", "target", "name", "bytes"]
    assert crowded.pairs(link=(44, 43)).empty


def test_the_report_opens_by_naming_the_heaviest(crowded):
    assert crowded.explanation[0].startswith("This run is limited by link bandwidth for ")
    assert "40 MB of its 55 MB go from chip 41 to chip 45, in 'big'." in " ".join(crowded.explanation)
    assert [row[0] for row in crowded.tables()[0].rows] == crowded.explanation


def test_the_sentences_and_the_table_give_a_links_bytes_in_one_unit():
    result = run(pod(2, wrap=False), send(0, 1, 2**20))
    assert "its 1.049 MB" in result.explanation[-1] and result.tables()[-1].rows[0][1] == "1.049 MB"


def test_a_pair_is_named_for_all_its_operations_together():
    result = run(
        pod(3, wrap=False),
        *(send(0, 2, size * MB, name=f"s{size}") for size in range(1, 11)),
        send(1, 2, 12 * MB),
    )
    assert result.explanation[-1].endswith(
        "55 MB of its 67 MB go from chip 0 to chip 2, most of all in 's10'."
    )


def test_the_map_shows_their_routes(crowded):
    figure = crowded.plot_pairs(link=(43, 44))
    (links,) = figure.findobj(lambda artist: artist.get_gid() == "links")
    assert (links.get_facecolors() == to_rgba(style.VERMILION)).all(axis=1).sum() == 4
    assert figure.axes[0].get_legend().texts[0].get_text() == "41 → 45, big: 40 MB (73%)"


def test_a_pair_under_a_heavier_route_is_outlined(crowded):
    outlines = crowded.plot_pairs(link=(43, 44)).findobj(lambda artist: artist.get_gid() == "outlines")
    found = [(len(each.get_paths()), tuple(each.get_edgecolors()[0])) for each in outlines]
    assert found == [(2, to_rgba(style.ORANGE)), (1, to_rgba(style.BLUE))]


def assert_every_link_adds_up(result, every=1):
    for link, carried in result.links["bytes"][::every].items():
        assert result.pairs(link)["bytes"].sum() == carried, link


@pytest.mark.parametrize(
    "topology",
    ["4x4", "v4-2x2x2", {"shape": "2x2", "slices": 2}, {"shape": "4x4", "faults": [{"link": [0, 1]}]}],
    ids=str,
)
def test_every_kind_of_transfer_adds_up_to_each_links_bytes(topology):
    chips = podsim.make_topology(topology).chips
    program = [
        {"repeat": {"times": 7, "program": [{"all_reduce": {"size": 1_000_003}}]}},
        {"all_gather": {"size": "1 MB", "over": "y"}},
        {"all_to_all": {"size": 1001}},
        {"all_to_all": {"matrix": RANDOM.integers(0, 3, (chips, chips)) * 1001}},
        {"embedding": {"batch": 64, "tables": {"rows": 100, "dim": 8, "sharding": "row"}}},
        send(0, chips - 1, 999),
    ]
    assert_every_link_adds_up(run(topology, *program))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_adds_up_and_waits_for_a_late_chip(algorithm):
    for kind in ALGORITHMS[algorithm].kinds:
        root = {"broadcast": {"from": 5}, "reduce": {"to": 0}}.get(kind, {})
        step = {kind: {"size": 100_003, "algorithm": algorithm, **root}}
        assert_every_link_adds_up(run("4x4", step), every=13)
        late = run("4x4", compute(900, chips=[5]), step)
        assert late.critical_path[["name", "chip"]].values.tolist()[0] == ["compute", 5]


def test_a_dense_all_to_all_gives_every_pair():
    """On a line, the link from chip 119 carries all that the chips up to it send to those after."""
    matrix = RANDOM.integers(1, 1000, (300, 300))
    found = run(pod(300, wrap=False), {"all_to_all": {"matrix": matrix}}).pairs((119, 120))
    assert (found.pivot(index="source", columns="target", values="bytes").values == matrix[:120, 120:]).all()


@pytest.mark.parametrize(
    ("topology", "over"),
    [("6x6x5", None), ("4x4x8-twisted", None), ("12x12", "x"), ({"shape": "8x8", "slices": 9}, "x, y")],
    ids=str,
)
def test_symmetry_finds_the_same_pairs_as_routing_them_all(topology, over, monkeypatch):
    result = run(topology, {"all_to_all": {"size": 1_000_003, "over": over}})
    links = result.links.query("bytes > 0").index[5::101]
    routed = [result.pairs(link) for link in links]
    monkeypatch.setattr(senders, "FEW", 0)
    monkeypatch.setattr(senders, "MOST_ROUTED", 0)
    assert all(result.pairs(link).equals(expected) for link, expected in zip(links, routed, strict=True))


def test_a_host_is_given_by_its_name_or_number():
    result = run({"shape": "2x2", "slices": 2}, send(1, 6))
    expected = [[1, 6, "send", MB]]
    assert (
        result.pairs(("host 0", "network")).values.tolist()
        == result.pairs((1, 8)).values.tolist()
        == expected
    )


def test_a_result_with_an_unknown_router_still_has_its_report(tmp_path, algorithms):
    register_router("mine")(lambda topology, source, target: [source, target])
    archive.write(run({"shape": "2", "routing": "mine"}, send(0, 1)), tmp_path / "result.zip")
    podsim.inputs.registry.user_entries().clear()
    loaded = podsim.load(tmp_path)
    assert loaded.critical_path.limit.tolist() == ["link"] and loaded.tables()
    with pytest.raises(InputError, match="'mine' is not registered"):
        loaded.pairs()


def test_it_says_when_a_link_is_busy_with_a_detour():
    """The way from 0 to 1 is now through 3 and 2, beside 1 MB that would go from 3 to 2 anyway."""
    result = run(pod(4, faults=[{"link": [0, 1]}]), {"parallel": [send(0, 1, 3 * MB), send(3, 2)]})
    assert result.explanation[-2:] == [
        "75% of that link's bytes are there because of a detour round a faulty cable.",
        "Faults: the cable 0-1 is dead.",
    ]
    assert "detour" not in " ".join(run(pod(4, faults=[{"link": [0, 1]}]), send(3, 2)).explanation)


def test_it_says_when_hundreds_of_links_are_level():
    result = run(pod("16x16"), compute(1), {"all_to_all": {"size": "256 MB"}})
    assert any(
        sentence.startswith("No one link stands out: 1,024 are level") for sentence in result.explanation
    )


def test_level_links_do_not_hide_a_busier_one():
    """The send is over long before the ring along y starts."""
    steps = [compute(200), ring("all_gather", 8 * MB, over="y")]
    said = run(pod("8x8"), {"parallel": [send(0, 8, 10 * MB), steps]}).explanation
    assert said[-2].startswith("No one link holds it up: 64 are level")
    assert said[-1].startswith("The busiest link, 0 -> 8 (+x)")


def test_it_says_only_once_that_links_are_level():
    steps = [compute(200), ring("all_gather", 8 * MB, over="y")]
    said = run(pod("8x8"), {"parallel": [ring("all_gather", 16 * MB, over="x"), steps]}).explanation
    assert sum(sentence.startswith("No one link") for sentence in said) == 1


def test_many_faults_are_counted():
    faults = [{"link": [rank, rank + 1], "speed": 0.5} for rank in range(7)]
    assert (
        run(pod(8, faults=faults), ring("all_reduce", MB))
        .explanation[-1]
        .startswith("Faults: 7 slow cables.")
    )
