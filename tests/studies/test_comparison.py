"""`diff` and `compare`. Links are ideal, so 1 MB takes 10 us."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import MB, compute, files_in, pod, run, send, us
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import podsim
from podsim import InputError
from podsim.plots import style
from podsim.plots.layout import MapLayout
from podsim.studies.comparison.diff import Diff

EXCHANGE = {"topology": "8x8", "program": [{"all_to_all": {"size": "64 MiB"}}]}
LINE = pod(2, latency=0)


@pytest.fixture(scope="module")
def wirings():
    return podsim.diff(EXCHANGE, set={"topology.wrap": False})


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(Diff, "_figures", lambda self: [])
    monkeypatch.setattr(podsim.Result, "_figures", lambda self: [])


def parts(a, b):
    return (1e6 * podsim.diff(a, b).ops.set_index("name")["change_s"]).to_dict()


def text(a, b=None, **settings):
    return " ".join(
        podsim.diff(a, b, {key.replace("__", "."): value for key, value in settings.items()}).explanation
    )


def test_every_link_of_a_torus_and_a_mesh(wirings):
    links = wirings.links
    assert len(links) == 256 and set(links["bytes_a"]) == {2**26}
    # The link after place i on a line of 8 carries i x (8 - i) pairs, for each of 8 lines, of 1 MiB each.
    ends = np.sort(np.divmod(links[["source", "target"]].to_numpy(), 8), axis=-1)
    step = np.diff(ends).max(axis=0).ravel()
    place = (ends[..., 1] * (np.diff(ends)[..., 0] > 0)).max(axis=0)
    assert (links["bytes_b"] == np.where(step == 1, 8 * place * (8 - place) * 2**20, 0)).all()
    assert ((links["only_in"] == "a") == (step == 7)).all()


def test_it_says_what_changed_and_why(wirings):
    time, operation, *_, only, inputs, rings = wirings.explanation
    assert time.startswith("The time rises") and time.endswith("2.00 times as long.")
    assert "'all_to_all' adds" in operation and "link bandwidth in both" in operation
    assert only == "There are 32 working links only in a."
    assert "topology.wrap (not set -> false)" in inputs and rings == "Axes x and y no longer close a ring."


def test_the_middle_of_the_mesh_stands_out_on_the_map_of_the_difference(wirings):
    torus, mesh, change, scale, _ = wirings.plot_links().axes
    assert scale.get_ylim() == pytest.approx((0, 2**27 / MB))
    colours = {
        ax: next(each for each in ax.collections if each.get_gid() == "links").get_facecolor()
        for ax in (torus, mesh, change)
    }
    assert colours[torus] == pytest.approx(np.tile(style.HEAT(0.5), (len(colours[torus]), 1)), abs=0.02)
    links = MapLayout(wirings.a.topology).links
    for ends, share in {(3, 4): 1, (2, 3): 7 / 8, (1, 2): 1 / 2, (0, 1): -1 / 8}.items():
        (colour,) = colours[change][links == wirings.a.link_use.find(ends)]
        assert colour == pytest.approx(style.diverging()((1 + share) / 2), abs=0.02)
    assert ((colours[change][:, 3] == 0) == wirings.a.topology.wiring.wraps[links]).all()


def test_a_run_against_itself_is_one_sentence(tmp_path, no_figures):
    scenario = {"topology": "v5e-2x2", "program": [{"all_to_all": {"matrix": np.ones((4, 4), int)}}]}
    podsim.run(scenario).save(tmp_path)
    for other in (scenario, tmp_path, tmp_path / "result.zip"):
        (sentence,) = (same := podsim.diff(scenario, other)).explanation
        assert sentence.startswith("No change") and not same.ops["change_s"].any()


def beside(work, megabytes, *after):
    return run(
        LINE, {"parallel": [compute(work, name="work"), send(0, 1, megabytes * MB, name="move")]}, *after
    )


def test_an_operation_is_charged_only_for_what_is_not_hidden():
    assert parts(beside(100, 5), beside(100, 8)) == {"move": 0, "work": 0}
    assert "'move' takes 30 us more, but off the critical path" in text(beside(100, 5), beside(100, 8))
    assert parts(beside(100, 8), beside(100, 12)) == pytest.approx({"move": 20, "work": 0})
    assert parts(beside(100, 12), beside(100, 8)) == pytest.approx({"move": -20, "work": 0})
    row = podsim.diff(beside(100, 8), beside(100, 12)).ops.iloc[0]
    assert (row["time_a_s"], row["time_b_s"]) == (us(80), us(120))


def test_a_new_overlap_is_credited_to_what_it_hides():
    in_turn = run(LINE, compute(100, name="work"), send(0, 1, 8 * MB, name="move"), compute(10, name="tail"))
    assert parts(in_turn, beside(100, 8, compute(60, name="tail"))) == pytest.approx(
        {"move": -80, "tail": 50, "work": 0}
    )


def test_a_slow_chip_is_charged_to_its_work_and_not_to_the_wait_for_it():
    scenario = {"topology": pod(4), "program": [compute(100), {"all_reduce": {"size": 0.4 * MB}}]}
    slowed = scenario | {"topology": pod(4, faults=[{"chip": 1, "speed": 0.5}])}
    assert parts(scenario, slowed) == pytest.approx({"compute": 100, "all_reduce": 0}, abs=2)


NAMES = st.sampled_from("pqr")
STEP = st.builds(
    compute, st.integers(0, 50), name=NAMES, chips=st.sampled_from([[0], [0, 1, 2]])
) | st.builds(send, st.just(0), st.integers(1, 2), st.integers(0, 5).map(MB.__mul__), name=NAMES)
PROGRAM = st.lists(
    STEP | st.lists(STEP, min_size=2, max_size=3).map(lambda steps: {"parallel": steps}),
    min_size=1,
    max_size=4,
)


@given(PROGRAM, PROGRAM)
def test_the_parts_add_up_and_turn_round_with_the_runs(one, other):
    a, b = run(pod(3, wrap=False), *one), run(pod(3), *other)
    forwards, backwards = parts(a, b), parts(b, a)
    assert sum(forwards.values()) == pytest.approx(1e6 * (b.time - a.time), abs=1e-9)
    assert forwards == pytest.approx({name: -part for name, part in backwards.items()}, abs=1e-9)
    assert podsim.diff(a, b).tables()


def test_inputs_are_given_by_key_and_in_their_units():
    steps = [compute(1), send(0, 1), compute(2)]
    a = {"topology": pod("2x2"), "program": steps}
    assert "program.1.send.size (1 MB -> 2 MiB)" in text(a, program__1__send__size="2 MiB")
    assert "in program.1 (not set -> {compute: {time: 5 us}})." in text(
        a, program=[steps[0], compute(5), *steps[1:]]
    )
    assert "in topology.chip (v4 -> v5p)." in text(a | {"topology": "v4-2x2x1"}, topology__chip="v5p")
    assert "in link_model (flow -> packet)." in text(a | {"link_model": "flow"}, link_model="packet")


def test_it_says_what_podsim_derived():
    a = {"topology": "v5e-16x16", "program": [{"all_gather": {"size": "1 GiB", "over": "x"}}]}
    assert "Axis x no longer closes a ring." in text(a, topology__shape="8x16")
    assert "the routing (dimension_order -> balanced)" in text(EXCHANGE, topology__faults=[{"link": [0, 1]}])


def test_a_side_file_is_suspected_when_the_scenarios_read_the_same(tmp_path):
    for folder, size in (("old", 1000), ("new", 2000)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "m.csv").write_text(f"0,{size}\n0,0\n")
    a, b = (
        {"topology": "2", "program": {"all_to_all": {"matrix": tmp_path / each / "m.csv"}}}
        for each in ("old", "new")
    )
    assert "a side file" in text(a, b)


def marks(both):
    (ax, _) = both.plot_links(pyplot.subplots()[1]).axes
    return [
        each.get_text()
        for each in ax.get_legend().get_texts()
        if "only" in each.get_text() or "another" in each.get_text()
    ]


def test_links_that_one_run_lacks_are_marked():
    def on(topology):
        return run(topology, send(0, 1))

    assert marks(podsim.diff(on(pod("3x3", "x")), on(pod("3x3", "y")))) == ["only in a", "only in b"]
    assert marks(podsim.diff(on("4x8"), on("4x8-twisted"))) == ["leads to another chip in each"]
    ring, star = nx.cycle_graph(4), nx.MultiGraph([(0, 1), (0, 1), (0, 2), (0, 3)])
    both = podsim.diff(on(ring), on(star))
    assert marks(both) == ["only in a", "only in b"]
    assert both.links["only_in"].value_counts().to_dict() == {"": 4, "a": 4, "b": 4}


def test_runs_on_different_shapes_get_all_but_the_map_of_the_difference():
    both = podsim.diff(run("4", send(0, 1)), run("2x3", send(0, 1)))
    assert len(both.plot_links().axes) == 3
    with pytest.raises(InputError, match="different shapes"):
        both.plot_links(pyplot.subplots()[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: podsim.diff(EXCHANGE), "only one run"),
        (lambda: podsim.diff(EXCHANGE, 3), "3 is not a run"),
        (lambda: podsim.diff(run("2", compute(1)), EXCHANGE, {"seed": 1}), "has run already"),
        (lambda: podsim.compare([]), "nothing to compare"),
        (lambda: podsim.compare(EXCHANGE, shapes="8x8"), "not a list of shapes"),
        (lambda: podsim.compare(EXCHANGE, shapes=["4", "4"]), "listed twice"),
        (lambda: podsim.compare(EXCHANGE, ["4"], shapes=["4"]), "used as they are"),
        (lambda: podsim.compare({"topology": "9", "program": send(0, 8)}, shapes=["4"]), "^4 torus: program"),
        (lambda: podsim.compare(EXCHANGE).diff("torus", "mehs"), "did you mean 'mesh'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_command_saves_a_page_and_tables(cli, tmp_path, no_figures):
    name = "=1</script><b>"
    (tmp_path / "one.yaml").write_text(
        f"topology: 4\nprogram: [{{send: {{from: 0, to: 3, size: 1 MB, name: '{name}'}}}}]"
    )
    found = cli(
        "diff", tmp_path / "one.yaml", "--set", "topology.wrap=false", "--out", tmp_path / "out", "--json"
    ).json
    assert found["change_s"] == us(2)
    assert [path.name for path in files_in(tmp_path / "out")] == [
        "explore.html",
        "links.csv",
        "ops.csv",
        "report.html",
    ]
    assert pd.read_csv(tmp_path / "out/ops.csv")["name"].tolist() == [f"'{name}"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and str(tmp_path) not in page

    assert cli("run", tmp_path / "one.yaml", "--out", tmp_path / "run").code == 0
    assert "No change" in cli("diff", tmp_path / "run", tmp_path / "one.yaml").out
    assert "from 11 us (a) to 13 us (b)" in cli("diff", tmp_path / "run", "--set", "topology.wrap=false").out
    assert "holds a saved result" in cli("compare", tmp_path / "one.yaml", "--out", tmp_path / "run").err


def test_a_mesh_need_not_be_twice_as_slow():
    comparison = podsim.compare({"topology": "8x8", "program": [{"all_reduce": {"size": "4 GB"}}]})
    # Each of 2 x 63 buffers crosses a link, of which there are 256 or 224.
    best = comparison.table["collectives_best_possible_s"]
    assert best.tolist() == pytest.approx(2 * 63 * 4e9 / 100e9 / np.array([256, 224]), rel=0.01)
    assert "1.14 times" in comparison.explanation[0]


def test_the_runs_bound_holds_its_work_and_the_best_possible_time_only_its_collectives():
    steps = [compute(500), {"all_gather": {"size": "400 MB", "algorithm": "ring"}}]
    row = podsim.compare({"topology": "4", "program": steps}).table.loc["torus"]
    # A chip takes in 300 MB: by one link with this algorithm, and by both at best.
    assert row["collectives_best_possible_s"] == us(1500)
    assert [row["collectives_s"], row["bound_s"]] == pytest.approx([3000e-6, 3500e-6], rel=0.002)


def test_several_scenarios_and_shapes_make_one_table(cli, tmp_path):
    for name, size in (("small", MB), ("large", 2 * MB)):
        (tmp_path / f"{name}.yaml").write_text(
            f"topology: 4\nprogram: [{{send: {{from: 0, to: 2, size: {size}}}}}]"
        )
    table = cli(
        "compare", tmp_path / "small.yaml", tmp_path / "large.yaml", "--shape", "3", "3x3", "--json"
    ).json["table"]
    assert {row["network"]: (row["diameter"], row["time_s"]) for row in table} == {
        f"{name}: {shape} {wiring}": (hops * axes, us(sending + hops))
        for name, sending in (("small", 10), ("large", 20))
        for shape, axes in (("3", 1), ("3x3", 2))
        for wiring, hops in (("torus", 1), ("mesh", 2))
    }


def test_progress_rises_through_the_runs():
    shares = []
    podsim.compare(EXCHANGE, shapes=["3", "4"], on_progress=shares.append)
    assert shares == sorted(shares) and {0.25, 0.5, 0.75} <= set(shares) and shares[-1] <= 1
