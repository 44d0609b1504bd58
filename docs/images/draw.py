"""Draw the pictures of the README, the tutorial and the gallery: `make images`."""

import base64
import contextlib
import io
import json
import re
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

import podsim
from podsim.plots import rendering

HERE = Path(__file__).resolve().parent
THUMBNAIL = (480, 360)


def draw_readme():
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

    figure = rendering.new_figure((13.8, 6.6))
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


def draw_tutorial():
    """Its own examples save its pictures."""
    tutorial, names = (HERE.parent / "tutorial.md").read_text(encoding="utf-8"), {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", tutorial, re.M | re.S):
            if language == "yaml":
                Path(block.split()[1]).write_text(block, encoding="utf-8")
            elif language == "python":
                exec(block, names)
        for picture in Path().glob("*.png"):
            shutil.copy(picture, HERE)


def draw_gallery():
    """Each notebook's thumbnail is its first stored figure."""
    for notebook in (HERE.parents[1] / "notebooks").glob("*.ipynb"):
        cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
        outputs = (output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
        first = next("".join(output["image/png"]) for output in outputs if "image/png" in output)
        picture = Image.open(io.BytesIO(base64.b64decode(first))).convert("RGB")
        padded = ImageOps.pad(picture, THUMBNAIL, Image.Resampling.LANCZOS, color="white")
        padded.quantize().save(HERE / "gallery" / f"{notebook.stem}.png")


if __name__ == "__main__":
    draw_readme()
    draw_tutorial()
    draw_gallery()
