import itertools
import json
import math
import random

import pytest
from helpers import files_in

import podsim
from podsim.studies.plan.search import Hardware, StepPlanner, distinct_chips
from podsim.studies.plan.slices import slices
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.layouts.byte_times import groups_at
from podsim.workloads.transformer.layouts.sites import Sites

DENSE = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 3,
    "num_attention_heads": 16,
    "vocab_size": 8192,
}
EXPERTS = DENSE | {"num_local_experts": 4, "num_experts_per_tok": 2}


def by_hand(axes, devices):
    """Every way to write sizes for `axes`."""
    sizes = [size for size in range(1, devices + 1) if devices % size == 0]
    ways = (each for each in itertools.product(sizes, repeat=len(axes)) if math.prod(each) == devices)
    return [{axis: size for axis, size in zip(axes, way, strict=True) if size > 1} for way in ways]


def times_that_fit(topology, kind, steps):
    for axes, step in steps:
        row = podsim.run({"topology": topology, "axes": axes, "program": [{kind: step}]}).ops.iloc[0]
        if row.fits_hbm:
            yield row.time_s


@pytest.mark.parametrize(("model", "batch", "length"), [(DENSE, 8, 1024), (EXPERTS, 2, 32768)])
@pytest.mark.thorough(every=2)
def test_no_training_layout_that_a_user_can_write_is_faster(model, batch, length):
    step = {"model": model, "batch": batch, "sequence_length": length, "remat": "none"}
    steps = [
        (axes, step | way)
        for axes in by_hand(["data", "fsdp", "context", "tensor", "expert"][: 4 + (model is EXPERTS)], 8)
        for way in [{}, {"context_attention": "ring"}][: 1 + ("context" in axes)]
        if axes.get("expert", 1) <= 4
    ]
    found = podsim.plan(chip="v6e", chips=8, top=1, **step)
    assert found.choices[0].time <= 1.01 * min(times_that_fit("v6e-2x4", "transformer", steps))
    assert found.counts["simulated"] < len(steps) / 2


def test_no_pipeline_or_way_to_reach_experts_is_faster():
    """Between slices of two chips, where a pipeline has a chance."""
    chip = {"base": "v6e", "ici": {"pod_chips": 2}}
    model = EXPERTS | {"num_hidden_layers": 2}
    step = {"model": model, "batch": 4, "sequence_length": 8192, "remat": "none"}
    ways = {
        "pipeline": [{"microbatches": count} for count in (2, 4)],
        "context": [{}, {"context_attention": "ring"}],
        "expert": [{"dispatch": way, "expert_chunks": n} for way in ("all_to_all", "ring") for n in (1, 2)],
    }
    steps = [
        (axes, step | {key: value for way in chosen for key, value in way.items()})
        for axes in by_hand(["pipeline", "data", "fsdp", "expert", "context", "tensor"], 4)
        if axes.get("pipeline", 1) <= 2 and {"pipeline", "data", "fsdp"} & axes.keys()
        for chosen in itertools.product(*(ways[axis] for axis in axes if axis in ways))
    ]
    best = min(times_that_fit({"chip": chip, "shape": "1x2", "slices": 2}, "transformer", steps))
    assert podsim.plan(chip=chip, chips=4, top=1, **step).choices[0].time <= 1.01 * best


@pytest.mark.parametrize(
    ("kind", "step"),
    [("decode", {"batch": 64, "context_length": 4096}), ("prefill", {"batch": 2, "prompt_length": 2048})],
)
def test_serving_with_no_axes_is_near_the_best_that_a_user_can_write(kind, step):
    step = step | {"model": EXPERTS}
    layouts = by_hand(["data", "fsdp", "expert", "tensor_transpose", "tensor"], 4)
    best = min(times_that_fit("v6e-2x2", kind, [(axes, step) for axes in layouts]))
    assert podsim.plan(chip="v6e", chips=4, top=1, **step).choices[0].time <= 1.01 * best
    assert podsim.run({"topology": "v6e-2x2", "program": [{kind: step}]}).time <= 1.03 * best


def test_serving_with_no_axes_shares_out_an_odd_batch():
    step = {"model": "llama-3.1-8b", "batch": 63, "context_length": 4096}
    layouts = [axes for axes in by_hand(["data", "tensor"], 64) if axes.get("tensor", 1) <= 32]
    best = min(times_that_fit("v5e-8x8", "decode", [(axes, step) for axes in layouts]))
    assert podsim.run({"topology": "v5e-8x8", "program": [{"decode": step}]}).time <= 1.03 * best


