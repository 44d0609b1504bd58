"""The other figures hold the numbers that a formula gives."""

import io
import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.patches import StepPatch

import podsim
from podsim import InputError
from podsim.plots import rendering, style
from podsim.studies.bandwidth import bandwidth
from podsim.studies.comparison.compare import compare

POD = {"shape": "3x3", "link": {"bandwidth": "100 GB/s", "latency": 0}}
PLOTS = ["links", "utilisation", "utilisation_by_link", "link_traffic", "pairs", "timeline"]


def send(size, name):
    return {"send": {"from": 0, "to": 1, "size": size, "name": name}}


def overlap(times=1):
    """100 us of work beside 300 us of sending, then 100 us more of sending and 100 us of work."""
    work = {"compute": {"time": "100 us"}}
    steps = [{"parallel": [work, send("30 MB", "long")]}, send("10 MB", "short"), work]
    return podsim.run({"topology": POD, "program": {"repeat": {"times": times, "program": steps}}})


def lane(figure, name):
    (artist,) = figure.findobj(lambda artist: artist.get_gid() == name)
    return artist


def test_utilisation_over_time():
    link, x, y = (patch.get_data() for patch in overlap().plot_utilisation().findobj(StepPatch))
    assert link.edges[[0, -1]] == pytest.approx([0, 500])
    assert link.values[link.edges[1:] < 395] == pytest.approx(100)
    assert link.values[link.edges[:-1] > 405] == pytest.approx(0)
    assert x.values == pytest.approx(0)
    assert y.values == pytest.approx(link.values / 18)


def test_one_busy_link_among_thousands_stays_visible():
    result = podsim.run({"topology": POD | {"shape": "8x8x8"}, "program": send("1 MB", "one")})
    cells = result.plot_utilisation_by_link().axes[0].images[0].get_array()
    assert len(cells) < 400 and cells.count(axis=1).astype(bool).sum() == 1
    assert cells.max() == pytest.approx(100, rel=0.01)


def test_the_labels_of_few_uplinks_among_many_links_do_not_overlap():
    topology = {"base": "v5e-4x4", "slices": 2, "network": {"oversubscription": 2}}
    figure = podsim.run({"topology": topology, "program": send("1 MB", "one")}).plot_utilisation_by_link()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 10 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_one_links_bytes_by_operation():
    ax = overlap(times=3).plot_link_traffic(link=(0, [0, 1])).axes[0]
    assert [bar.get_width() for bar in ax.patches] == [90, 30] and "MB" in ax.get_xlabel()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["long", "short"]


def test_the_timeline_marks_exposed_communication():
    figure = overlap().plot_timeline(chips=[0])
    bars = {
        name: [path.get_extents().intervalx for path in lane(figure, name).get_paths()]
        for name in ("tensorcore", "exposed")
    }
    assert np.allclose(bars["tensorcore"], [[0, 100], [400, 500]])
    assert np.allclose(bars["exposed"], [[100, 300], [300, 400]])


def test_transfers_that_overlap_get_a_lane_each():
    result = podsim.run({"topology": POD, "program": {"parallel": [send("1 MB", "a"), send("2 MB", "b")]}})
    assert len({text.get_position()[1] for text in result.plot_timeline(chips=[0]).axes[0].texts[1:]}) == 2


def test_a_long_timeline_shows_shares():
    figure = overlap(times=600).plot_timeline(chips=[0])
    for name, share in {"tensorcore": 0.4, "links": 0.8, "exposed": 0.6}.items():
        values, _, baseline = lane(figure, name).get_data()
        assert (baseline - values) / 0.9 == pytest.approx(share)


def test_the_timeline_finds_a_straggler():
    steps = [{"compute": {"time": "1 ms", "chips": [137]}}, {"all_reduce": {"size": "1 MB"}}]
    ax = podsim.run({"topology": "16x16", "program": steps}).plot_timeline().axes[0]
    assert "chip 137" in [label.get_text() for label in ax.get_yticklabels()]


def test_the_matrix_has_a_row_for_each_source():
    matrix = np.arange(1, 17).reshape(4, 4) * 1000
    result = podsim.run({"topology": "4", "program": {"all_to_all": {"matrix": matrix}}})
    assert (result.plot_matrix().axes[0].images[0].get_array() == matrix).all()


