"""Every plot in a user's own axes, judged by measuring what is drawn."""

from functools import cache
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from helpers import MB, compute, run, send
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.text import Text

import podsim
from podsim import InputError

# The oldest Matplotlib calls pyparsing by names that are now deprecated.
pytestmark = pytest.mark.filterwarnings("error", "ignore:'.*' .*deprecated.* use ':DeprecationWarning")

TABLE = {"rows": 1000, "dim": 16, "sharding": "row"}
STEPS = [
    {"all_to_all": {"size": "16 MB"}},
    {"matmul": {"m": 512, "k": 512, "n": 512}},
    {"embedding": {"batch": 256, "tables": TABLE}},
]
OF_A_RESULT = (
    "links utilisation utilisation_by_link link_traffic pairs timeline matrix embedding_load roofline"
)


@cache
def result():
    return run("v4-4x4-torus", *STEPS)


@cache
def plots():
    scenario = {"topology": "4x4", "program": STEPS[:1]}
    goodput = podsim.goodput("v6e-single-hosts")
    return {name: getattr(result(), f"plot_{name}") for name in OF_A_RESULT.split()} | {
        "topology": result().topology.plot,
        "hops": podsim.compare(scenario).plot_hops,
        "difference": podsim.diff(scenario, set={"topology.wrap": False}).plot_links,
        "bandwidth": podsim.bandwidth("4", sizes=[1000, 10**6, 10**9]).plot,
        "states": goodput.plot_timeline,
    }


each_plot = pytest.mark.parametrize(
    "name", [*OF_A_RESULT.split(), "topology", "hops", "difference", "bandwidth", "states"]
)


def subtitles(ax):
    return [text for text in ax.texts if text.get_gid() == "subtitle"]


def additions(ax):
    """The boxes of the title, the subtitle and the legend."""
    return [each.get_window_extent() for each in (ax.title, *subtitles(ax), ax.get_legend()) if each]


def is_inside(box, figure):
    return (box.min > -1).all() and (box.max < figure.bbox.max + 1).all()


def assert_apart(boxes):
    for one, other in combinations(boxes, 2):
        assert not one.padded(-1).overlaps(other)


@pytest.mark.parametrize("layout", ["none", "tight_layout", "constrained"])
def test_a_map_and_a_curve_side_by_side(layout):
    figure, (a, b) = pyplot.subplots(
        1, 2, figsize=(10, 4), layout="constrained" * (layout == "constrained") or None
    )
    result().plot_links(ax=a)
    result().plot_utilisation(ax=b)
    a.set_title("A title\nof two lines" if layout != "none" else "A title")
    if layout == "tight_layout":
        figure.tight_layout()
    figure.draw_without_rendering()
    bar = figure.axes[2].get_tightbbox()
    assert all(is_inside(ax.get_tightbbox(), figure) for ax in figure.axes)
    assert_apart([*additions(a), a.xaxis.get_tightbbox(), bar, b.get_tightbbox()])


@each_plot
@pytest.mark.parametrize("layout", [None, "constrained"])
def test_every_plot_fits_a_papers_column(name, layout):
    with matplotlib.rc_context({"font.size": 8}):
        figure, ax = pyplot.subplots(figsize=(3.4, 3), layout=layout)
        assert plots()[name](ax) is figure
        figure.draw_without_rendering()
    bars = [each.get_tightbbox() for each in figure.axes[1:]]
    assert all(is_inside(box, figure) for box in [*additions(ax), *bars])
    assert_apart([*additions(ax), *bars, ax.xaxis.get_tightbbox()])
    # The map of pairs has a legend of seven lines.
    assert ax.bbox.size.min() / figure.dpi > (0.9 if name == "pairs" else 1.3)
    assert not layout or is_inside(ax.get_tightbbox(), figure)


@each_plot
def test_its_parts_can_be_turned_off_or_replaced(name):
    figure, ax = pyplot.subplots()
    plots()[name](ax, title="Mine", subtitle=False, legend=False, colorbar=False)
    assert (ax.get_title(), subtitles(ax), ax.get_legend(), figure.axes) == ("Mine", [], None, [ax])


