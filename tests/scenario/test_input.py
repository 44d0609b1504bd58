"""Scenarios as people write them, well and badly."""

import json
import re

import jsonschema
import numpy as np
import pytest
from helpers import MB, us

import podsim
from podsim.inputs.document import Document
from podsim.inputs.files import bundled

CLEAN = """\
topology:
  chip: v5e
  shape: 4x4
program:
  - compute: {time: 100 us}
  - all_reduce: {size: 1 GiB, over: [x]}
"""


@pytest.fixture
def scenario(tmp_path):
    def write(text, name="run.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("topology", "\ufefftopology"),
        ("\n", "\n\n"),
        ("4x4", "4X4"),
        ("4x4", "4×4"),
        ("4x4", "4 x 4"),
        ("4x4", "[4, 4]"),
        ("v5e", "V5E"),
        ("all_reduce", "All-Reduce"),
        ("1 GiB", "1GiB"),
        ("1 GiB", "1073741824"),
        ("1 GiB", "8 Gib"),
        ("100 us", "100µs"),
        ("100 us", "1e-4"),
        ("[x]", "X"),
        ("\n  chip: v5e\n  shape: 4x4", " V5E-4×4"),
        ("\n  chip: v5e\n  shape: 4x4", " v5litepod-16"),
    ],
)
def test_other_spellings_give_the_same_result(scenario, old, new):
    assert podsim.run(scenario(CLEAN.replace(old, new))).summary() == podsim.run(scenario(CLEAN)).summary()


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("size:", "sise:", 6, ["'sise'", "did you mean 'size'"]),
        ("all_reduce", "allreduce", 6, ["'allreduce'", "'all_reduce'"]),
        ("  shape: 4x4", "  shape: 4x4\n  shape: 8x8", 4, ["duplicate key", "shape"]),
        ("  shape: 4x4", "  shape: 4x4\n  Shape: 8x8", 4, ["twice"]),
        ("1 GiB", "1 GB/s", 6, ["'1 GB/s' is not a size", "64 MiB"]),
        ("1 GiB", "1 gb", 6, ["'1 gb' is not a size"]),
        ("1 GiB", "'1,5 GB'", 6, ["'1,5 GB' is not a size"]),
        ("1 GiB", "-4", 6, ["-4 is negative"]),
        ("1 GiB", "true", 6, ["True is not a size"]),
        ("1 GiB", ".nan", 6, ["nan is not a size"]),
        ("1 GiB", "1.5", 6, ["whole number of bytes"]),
        ("1 GiB", "500 TB", 6, ["past the limit"]),
        ("size: 1 GiB, ", "", 6, ["'size' is missing"]),
        ("100 us", "5 years", 5, ["past the limit of 30 days"]),
        ("100 us", "100 us, chips: [16]", 5, ["no chip 16", "0 to 15"]),
        ("100 us", "100 us, chips: [[4, 0]]", 5, ["no chip [4, 0]", "[3, 3]"]),
        ("100 us", "100 us, chips: [1, 1]", 5, ["chip 1 listed more than once"]),
        ("100 us", "100 us, chips: [-1]", 5, ["-1"]),
        ("100 us", "100 us, chips: []", 5, ["[]"]),
        ("[x]", "[z]", 6, ["unknown axis 'z'", "x, y"]),
        ("[x]", "[x, x]", 6, ["twice"]),
        ("[x]", "x, algorithm: rign", 6, ["'rign'", "'ring'"]),
        ("4x4", "0x4", 3, ["'0x4' is not a shape"]),
        ("4x4", "2x2x2x2x2x2x2", 3, ["one to six"]),
        ("4x4", "1000x1000", 3, ["1,000,000 chips", "524,288"]),
        ("4x4", "4x4\n  twist: true", 4, ["cannot be twisted", "4x4x8"]),
        ("4x4", "4x4\n  wrap: [z]", 4, ["unknown axis 'z'"]),
        ("4x4", "4x4\n  network: {latency: 1 us}", 4, ["`network` joins slices"]),
        ("4x4", "4x4\n  link: {bandwidth: 0}", 4, ["greater than 0"]),
        ("4x4", "4x4\n  faults: [{link: [0, 5]}]", 4, ["no cable joins chips 0 and 5", "[1, 4]"]),
        ("4x4", "4x4\n  faults: [{chip: 1}]", 4, ["dead chip"]),
        ("v5e", "v9", 2, ["unknown chip 'v9'"]),
        ("v5e", "v1", 2, ["no links"]),
        ("program:", "axes: {data: 3, tensor: 4}\nprogram:", 4, ["3 x 4 = 12", "has 16"]),
        ("  - all_reduce", "    all_reduce", 5, ["one key", "dash"]),
        ("{time: 100 us}", "{time: 100 us", 6, ["correct the YAML"]),
        ("compute: {time: 100 us}", "all_to_all: {matrix: [[1, 2], [3, 4]]}", 5, ["2 rows", "16x16"]),
        ("compute: {time: 100 us}", "all_to_all: {matrix: gone.npy}", 5, ["cannot read", "gone.npy"]),
        ("compute: {time: 100 us}", "send: {from: 0, to: 1, size: 1, chips: [0]}", 5, ["no effect"]),
        ("compute: {time: 100 us}", "permute: {pairs: [[0, 1], [2, 1]], size: 1}", 5, ["chip 1 listed"]),
        ("compute: {time: 100 us}", "compute: !!python/object/apply:os.getpid []", 5, ["constructor"]),
    ],
)
def test_bad_input_names_the_place_the_value_and_the_remedy(cli, scenario, old, new, line, words):
    path = scenario(CLEAN.replace(old, new))
    outcome = cli("run", path)
    assert (outcome.code, outcome.out) == (2, "")
    assert f"{path}:{line}: " in outcome.err
    assert [word for word in words if word not in outcome.err] == []