def test_embedding_load_shows_the_owner_of_a_hot_row():
    table = {"rows": 16, "dim": 4, "sharding": "row", "ids": [[4, 8]] * 4}
    result = podsim.run({"topology": "v4-2x2x1", "program": {"embedding": {"tables": table}}})
    ids, _ = result.plot_embedding_load().findobj(StepPatch)
    assert ids.get_data().values.tolist() == [0, 4, 4, 0]
    (stored,) = result.plot_embedding_load(load="hbm_bytes").findobj(StepPatch)
    assert stored.get_data().values.tolist() == [4 * 4 * 4] * 4


def test_a_multiply_lies_under_the_roof_at_its_intensity():
    side = 4096
    result = podsim.run({"topology": "v5e-1x1", "program": {"matmul": {"m": 8, "k": side, "n": side}}})
    *roofs, point = result.plot_roofline().axes[0].lines
    ((intensity, rate),) = point.get_xydata()
    assert intensity == pytest.approx(8, rel=0.01)
    assert rate == pytest.approx(2 * 8 * side**2 / result.time / 1e12)
    assert rate < intensity * 0.819
    assert any(roof.get_ydata()[-1] == pytest.approx(197) for roof in roofs)


def test_a_mesh_carries_twice_a_toruss_load_on_one_scale():
    comparison = compare({"topology": "8x8", "program": {"all_to_all": {"size": "64 MB"}}})
    # Half the chips send half their bytes across a cut of 16 links, or of 8.
    assert comparison.table["busiest_link_bytes"].to_dict() == {"torus": 64e6, "mesh": 128e6}
    *_, bar = comparison.plot_links().axes
    assert bar.get_ylim() == (0, 128) and "MB" in bar.get_ylabel()
    torus, mesh = comparison.plot_hops().axes[0].containers
    assert torus[0].get_height() == pytest.approx(100 * 4 / 63) and (len(torus), len(mesh)) == (8, 14)
    *maps, _ = comparison.plot_distances(chip=[0, 0]).axes
    assert [ax.texts[63].get_text() for ax in maps] == ["2", "14"]


def test_a_comparison_keeps_the_faults_that_a_wiring_has():
    pod = {"shape": "4x4x8", "faults": [{"link": [0, 1]}, {"link": [0, 96], "speed": 0.5}]}
    results = compare({"topology": pod, "program": send(1, "one")}).results
    assert {name: len(each.topology.cable_speeds) for name, each in results.items()} == {
        "torus": 2,
        "mesh": 1,
        "twisted": 1,
    }


