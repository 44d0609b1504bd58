"""Files that podsim 0.1.0 read or wrote. Every release must open them, so never edit or regenerate them."""

import shutil
from pathlib import Path

import pytest
from helpers import us

import podsim
from podsim.chip import preset
from podsim.studies.sweep.journal import Journal

HERE = Path(__file__).parent


def test_topology():
    topology = podsim.make_topology(HERE / "topology.yaml")
    assert (topology.shape, topology.wrap, topology.cable_speeds) == ((4, 4), (True, False), {(0, 1): 0.5})
    assert topology.chip.peak() == 2 * 4 * 128 * 128 * 1e9


def test_scenario():
    # 1 MB takes 10 us on a whole link and 20 us on the slow one, and a hop takes 2 us.
    result = podsim.run(HERE / "scenario.yaml", {"topology.routing": "dimension_order"})
    barrier = preset("v5e").ici.barrier * 1e6  # The file's chip takes it from its base.
    assert result.time == us(2 * (1000 + barrier + 3 * (10 + 2)) + 20 + 2)


def test_goodput():
    assert podsim.goodput(HERE / "goodput.yaml").goodput == pytest.approx((1000 - 100 - 100) / 1000)


def test_sweep_folder(cli, tmp_path):
    """It is of a ring all-gather of 4 MB and 8 MB on four ideal links."""
    folder = shutil.copytree(HERE / "sweep", tmp_path / "sweep")
    (folder / "sweep.png").write_bytes(b"\x89PNG, without podsim's mark")
    saved = Journal(folder).points
    assert [point["time_s"] for point in saved.values()] == [us(3 * (10 + 1)), us(3 * (20 + 1))]
    assert cli("sweep", HERE / "scenario.yaml", "seed=0", "--jobs", 1, "--out", folder).code == 0
    assert (folder / "earlier-1/sweep.csv").read_bytes() == (HERE / "sweep/sweep.csv").read_bytes()
    assert saved.items() < Journal(folder).points.items()


def test_result_folder(tmp_path):
    shutil.copy(HERE.parent / "export" / "version-1.zip", tmp_path / "result.zip")
    (tmp_path / "ops.csv").write_text("name\nwork\ngradients\n")
    podsim.run({"topology": "2", "program": [{"compute": {"time": 1}}]}).save(tmp_path)
    assert podsim.load(tmp_path).time == 1
    assert (tmp_path / "earlier-1/ops.csv").read_text() == "name\nwork\ngradients\n"