def test_files_that_hold_no_scenario(cli, scenario, tmp_path):
    assert "is empty" in cli("run", scenario("# nothing\n")).err
    assert "mapping" in cli("run", scenario("[1, 2]")).err
    assert "save it as UTF-8" in cli("run", scenario(CLEAN, encoding="utf-16")).err
    assert "neither a file nor a bundled name" in cli("run", tmp_path / "gone.yaml").err
    assert "did you mean 'overlap'" in cli("run", "overlop").err


ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
NESTED = (
    "topology: 4\nprogram: "
    + "[{repeat: {times: 1000, program: " * 5
    + "[{compute: {time: 1 ns}}]"
    + "}}]" * 5
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ALIAS_BOMB, "2,000,000 values"),
        ("program: &loop [{parallel: *loop}]", "100 levels"),
        ("[" * 100_000, "100 levels"),
        (NESTED, "1,000,000,000,000,000 operations"),
        ("topology: 31x31x31-mesh\nprogram: [all_to_all: {size: 1 GB}]", "887,473,890 messages"),
        ("topology: 60000-mesh\nprogram: [all_reduce: {size: 1 GB, algorithm: ring}]", "7.2e+09 hops"),
        ("topology: 60001-mesh\nprogram: [permute: {size: 1 GB, shift: 30000}]", "90 GB of memory"),
        ("topology: {shape: 2, link: {bandwidth: 1 B/s}}\nprogram: [permute: {size: 1 TB}]", "30 days"),
        (f"topology: 2\nprogram: [parallel: [{'permute: {size: 100 TB},' * 3000}]]", "30 days"),
    ],
    ids=["aliases", "cycle", "depth", "repeats", "messages", "hops", "distance", "time", "shared"],
)
def test_limits_refuse_with_the_estimate(cli, scenario, text, words):
    outcome = cli("run", scenario(text))
    assert outcome.code == 2 and words in outcome.err


def test_a_topology_file_is_found_beside_the_scenario_and_blamed_for_its_faults(cli, scenario):
    path = scenario("topology: pod.yaml\nprogram: [send: {from: 0, to: 3, size: 1 MB}]")
    scenario("shape: 4\nwrap: false", "pod.yaml")
    assert cli("run", path, "--json").json["time_s"] == us(13)
    assert cli("run", path, "--json", "--set", "topology.wrap=true").json["time_s"] == us(11)
    broken = scenario("shape: 4\nwrap: [q]", "pod.yaml")
    assert f"{broken}:2: wrap" in cli("run", path).err


def test_set_overrides_fields(cli, scenario):
    path = scenario("topology: 4\nprogram:\n- &a {send: {from: 0, to: 1, size: 1 MB}}\n- *a")
    found = cli(
        "run", path, "--json", "--set", "program.1.send.size=3 MB", "--set", "topology.link.latency=0"
    ).json
    assert [op["end_s"] for op in found["ops"]] == [us(10), us(40)]
    assert "override: seeed: unknown key" in cli("run", path, "--set", "seeed=1").err
    assert "from 0 to 1" in cli("run", path, "--set", "program.2.send.size=1").err
    assert cli("run", path, "--set", "size").code == 2


def test_a_file_in_an_override_is_relative_to_the_current_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("mine.npy", np.eye(16, k=1, dtype=int) * (np.arange(16) == 1) * 500)
    found = cli("run", "skewed-all-to-all", "--set", "program.0.all_to_all.matrix=mine.npy", "--json").json
    assert found["link_bytes"] == 500


def test_a_built_scenario_runs_and_takes_overrides():
    built = podsim.Scenario(topology="v4-4", program=[{"compute": {"time": "1 ms"}}])
    assert podsim.run(built).time == 1e-3
    assert podsim.run(built, {"program.0.compute.time": 2, "topology.shape": "2x3"}).time == 2