def test_deepseek_decodes_on_experts_alone_unless_told_otherwise():
    step = {"model": "deepseek-v3", "batch": 512, "context_length": 8192, "weight_dtype": "fp8"}
    scenario = {"topology": "v7x-2x2x4", "program": [{"decode": step}]}
    result = podsim.run(scenario)
    assert result.time <= podsim.run(scenario | {"axes": {"expert": 32}}).time
    assert "with no `axes`, it takes expert=32" in result.history.records[0].note


def test_context_is_searched_even_where_the_sequences_go_round():
    step = {"model": "llama-3.1-70b", "sequence_length": 131072, "batch": 128}
    way = {"microbatches": 8, "context_attention": "ring", "remat": "q k v attention", "vocab_tiles": 8}
    (known,) = times_that_fit("v7x-4x4x4", "transformer", [({"fsdp": 16, "context": 8}, step | way)])
    assert podsim.plan(chip="v7x", chips=64, top=1, budget=0, **step).choices[0].time <= known


def some_site(candidates, rng):
    """One at random, and the highest bound that it had on its way."""
    bound = 0
    while candidates:
        candidate = rng.choice(candidates)
        bound = max(bound, candidate.bound)
        if candidate.choice.axes:
            return candidate, bound
        candidates = list(candidate.refine())
    return None


@pytest.mark.parametrize(
    ("model", "chip", "chips", "settings"),
    [
        (DENSE, "v5e", 16, {"offload": "qkv"}),
        (DENSE, {"base": "v5e", "ici": {"pod_chips": 4}}, 8, {}),
        (EXPERTS, "v6e", 16, {"routing": {"skew": 1}}),
        (EXPERTS, "v4", 128, {"batch": 32, "remat": "full", "microbatches": 1}),
        (DENSE | {"num_hidden_layers": 9}, "v7x", 4, {"batch": 32, "schedule": "1f1b"}),
        (EXPERTS, "v7x", 8, {"cache_dtype": "fp8"}),
        (DENSE, "v7x", 8, {"batch": 2, "sequence_length": 4096, "context_attention": "ring"}),
        (EXPERTS, "v8i", 16, {"batch": 256, "remat": "full", "microbatches": 1}),
    ],
)
@pytest.mark.thorough(every=3)
def test_bounds_are_never_above_the_simulation(model, chip, chips, settings):
    kind, length = (
        ("decode", "context_length") if "cache_dtype" in settings else ("transformer", "sequence_length")
    )
    planner = StepPlanner(
        Hardware(chip, chips), kind, {"model": model, "batch": chips, length: 256, **settings}
    )
    first, rng = list(planner.candidates.of(planner.options.first())), random.Random(0)
    sites = filter(None, (some_site(first, rng) for _ in itertools.count()))
    for candidate, bound in itertools.islice(sites, 8):
        time = podsim.run(planner.scenario(candidate.choice)).time
        assert bound <= time * (1 + 1e-6) and 0.5 < candidate.estimate / time < 1.5


@pytest.mark.parametrize(
    ("shape", "axes", "count"),
    [
        ("4x4x8", {"fsdp": {"z": 8}, "tensor": {"x": 4, "y": 4}}, 1),
        ("4x4x8", {"data": {"z": 2}, "fsdp": {"x": 4, "z": 4}, "tensor": {"y": 4}}, 4),
        ("2x2x4", {"fsdp": {"x": 2, "y": 2, "z": 4}}, 16),
    ],
)
def test_the_budget_counts_the_chips_along_a_line_as_distinct(shape, axes, count):
    assert distinct_chips(podsim.make_topology(f"v5p-{shape}"), axes) == count


def test_shapes_and_twists_are_searched():
    chip = podsim.make_topology("v4-2x2x1").chip
    assert slices(chip, 256) == [
        {"shape": "4x8x8"},
        {"shape": "4x4x16"},
        {"shape": "4x8x8", "twist": True},
    ]


def test_a_chip_that_is_no_torus_is_planned_on_its_own_network():
    (choice,) = podsim.plan(DENSE, "v8i", 8, sequence_length=256, top=1, budget=0).choices
    by_name = choice.scenario | {"topology": "v8i-8"}
    assert choice.slice == "v8i Boardfly of 8" and choice.time == podsim.run(by_name).time


@pytest.mark.parametrize(("way", "copies"), [("gathering", 1), ("exchanging", 32)])
def test_the_cables_between_boardfly_groups_bound_a_collective(way, copies):
    pod = podsim.make_topology("v8i-64")
    cables = pod.to_networkx().edges(data="axis")
    inward = sum(kind == "global" and target < 32 for _, target, kind in cables)
    least = getattr(groups_at(Sites.of([pod], Layout(fsdp=128)), ("fsdp",)), way)[0, 0]
    # Half of a buffer comes from the other group, and all but a 64th comes through a chip's own links.
    own_links = len(cables) / 64
    assert least * pod.link.bandwidth == pytest.approx(max(copies / 2 / inward, 63 / 64 / own_links))


