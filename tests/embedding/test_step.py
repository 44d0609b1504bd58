import numpy as np
import pytest
from scipy import stats

import podsim
from podsim.inputs.errors import InputError
from podsim.workloads.embedding.ids.distributions import Popularity
from podsim.workloads.embedding.ids.given import _sorted_with_places

GIB = 2**30
BIG = {"rows": 10**6, "dim": 128, "ids_per_sample": 8}
DENSE = {"features": 13, "bottom": [512, 128], "top": [1024, 1]}


def run(topology, tables, seed=0, **step):
    return podsim.run(
        {"topology": topology, "seed": seed, "program": {"embedding": {"tables": tables} | step}}
    )


def section(*arguments, **step):
    return run(*arguments, **step).record("embedding")


def seconds(result, phase):
    return result.ops.set_index("name").time_s[f"embedding {phase}"]


@pytest.mark.parametrize("ids", [[[0, 4, 4, 8, 1]], [0, 4, 4, 8, 1]])
def test_ids_go_to_row_shards_by_modulo(ids):
    record = section("4", {"rows": 9, "dim": 8, "ids": ids, "sharding": "row"})
    assert record.arrays["ids_per_chip"].tolist() == [4, 1, 0, 0]
    assert record.arrays["unique_ids_per_chip"].tolist() == [3, 1, 0, 0]
    assert record.arrays["hbm_read_bytes_per_chip"].tolist() == [96, 32, 0, 0]


def test_ids_go_to_row_shards_by_block():
    record = section("4", {"rows": 9, "dim": 8, "ids": [0, 4, 4, 8, 1], "sharding": "row_block"})
    assert record.arrays["ids_per_chip"].tolist() == [2, 2, 1, 0]


@pytest.mark.parametrize("topology", ["2", "v4-2x1x1"])
def test_a_whole_table_elsewhere_returns_pooled_vectors(topology):
    table = {"rows": 10**5, "dim": 128, "ids_per_sample": 100, "sharding": "table", "chips": 1}
    result = run(topology, table, batch=[8, 0], dedup=False, backward=False)
    detail = result.record("embedding").detail
    assert [detail[f"{key}_bytes"] for key in ("ids_sent", "rows_read", "vectors_returned")] == [
        3200,
        409_600,
        4096,
    ]
    assert result.totals()["link_bytes"] == 3200 + 4096
    if topology == "2":
        assert result.time == pytest.approx(2e-6 + 7296 / 100e9)


def test_nine_rows_on_eight_chips_of_four_cores_leave_five_shards_empty():
    record = section("v4-2x2x2", {"rows": 9, "dim": 4, "sharding": "row"}, batch=64)
    assert record.arrays["hbm_bytes_per_chip"].tolist() == [64, 64, 16] + [0] * 5
    assert record.tables["lookups"][0]["empty_shards"] == 5


@pytest.mark.parametrize("exponent", [0, 0.3, 1, 1 + 1e-12, 1.05, 3])
@pytest.mark.parametrize("rows", [2, 20, 20_000])
def test_drawn_ids_follow_zipfs_law(exponent, rows):
    ids = Popularity(rows, exponent, hottest=1).draw(200_000, np.random.default_rng(0))
    weights = np.arange(1.0, rows + 1) ** -exponent
    starts = np.unique(np.geomspace(1, rows if exponent < 2 else min(rows, 15), 12).astype(int)) - 1
    seen, due = (
        np.add.reduceat(each, starts) for each in (np.roll(np.bincount(ids, minlength=rows), -1), weights)
    )
    assert stats.chisquare(seen, due * len(ids) / due.sum()).pvalue > 1e-3


def test_a_trillion_rows_cost_no_memory_and_take_wide_ids():
    table = {"rows": 10**12, "dim": 1, "sharding": "row_block", "pooled": False}
    result = run("4", table, batch=40_000, ids={"zipf": 0.5}, dedup=False)
    assert result.record("embedding ids").arrays["matrix"].sum() == 8 * 40_000
    shares = result.record("embedding").arrays["ids_per_chip"] / 40_000
    np.testing.assert_allclose(shares, np.diff(np.sqrt(np.arange(5) / 4)), atol=0.01)


@pytest.mark.parametrize(("lengths", "mean"), [(3, 3), ({"min": 0, "max": 9}, 4.5), ({"mean": 2.5}, 2.5)])
def test_ids_per_sample(lengths, mean):
    record = section("4", {"rows": 99, "dim": 4, "ids_per_sample": lengths, "sharding": "row"}, batch=20_000)
    assert record.arrays["ids_per_chip"].sum() == pytest.approx(20_000 * mean, rel=0.02)


