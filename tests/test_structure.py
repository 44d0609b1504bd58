"""The code's own shape: no circles, and an engine that is safe to change."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import grimp
import networkx as nx

ROOT = Path(__file__).parent.parent


def test_no_files_import_each_other_in_a_circle():
    imports = grimp.build_graph("podsim", cache_dir=None)
    graph = nx.DiGraph(
        {module: imports.find_modules_directly_imported_by(module) for module in imports.modules}
    )
    assert graph.number_of_edges() > 500
    assert [files for files in nx.strongly_connected_components(graph) if len(files) > 1] == []


def test_editing_a_helper_compiles_its_kernels_again(tmp_path):
    """The kernel that adds up link loads calls a helper in another file."""
    shutil.copytree(ROOT / "podsim", tmp_path / "podsim", ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "import numpy as np; from podsim.cost.loads import link_loads; from podsim.network import *;"
        "print(link_loads(Torus((2,), (False,)), [Messages(*np.array([[0], [1], [21]]))]).bytes.sum())"
    )

    def total():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment))

    assert total() == 21
    helper = tmp_path / "podsim/network/routing/dimension_order.py"
    helper.write_text(
        helper.read_text().replace("return size if count == 1", "return 2 * size if count == 1")
    )
    assert total() == 42
    # An upgrade may rename a class that the old code's signatures name.
    for file in (tmp_path / "podsim").rglob("*.py"):
        file.write_text(re.sub(r"\bRoutes\b", "Ways", file.read_text(encoding="utf-8")), encoding="utf-8")
    assert total() == 42


def test_a_first_run_files_its_kernels_under_the_names_that_the_next_looks_for(tmp_path):
    script = (
        "from podsim.fabric.recording import Recorder; Recorder(1)._lift_pens();"
        "from podsim.fabric.flow.engine import advance; print(advance.py_func.__qualname__)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in "12")
    assert first == second


def test_each_class_name_has_one_meaning():
    names = Counter(
        name
        for file in (ROOT / "podsim").rglob("*.py")
        for name in re.findall(r"^class (\w+)", file.read_text(encoding="utf-8"), re.MULTILINE)
    )
    assert len(names) > 300
    assert [name for name, count in names.items() if count > 1] == []


def test_the_walk_through_names_code_that_exists():
    text = (ROOT / "docs/background/walk-through.md").read_text(encoding="utf-8")
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", text)) - {"podsim/"}
    assert len(paths) > 20
    assert [path for path in paths if not any((ROOT / "podsim").rglob(path.rstrip("/")))] == []
