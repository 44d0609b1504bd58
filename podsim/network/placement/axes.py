"""What logical axes ask for by their names and sizes: slices, devices, or whatever is left."""

import math
import re
from collections.abc import Mapping

from podsim.inputs.errors import InputError
from podsim.inputs.schema import plain_word
from podsim.network.topology import Topology

Factors = dict[str, int]
"""How many places a logical axis takes along each physical axis."""

CORE = "core"  # The physical axis across a chip's devices.
REST = -1  # As in MaxText, the size of the axis that takes the devices that the others leave.
# The usual names of axes that send too much for the network between slices, from the least to the most.
_TRAFFIC_HEAVY = ("fsdp", "fsdp_transpose", "context", "expert", "model", "tensor")
# `mesh_axes` in MaxText's configs/base.yml. "pipeline" is the name of the flags for its axis "stage".
_MAXTEXT_ORDER = (
    *("diloco", "data", "stage", "pipeline", "fsdp", "fsdp_transpose", "sequence", "context"),
    *("context_usp_ulysses", "context_autoregressive", "tensor", "tensor_transpose", "tensor_sequence"),
    *("expert", "autoregressive"),
)


def device_axes(topology: Topology) -> dict[str, int]:
    """The physical axes, and the one across a chip's devices if it has several."""
    devices = topology.chip.devices if topology.chip else 1
    return topology.physical_axes | ({CORE: devices} if devices > 1 else {})


def role_of(name: str) -> tuple[str, str]:
    """The network that an axis's name asks for, if any, and the rest of the name.

    >>> role_of("dcn_data_parallelism"), role_of("Tensor")
    (('dcn', 'data'), ('', 'tensor'))
    """
    parts = re.fullmatch(r"(?:(ici|dcn)_)?(.*?)(?:_parallelism)?", plain_word(name), re.S)
    assert parts
    return parts[1] or "", parts[2]


def size_of(axis: int | Factors) -> int:
    return axis if isinstance(axis, int) else math.prod(axis.values())


def in_maxtext_order(axes: Mapping[str, int | Factors]) -> dict[str, int | Factors]:
    """MaxText's flags give only sizes, and its mesh has a fixed order. Other axes keep their places.

    >>> list(in_maxtext_order({"ici_tensor": 2, "mine": 2, "ici_data": 2, "dcn_data": 2}))
    ['dcn_data', 'mine', 'ici_data', 'ici_tensor']
    """
    turns = {}
    for name, axis in axes.items():
        network, role = role_of(name)
        if network and role in _MAXTEXT_ORDER and isinstance(axis, int):
            turns[name] = _MAXTEXT_ORDER.index(role), network == "ici"
    flags = iter(sorted(turns, key=turns.__getitem__))
    return {name: axes[name] for name in (next(flags) if each in turns else each for each in axes)}


def with_rest(topology: Topology, axes: Mapping[str, int | Factors]) -> dict[str, int | Factors]:
    """`axes` with a size for each `REST`. One called dcn_ takes slices, and any other takes devices."""
    sized = dict(axes)
    across = [name for name in axes if role_of(name)[0] == "dcn"]
    for names, total in ((across, topology.slices), (list(axes), math.prod(device_axes(topology).values()))):
        unsized = [name for name in names if sized[name] == REST]
        if len(unsized) > 1:
            raise InputError(f"{' and '.join(unsized)} are each {REST}; give all but one a size")
        for name in unsized:
            sized[name] = max(
                1, total // math.prod(size_of(sized[other]) for other in names if other != name)
            )
    return sized


def devices_counted(topology: Topology, axes: Mapping[str, int | Factors]) -> int:
    """How many places the axes have for each chip."""
    sizes = list(map(size_of, axes.values()))
    places, devices = math.prod(sizes), math.prod(device_axes(topology).values())
    splits_chips = any(not isinstance(axis, int) and axis.get(CORE, 1) > 1 for axis in axes.values())
    if places == devices or (places == topology.chips and not splits_chips):
        return places // topology.chips
    has = f"{topology.chips:,}" + (f" chips and {devices:,} devices" if devices > topology.chips else "")
    wanted = "the devices" if splits_chips else "either" if devices > topology.chips else "that"
    raise InputError(
        f"the axes hold {' x '.join(map(str, sizes))} = {places:,} chips, but {topology} has {has}; "
        f"make their product equal to {wanted}"
    )


def share_slices(sizes: Mapping[str, int], slices: int) -> dict[str, int]:
    """Axes called dcn_ take theirs, and those called ici_ none. The rest go first to what sends least."""

    def turn(name: str) -> int:
        network, role = role_of(name)
        return -1 if network == "dcn" else _TRAFFIC_HEAVY.index(role) + 1 if role in _TRAFFIC_HEAVY else 0

    shares = {}
    for name in sorted(sizes, key=turn):
        network = role_of(name)[0]
        shares[name] = 1 if network == "ici" else math.gcd(sizes[name], slices)
        if network == "dcn" and shares[name] != sizes[name]:
            raise InputError(
                f"{sizes[name]} does not divide the slices that are left, {slices}; change it, or the "
                "topology's `slices`",
                name,
            )
        slices //= shares[name]
    if slices > 1:
        raise InputError(f"no axis can span the last {slices} slices; add one, as in `dcn_data: {slices}`")
    return shares