def test_a_bad_choice_of_parts_is_refused_and_forgotten():
    with pytest.raises(InputError, match="legend: 'off' is not valid; give True or False"):
        result().plot_links(legend="off")
    with pytest.raises(InputError, match="not a share"):
        result().plot_links(legend=False, limit=7)
    assert result().plot_links().axes[0].get_legend()


def test_words_follow_the_font_size():
    def sizes(font):
        with matplotlib.rc_context({"font.size": font}):
            ax = result().plot_links(pyplot.subplots()[1]).axes[0]
            texts = [ax.title, *subtitles(ax), ax.get_xticklabels()[0], *ax.get_legend().get_texts()]
            return np.array([text.get_fontsize() for text in texts])

    assert sizes(14) == pytest.approx(2 * sizes(7))


def test_twin_axes_stay_level_with_a_plot_that_has_made_room():
    figure, ax = pyplot.subplots()
    result().plot_timeline(ax)
    twin = ax.twinx()
    figure.draw_without_rendering()
    assert twin.bbox.bounds == ax.bbox.bounds
    assert ax.get_position().height < ax.get_position(original=True).height


@pytest.mark.parametrize("topology", ["24", {"shape": "2x2", "slices": 2}], ids=str)
def test_words_and_the_scale_show_on_a_dark_background(topology):
    with pyplot.style.context("dark_background"):
        comparison = podsim.compare({"topology": "2", "program": STEPS[:1]}, {"one": topology})
        figure = comparison.plot_links()
        pixels = np.array(figure.canvas.draw() or figure.canvas.buffer_rgba())[::-1, :, :3] / 255
        texts = [each for each in figure.findobj(Text) if each.get_text() and each.get_visible()]
    for text in texts:
        (left, low), (right, high) = text.get_window_extent().get_points().astype(int).clip(0)
        if (behind := pixels[low:high, left:right].reshape(-1, 3)).size:
            assert abs(np.median(behind.mean(axis=1)) - np.mean(to_rgb(text.get_color()))) > 0.3, text
    scale = figure.axes[-1].collections[-1].cmap
    assert sum(scale(1.0)[:3]) > sum(scale(0.0)[:3]) + 1


def test_a_link_may_be_given_as_any_table_gives_it():
    found = run("4x4", send(5, 6, 10 * MB), send(0, 1))
    number = found.link_use.find((5, 6))
    (name,) = found.critical_path["link"].dropna()
    row = found.links.loc[number]
    ends = found.links[["source", "target"]]
    for link in (
        name,
        "5 → 6",
        row,
        ends.loc[number].to_numpy(),
        tuple(row[["source", "target"]]),
        np.int64(number),
    ):
        assert found.plot_link_traffic(link=link).axes[0].get_title() == "Link 5 → 6 (+y)"
    assert found.pairs(name)["bytes"].tolist() == [10 * MB]


def test_a_users_name_keeps_its_own_signs():
    name = "a -> b in 5 us"
    title = run("4", send(0, 1, name=name)).plot_links(op=name).axes[0].get_title()
    assert title == f"ring of 4: {name}, 11 µs"


def test_a_right_to_left_name_leaves_a_pair_in_order(visit):
    figure = run("4x4", send(0, 5, name="שלום")).plot_pairs()
    (label,) = [text.get_text() for text in figure.axes[0].get_legend().get_texts() if "→" in text.get_text()]
    # As matplotlib does, this takes the line's direction from its first letter.
    page = visit(f"<meta charset=utf-8><p dir=auto>{label}")
    place = """(at) => { const range = new Range(), text = document.querySelector("p").firstChild;
        range.setStart(text, at); range.setEnd(text, at + 1); return range.getBoundingClientRect().x }"""
    lefts = [page.evaluate(place, label.index(letter)) for letter in "0→5ש1M"]
    assert lefts == sorted(lefts)


def test_a_short_window_of_a_long_run_counts_from_its_start():
    ax = run("2", compute(10**8), send(0, 1)).plot_utilisation(window=(100, 101)).axes[0]
    assert ax.get_xlabel() == "Time after 100 s (µs)" and ax.get_xlim() == pytest.approx((0, 11))
