"""Routers, steps and link models from outside the package. 1 MB takes 10 us on a link, and a hop 1 us."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import my_parts
import networkx
import numpy as np
import pytest
from helpers import MB, loads, pod, run, send, us

import podsim
from podsim.fabric import register_link_model
from podsim.network import register_router
from podsim.network.routing.adaptive import Adaptive
from podsim.program import Work
from podsim.steps import BaseStep, register_step

BACK = {"step_back": {"size": "1 MB"}}
CLOCKWISE = {"topology": pod(5, routing="clockwise"), "program": [BACK]}
# Each message goes four hops round, and shares every link with three others.
CONTENDED, ALONE = 40 + 4, 10 + 4


@pytest.fixture(autouse=True)
def parts(algorithms):
    my_parts.register()


def test_a_router_sets_the_links_and_the_time():
    result = podsim.run(CLOCKWISE)
    assert loads(result) == {(chip, (chip + 1) % 5): 4 * MB for chip in range(5)}
    assert (result.time, result.bound) == (us(CONTENDED), us(40, rel=0.11))
    assert result.topology.route(1, 0) == [1, 2, 3, 4, 0]
    assert run(pod(5), BACK).time == us(10 + 1)


def test_a_message_is_cut_among_a_routers_paths():
    result = run(pod([2, 2], routing="every_shortest"), send(0, 3))
    assert loads(result) == dict.fromkeys([(0, 1), (1, 3), (0, 2), (2, 3)], MB // 2)
    assert result.time == us(5 + 2)


@pytest.mark.parametrize("step", ["all_reduce", "all_gather", "all_to_all"])
def test_collectives_keep_to_a_routers_links(step):
    result = run(pod(5, routing="clockwise"), {step: {"size": "5 MB"}})
    assert set(loads(result)) == {(chip, (chip + 1) % 5) for chip in range(5)}


def test_a_router_is_not_asked_about_other_slices():
    asked = set()

    @register_router("noted")
    def noted(topology, source, target):
        asked.add((source, target))
        return [source, target]

    run(pod(2, routing="noted", slices=2), {"all_to_all": {"size": "4 MB"}})
    assert asked == {(0, 1), (1, 0), (2, 3), (3, 2)}


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ([0, 2], "no working link leads from 0 to 2"),
        ([0, 1], "with both ends"),
        (None, "with both ends"),
        (3, "with both ends"),
    ],
)
def test_a_wrong_path_is_refused(path, fault):
    register_router("wrong")(lambda topology, source, target: path)
    with pytest.raises(podsim.InputError, match=f"the router 'wrong' gave .* {fault}"):
        run(pod(5, routing="wrong"), send(0, 2))


def test_a_path_over_a_dead_cable_is_refused():
    with pytest.raises(podsim.InputError, match="no working link leads from 1 to 2"):
        run(pod(5, routing="clockwise", faults=[{"link": [1, 2]}]), send(0, 2))


def test_an_adapting_router_needs_packets():
    register_router("own")(type("Own", (Adaptive,), {}))
    with pytest.raises(podsim.InputError, match="only packets can be routed adaptively"):
        run(pod(5, routing="own"), send(0, 2))


def test_a_router_refuses_a_network_as_it_is_built():
    register_router("own")(type("Own", (Adaptive,), {}))
    one_way = networkx.cycle_graph(4, networkx.DiGraph)
    with pytest.raises(podsim.InputError, match="needs a link each way"):
        podsim.make_topology({"graph": one_way, "routing": "own"})


def test_a_path_may_be_an_array():
    register_router("array")(lambda topology, source, target: np.arange(source, target + 1))
    assert run(pod(5, routing="array"), send(0, 3)).time == us(10 + 3)


def test_a_path_through_a_host_is_refused():
    register_router("by_host")(lambda topology, source, target: [source, "host 0", target])
    with pytest.raises(podsim.InputError, match="a route stays within its slice"):
        run(pod(4, routing="by_host", slices=2), send(0, 1))


def test_pairs_take_turns_on_parallel_cables():
    graph = networkx.MultiGraph([(0, 1), (1, 2), (1, 2), (2, 3)])
    register_router("along")(lambda topology, source, target: range(source, target + 1))
    result = run({"graph": graph, "routing": "along"}, {"parallel": [send(0, 2), send(1, 2)]})
    assert result.time == us(10 + 2)


def run_lowered(lower):
    class Mine(BaseStep):
        def lower(self, context, name):
            return lower(context)

    register_step("mine")(Mine)
    return run({"shape": 2}, {"mine": {}})


@pytest.mark.parametrize(
    "transfer",
    [
        lambda context: context.permute([0], [1], 1e6, "lists"),
        lambda context: context.collective("all_gather", 2e6, context.group("x"), "float"),
        lambda context: context.all_to_all(np.int64(2 * MB), context.group(), "NumPy's"),
        lambda context: context.all_to_all([[0, MB], [MB, 0]], context.group(), "lists"),
    ],
)
def test_a_step_may_give_any_kind_of_number_or_list(transfer):
    assert run_lowered(lambda context: [transfer(context)]).time == us(10 + 1)


@pytest.mark.parametrize(
    ("lower", "fault"),
    [
        (lambda context: None, "returned None"),
        (lambda context: context.permute([0], [1], MB, "bare"), "one flat tuple"),
        (lambda context: [(context.permute([0], [1], MB, "nested"),)], "one flat tuple"),
        (lambda context: [context.permute([0], [-1], MB, "a")], "no chip -1"),
        (lambda context: [context.permute([0], [2], MB, "a")], "no chip 2"),
        (lambda context: [context.permute([0, 1], [1], MB, "a")], "2 sources and 1 targets"),
        (lambda context: [context.permute([0], [1], -MB, "a")], "-1000000 is not a size"),
        (lambda context: [context.collective("allreduce", MB, context.group(), "a")], "all_reduce"),
        (lambda context: [context.all_to_all(np.ones((3, 3)), context.group(), "a")], "give 2 by 2"),
        (lambda context: [context.all_to_all([[0, -5], [1, 0]], context.group(), "a")], "holds -5"),
        (lambda context: [Work(name="a", kind="a", chips=None, seconds=-1.0)], "takes -1.0 seconds"),
    ],
)
def test_a_faulty_step_is_refused_at_its_place(lower, fault):
    with pytest.raises(podsim.InputError, match=rf"program\[0\].mine: .*{fault}"):
        run_lowered(lower)


@pytest.mark.parametrize(
    ("register", "base"), [(register_step, "BaseStep"), (register_link_model, "LinkModel")]
)
def test_a_class_without_its_base_is_refused(register, base):
    with pytest.raises(podsim.InputError, match=f"subclass of {base}"):
        register("plain")(dict)


def test_a_step_works_wherever_a_built_in_one_does():
    def program(chip):
        yield chip.step_back(size="1 MB")

    assert podsim.run({"topology": pod(5), "program": program}).time == us(11)
    assert run(pod(5), {"repeat": {"times": 100, "program": [{"parallel": [BACK, BACK]}]}}).time == us(2100)
    assert loads(run(pod(5), {"Step-Back": {"size": MB, "chips": [1, 2]}})) == {(1, 2): MB, (2, 1): MB}
    with pytest.raises(podsim.InputError, match=r"step_back.*sise.*size"):
        run(pod(5), {"step_back": {"sise": 1}})


def test_a_built_in_name_is_not_replaced():
    for register, name in (register_step, "matmul"), (register_router, "Dimension-Order"):
        with pytest.raises(podsim.InputError, match="built-in"):
            register(name)


def test_a_link_model_sets_the_time_and_takes_its_settings():
    assert podsim.run({**CLOCKWISE, "link_model": "uncontended"}).time == us(ALONE)
    slow = podsim.run({**CLOCKWISE, "link_model": {"uncontended": {"slowdown": 2}}})
    assert slow.time == us(20 + 4) and set(slow.links.bytes) == {0, 4 * MB}


def test_a_busy_link_is_not_called_idle_if_its_model_keeps_no_use_over_time():
    scenario = {"topology": pod(5), "program": [send(0, 1)], "link_model": "uncontended"}
    assert podsim.run(scenario).explanation == podsim.run({**scenario, "link_model": "flow"}).explanation


def test_parts_reach_the_workers_of_a_sweep():
    table = podsim.sweep(CLOCKWISE, {"link_model": ["flow", "uncontended"]}, jobs=2).table
    assert list(table.time_s) == [us(CONTENDED), us(ALONE)]


def test_an_installed_package_adds_parts_to_the_command_line(tmp_path, monkeypatch):
    (info := tmp_path / "my_parts-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my_parts\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[podsim.plugins]\nparts = my_parts:register\n")
    folders = [tmp_path, Path(my_parts.__file__).parent, Path(podsim.__file__).parent.parent]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
    scenario = {**CLOCKWISE, "link_model": {"uncontended": {"slowdown": 1}}}
    (tmp_path / "mine.yaml").write_text(json.dumps(scenario))

    def command(*words):
        return json.loads(subprocess.check_output([sys.executable, "-m", "podsim", *words], cwd=tmp_path))

    assert command("run", "mine.yaml", "--json", "--out", "saved")["time_s"] == us(ALONE)
    schema = jsonschema.Draft202012Validator(command("schema"))
    assert schema.is_valid(scenario)
    assert not schema.is_valid({**scenario, "program": [{"step_back": {"sise": 1}}]})


def test_a_saved_result_opens_without_the_parts(tmp_path):
    result = podsim.run(CLOCKWISE)
    result.save(tmp_path)
    code = f"import podsim; print(podsim.load({str(tmp_path)!r}).links.bytes.sum())"
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 5 * 4 * MB