def test_the_hot_rows_of_many_tables_fall_on_different_chips():
    record = section("8x8", BIG | {"count": 16}, batch=64, ids={"zipf": 50}, sharding="row")
    assert np.count_nonzero(record.arrays["ids_per_chip"]) > 8


def test_a_chip_may_hold_two_column_shards():
    table = {"rows": 1000, "dim": 512, "sharding": "column", "chips": [1, 1, 2, 3]}
    record = section("switch-4", table, batch=400, backward=False)
    assert record.arrays["hbm_bytes_per_chip"].tolist() == [0, 1_024_000, 512_000, 512_000]
    assert record.detail["vectors_returned_bytes"] == 300 * 512 * 4


@pytest.mark.parametrize("batch", [400, 10**7])
@pytest.mark.parametrize("sharding", ["table", "row", "auto"])
def test_a_table_with_a_mean_of_no_ids_moves_no_bytes(sharding, batch):
    table = {"rows": 1000, "dim": 8, "ids_per_sample": {"mean": 0}}
    assert run("switch-4", table, batch=batch, sharding=sharding).totals()["link_bytes"] == 0


@pytest.mark.parametrize("rows", [1, 2, 3, 64, 1000, 4097])
def test_hashing_gives_every_rank_a_row_of_its_own(rows):
    assert sorted(Popularity(rows, 1, hottest=rows // 3, hashed=True).rows_of(np.arange(rows))) == list(
        range(rows)
    )


def test_hashed_hot_rows_fall_evenly_on_blocks_and_on_dealt_shards():
    hot = Popularity(10**6, 1, hottest=77, hashed=True).rows_of(np.arange(6400))
    for shards in (hot % 64, hot // 15_625):
        assert 1e-3 < stats.chisquare(np.bincount(shards)).pvalue < 1 - 1e-3


def test_blocks_are_as_fast_as_dealt_rows_only_if_ids_are_hashed():
    def slowdown(hashed):
        step = {"batch": 8192, "ids": {"zipf": 1.05, "hashed": hashed}}
        return (
            run("v4-4x4x4", BIG, sharding="row_block", **step).time
            / run("v4-4x4x4", BIG, sharding="row", **step).time
        )

    assert slowdown(hashed=True) == pytest.approx(1, abs=0.05) and slowdown(hashed=False) > 3


def test_padding_makes_every_message_as_long_as_the_longest():
    """Chip 0 asks chip 1 for 3 rows, and chip 2 asks chip 3 for one. All 12 messages then have room for 3."""
    table = {"rows": 16, "dim": 25, "ids": [[1, 5, 9], [], [3], []], "sharding": "row"}
    result = run("switch-4", table, padded=True)
    for phase, size in {"ids": 4, "vectors": 100, "gradients": 100}.items():
        assert (result.record(f"embedding {phase}").arrays["matrix"] == 3 * size).all()
    detail = result.record("embedding").detail
    assert (detail["vectors_returned_bytes"], detail["padding_bytes"]) == (36 * 100, (36 - 4) * 204)
    assert detail["padding_share"] == pytest.approx(32 / 36)
    assert result.totals()["link_bytes"] == 2 * 36 * 204  # Up to the switch, and down.


def test_padding_costs_nothing_where_messages_are_even_already():
    table = {"rows": 4, "dim": 1000, "ids": [[0, 1, 2, 3]] * 4, "sharding": "row"}
    plain, padded = (run("2x2", table, padded=each) for each in (False, True))
    assert padded.time == plain.time and padded.record("embedding").detail["padding_share"] == 0


def test_the_seed_decides_the_ids():
    first, again, other = (section("4", BIG, seed, batch=256, sharding="row").arrays for seed in (1, 1, 2))
    assert first["ids_per_chip"].tolist() == again["ids_per_chip"].tolist() != other["ids_per_chip"].tolist()


def test_a_hot_row_loads_one_chips_memory_cores_and_links_until_deduplicated():
    step = {"batch": 8192, "sharding": "row"}
    even = run("v4-4x4x4", BIG, dedup=False, **step)
    hot, merged = (run("v4-4x4x4", BIG, ids={"zipf": 2}, dedup=dedup, **step) for dedup in (False, True))
    share = 6 / np.pi**2
    read = hot.record("embedding").arrays["hbm_read_bytes_per_chip"]
    assert read[0] / read.sum() == pytest.approx(share * (1 + 1 / 4 + 1 / 9 + 1 / 16), rel=0.02)
    assert seconds(hot, "gather") > share * 8192 * 8 * 15e-9 / 16  # On the 16 tiles of one core.
    assert hot.links.source[hot.links.bytes.idxmax()] == 0 or hot.links.target[hot.links.bytes.idxmax()] == 0
    assert [each.record("embedding").detail["binds"] for each in (even, hot)] == ["fixed", "hot_links"]
    assert merged.time < even.time < hot.time / 3


@pytest.mark.parametrize(
    ("changes", "binds"),
    [
        ({"link": {"bandwidth": "1 GB/s"}}, "bisection"),
        ({"chip": {"base": "v4", "hbm": {"bandwidth": "10 GB/s"}}}, "memory"),
        ({"chip": {"base": "v4", "sparsecore": {"tiles": 1, "lanes": 1}}}, "cores"),
        ({"chip": {"base": "v4", "sparsecore": {"launch": "1 s"}}}, "fixed"),
    ],
)
def test_the_scarce_resource_binds(changes, binds):
    record = section({"chip": "v4", "shape": "2x2x2"} | changes, BIG, batch=4096, sharding="row")
    assert record.detail["binds"] == binds


def test_ids_that_overflow_spmem_pay_the_fixed_cost_again():
    chip = {"base": "v4", "sparsecore": {"count": 1, "spmem": 12 * 1000, "launch": "1 s"}}
    result = run({"chip": chip, "shape": "1"}, BIG | {"ids_per_sample": 1}, batch=2500, backward=False)
    assert result.record("embedding").detail["mini_batches"] == 3
    assert result.time == pytest.approx(3 * 3, rel=1e-3)


@pytest.mark.parametrize("placement", ["sparsecore", "tensorcore"])
def test_only_sparsecores_work_beside_dense_compute(placement):
    step = {"embedding": {"batch": 4096, "tables": BIG, "placement": placement}}
    alone, beside = (
        podsim.run({"topology": "v4-1x1x1", "program": {"parallel": [*others, step]}}).time
        for others in ([], [{"compute": {"time": 1}}])
    )
    assert beside == pytest.approx(1 + alone * (placement == "tensorcore"), rel=1e-9)


@pytest.mark.parametrize(("dram", "pcie", "binds"), [(1e9, 1e15, "memory"), (1e15, 1e9, "pcie")])
def test_a_hosts_chips_share_its_dram_and_each_has_its_pcie(dram, pcie, binds):
    chip = {"base": "v4", "host": {"pcie": pcie, "dram": {"bandwidth": dram, "efficiency": 1}}}
    table = {"rows": 4000, "dim": 128, "ids": list(range(4000)), "sharding": "row_block"}
    result = run({"chip": chip, "shape": "2x2x1"}, table, placement="host", backward=False)
    moved = 4000 * (4 + 512 + 512) if binds == "memory" else 1000 * (4 + 512)
    assert seconds(result, "gather") == pytest.approx(10e-6 + moved / 1e9)
    assert result.record("embedding").detail["binds"] == binds


def test_replicas_exchange_nothing_but_are_all_reduced():
    result = run("4", {"rows": 10**6, "dim": 16, "sharding": "replicated"}, batch=64)
    assert result.record("embedding all-reduce").detail["size_bytes"] == 64_000_000
    assert result.totals()["link_bytes"] == 2 * 3 * 64_000_000
    assert result.record("embedding").arrays["hbm_bytes_per_chip"].tolist() == [64_000_000] * 4


def test_a_step_on_some_chips_uses_only_those():
    table = {"rows": 100, "dim": 4, "sharding": "table", "chips": 7}
    result = run("v4-2x2x2", table, batch=8, chips=[7, 2], dense=DENSE)
    assert result.record("embedding").arrays["ids_per_chip"].tolist() == [0] * 7 + [8]
    assert np.flatnonzero(result.chips.compute_s).tolist() == [2, 7]


def test_dense_layers_wait_for_the_lookups_unless_pipelined():
    strict, pipelined = (
        run("v4-1x1x1", BIG, batch=8192, dense=DENSE | {"pipelined": way}).ops.set_index("name")
        for way in (False, True)
    )
    assert strict.start_s["embedding bottom forward"] == strict.start_s["embedding dedup"] == 0
    assert strict.start_s["embedding top forward"] == strict.end_s["embedding combine"]
    assert strict.start_s["embedding spread"] == strict.end_s["embedding top backward"]
    units = pipelined[pipelined.unit.isin(["sparsecore", "tensorcore"])].groupby("unit").time_s.sum()
    assert pipelined.time_s["embedding"] == pytest.approx(units.max())


def test_a_dot_interaction_gives_the_top_layers_one_number_for_each_pair_of_vectors():
    dense = {"features": 13, "bottom": [128], "interaction": "dot", "top": [1]}
    result = run("v4-2x1x1", BIG | {"count": 26}, batch=8, dense=dense)
    weights = (13 + 1) * 128 + (128 + 27 * 26 // 2 + 1)
    assert result.record("embedding dense all-reduce").detail["size_bytes"] == 2 * weights


def test_a_table_whose_ids_leave_no_room_for_their_places_in_64_bits_is_counted_right():
    values, places = _sorted_with_places(np.array([2**61, 5, 2**61, 0, 5]), 2**62)
    assert (values.tolist(), places.tolist()) == ([0, 5, 5, 2**61, 2**61], [3, 1, 4, 0, 2])


def test_auto_replicates_small_tables_keeps_light_ones_whole_and_splits_huge_ones():
    tables = [
        {"name": "huge", "rows": 4 * 10**8, "dim": 64},
        {"name": "light", "count": 64, "rows": 10**6, "dim": 64, "ids_per_sample": 4},
        {"name": "small", "count": 16, "rows": 200, "dim": 64, "ids_per_sample": 8},
    ]
    record = section("v4-2x2x2", tables, batch=8192, dedup=False)
    shardings = [row["sharding"] for row in record.tables["plan"]]
    assert shardings[0] in ("row", "row_block", "column") and set(shardings[-16:]) == {"replicated"}
    assert shardings.count("table") > 48
    assert record.detail["imbalance"] < 1.25


def test_auto_spreads_a_hot_row_and_says_why():
    step = {"batch": 8192, "ids": {"zipf": 2}, "dedup": False}
    auto, by_row = (run("v4-2x2x2", BIG | {"rows": 10**8}, sharding=way, **step) for way in ("auto", "row"))
    (row,) = auto.record("embedding").tables["plan"]
    assert row["sharding"] == "column" and "no room as table" in row["why"]
    assert auto.time < by_row.time / 2


def test_auto_keeps_off_a_chip_that_is_full():
    full = {"rows": 2**26, "dim": 128, "sharding": "table", "chips": 0}
    stored = section("v4-2x2x2", [full, BIG], batch=4096).arrays["hbm_bytes_per_chip"]
    assert (stored[0], stored[1:].sum()) == (32 * GIB, 512 * 10**6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.thorough(every=3)
def test_auto_fits_whenever_the_memory_would_do(seed):
    random = np.random.default_rng(seed)
    sizes = random.dirichlet(np.full(12, 0.3)) * random.uniform(0.5, 0.99) * 8 * 32 * GIB
    tables = [
        {"rows": int(size / 256) + 1, "dim": 64, "ids_per_sample": random.integers(1, 9)} for size in sizes
    ]
    stored = section("v4-2x2x2", tables, batch=64, backward=bool(seed % 2)).arrays["hbm_bytes_per_chip"]
    assert stored.max() <= 32 * GIB and stored.sum() >= sizes.sum()


def test_whole_tables_that_nearly_fill_the_chips_are_packed_largest_first():
    small, large = ({"rows": size * GIB // 256, "dim": 64} for size in (7, 30))
    tables = [small | {"count": 4, "ids_per_sample": 50}, large | {"count": 3}]
    stored = section("v4-2x2x1", tables, batch=8, sharding="table").arrays["hbm_bytes_per_chip"]
    assert sorted(stored // GIB) == [28, 30, 30, 30]


@pytest.mark.parametrize(
    ("step", "needed", "room"),
    [
        ({"optimizer": "adam"}, 3 * 64 * GIB, 128 * GIB),
        ({"sharding": "table"}, 64 * GIB, 32 * GIB),
        ({"sharding": "replicated"}, 64 * GIB, 32 * GIB),
        ({"sharding": "replicated", "placement": "host", "optimizer": "adam"}, 12 * 64 * GIB, 512 * GIB),
    ],
)
def test_a_model_that_does_not_fit_gives_the_bytes_needed_and_the_bytes_there_are(step, needed, room):
    with pytest.raises(InputError, match=f"{needed:,} bytes.*{room:,} bytes"):
        run("v4-2x2x1", {"rows": 2**27, "dim": 128}, batch=8, **step)


@pytest.mark.parametrize(
    ("topology", "table", "step", "message"),
    [
        ("v5e-2x2", {}, {}, "no SparseCore is listed for the v5e"),
        ("v3-2x2", {}, {}, "no published tiles, lanes"),
        ("v3-2x2", {}, {"placement": "host"}, "host.pcie"),
        ("4", {}, {"placement": "host"}, "name one in the topology"),
        ("4", {}, {"batch": None}, "'batch' is missing"),
        ("4", {}, {"batch": [1, 2]}, "list all 4"),
        ("4", {"ids_per_sample": 10**6, "dim": 1024}, {"batch": 10**9}, "shrink the batch"),
        ("4", {"ids": {"values": [1], "hashed": True}}, {}, "`hashed` has no effect"),
        ("4", {"sharding": "row", "chips": [0, 1], "shard_sizes": [5, 5]}, {}, "use column or row_block"),
        ("4", {"sharding": "column", "shard_sizes": [1, 3]}, {}, "2 sizes and 0 `chips`"),
        ("4", {"sharding": "column", "chips": [0, 1], "shard_sizes": [1, 2]}, {}, "up to 3, but `dim` is 4"),
        ("4", {"sharding": "column", "chips": [0, 1], "shard_sizes": [0, 4]}, {}, "0 columns"),
        ("4", {"sharding": "column", "chips": [0, 0, 0, "0-1"]}, {}, "at most 4 shard"),
        ("4", {"sharding": "row", "chips": [2, 2]}, {"chips": [0, 1]}, "leaves out chip 2"),
        ("4", {"ids_per_sample": 2.5}, {}, "mean: 2.5"),
        ("4", {"ids_per_sample": [5, 2]}, {}, "swap"),
        ("4", {"chips": 1}, {}, "picks its own chips"),
        ("4", {"chips": [1, 2], "sharding": "table"}, {}, "1 shard"),
        ("4", {"pooled": False, "pool_at": "owner"}, {}, "no effect"),
        ("4", {"sharding": "row"}, {"sharding": "column"}, "no effect"),
        ("4", {}, {"optimizer": "adam", "backward": False}, "no effect"),
        ("4", {}, {"ids": "zipf"}, "zipf: 1.05"),
        ("4", {}, {"ids": {"zipf": -1}}, "greater than or equal to 0"),
        ("v4-2x2x1", {}, {"dense": DENSE | {"interaction": "dot"}}, r"widths \[4, 128\]"),
        ("4", {"ids": [[1], [2.5]]}, {}, "2.5 is not an id"),
    ],
)
def test_bad_input_names_its_cause(topology, table, step, message):
    with pytest.raises(InputError, match=message):
        run(topology, {"rows": 10, "dim": 4} | table, **({"batch": 8} | step))


def test_the_bundled_dlrm_is_mlperfs(cli):
    summary = cli(
        "run", "dlrm-v2", "--json", "--set", "program.0.embedding.batch=1024", "--set", "topology=v4-2x2x4"
    ).json
    by_name, tables = (
        {row["name"]: row for row in summary["ops"]},
        summary["sections"][0]["tables"]["lookups"],
    )
    assert (len(tables), sum(table["ids"] for table in tables)) == (26, 214 * 1024)
    assert by_name["dlrm"]["total_hbm_bytes"] >= 204_184_588 * 128 * 8
    bottom, cross = 14 * 512 + 513 * 256 + 257 * 128, 3 * (3457 * 512 + 513 * 3456)
    top = 3457 * 1024 + 1025 * 1024 + 1025 * 512 + 513 * 256 + 257
    assert by_name["dlrm dense all-reduce"]["size_bytes"] == 2 * (bottom + cross + top)


@pytest.mark.parametrize(("topology", "ids"), [("v4-2x2x2", "uniform"), ("v6e-4x4", {"zipf": 1.05})])
def test_auto_beats_every_single_sharding_on_a_mixed_model(topology, ids):
    random = np.random.default_rng(0)
    tables = [
        {"rows": int(10 ** random.uniform(1, 7)), "dim": 2 ** random.integers(4, 9), "ids_per_sample": length}
        for length in random.integers(1, 30, 20)
    ]
    auto, *others = (
        run(topology, tables, batch=4096, ids=ids, sharding=way).time
        for way in ("auto", "row", "column", "table")
    )
    assert auto < min(others)
