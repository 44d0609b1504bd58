"""What a chip is made of, and the presets that describe real ones."""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, model_validator

from podsim.chip.formats import Dtype, number_format
from podsim.inputs.document import Document
from podsim.inputs.errors import InputError
from podsim.inputs.extensible import Extensible, key_of, merged
from podsim.inputs.schema import (
    Bytes,
    Count,
    Fraction,
    Frequency,
    Model,
    Number,
    Rate,
    Seconds,
    Throughput,
    Word,
    choose,
)

_FOLDER = Path(__file__).with_name("presets")
PRESETS = tuple(sorted(path.stem for path in _FOLDER.glob("*.yaml")))

Capacity = Annotated[Bytes, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]


class Mxu(Model):
    """The systolic arrays of a whole chip. Their rate is given as `clock` or as `peak`."""

    count: Annotated[Count, Field(le=2**20)] = 1
    """How many arrays the chip has."""
    side: Count = 128
    """The rows, and the columns, of each array."""
    clock: Frequency | None = None
    """As in 940 MHz. Over a `base`, the clock stays unless you give a rate, so more arrays raise the peak."""
    peak: Throughput | None = None
    """The rate of all the arrays together, as in 275 TFLOP/s."""
    formats: dict[Dtype, Annotated[Number, Field(gt=0)]] = Field(default={"bf16": 1.0}, min_length=1)
    """The formats that the arrays multiply, each with its rate as a multiple of the peak."""
    efficiency: Fraction = 1.0
    """The share of the peak that a long multiply reaches."""

    @model_validator(mode="after")
    def _one_rate(self) -> Self:
        if (self.clock is None) == (self.peak is None):
            raise InputError("give one of `clock` (as in 940 MHz) and `peak` (as in 275 TFLOP/s)")
        return self

    @property
    def frequency(self) -> float:
        """Cycles a second: the clock, or the one at which these arrays would reach the peak."""
        return self.clock or (self.peak or 0) / (2 * self.count * self.side**2)

    def speed(self, dtype: str) -> float:
        """The rate of `dtype` as a multiple of the peak, or 0 if the arrays lack it."""
        speeds: Mapping[Any, float] = self.formats
        return speeds.get(number_format(dtype).name, 0.0)

    def __hash__(self) -> int:
        return hash((self.count, self.side, self.clock, self.peak, self.efficiency))


class Hbm(Model):
    """Off-chip memory."""

    size: Capacity
    """Its capacity."""
    bandwidth: Rate
    """Its peak rate, for reads and writes together."""
    efficiency: Fraction = 1.0
    """The share of `bandwidth` that a long transfer reaches."""
    usable: Fraction = 1.0
    """The share of `size` that programs get. The runtime keeps the rest."""

    @property
    def capacity(self) -> int:
        """The bytes that programs can fill."""
        return round(self.size * self.usable)

    @property
    def rate(self) -> float:
        """Bytes a second that a long transfer achieves."""
        return self.bandwidth * self.efficiency


class Ici(Model):
    """The links between chips, and the shapes that they are wired in."""

    bandwidth: Rate
    """Raw bytes a second on one link, each way."""
    efficiency: Fraction = 1.0
    """The share of `bandwidth` that is payload."""
    latency: Seconds = 1e-6
    """The time of one hop."""
    launch: Seconds = 0.0
    """The fixed cost of each transfer inside a running program, as a scenario's are."""
    barrier: Seconds = 0.0
    """What a collective or an all-to-all costs on top of that, as its chips first meet."""
    lone_call: Seconds = 0.0
    """What a transfer adds if it is a program of its own. Only measurements are timed so."""
    in_order: StrictBool = False
    """Whether sends and permutes that leave a chip by the same link go in the order of their issue."""
    step: Seconds = 0.0
    """What each step of a collective costs in software, on top of the links' latency."""
    small_slice_efficiency: Fraction = 1.0
    """The share of the payload rate that a collective gets on a slice of up to 64 chips whose shape has no
    wrap links in Cloud TPU."""
    adding_passes: NotNegative = 0.0
    """How many passes through HBM a reduction's links wait for, over the part of its buffer that exceeds half
    of VMEM."""
    wrap: Annotated[Literal["cubes", "full_axis", "full_pod", "always"], Word] = "always"
    """Which axes wrap by default. `cubes`: all, if each is a multiple of 4. `full_axis`: each that reaches
    `pod_side`. `full_pod`: all, if each reaches it. Or `always`."""
    axes: Literal[2, 3] = 3
    """How many physical axes its slices have."""
    family: str | None = None
    """The family of networks in which its slices are wired, if they are not grids."""
    pod_chips: Count | None = None
    """The most chips in a slice, for Cloud names and plans."""
    pod_side: Count | None = None
    """The length of each axis of a whole two-dimensional pod."""
    twist: StrictBool = False
    """Whether its slices can be twisted, so that a plan should try that."""


