"""What the link map draws, read back from the figure."""

import networkx as nx
import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import podsim
from podsim import InputError
from podsim.plots import style
from podsim.plots.layout import MapLayout


def drawn(figure, gid):
    (artist,) = figure.findobj(lambda artist: artist.get_gid() == gid)
    return artist


def busy_arrows(figure):
    """The tail, tip and colour of each arrow that is not idle."""
    links = drawn(figure, "links")
    return [
        (path.vertices[0], path.vertices[1], colour)
        for path, colour in zip(links.get_paths(), links.get_facecolor(), strict=True)
        if tuple(colour) != to_rgba(style.IDLE)
    ]


def run(topology, *program):
    return podsim.run({"topology": topology, "program": list(program)})


def send(source, target, size="10 MB", **more):
    return {"send": {"from": source, "to": target, "size": size, **more}}


def ideal(shape, **more):
    """10 MB crosses a link in exactly 100 us."""
    return {"shape": shape, "link": {"bandwidth": "100 GB/s", "latency": 0}, **more}


@pytest.mark.parametrize(
    "topology",
    ["1", "2", "5", "5-mesh", "1x4", "3x4", "3x4-mesh", "2x2x2", "4x4x8-twisted", "8x4x8-twisted"]
    + [{"shape": shape, "slices": 3} for shape in ("4", "2x3", "3x3x3")],
    ids=str,
)
def test_every_link_has_a_place_of_its_own(topology):
    pod = podsim.make_topology(topology)
    layout, wiring = MapLayout(pod), pod.wiring
    twice = wiring.wraps & np.isin(wiring.axis, ["x", "y"]) & (len(pod.shape) > 1)
    assert (np.bincount(layout.links, minlength=len(wiring)) == (wiring.target >= 0) + 1 * twice).all()
    ends = np.hstack([layout.tails, layout.heads]).round(6)
    assert len(np.unique(ends, axis=0)) == len(ends)
    assert ((ends.reshape(-1, 2) > 0) & (ends.reshape(-1, 2) < layout.size)).all()


def test_a_send_colours_one_direction_by_its_utilisation():
    result = run(ideal("3x3", wrap=False), send([0, 0], [1, 0]), {"compute": {"time": "300 us"}})
    ((tail, tip, colour),) = busy_arrows(result.plot_links(limit=1))
    assert tip[0] > tail[0] and tip[1] == pytest.approx(tail[1])
    assert colour == pytest.approx(style.HEAT(0.25), abs=0.02)


def test_a_wrap_link_leaves_one_edge_and_enters_the_other():
    result = run(ideal("4x4"), send([3, 1], [0, 1]))
    columns = MapLayout(result.topology).centres[:, 0]
    (_, leaving, _), (entering, _, _) = busy_arrows(result.plot_links())
    assert leaving[0] > columns.max() and entering[0] < columns.min()


def test_a_twisted_wrap_link_leads_to_the_layer_four_on():
    pod = podsim.make_topology("4x4x8-twisted")
    layout = MapLayout(pod)
    ranks, places = layout.copies()
    beyond = np.linalg.norm(places - layout.centres[pod.rank([3, 1, 1])], axis=1).argmin()
    assert ranks[beyond] == pod.rank([0, 1, 5])


def test_a_z_link_is_a_diagonal_in_the_lower_layer():
    result = run(ideal("3x3x3"), send([1, 1, 1], [1, 1, 0]))
    ((tail, tip, _),) = busy_arrows(result.plot_links())
    assert tip - tail == pytest.approx([tip[0] - tail[0]] * 2) and tip[0] < tail[0]
    assert np.linalg.norm(tip - MapLayout(result.topology).centres[result.topology.rank([1, 1, 0])]) < 0.3


def test_a_send_between_slices_shows_its_four_links():
    assert len(busy_arrows(run(ideal("2x2", slices=2), send(0, 4)).plot_links())) == 4


