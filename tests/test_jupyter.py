"""What a cell shows: figures, errors and progress."""

import pickle
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

import podsim

CELLS = {
    "start": """import time, podsim, podsim.calls, matplotlib.pyplot as plt
scenario = {"topology": "2", "program": [{"all_reduce": {"size": "1 MB", "over": "x"}}]}
result = podsim.run(scenario)""",
    "one": "result.plot_links()",
    "two": "result.plot_links()\nresult.plot_timeline()",
    "axes": "figure, ax = plt.subplots()\nresult.plot_links(ax)",
    "again": "figure",
    "show": "result.plot_links()\nplt.show()\nprint('after')",
    "topology": "result.topology",
    "typo": "podsim.run(scenario, {'program.0.all_reduce.over': 'z'})",
    "slow": """podsim.calls.QUIET_SECONDS = 0.05
def program(chip):
    time.sleep(0.3)
    yield chip.compute(time=1)
slow = podsim.sweep({"topology": "1", "program": program}, {"seed": [1, 2, 3]}, jobs=1)""",
}


@pytest.fixture(scope="module")
def shown():
    """Each cell's outputs, and all that was written over an earlier output."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    updates = []

    class Client(NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"])
            return super().process_message(message, cell, index)

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND")
        Client(notebook, allow_errors=True).execute()
    return dict(zip(CELLS, (cell.outputs for cell in notebook.cells), strict=True)) | {"updates": updates}


@pytest.mark.parametrize(
    ("cell", "count"), {"one": 1, "two": 2, "axes": 1, "again": 1, "topology": 1}.items()
)
def test_every_figure_shows_once(shown, cell, count):
    assert ["image/png" in output.data for output in shown[cell]] == [True] * count


def test_show_shows_at_once(shown):
    assert [output.output_type for output in shown["show"]] == ["display_data", "stream"]


def test_a_typo_shows_the_users_line_and_the_message(shown):
    line, message = shown["typo"][0].traceback
    assert CELLS["typo"] in line and "unknown axis 'z'" in message


def test_a_slow_call_shows_one_bar_and_then_clears_it(shown):
    assert [output.data for output in shown["slow"]] == [{"text/plain": ""}]
    assert any('<progress value="0.333">' in update.get("text/html", "") for update in shown["updates"])


def test_a_script_gets_a_short_traceback():
    with pytest.raises(podsim.InputError) as caught:
        podsim.run({"topology": "8x8", "program": [{"all_reduce": {"size": 1, "over": "z"}}]})
    assert len(caught.traceback) == 2


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda chip: chip.all_reduse(size=1), podsim.InputError, "did you mean 'all_reduce'"),
        (lambda chip: chip.all_reduce(sise=1), podsim.InputError, "did you mean 'size'"),
        (lambda chip: chip.all_reduce("1 MB"), podsim.InputError, "as keywords"),
        (lambda chip: chip.compute(time={}["t"]), KeyError, "'t'"),
    ],
)
def test_a_typo_in_a_generator_shows_only_the_users_lines(step, error, message):
    def program(chip):
        yield step(chip)

    with pytest.raises(error, match=message) as caught:
        podsim.run({"topology": "2", "program": program})
    assert [entry.name for entry in caught.traceback if entry.name != "call"][1:] == ["program", "<lambda>"]
    assert caught.value.__cause__ is None


@pytest.mark.parametrize(
    ("program", "message"),
    [(lambda chip: (yield chip.compute), "no event; call a step"), (lambda: (yield), "given just the chip")],
)
def test_a_generator_of_the_wrong_form_is_refused(program, message):
    with pytest.raises(podsim.InputError, match=message):
        podsim.run({"topology": "2", "program": program})


def test_a_bad_key_in_a_scenario_gets_one_message():
    with pytest.raises(
        podsim.InputError, match=r"^program\[0\].all_reduce.sise: unknown key.*'size'\?[^\n]*$"
    ):
        podsim.Scenario(topology="8x8", program=[{"all_reduce": {"sise": 1}}])


def test_public_functions_can_be_sent_to_workers():
    assert pickle.loads(pickle.dumps(podsim.run)) is podsim.run


INTERRUPTED = """
import signal, sys
import podsim

def interrupt(event, arguments):
    if event == "import" and arguments[0] == sys.argv[1]:
        sys.argv[1] = None
        signal.raise_signal(signal.SIGINT)

sys.addaudithook(interrupt)
scenario = {"topology": "2", "program": [{"send": {"from": 0, "to": 1, "size": "1 MB"}}]}
try:
    exec(sys.argv[2])
except KeyboardInterrupt:
    print(podsim.run(scenario).time, signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


@pytest.mark.parametrize(
    ("module", "first"),
    [
        ("numpy.lib", "podsim.run(scenario)"),
        ("numba.core.registry", "podsim.run(scenario)"),
        ("numba.core.registry", "import podsim.compiled"),
    ],
)
def test_ctrl_c_during_an_import_leaves_podsim_working(module, first):
    printed = subprocess.check_output([sys.executable, "-c", INTERRUPTED, module, first], text=True)
    assert printed == "1.1e-05 True\n"
