"""No file that is made to be shared names the author's folders."""

import re
import shutil
import zipfile
from pathlib import Path

import networkx as nx
import pytest
from helpers import files_in

import podsim
from podsim import InputError
from podsim.export import paths

SECRET = "secret client"
HLO = """HloModule step
ENTRY main {
  x = f32[8]{0} parameter(0)
  ROOT y = f32[8]{0} negate(x), metadata={op_name="neg" source_file="/home/ann/secret client/a.py"}
}"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(podsim.Result, "_figures", lambda self: [])
    (folder := tmp_path / SECRET / "data").mkdir(parents=True)
    (folder / "sizes.csv").write_text("0,1000\n2000,0\n")
    (folder.parent / "run.yaml").write_text(
        "{topology: v5e-2x1, program: [all_to_all: {matrix: data/sizes.csv}]}"
    )
    return folder.parent


def everything_in(folder):
    text = b"".join(path.read_bytes() for path in files_in(folder))
    if (folder / "result.zip").exists():
        text += zipfile.ZipFile(folder / "result.zip").read("result.json")
    return text.decode(errors="replace")


def test_a_saved_run_names_no_folder_even_when_it_is_saved_again(project, tmp_path):
    sizes = {"all_to_all": {"matrix": str(project / "data/sizes.csv")}}
    podsim.run(project / "run.yaml", {"program": [sizes, {"hlo": {"text": HLO, "chips": 0}}]}).save(
        project / "data/first"
    )
    podsim.load(project / "data/first").save(tmp_path / "second")
    for folder in (project / "data/first", tmp_path / "second"):
        text = everything_in(folder)
        assert "sizes.csv" in text and SECRET not in text and tmp_path.name not in text


def test_side_files_are_found_wherever_the_project_goes(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    (result := podsim.run("run.yaml")).save("runs/a")
    assert SECRET not in everything_in(project / "runs/a")
    monkeypatch.chdir(tmp_path)
    project.rename(tmp_path / "moved")
    assert podsim.run(podsim.load("moved/runs/a").scenario).time == result.time


def test_a_side_file_from_elsewhere_is_looked_for_beside_the_result(project, tmp_path):
    (result := podsim.run(project / "run.yaml")).save(tmp_path / "out")
    with pytest.raises(InputError, match=r"out.sizes\.csv"):
        podsim.run(podsim.load(tmp_path / "out").scenario)
    shutil.copy(project / "data/sizes.csv", tmp_path / "out")
    assert podsim.run(podsim.load(tmp_path / "out").scenario).time == result.time


def test_a_bundled_side_file_is_found_again(project, tmp_path):
    (result := podsim.run("skewed-all-to-all")).save(tmp_path / "out")
    assert str(Path(podsim.__file__).parent.parent) + "/" not in everything_in(tmp_path / "out")
    assert podsim.run(podsim.load(tmp_path / "out").scenario).time == result.time


def test_paths_of_earlier_versions_are_cut_and_names_are_not():
    step = {"name": "/layer/0", "matrix": "C:\\Users\\ann\\m.csv", "ids": "/home/ann/ids.npy"}
    assert paths.by_name([step]) == [{"name": "/layer/0", "matrix": "m.csv", "ids": "ids.npy"}]


def test_a_graphs_attributes_name_no_folder(project, tmp_path):
    graph = nx.Graph(name=str(project / "net.gml"), source=project / "data", notes={"by": ["C:\\ann\\a.py"]})
    graph.add_node(0, log=f"from {tmp_path}/0.log or file://{tmp_path}/1.log")
    graph.add_edge(0, 1, bandwidth="10 GB/s", sheet=str(project / "cables.csv"))
    result = podsim.run({"topology": graph, "program": [{"send": {"from": 0, "to": 1, "size": 1000}}]})
    result.save(tmp_path / "first")
    podsim.load(tmp_path / "first").save(tmp_path / "second")
    for folder in (tmp_path / "first", tmp_path / "second"):
        text = everything_in(folder)
        assert "cables.csv" in text and not re.search(rf"{SECRET}|{tmp_path.name}|ann\\", text)
        assert podsim.run(podsim.load(folder).scenario).time == result.time


def test_stablehlo_names_no_folder():
    text = 'func.func @main() loc("/home/ann/my work/a.py":3:4)'
    assert paths.by_name({"text": text}) == {"text": 'func.func @main() loc("a.py":3:4)'}


def test_a_sweeps_table_names_no_folder(project, tmp_path):
    files = [str(project / "data" / name) for name in ("sizes.csv", "old/gone.csv")]
    podsim.sweep(project / "run.yaml", {"matrix": files}, out=tmp_path / "out", jobs=1)
    text = everything_in(tmp_path / "out")
    assert "cannot read old/gone.csv" in text and SECRET not in text and tmp_path.name not in text
