"""What a topology's name stands for, such as v4-4x4x8-twisted, v5p-128, v6e:2x4 or fat-tree-128."""

import re
from pathlib import Path
from typing import Any

from podsim.chip import PRESETS, Chip, preset
from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.files import bundled
from podsim.inputs.schema import plain_word
from podsim.network.families import FAMILIES
from podsim.network.topologies.slices import cloud_shape
from podsim.network.topologies.torus import SHAPE_PATTERN

_NAME = re.compile(
    rf"(?:(?P<prefix>[a-z][\w -]*?)[-_ :]+)?(?P<size>{SHAPE_PATTERN})(?:[-_ ]+(?P<kind>twisted|mesh|torus))?"
)
_KINDS: dict[str | None, dict[str, bool]] = {
    None: {},
    "twisted": {"twist": True},
    "mesh": {"wrap": False},
    "torus": {"wrap": True},
}
# Cloud's machine types end in the chips of one host, as in ct5lp-hightpu-4t.
_MACHINE = re.compile(r"(?P<series>\w+)-(?:hightpu|standard)-(?P<chips>\d)t(?::(?P<shape>.+))?")
_CLOUD_NAMES = {
    "v3": ["ct3", "ct3p", "tpu_v3_slice"],
    "v4": ["ct4p", "tpu_v4_podslice"],
    "v5e": ["ct5l", "ct5lp", "v5litepod", "tpu_v5_lite_podslice", "tpu_v5_lite_device"],
    "v5p": ["ct5p", "tpu_v5p_slice"],
    "v6e": ["ct6e", "tpu_v6e_slice"],
    "v7x": ["tpu7x"],
    "v8t": ["tpu8t"],
    "v8i": ["tpu8i"],
}
_CHIP_OF = {name: name for name in PRESETS} | {
    name: chip for chip, own in _CLOUD_NAMES.items() for name in own
}


def topology_named(name: Any) -> Path | dict[str, Any]:
    """A bundled file, or the fields of a topology."""
    word, known = str(name).strip().lower(), bundled("topologies")
    if path := known.get(word.removeprefix("topologies/").removesuffix(".yaml")):
        return path
    if machine := _MACHINE.fullmatch(word):
        chip = _chip(machine["series"])
        cores = int(machine["chips"]) * (chip.cores if chip.cores_in_name else 1)
        return {"chip": chip, "shape": machine["shape"] or cloud_shape(chip, cores)}
    if not (match := _NAME.fullmatch(word)):
        raise InputError(
            f"{brief(name)} is not a file, nor a name such as v5e-16x16, v5p-128, 4x4x8-twisted or "
            f"fat-tree-128; for bundled ones, {suggest(word, known)}"
        )
    return (
        _sized(plain_word(match["prefix"] or ""), match["size"], bool(match["kind"])) | _KINDS[match["kind"]]
    )


def _sized(prefix: str, size: str, is_grid: bool) -> dict[str, Any]:
    """`prefix` names a chip, a family of networks, both or neither."""
    if not prefix:
        return {"shape": size}
    if prefix not in _CHIP_OF:
        for family in FAMILIES:
            if prefix == family:
                return {"graph": {family: size}}
            if prefix.endswith(f"_{family}"):
                return {"chip": _chip(prefix.removesuffix(f"_{family}")), "graph": {family: size}}
    chip = _chip(prefix)
    if not size.isdigit():
        return {"chip": chip, "shape": size}
    if chip.ici and chip.ici.family and not is_grid and size != "1":
        return {"chip": chip, "graph": {chip.ici.family: size}}
    return {"chip": chip, "shape": cloud_shape(chip, int(size))}


def _chip(name: str) -> Chip:
    if name not in _CHIP_OF:
        raise InputError(f"unknown chip or network {brief(name)}; {suggest(name, [*PRESETS, *FAMILIES])}")
    return preset(_CHIP_OF[name])