def test_each_choice_fits_and_runs_to_the_same_time(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(DENSE | {"num_hidden_layers": 60}))
    found = cli(
        "plan", "config.json", "--chip", "v5e", "--chips", 8, "--top", 2, "--out", "best", "--json"
    ).json
    assert found["too_large"] > 0 and len({row["layout"] for row in found["plans"]}) == 2
    for rank, row in enumerate(found["plans"], start=1):
        step = cli("run", f"best/plan-{rank}.yaml", "--json").json["ops"][0]
        assert step["fits_hbm"] and step["time_s"] == row["time_s"] == podsim.run(row["scenario"]).time
    assert "fastest" in cli("plan", "config.json", "v5e", 8, "--top", 1).out


def test_a_plan_removes_earlier_ones_but_not_those_that_the_user_has_made_their_own(cli, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(DENSE))
    best = tmp_path / "best"

    def plan(top):
        return cli(
            "plan", tmp_path / "config.json", "v5e", 4, "--sequence-length", 128, "--top", top, "--out", best
        )

    plan(4)
    edited = (best / "plan-3.yaml").read_text().replace("batch: 4", "batch: 8")
    (best / "plan-3.yaml").write_text(edited)
    (best / "plan-9.yaml").write_text((best / "plan-1.yaml").read_text())
    assert plan(1).code == 0
    assert sorted(path.name for path in files_in(best)) == ["plan-1.yaml", "plan-3.yaml", "plan-9.yaml"]
    assert "plan-3.yaml is not a plan as podsim wrote it" in plan(3).err
    assert (best / "plan-3.yaml").read_text() == edited


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["llama-3.1-405b", "v5e", 16], "no layout fits"),
        (["llama-3.1-8b", "v5p", 100], "try 128 or 64"),
        (["llama-3.1-8b", "v8i", 100], "no Boardfly has 100 chips"),
        (["llama-3.1-8b", "v5e", 300], "not whole v5e pods of 256; try 256"),
        (["llama-3.1-8b", "v5p", 0], "give 1 to"),
        (["llama-3.1-8b", "v9", 4], "unknown chip"),
        (["llama-3.1-8b", "v1", 4], "has no links"),
        (["nothing.json", "v5p", 4], "neither a file"),
        (["llama-3.1-8b", "v5p", 4, "--top", 0], "1 or more"),
        (["llama-3.1-8b", "v5p", 4, "--capacity-factor", 1], "has no experts"),
        (["llama-3.1-8b", "v5p", 4, "--phase", "decode", "--top", 2], "without a `batch`"),
        (["llama-3.1-8b", "v5p", 4, "--phase", "decode", "--remat", "full"], "unknown key 'remat'"),
        (["llama-3.1-8b", "v5p", 4, "--phase", "decode", "--sequence-length", 8], "for one phase"),
        (["llama-3.1-405b", "v5e", 4, "--phase", "decode"], "no layout fits"),
        (["llama-3.1-8b", "v5p", 4, "--skew", 1], "no experts"),
        (["mixtral-8x7b", "v5p", 4, "--skew", 1, "--counts", "c.csv"], "one of `skew` and `counts`"),
        (["llama-3.1-8b", "v5p", 192, "--batch", 64], "no layout divides the model and a batch of 64"),
        (["llama-3.1-8b", "v5p", 4, "--budget", -1], "0 or more"),
    ],
)
def test_bad_plans_are_explained(cli, arguments, message):
    outcome = cli("plan", *arguments)
    assert outcome.code == 2 and message in outcome.err


def test_llama_405b_fits_where_google_runs_it():
    (row,) = podsim.plan("llama-3.1-405b", "v7x", 256, batch=1536, top=1, budget=0).rows
    assert row["time_s"] == pytest.approx(98.34, rel=0.1) and "on the host" in row["remat"]


def test_a_pipeline_wins_where_slices_are_far_apart():
    slow = {"base": "v5p", "ici": {"pod_chips": 4}, "host": {"network": "50 MB/s"}}
    (choice,) = podsim.plan(
        DENSE | {"num_hidden_layers": 8}, slow, 8, batch=32, sequence_length=256, top=1, budget=0
    ).choices
    assert choice.scenario["axes"]["pipeline"] == {"slice": 2}


