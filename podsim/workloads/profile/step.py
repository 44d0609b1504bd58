"""The step that replays a profile."""

import re
from typing import Any

from pydantic import StrictBool

from podsim.chip import PRESETS, Chip, preset
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import Model, RelativePath
from podsim.network import Link, Torus
from podsim.network.placement.placing import Placement
from podsim.network.topologies.slices import default_wrap, shapes_of
from podsim.network.topologies.torus import Shape
from podsim.program import Program
from podsim.steps.base import BaseStep, Name
from podsim.steps.context import Context


class MeasuredSlice(Model):
    """The healthy slice that a profile was taken on. A name such as `v5p-4x4x8-twisted` gives all the
    keys."""

    chip: Chip | None = None
    """By default this is the chip that the profile names, or else the scenario's preset. A `.trace.json.gz`
    names no chip, so give one to replay such a file on another."""
    shape: Shape | None = None
    """By default this is the scenario's shape or, if the chip cannot have that, its usual one."""
    twist: StrictBool = False
    """Whether the slice was a twisted torus."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        if not (found := re.fullmatch(r"(v\w+)(?:-(\d+(?:x\d+)+)(-twisted)?)?", data.strip().lower())):
            raise InputError(f"{brief(data)} is not a slice; write it as in v6e-2x4 or v5p-4x4x8-twisted")
        return {"chip": found[1], "twist": bool(found[3])} | ({"shape": found[2]} if found[2] else {})

    def context(self, here: Context, named: str | None) -> Context:
        """`named` is the chip that the profile names, if any. The logical axes are those of `here`."""
        from podsim.workloads.profile.prediction import has_mesh

        known = [preset(name) for name in (named, here.chip.name) if name in PRESETS]
        chip = self.chip or next(iter(known), here.chip)
        if named in PRESETS and chip.name in PRESETS and chip.name != named:
            raise InputError(f"the profile is of {named}, not {chip.name}; name that chip")
        if not (ici := chip.ici):
            raise InputError(f"the {chip.name} chip has no links; name one that has")
        shape = self.shape or _shape_for(chip, here)
        link = Link(ici.bandwidth * ici.efficiency, ici.latency, has_overheads=True)
        topology = Torus(shape, default_wrap(chip, shape), self.twist, link=link, chip=chip)
        placement = here.placement
        if not has_mesh(placement):
            return Context(Placement.physical(topology))
        if getattr(here.topology, "shape", None) == shape and chip.devices == here.chip.devices:
            return Context(Placement(topology, placement.names, placement.grid, placement.factors))
        return Context(Placement.of(topology, placement.sizes))


def _shape_for(chip: Chip, here: Context) -> tuple[int, ...]:
    """The scenario's own if that chip's slices can have it, or else Cloud's usual one for as many devices."""
    topology, devices = here.topology, here.topology.chips * here.chip.devices
    is_alike = (
        chip.ici
        and here.chip.ici
        and (chip.ici.axes, chip.devices) == (here.chip.ici.axes, here.chip.devices)
    )
    if isinstance(topology, Torus) and is_alike:
        return topology.shape
    if not (shapes := shapes_of(chip, devices // chip.devices) if devices % chip.devices == 0 else []):
        raise InputError(
            f"no usual slice of {chip.name} has {devices:,} devices; give the one that was measured"
        )
    return shapes[0]


class Profile(BaseStep):
    """Replays one run of a module in an XProf profile, on a pod with as many devices. The mesh is taken to
    have been placed as the scenario's `axes` say. This step needs the extra `profile`."""

    file: RelativePath
    """A `.xplane.pb`, a `.trace.json.gz`, or the folder that holds them."""
    module: Name | None = None
    """The module's name, such as `jit_train_step`. The default is the one that takes longest in all. Its run
    of median length on the first device is replayed."""
    measured_on: MeasuredSlice = MeasuredSlice()
    """The slice that the profile was taken on."""

    def lower(self, context: Context, name: str) -> Program:
        from podsim.workloads.profile.files import chip_named, read_profile
        from podsim.workloads.profile.replay import replay
        from podsim.workloads.profile.timeline import Timelines

        if not context.has_all_chips:
            raise InputError(
                "a profile is replayed on a whole pod or job; remove `chips`, here or further out"
            )
        if context.placement.own_topology.slices > 1:
            raise InputError("a profile is replayed on one slice; remove the topology's `slices`")
        with at("file"):
            devices = read_profile(self.file)
        with at("measured_on"):
            there = self.measured_on.context(context.alone(), chip_named(devices))
        return (replay(Timelines(devices, there), self.module, context, name),)