def test_bandwidth_against_size_follows_the_ring_formula():
    sizes = np.array([8e3, 8e6])
    curves = bandwidth("8", sizes=["8 kB", "8 MB"], algorithms="ring")
    assert ">8 MB</td>" in curves._repr_html_() and "{" not in repr(curves)
    line = curves.plot().axes[0].lines[0]
    assert line.get_ydata() == pytest.approx(sizes / 8 / (1e-6 + sizes / 8 / 100e9) / 1e9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("topology", ["1", "2x2"])
@pytest.mark.parametrize("plot", PLOTS)
def test_an_empty_run_says_so(topology, plot):
    result = podsim.run({"topology": topology, "program": {"compute": {"time": 0}}})
    figure = getattr(result, f"plot_{plot}")()
    figure.draw_without_rendering()
    assert any("no" in text.get_text() for text in figure.axes[0].texts)


@pytest.mark.parametrize("name", [r"$\nonsense{$ <b>", "_hidden"])
def test_names_stay_text(name):
    steps = [
        {"all_to_all": {"size": "64 MB", "name": name}},
        {"matmul": {"m": 8, "k": 8, "n": 8, "name": name}},
    ]
    result = podsim.run({"topology": "v5e-2x2", "program": steps})
    figures = [result.plot_links(op=name), result.plot_link_traffic(), result.plot_timeline()]
    for figure in [*figures, result.plot_matrix(), result.plot_roofline()]:
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(svg := io.StringIO(), format="svg")
        assert name.replace("<b>", "&lt;b&gt;") in svg.getvalue()


@pytest.mark.parametrize(
    ("plot", "choice", "message"),
    [
        ("link_traffic", {"link": (0, 4)}, r"neighbours are \[1, 2, 3, 6\]"),
        ("utilisation", {"link": 999}, "no link 999"),
        ("timeline", {"chips": [9]}, "no chip 9"),
        ("timeline", {"chips": []}, "choose 1 to"),
        ("timeline", {"chips": 2.5}, "2.5 is not valid"),
        ("links", {"ax": "name"}, "not a matplotlib Axes; give other options by name"),
        ("links", {"limit": "half"}, "not a share"),
        ("matrix", {}, "no all-to-all"),
        ("embedding_load", {}, "no embedding step"),
        ("roofline", {}, "name one"),
    ],
)
def test_bad_choices_are_refused(plot, choice, message):
    with pytest.raises(InputError, match=message):
        getattr(overlap(), f"plot_{plot}")(**choice)


def test_chips_are_given_as_in_a_scenario():
    for chips, shown in [(5, [5]), ("2-3", [2, 3]), (np.array([1, 4]), [1, 4]), ([[1, 1], 0], [4, 0])]:
        labels = overlap().plot_timeline(chips=chips).axes[0].get_yticklabels()
        assert [label.get_text() for label in labels] == [f"chip {rank}" for rank in shown]


def test_figures_are_pyplots_but_those_of_a_report_are_not(tmp_path):
    figure = overlap().plot_links()
    podsim.run({"topology": "2", "program": send(1, "one")}).save(tmp_path)
    assert pyplot.get_fignums() == [figure.number]


@pytest.mark.parametrize("times", [37, 1000])
def test_a_loop_shows_its_level_mean_and_a_few_rounds(times):
    whole, close_up = overlap(times).plot_utilisation().axes
    mean, rounds = (ax.patches[0].get_data() for ax in (whole, close_up))
    assert mean.values == pytest.approx(80, abs=0.01)
    assert np.count_nonzero(np.diff(rounds.values > 50)) == 5


@pytest.mark.parametrize("window", [None, ("1.3 ms", "31.1 ms")])
@pytest.mark.parametrize("sends", [1, 2])
def test_the_mean_over_rounds_is_level_from_end_to_end(window, sends):
    body = [{"compute": {"time": "900 us"}}, *[send(10**7 // sends, "one")] * sends]
    result = podsim.run({"topology": POD, "program": {"repeat": {"times": 90, "program": body}}})
    mean = result.plot_utilisation(window=window).axes[0].patches[0].get_data()
    assert mean.values == pytest.approx(10, abs=0.01)


def test_every_links_row_is_level_in_a_loop():
    cells = overlap(333).plot_utilisation_by_link().axes[0].images[0].get_array()
    assert cells.max(axis=0)[:380].tolist() == pytest.approx([80] * 380, abs=0.01)


def test_busy_wrap_links_show_on_a_dark_background():
    with pyplot.style.context("dark_background"):
        drawn = podsim.make_topology("4x4").plot().axes[0].collections
        band = min(drawn, key=lambda collection: collection.zorder).get_facecolor()[0]
        assert sum(style.heat()(1.0)[:3]) - sum(band[:3]) > 1.5


def test_lines_and_words_show_on_a_dark_background():
    result = podsim.run({"topology": "v5e-2x2", "program": {"matmul": {"m": 8, "k": 8, "n": 8}}})
    with pyplot.style.context("dark_background"):
        roofline, links = result.plot_roofline().axes[0], overlap().plot_links().axes[0]
    marks = [roofline.lines[0], *roofline.texts, *links.get_xticklabels(), links.texts[-1]]
    assert all(min(to_rgb(mark.get_color())) > 0.5 for mark in marks)


def test_long_names_and_unnamed_operations_stay_apart():
    long = ["a" * 50 + end + "z" * middle for end in "12" for middle in (0, 50)]
    steps = [send(1000, name) for name in long] + [send(size, None) for size in ("1 MB", "2 MB")]
    ax = podsim.run({"topology": POD, "program": steps}).plot_link_traffic().axes[0]
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels[:2] == ["send (2 MB)", "send (1 MB)"]
    assert len(set(labels)) == 6 and max(map(len, labels)) <= 40


def test_a_letter_is_drawn_in_any_font_that_has_it():
    """DejaVu Sans lacks this one, and the STIX fonts that come with matplotlib have it."""
    result = podsim.run({"topology": POD, "program": send(1000, "\N{MATHEMATICAL SCRIPT CAPITAL A}")})
    with warnings.catch_warnings(action="error"):
        rendering.png(figure := result.plot_link_traffic())
    assert not rendering.missing_letters(figure)


def test_letters_that_no_font_has_give_one_warning(monkeypatch):
    monkeypatch.setattr(rendering, "_family_with", lambda letter: None)
    with pytest.warns(UserWarning, match="no installed font") as caught:
        rendering.png(podsim.run({"topology": POD, "program": send(1000, "梯度 परत")}).plot_link_traffic())
    assert len(caught) == 1