@pytest.mark.parametrize("step", [{"batch": 6, "sequence_length": 1000}, {"batch": 6, "context_length": 64}])
def test_every_split_divides(step):
    model = EXPERTS | {"num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 8190}
    plan = podsim.plan(model, {"base": "v5p", "ici": {"wrap": "always"}}, 12, top=12, budget=0, **step)
    assert len(plan.choices) > 5
    for choice in plan.choices:
        sizes = Layout(**{axis: math.prod(on.values()) for axis, on in choice.scenario["axes"].items()})
        shards = sizes.size("data", "fsdp", *["expert"] * (choice.step.get("dispatch") != "replicated"))
        assert 6 % (shards * choice.step.get("microbatches", 1)) == 0 == 1000 % sizes.context
        assert (
            2 % sizes.tensor == 4 % sizes.pipeline == 4 % sizes.expert == 2048 % sizes.tensor_transpose == 0
        )


def test_only_a_pipeline_that_is_asked_for_has_unequal_stages():
    (row,) = podsim.plan(DENSE, "v5e", 2, sequence_length=256, top=1, schedule="1f1b").rows
    assert row["layout"] == "pipeline=2"
    assert not podsim.plan(DENSE, "v5e", 2, sequence_length=256).table.layout.str.contains("pipeline").any()


def test_layouts_within_a_hundredth_share_a_rank(cli):
    arguments = "plan", "llama-3.1-8b", "v5p", 8, "--top", 12, "--budget", 0
    rows = cli(*arguments, "--json").json["plans"]
    for place, row in enumerate(rows, start=1):
        leader = rows[row["rank"] - 1]
        assert row["time_s"] <= 1.01 * leader["time_s"]
        assert (
            leader is not row
            or place == 1
            or row["time_s"] > 1.01 * rows[rows[place - 2]["rank"] - 1]["time_s"]
        )
    assert rows[1]["rank"] == 1 < rows[-1]["rank"] and rows[1]["reason"].startswith("a tie")
    assert "\n1= " in cli(*arguments).out


def test_a_serving_plan_counts_the_server_among_its_losses():
    table = podsim.plan("llama-3.1-8b", "v6e", 1, context_length=128, batch=1, server_time="1 s").table
    assert f"it loses {1 / table.time_s[0]:.1%} to the server" in table.reason[0]


def test_routing_counts_steer_a_plan_away_from_experts(cli, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(EXPERTS))
    (tmp_path / "counts.csv").write_text("500,480,10,10\n")
    arguments = "plan", tmp_path / "config.json", "v6e", 4, "--sequence-length", 2048, "--top", 1, "--json"
    (even,), (uneven,) = (
        cli(*arguments, *more).json["plans"] for more in ([], ["--counts", tmp_path / "counts.csv"])
    )
    assert "expert=4" in even["layout"] and "expert" not in uneven["layout"]
    (tmp_path / "counts.csv").unlink()
    assert podsim.run(uneven["scenario"]).time == uneven["time_s"]


def test_the_search_expects_a_ring_of_keys_to_take_time():
    slow = {"base": "v5e", "ici": {"bandwidth": "1 GB/s"}}
    step = {"model": DENSE, "batch": 1, "sequence_length": 2**17, "context_attention": "ring"}
    planner = StepPlanner(Hardware(slow, 4), "transformer", step)
    rings = [each for each in planner.options.first() if each.layout.context == 4]
    ring, _ = some_site(list(planner.candidates.of(rings)), random.Random(0))
    assert ring.estimate == pytest.approx(podsim.run(planner.scenario(ring.choice)).time, rel=0.2)


def test_a_collective_matmul_is_asked_only_of_layouts_that_can_use_it():
    plan = podsim.plan(DENSE, "v5e", 4, sequence_length=256, collective_matmul=True)
    uses = {
        ("tensor" in choice.scenario["axes"], "collective_matmul" in choice.step) for choice in plan.choices
    }
    assert uses == {(True, True), (False, False)}


def test_a_long_sequence_is_split():
    (row,) = podsim.plan(DENSE, "v5p", 64, batch=1, sequence_length=2**18, top=1).rows
    assert "context=" in row["layout"]


def test_serving_trades_time_for_tokens_a_second(cli, tmp_path):
    plans = cli(
        "plan", "llama-3.1-8b", "v6e", 4, "--context-length", 4096, "--plot", tmp_path / "p.png", "--json"
    ).json["plans"]
    for key in ("time_s", "chip_tokens_per_s", "batch"):
        assert [row[key] for row in plans] == sorted({row[key] for row in plans}), key
    # 128 sequences of 512 MiB and 16 GB of weights fit in four chips' 125 GiB, and 256 do not.
    assert plans[-1]["batch"] == 128 and len(plans) > 3
    assert podsim.run(plans[0]["scenario"]).time == plans[0]["time_s"]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
