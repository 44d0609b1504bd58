"""Runs every example in the README and the docs, in order on each page, in an empty folder.

A `python` block is executed. In a `sh` block, each `podsim` command must succeed. A block with a file name
(`# name.yaml` on its first line, or `title="name.csv"`) is saved under it, and run if it is a scenario.
An `output` block must match what the block before it printed, with `...` for lines that are left out.
"""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from podsim.inputs.descriptions import field_descriptions
from podsim.inputs.document import parse_yaml

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)
DECIMAL = re.compile(r"\d+\.\d+")


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["podsim"]]


def run_command(cli, words):
    words, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    outcome = cli(*words)
    assert outcome.code == 0, (words, outcome.err)
    if target:
        Path(target).write_text(outcome.out)
    return outcome.out


def assert_shows(shown, printed):
    """Spaces, line breaks and the lengths of rules do not count, so that a page can wrap a long sentence.

    Decimals may be 1% out. Dense all-to-alls add 32-bit floats, in an order that depends on the processor.
    """
    shown, squeezed = (re.sub("─+", "─", text) for text in (shown, " ".join(printed.split())))
    parts = (" ".join(part.split()) for part in re.split(r"^\.\.\.$", shown, flags=re.M))
    pattern = ".*".join(r"(\d+\.?\d*)".join(map(re.escape, DECIMAL.split(part))) for part in parts)
    found = re.fullmatch(pattern, squeezed)
    assert found, f"it now prints:\n{printed}"
    expected = list(map(float, DECIMAL.findall(shown)))
    assert list(map(float, found.groups())) == pytest.approx(expected, rel=0.01), f"it now prints:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_examples_run(page, cli, capsys, tmp_path, monkeypatch, algorithms):
    monkeypatch.chdir(tmp_path)
    names, printed = {"__name__": "example"}, ""
    for language, title, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        named = re.match(r"# (\S+\.yaml)\n", block) if language == "yaml" else None
        if name := title or (named and named[1]):
            Path(name).write_text(block, encoding="utf-8")
        if language == "yaml":
            data = parse_yaml(block)
            if named and "topology" in data and {"program", "programs"} & set(data):
                run_command(cli, ["run", name])
        elif language == "python":
            if "jax" in block:
                pytest.importorskip("jax")
            exec(block, names)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = "".join(run_command(cli, words) for words in commands(block))
        elif language == "output":
            assert_shows(block, printed)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs" / "generate.py"))


def test_every_field_has_a_description(generator):
    bare = [
        f"{model.__name__}.{name}"
        for model in generator["documented_models"]()
        for name in model.model_fields
        if name not in field_descriptions(model)
    ]
    assert not bare, "add a docstring under each of these fields"


def test_the_generated_reference_is_up_to_date(generator):
    for path, text in generator["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make reference`"


def test_a_script_writes_its_tables_between_their_markers():
    filled = runpy.run_path(str(ROOT / "benchmarks" / "tables.py"))["filled"]
    page = "<!-- table: a 2 -->\n{}<!-- end -->\nText.\n<!-- table: b -->\nkept\n<!-- end -->\n"
    assert filled(page.format("old\n"), "a", ["| 1 |", "| 2 |\n"]) == page.format("\n| 2 |\n\n")