class Dcn(Model):
    """What transfers between slices lose. The data-centre network's raw rate is `Host.network`."""

    efficiency: Fraction = 1.0
    """The share of `host.network` that is payload."""
    two_way_efficiency: Fraction = 1.0
    """The share of that payload rate which a host keeps up while it both sends and receives."""
    ramp: Seconds = 0.0
    """The fixed cost of a large message in an exchange. A small one takes twice its time instead."""
    reduction: Rate | None = None
    """Bytes a second that a host adds for each of its chips. If absent, adding takes no time."""
    congestion: NotNegative = 0.0
    """An exchange among n slices takes 1 + `congestion` x log2(n / 2) times as long as among two."""


class Host(Model):
    """The machine that a few chips share. Both rates are per chip, and hold in each direction at once."""

    chips: Count = 4
    """How many chips share a host. They have consecutive ranks."""
    pcie: Rate | None = None
    """The bandwidth between one chip and its host."""
    network: Rate | None = None
    """One chip's share of the host's raw bandwidth to the data-centre network."""
    dram: Hbm = Field(default_factory=lambda: Hbm(size=512 * 2**30, bandwidth=400e9, efficiency=0.5))
    """Of the whole host. The size is v5e's (Cloud TPU page). The rate is an estimate: 16 channels of
    DDR4-3200, which give half their peak on scattered rows."""


class SparseCore(Model):
    """A chip's embedding cores. `tiles` and `spmem` are per core, and `lanes` per tile."""

    count: Count
    """How many the chip has."""
    tiles: Count | None = None
    """The compute tiles of each core."""
    lanes: Count | None = None
    """The SIMD lanes of each tile."""
    spmem: Capacity | None = None
    """The scratchpad memory of each core."""
    clock: Frequency | None = None
    """If absent, that of the arrays."""
    access: Seconds = 15e-9
    """How long a tile takes over one scattered row. From v7x, where each tile gathered 2**18 rows in 4.05 ms
    (jax-ml/jax, docs/pallas/tpu/sparsecore)."""
    launch: Seconds = 10e-6
    """The fixed cost of each phase of a step. An estimate: there, a small kernel took 7 us longer than on
    the TensorCore."""


class TrainingLosses(Model):
    """What whole training steps lose that single operations do not."""

    efficiency: Fraction = 1.0
    """The share of a lone multiply's rate that the arrays keep up through a step."""
    attention: Fraction = 1.0
    """The share of a lone attention kernel's rate that a step's attention keeps up."""
    experts: Fraction = 1.0
    """The share of a step's rate which grouped multiplies reach."""
    low_precision: Fraction = 1.0
    """The share which multiplies reach in formats of under 16 bits."""
    sorting: Fraction = 1.0
    """The share of HBM's rate at which tokens are brought into the order of their experts, and back."""
    copies: NotNegative = 0.0
    """How many passes through HBM the TensorCore makes over gathered weights and scattered gradients."""


class ServingLosses(Model):
    """What prefill and decode lose that training steps do not."""

    cache: Fraction = 1.0
    """The share of HBM's rate at which the KV cache is read."""
    experts: Fraction = 1.0
    """The share at which the weights of routed experts are read."""
    routing: Seconds = 0.0
    """The fixed cost of each pick that a layer's router makes for a token."""
    server: Seconds = 0.0
    """The time that a server adds to each step, as it schedules requests and samples tokens."""


