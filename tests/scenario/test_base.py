"""Chips, topologies, models and platforms all take a name, a file, or changes to a `base`."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import jsonschema
import pytest

import podsim
from podsim import InputError
from podsim.chip import Chip
from podsim.fleet.lifecycle.platform import Platform
from podsim.scenario.topology import TopologySpec
from podsim.workloads.transformer.models.config import ModelConfig

CARD = {
    "name": "card",
    "mxu": {"count": 64, "side": 32, "clock": "1 GHz"},
    "hbm": {"size": "12 GiB", "bandwidth": "288 GB/s"},
}
CARD_PEAK = 2 * 64 * 32 * 32 * 1e9
HBM_COPY = [{"hbm_copy": {"size": "144 MB"}}]
TINY = {
    "hidden_size": 512,
    "intermediate_size": 1024,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 1024,
}


class Kind(NamedTuple):
    model: Any
    name: str
    first: dict[str, Any]
    second: dict[str, Any]

    def with_both_changes(self):
        return self.model.parse(self.name).model_dump() | self.first | self.second


@pytest.fixture(
    params=[
        Kind(Chip, "v5e", {"cores": 3}, {"vmem": 4096}),
        Kind(TopologySpec, "v5p-128", {"slices": 2}, {"wrap": False}),
        Kind(ModelConfig, "llama-3.1-8b", {"num_hidden_layers": 3}, {"vocab_size": 100}),
        Kind(Platform, "spot", {"start_time": 7}, {"delete_time": 9}),
    ],
    ids=lambda kind: kind.model.__name__,
)
def kind(request):
    return request.param


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(data, indent=1))
    return name


@pytest.mark.parametrize("key", ["base", "Base", "BASE"])
def test_a_base_may_have_a_base_beside_its_own_file(kind, key):
    write("a/b/first.yaml", {key: kind.name, **kind.first})
    write("a/middle.yaml", {key: "b/first.yaml"})
    write("a/second.yaml", {key: "middle.yaml", **kind.second})
    write("middle.yaml", "a decoy")
    for source in ("a/second.yaml", Path("a/second.yaml"), {key: "a/middle.yaml", **kind.second}):
        assert kind.model.parse(source).model_dump() == kind.with_both_changes()


def test_a_cycle_is_refused(kind):
    write("one.yaml", {"base": "sub/two.yaml"})
    write("sub/two.yaml", {**kind.first, "base": "../one.yaml"})
    with pytest.raises(InputError, match=r"two.yaml:3: base: .* cycle, one.yaml -> two.yaml -> one.yaml"):
        kind.model.parse("one.yaml")


def test_an_endless_chain_is_refused():
    for number in range(300):
        write(f"{number}.yaml", {"base": f"{number + 1}.yaml"})
    with pytest.raises(InputError, match="over 32 bases"):
        Chip.parse("0.yaml")


def test_errors_name_the_file_at_fault(kind):
    (key,) = kind.first
    with pytest.raises(InputError, match=f"bad.yaml:3: {key}: "):
        kind.model.parse({"base": write("bad.yaml", {"base": kind.name, key: "lots"})})
    with pytest.raises(InputError, match=f"typo.yaml:3: {key}x: unknown key"):
        kind.model.parse(write("typo.yaml", {"base": kind.name, f"{key}x": 1}))
    with pytest.raises(InputError, match=r"base: .*No file was found at .*gone.yaml"):
        kind.model.parse({"base": "gone.yaml"})
    with pytest.raises(InputError, match="given twice"):
        kind.model.parse({"base": kind.name, "Base": kind.name})


@pytest.mark.parametrize("base", ["v4-2x2x1", "pod.yaml", {"chip": {"base": "v4"}, "shape": 2}])
def test_a_chip_within_a_base_changes_as_the_chip_alone_does(base):
    write("pod.yaml", {"chip": "v4", "shape": 2})
    changes = {"MXU": {"count": 16}, "host": {"dram": {"size": 5}}}
    chip = TopologySpec.parse({"base": base, "Chip": changes}).chip
    assert chip == Chip.parse({"base": "v4", **changes}) and chip.peak() == pytest.approx(2 * 275e12)
    assert TopologySpec.parse({"base": base, "chip": {"Base": "v5e"}}).chip == Chip.parse("v5e")


def test_mappings_merge_and_lists_do_not():
    write("pod.yaml", {"shape": "4x4", "wrap": ["x"], "link": {"bandwidth": 5, "latency": 6}})
    spec = TopologySpec.parse({"base": "pod.yaml", "wrap": ["y"], "Link": {"Latency": 7}})
    assert (spec.wrap, spec.link.bandwidth, spec.link.latency) == (("y",), 5, 7)


def test_a_synonym_changes_one_field_of_a_model():
    model = ModelConfig.parse({"base": "llama-3.1-8b", "n_embd": 2048})
    assert (model.model_type, model.hidden_size) == ("llama", 2048)


def test_the_schema_takes_a_base_for_a_model(cli):
    step = {"model": {"base": "llama-3.1-8b", "num_hidden_layers": 4}, "sequence_length": 8, "batch": 8}
    jsonschema.validate({"topology": {"base": 4}, "program": [{"transformer": step}]}, cli("schema").json)


def test_a_chips_file_stands_for_its_name(cli):
    assert Chip.parse(write("parts/card.yaml", CARD)).peak() == CARD_PEAK
    write("faster.yaml", {"base": "parts/card.yaml", "hbm": {"bandwidth": "576 GB/s"}})
    write("parts/run.yaml", {"topology": {"chip": "card.yaml", "shape": 1}, "program": HBM_COPY})

    def time(*settings):
        return cli("run", "parts/run.yaml", *settings, "--json").json["time_s"]

    assert time() == pytest.approx(2 * 144e6 / 288e9)
    assert time("--set", "topology.chip=faster.yaml") == pytest.approx(time() / 2)
    assert time("--set", "topology.chip.hbm.bandwidth=144 GB/s") == pytest.approx(time() * 2)
    swept = podsim.sweep("parts/run.yaml", {"chip": ["parts/card.yaml", "faster.yaml"]}, jobs=1)
    assert swept.table.time_s.tolist() == pytest.approx([time(), time() / 2])


def test_a_plan_for_a_chips_file_runs_without_that_file(cli):
    write("card.yaml", CARD | {"ici": {"bandwidth": "50 GB/s"}})
    write("model.yaml", TINY)
    arguments = ["--chips", 2, "--sequence-length", 128, "--top", 1, "--out", "best", "--json"]
    (best,) = cli("plan", "model.yaml", "--chip", "card.yaml", *arguments).json["plans"]
    Path("card.yaml").unlink()
    Path("model.yaml").unlink()
    result = podsim.run("best/plan-1.yaml")
    assert (result.time, result.topology.chip.peak()) == (best["time_s"], CARD_PEAK)
