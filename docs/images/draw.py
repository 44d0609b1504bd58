"""Draw the pictures of the README and the tutorial: `make images`."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import podsim
from podsim.plots import style

HERE = Path(__file__).resolve().parent

lookups = {
    "name": "lookup",
    "batch": 65536,
    "tables": {"rows": 1_000_000, "dim": 128, "ids_per_sample": 8, "sharding": "row"},
    "ids": {"zipf": 1.05},
    "dedup": False,
    "backward": False,
}
layer = {"matmul": {"name": "layer", "m": 1024, "k": 4096, "n": 4096}}
weights = {"all_gather": {"name": "weights", "size": "8 MiB", "over": "x"}}
result = podsim.run(
    {
        "topology": {"chip": "v6e", "shape": "8x8", "wrap": True, "faults": [{"link": [45, 53]}]},
        "program": [
            {"embedding": lookups},
            {"parallel": [layer, weights]},
            {"all_reduce": {"name": "gradients", "size": "4 MiB"}},
        ],
    }
)

figure = style.new_figure((13.8, 6.6))
left, right = figure.subfigures(1, 2, width_ratios=(1.08, 1))
result.plot_links(left.add_subplot())
upper, lower = right.subfigures(2, 1, height_ratios=(2.3, 1))
when, chips = upper.subplots(2, 1)
whose = lower.add_subplot()
result.plot_utilisation(when)
result.plot_timeline(chips, chips=result.sample_chips(3))
result.plot_link_traffic(whose)
for ax in (when, chips, whose):
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(HERE / "link-map.png", dpi=140, bbox_inches="tight")

# The tutorial's own examples save its pictures.
tutorial, names = (HERE.parent / "tutorial.md").read_text(encoding="utf-8"), {}
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", tutorial, re.M | re.S):
        if language == "yaml":
            Path(block.split()[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, names)
    for picture in Path().glob("*.png"):
        shutil.copy(picture, HERE)
