"""Every notebook runs, and is committed with its figures."""

import re
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "notebooks"
MACHINE_PATH = re.compile(r"site-packages|(?<![\w.])/(home|Users|root|tmp|work|opt|usr|var)/|\b[A-Z]:\\")

each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def without_other_extras():
    """Code after which nothing can be imported that only another extra than `notebooks` installs."""
    extras = tomllib.loads((FOLDER.parent / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    names = {extra: {re.match(r"[\w-]+", each)[0] for each in listed} for extra, listed in extras.items()}
    # JupyterLab itself needs the last three.
    others = set().union(*names.values()) - names["notebooks"] - {"ipykernel", "nbclient", "jsonschema"}
    return f"import sys; sys.modules.update(dict.fromkeys({sorted(others)}))"


@each_notebook
def test_its_links_lead_to_the_manual(path):
    for cell in nbformat.read(path, 4).cells:
        for target in re.findall(
            r"\]\((?!http)([^)#]+)", cell.source if cell.cell_type == "markdown" else ""
        ):
            assert (FOLDER / target).exists(), target


@each_notebook
def test_it_is_committed_with_its_figures_and_no_paths(path):
    notebook = nbformat.read(path, 4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert figures(notebook)
    texts = [cell.source for cell in notebook.cells]
    for output in outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        texts.append(output.get("text", ""))
        texts += [value for kind, value in output.get("data", {}).items() if kind.startswith("text/")]
    assert not MACHINE_PATH.search("\n".join(texts))


@each_notebook
@pytest.mark.thorough(every=5)  # The first, and the one on JAX.
def test_it_runs_and_draws_those_figures(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # The kernel picks its own, as it does for a user.
    notebook = nbformat.read(path, 4)
    committed = figures(notebook)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(without_other_extras()))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    assert figures(notebook) == committed