class Chip(Extensible):
    """An accelerator: a preset's name, a file, changes to a `base`, or a whole description.

    >>> Chip.parse({"base": "v4", "hbm": {"size": "64 GiB"}}).hbm.bandwidth
    1200000000000.0
    """

    name: str = "custom"
    """What reports call it. JAX's fixed device orders go by this name, which a `base` passes on."""
    cores: Count = 1
    """How many TensorCores it has."""
    cores_in_name: StrictBool = False
    """Whether Cloud names, such as v5p-128, count cores and not chips."""
    devices: Annotated[Count, Field(le=2)] = 1
    """How many devices JAX sees. Each has its own share of the cores, arrays and HBM."""
    device_link: Rate | None = None
    """Bytes a second from one of its devices to the other. If absent, as fast as a device's HBM."""
    device_step: Seconds = 0.0
    """The fixed cost of each phase in which its devices work on what the other has sent."""
    mxu: Mxu
    """Its systolic arrays."""
    vector: Throughput | None = None
    """Operations a second on the vector units. If absent, they keep up with HBM."""
    vmem: Capacity = 16 * 2**20
    """On-chip memory of one core."""
    tile: tuple[Count, Count] = (8, 128)
    """The rows and columns that the last two dimensions of an array are padded to."""
    launch: Seconds = 0.0
    """The fixed cost of each kernel."""
    ramp: Seconds = 0.0
    """How long a kernel moves its first and last blocks with nothing to compute."""
    grid_step: Seconds = 0.0
    """The fixed cost to a core of each block of scores in an attention kernel."""
    hbm: Hbm
    """Its off-chip memory."""
    ici: Ici | None = None
    """Its links. If absent, a topology of several chips must give `link.bandwidth`."""
    dcn: Dcn = Field(default_factory=Dcn)
    """Its losses between slices."""
    host: Host = Field(default_factory=Host)
    """Its host."""
    sparsecore: SparseCore | None = None
    """Its embedding cores, if it has any."""
    training: TrainingLosses = Field(default_factory=TrainingLosses)
    """Its losses in training steps."""
    serving: ServingLosses = Field(default_factory=ServingLosses)
    """Its losses in prefill and decode."""

    @model_validator(mode="after")
    def _devices_are_equal(self) -> Self:
        for key, count in (("cores", self.cores), ("mxu.count", self.mxu.count)):
            if count % self.devices:
                raise InputError(
                    f"{self.devices} devices cannot share a `{key}` of {count}; change one of them", "devices"
                )
        return self

    @property
    def device(self) -> "Chip":
        """One of its devices, as a chip of its own."""
        return _one_device(self) if self.devices > 1 else self

    @property
    def resident_bytes(self) -> int:
        """How much can stay on the chip. The other half of its memory buffers what streams past."""
        return (self.cores * self.vmem + 1) // 2

    @property
    def without_step_losses(self) -> "Chip":
        """The chip as it runs single kernels, for a program that lists all its copies and waits itself."""
        return self.model_copy(update={"training": TrainingLosses()})

    @classmethod
    def named(cls, name: Any) -> Any:
        return preset(name)

    def changed(self, changes: Mapping[Any, Any]) -> Any:
        fields = self.model_dump()  # With the defaults, so that a part of `host.dram` can be changed.
        if arrays := changes.get(key_of(changes, "mxu")):
            # The clock stays, so that more or larger arrays raise the peak, unless a new peak is given.
            fields["mxu"] |= {"peak": None, "clock": None if key_of(arrays, "peak") else self.mxu.frequency}
        return merged(fields, changes)

    def peak(self, dtype: str = "bf16") -> float:
        """Operations a second with every cell of every array busy. A multiply-add is two."""
        mxu = self.mxu
        if not (speed := mxu.speed(dtype)):
            raise InputError(
                f"the {self.name} chip cannot multiply {dtype}; use one of {', '.join(mxu.formats)}, "
                "or add it to the chip's `mxu.formats`"
            )
        return speed * (mxu.peak or 2 * mxu.count * mxu.side**2 * mxu.frequency)


@lru_cache(maxsize=256)
def _one_device(chip: Chip) -> Chip:
    def share(part: Model, *keys: str) -> dict[str, Any]:
        given = {key: value for key in keys if (value := getattr(part, key)) is not None}
        return {key: type(value)(value / chip.devices) for key, value in given.items()}

    parts = {
        "mxu": chip.mxu.model_copy(update=share(chip.mxu, "count", "peak")),
        "hbm": chip.hbm.model_copy(update=share(chip.hbm, "size", "bandwidth")),
    }
    return chip.model_copy(update=parts | share(chip, "devices", "cores", "vector"))


def preset(name: str) -> Chip:
    """The chip of that name, in any letter case."""
    return _load(choose(name, PRESETS, "chip"))


@cache
def _load(name: str) -> Chip:
    chip = Document.read(_FOLDER / f"{name}.yaml").parse(Chip)
    return Chip.parse(chip.model_dump())  # The defaults count as given, so that a saved scenario keeps them.
