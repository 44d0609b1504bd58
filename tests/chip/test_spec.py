import pytest

import podsim
from podsim.chip import PRESETS, Chip, preset
from podsim.inputs.errors import InputError


@pytest.mark.parametrize("name", PRESETS)
def test_presets_survive_a_dump(name):
    chip = Chip.parse(name.upper())
    assert chip.name == name
    assert Chip.parse(chip.model_dump()) == Chip.parse(chip.model_dump(mode="json")) == chip
    assert Chip.parse({"base": name}) == chip


@pytest.mark.parametrize(
    ("name", "ghz"), {"v2": 0.7, "v3": 0.94, "v4": 1.05, "v5e": 1.5, "v5p": 1.75}.items()
)
def test_arrays_reach_the_peak_at_the_published_clock(name, ghz):
    assert preset(name).mxu.frequency == pytest.approx(ghz * 1e9, rel=0.003)


@pytest.mark.parametrize(
    ("name", "dtype", "tops"),
    [
        ("v4", "int8", 275),
        ("v6e", "int8", 1836),
        ("v7x", "float8", 4614),
        ("v8t", "bf16", 996.1),
        ("v8t", "fp8", 5976.9),
        ("v8t", "fp4", 12600),
        ("v8i", "fp8", 8808),
        ("v8i", "fp4", 10100),
    ],
)
def test_formats_set_the_peak(name, dtype, tops):
    assert preset(name).peak(dtype) == pytest.approx(tops * 1e12)


@pytest.mark.parametrize(("name", "size"), [("v8t", 231e9), ("v8i", 309e9)])
def test_the_newest_chips_have_the_hbm_that_jax_gives(name, size):
    assert preset(name).hbm.size == pytest.approx(size, abs=1e9)


def test_fp4_packs_two_numbers_in_a_byte():
    step = {"elementwise": {"shape": [1024, 1024], "dtype": "fp4"}}
    (row,) = podsim.run({"topology": "v8t-1x1x1", "program": [step]}).summary()["ops"]
    assert row["hbm_bytes"] == 2 * 1024 * 1024 // 2


def test_overrides_merge():
    chip = Chip.parse(
        {"Base": "v4", "HBM": {"Size": "1 GiB"}, "mxu": {"formats": {"FP16": 0.5}}, "ici": None}
    )
    assert (chip.hbm.size, chip.hbm.bandwidth, chip.ici) == (2**30, 1200e9, None)
    assert (chip.peak("bf16"), chip.peak("fp16")) == pytest.approx((275e12, 137.5e12))


@pytest.mark.parametrize(
    ("mxu", "peak"),
    [
        ({"count": 16}, 2 * 275e12),
        ({"side": 256}, 4 * 275e12),
        ({"clock": "1 GHz"}, 8 * 128 * 128 * 2e9),
        ({"peak": "100 TFLOP/s", "count": 2}, 100e12),
    ],
)
def test_the_peak_follows_the_arrays(mxu, peak):
    assert Chip.parse({"base": "v4", "mxu": mxu}).peak() == pytest.approx(peak)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("v5", "unknown chip 'v5'; did you mean"),
        ({"base": 4}, "base: unknown chip 4"),
        ({"base": "v4", "hbm": {"bandwith": 1}}, "hbm.bandwith: unknown key"),
        ({"base": "v4", "hbm": {"bandwidth": "1 GB"}}, "not a bandwidth"),
        ({"base": "v4", "mxu": {"clock": "1 GHz", "peak": "1 TFLOP/s"}}, "give one of"),
        ({"base": "v4", "mxu": {"formats": {"fp7": 1}}}, "unknown number format"),
        ({"base": "v4", "mxu": 3}, "mapping"),
        ({"base": "v4", "vmem": 0}, "vmem"),
        ({"mxu": {"peak": "1 TFLOP/s"}}, "'hbm' is missing"),
    ],
)
def test_bad_chips(data, message):
    with pytest.raises(InputError, match=message):
        Chip.parse(data)