def test_faults_are_marked_where_they_are():
    faults = [{"link": [5, 6]}, {"link": [9, 10], "speed": 0.5}, {"chip": 12, "speed": 0.5}]
    result = run(ideal("4x4", faults=faults), send(0, 1))
    figure, centres = result.plot_links(), MapLayout(result.topology).centres
    for label, chips in {"dead cable": [5, 6], "slow cable": [9, 10], "slow chip": [12]}.items():
        assert np.allclose(drawn(figure, label).get_xydata(), centres[chips].mean(axis=0))
        assert label in [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert len(drawn(figure, "links").get_paths()) == 64 + 16 - 2


@pytest.fixture(scope="module")
def two_sends():
    """Chip 0 sends for 100 us, works for 200 us, and sends elsewhere twice for 50 us."""
    loop = {"repeat": {"name": "loop", "times": 2, "program": send(0, 3, "5 MB", name="second")}}
    return run(ideal("3x3"), send(0, 1, name="first"), {"compute": {"time": "200 us"}}, loop)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({}, [0.25, 0.25]),
        ({"window": (0, "200 us")}, [0.5, 0]),
        ({"window": ("200 us", "1 s")}, [0, 0.5]),
        ({"op": "first"}, [1, 0]),
    ],
)
def test_the_map_can_be_limited(two_sends, choice, expected):
    use = two_sends.link_use
    shares = use.load(**choice).shares
    assert shares[[use.find((0, 1)), use.find((0, 3))]] == pytest.approx(expected, abs=0.01)
    assert len(busy_arrows(two_sends.plot_links(**choice))) == np.count_nonzero(expected)


def test_a_section_stands_for_all_that_is_in_it(two_sends):
    use = two_sends.link_use
    assert use.load(op="loop").busiest.tolist() == [use.find((0, 3))]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"window": (1, 2)}, "none of the run"),
        ({"window": ("2 us", "1 us")}, "none of the run"),
        ({"window": 3}, "not a window"),
        ({"op": "frist"}, "did you mean 'first'"),
        ({"op": "first", "window": (0, 1)}, "not both"),
        ({"limit": 50}, "not a share"),
    ],
)
def test_bad_choices_are_refused(two_sends, choice, message):
    with pytest.raises(InputError, match=message):
        two_sends.plot_links(**choice)


def test_it_draws_on_given_axes(two_sends):
    figure = Figure()
    other, ax = figure.subplots(1, 2)
    assert two_sends.plot_links(ax) is figure
    assert ax.collections and not other.collections


@pytest.mark.parametrize("topology", ["8", "4x4", {"shape": "4x4", "slices": 2}, "2x2x4"], ids=str)
def test_nothing_runs_off_the_page(topology):
    figure = run(topology, send(0, 1)).plot_links()
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert (box.min > -0.01).all() and (box.max < figure.get_size_inches() + 0.01).all()


def test_results_and_topologies_show_themselves(two_sends):
    assert two_sends.topology._repr_png_().startswith(b"\x89PNG")
    assert "400 us" in two_sends._repr_html_()


@pytest.mark.parametrize(
    "graph",
    [
        nx.hypercube_graph(5),
        nx.barbell_graph(6, 2),
        nx.grid_2d_graph(6, 6, periodic=True),
        nx.wheel_graph(30),
    ],
    ids=str,
)
def test_the_chips_of_a_small_graph_are_apart_and_numbered(graph):
    pod = podsim.make_topology(graph)
    layout = MapLayout(pod)
    assert pdist(layout.centres).min() > 0.7
    assert not layout.group_labels()
    assert {str(rank) for rank in range(pod.chips)} <= {text.get_text() for text in pod.plot().axes[0].texts}


def test_a_grid_given_as_a_graph_is_drawn_square_with_the_page():
    layout = MapLayout(podsim.make_topology(nx.grid_2d_graph(4, 7)))
    spans = abs(layout.heads - layout.tails)
    assert (spans.min(axis=1) < 0.15 * spans.max(axis=1)).all()
