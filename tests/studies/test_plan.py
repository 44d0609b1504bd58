import json
import random

import pytest
from helpers import files_in

import podsim
from podsim.cost.paces import pace
from podsim.studies.plan import space
from podsim.studies.plan.search import TOLERANCE, Pod, Search

DENSE = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 3,
    "num_attention_heads": 16,
    "vocab_size": 8192,
}
EXPERTS = DENSE | {"num_local_experts": 4, "num_experts_per_tok": 2}


def everything(search):
    """Each whole candidate, with the highest bound that it had on its way."""
    candidates = search.layouts()
    while not candidates[0].site:
        candidates = [
            each._replace(bound=max(each.bound, earlier.bound))
            for earlier in candidates
            for each in search.refined(earlier)
        ]
    return candidates


def test_the_plan_is_the_best_of_all_candidates():
    settings = {"sequence_length": 1024, "batch": 8}
    search, best = Search(Pod("v6e", 8), "transformer", {"model": DENSE, **settings}), {}
    for candidate in everything(search):
        best[candidate.layout] = min(best.get(candidate.layout, 1e9), search.simulate(candidate).time)
    found = podsim.plan(DENSE, "v6e", 8, top=3, **settings)
    assert [choice.time for choice in found.choices] == pytest.approx(
        sorted(best.values())[:3], rel=TOLERANCE
    )
    assert found.counts["simulated"] < len(everything(search))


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
def test_bounds_are_never_above_the_simulation(model, chip, chips, settings):
    kind, length = (
        ("decode", "context_length") if "cache_dtype" in settings else ("transformer", "sequence_length")
    )
    search = Search(Pod(chip, chips), kind, {"model": model, "batch": chips, length: 256, **settings})
    for candidate in random.Random(0).sample(everything(search), 8):
        assert 0.2 < candidate.bound / search.simulate(candidate).time <= 1 + 1e-6


def test_shapes_and_twists_are_searched():
    chip = podsim.make_topology("v4-2x2x1").chip
    assert space.slices(chip, 256) == [
        {"shape": "4x8x8"},
        {"shape": "4x4x16"},
        {"shape": "4x8x8", "twist": True},
    ]


def test_a_chip_that_is_no_torus_is_planned_on_its_own_network():
    (choice,) = podsim.plan(DENSE, "v8i", 8, sequence_length=256, top=1).choices
    by_name = choice.scenario | {"topology": "v8i-8"}
    assert choice.slice == "v8i Boardfly of 8" and choice.time == podsim.run(by_name).time


@pytest.mark.parametrize(("way", "copies"), [("one way", 1), ("exchange", 32)])
def test_the_cables_between_boardfly_groups_bound_a_collective(way, copies):
    pod = podsim.make_topology("v8i-64")
    cables = pod.to_networkx().edges(data="axis")
    inward = sum(kind == "global" and target < 32 for _, target, kind in cables)
    least = pace(pod, {"all": pod.slice_axes}, ["all"], way)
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
    ],
)
def test_bad_plans_are_explained(cli, arguments, message):
    outcome = cli("plan", *arguments)
    assert outcome.code == 2 and message in outcome.err


def test_llama_405b_fits_where_google_runs_it():
    (row,) = podsim.plan("llama-3.1-405b", "v7x", 256, batch=1536, top=1).rows
    assert row["time_s"] == pytest.approx(98.34, rel=0.1) and "on the host" in row["remat"]


def test_a_pipeline_wins_where_slices_are_far_apart():
    slow = {"base": "v5p", "ici": {"pod_chips": 4}, "host": {"network": "50 MB/s"}}
    (choice,) = podsim.plan(
        DENSE | {"num_hidden_layers": 8}, slow, 8, batch=32, sequence_length=256, top=1
    ).choices
    assert choice.scenario["axes"]["pipeline"] == {"slice": 2}


@pytest.mark.parametrize(("batch", "sizes"), [(12, {1}), (4, {1, 3}), (6, {1, 2})])
def test_context_takes_only_the_devices_that_the_sequences_do_not_reach(batch, sizes):
    search = Search(
        Pod({"base": "v5p", "ici": {"wrap": "always"}}, 12),
        "transformer",
        {"model": DENSE, "batch": batch, "sequence_length": 96},
    )
    layouts = [each.layout for each in search.layouts()]
    assert {
        each.context for each in layouts if each.size("fsdp", "context") == 12 and batch % each.fsdp == 0
    } | {1} == sizes


def test_the_search_expects_a_ring_of_keys_to_take_time():
    slow = {"base": "v5e", "ici": {"bandwidth": "1 GB/s"}}
    step = {
        "model": DENSE,
        "batch": 1,
        "sequence_length": 2**17,
        "context_attention": "ring",
        "remat": "full",
    }
    search = Search(Pod(slow, 4), "transformer", step)
    (ring,) = [each for each in everything(search) if each.layout.context == 4][:1]
    assert ring.guess == pytest.approx(search.simulate(ring).time, rel=0.2)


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