MATRIX = np.array([[0, 3 * MB, 5], [7000, 0, 0], [1, 2 * MB, 9]])
ROWS = "\n".join(",".join(map(str, row)) for row in MATRIX)


RICH = """\
topology: {chip: {base: v4, hbm: {size: 8 GiB}}, shape: 2x3, wrap: [y], slices: 2, faults: [{link: [0, 1]}]}
axes: {data: 4, tensor: {y: 3}}
program:
  - parallel: [{matmul: {m: 8, k: 8, n: 8}}, [{send: {from: 0, to: [1, 2], size: 1 kB}}]]
  - repeat: {times: 4, chips: [0-5], program: [{all_gather: {size: 1 MB, over: tensor, algorithm: ring}}]}
  - permute: {size: 2, shift: 1}
  - all_to_all: {matrix: sizes.csv, over: y}
"""
JUNK = [
    *"[]{}:,-&*!#'\"\n\t\0 %?|>~é.x09",
    "null",
    "1e999",
    "-1",
    "[]",
    "{}",
    "true",
    "<<: ",
    "99999999999999999999",
]


def mangled(text, random):
    for _ in range(random.integers(1, 3)):
        at = random.integers(len(text))
        text = (
            text[:at]
            + JUNK[random.integers(len(JUNK))] * random.integers(2)
            + text[at + random.integers(4) :]
        )
    return text


def replaced(data, random):
    """`data` with one value, at any depth, swapped for one of another type."""
    if not (isinstance(data, dict | list) and data) or random.random() < 0.2:
        odd = [
            None,
            [],
            {},
            "",
            "x",
            -1,
            0,
            1.5,
            True,
            [[]],
            [None],
            {"a": 1},
            {1: 2},
            2**70,
            "~no/x",
            "\0",
            [0, 0],
        ]
        return odd[random.integers(len(odd))]
    keys = list(data) if isinstance(data, dict) else range(len(data))
    key, copy = keys[random.integers(len(keys))], data.copy()
    copy[key] = replaced(data[key], random)
    return copy


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.thorough(every=3)
def test_mangled_input_never_gives_a_traceback(cli, scenario, tmp_path, seed):
    random, codes = np.random.default_rng(seed), set()
    data = Document.read(scenario(RICH)).data
    np.save(tmp_path / "whole.npy", MATRIX)
    for _ in range(40):
        scenario(ROWS, "sizes.csv")
        codes.add(cli("run", scenario(mangled(RICH, random))).code)
        codes.add(cli("run", scenario(json.dumps(replaced(data, random)))).code)
        scenario(mangled(ROWS, random), "sizes.csv")
        codes.add(cli("run", scenario(RICH)).code)
        scenario(mangled((tmp_path / "whole.npy").read_text("latin-1"), random), "sizes.npy", "latin-1")
        codes.add(cli("run", scenario(RICH.replace(".csv", ".npy"))).code)
    assert codes == {0, 2}


@pytest.mark.parametrize("name", bundled("scenarios"))
@pytest.mark.thorough(every=3)
def test_bundled_scenarios_run_and_fit_the_schema(cli, name):
    jsonschema.validate(Document.of(name, "scenarios").data, cli("schema").json)
    found = cli("run", name, "--json").json
    assert found["time_s"] >= found["bound_s"] > 0
    assert {"name", "kind", "start_s", "end_s"} <= set(found["ops"][0])


def test_the_schema_takes_short_forms_and_refuses_unknown_keys(cli, scenario):
    schema = cli("schema").json
    jsonschema.validate(Document.read(scenario(RICH)).data, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(Document.read(scenario(CLEAN.replace("size", "sise"))).data, schema)


def test_list_names_everything_bundled(cli):
    found = cli("list", "--json").json
    assert {entry["name"] for entry in found["scenarios"]} > set(bundled("scenarios"))
    assert {"name": "v5p-pod", "description": "v5p 16x20x28 torus"} in found["topologies"]
    assert "all_axes" in cli("list").out


def test_the_report_shows_names_as_text(cli, scenario):
    out = cli("run", scenario(CLEAN.replace("over: [x]", "name: '[bold]:smile:'"))).out
    assert all(words in out for words in ("[bold]:smile:", "lower bound", "bus bandwidth", "Busiest links"))


def test_the_report_fits_a_narrow_terminal_without_breaking_words(cli, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    out = re.sub(r"\x1b\[[\d;]*m", "", cli("run", "overlap").out)
    assert max(map(len, out.splitlines())) <= 80
    assert re.search(r"activations +tensor +bidirectional +32 MiB +24 ", out)


def test_ctrl_c_stops_cleanly(cli, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("podsim.simulation.events.Clock.report", interrupt)
    outcome = cli("run", "overlap")
    assert (outcome.code, outcome.err) == (130, "interrupted\n")
