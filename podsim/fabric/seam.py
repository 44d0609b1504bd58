"""The seam through which link models come in."""

from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple, Protocol, TypeVar, runtime_checkable

from podsim.arrays import Bools, Floats, Ints
from podsim.fabric.usage import Usage
from podsim.inputs.errors import InputError
from podsim.inputs.registry import Registry, subclass_of
from podsim.inputs.schema import Model
from podsim.network import Loads
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Hubs, Traffic


class Fabric(Protocol):
    """The links of one run. Times are in ticks."""

    def open(self, traffic: Traffic, least_time: int) -> int:
        """Make ready one run of `traffic`, which cannot take under `least_time`, and return its number."""

    def join(self, run: int, members: list[int], time: int) -> None:
        """Have `members` start their part of a run at `time`."""

    def advance(self, until: int) -> tuple[int, list[tuple[int, int]]]:
        """Run until some members finish, but not as far as `until`.

        Returns the time and the (run, member) pairs that finish then. If there are none, it returns a time
        before which nothing happens, which is `clock.NEVER` if the links are idle.
        """

    def close(self, run: int) -> None:
        """Note that all the members of a run have finished. Its number may be used again."""

    def usage(self) -> Usage:
        """What each class of links has sent."""


class Findings(NamedTuple):
    """What only running some traffic can tell."""

    loads: Loads
    """The bytes on each link, in a mean run."""
    latencies: Floats
    """The ticks of each message of its stream."""


@runtime_checkable
class Measuring(Protocol):
    """The links of a model that `has_packets`."""

    def findings(self, traffic: Traffic) -> Findings | None:
        """After the run. None if the traffic's routes already said it all."""


@runtime_checkable
class Scaling(Protocol):
    """Links that can change the size of a run's pieces. Work that shares HBM needs that for its jitter."""

    def scale(self, run: int, factors: Floats) -> None:
        """Before any member joins: make each piece so many times its size in the traffic."""


class TaskRunner(Protocol):
    """Tasks that start each other. Each is a delay, after which it may have a member join a run."""

    def add(self, count: int, earlier: Ints, later: Ints) -> int:
        """Add tasks, and return the first's number. Counted from that, `later[i]` follows `earlier[i]`."""

    def reset(self, first: int, delays: Ints) -> None:
        """Make the tasks from `first` on ready to run, or to run again."""

    def attach(self, tasks: Ints, run: int) -> None:
        """Give each member of an open run a task, which ends when that finishes. `advance` omits them."""

    def begin(self, tasks: list[int], time: int) -> None:
        """End tasks that follow none."""

    def take_exits(self) -> list[tuple[int, int]]:
        """The tasks with no followers whose ends have become known, with those. `advance` stops for them."""

    def times(self, first: int, count: int) -> tuple[Ints, Ints]:
        """When some tasks started and ended."""


class RunningTasks(Protocol):
    """The links of a model that `runs_tasks`."""

    def task_runner(self) -> TaskRunner: ...


class Holds(NamedTuple):
    """What held some members' parts in a transfer. Each has an entry for every member, and times are ticks.

    A member ends with a chain of pieces, each of which waited for the one before. Its time from the chain's
    start is spent on links, on HBM, on the chips' own overheads, and for the rest on latency.
    """

    leader: Ints
    """The member whose start began the chain."""
    link: Ints
    """The one that held it for the longest stretch, or NONE."""
    on_links: Floats
    on_hbm: Floats
    on_chips: Floats
    full_since: Ints
    """The earliest time from which a link that held it had been full without a break."""


@runtime_checkable
class Explaining(Protocol):
    """Links that record what held each transfer. Without that, results infer it."""

    def holds(self) -> Holds:
        """After the run: those of the members of every run, in the order in which the runs were closed."""


@runtime_checkable
class Changing(Protocol):
    """Links that take timed faults. Such a run is never folded."""

    def change(self, time: int, speeds: Floats, avoided: Bools) -> None:
        """From `time` on, each link has a share `speeds` of its bandwidth, and routes shun `avoided`."""

    def reroute(self, run: int, traffic: Traffic) -> None:
        """Send the rest of a run over these connections or, if it is dense, send just these hubs."""

    def unsent(self, run: int) -> Hubs | None:
        """What a dense exchange has yet to send, right after `open` or `change`."""

    def moved(self, run: int) -> Floats | None:
        """Before `close`: the bytes that each link has gained or lost by new routes, if there were any."""


class LinkModel(Model):
    """A link model's settings, as a scenario gives them."""

    allows_shortcuts: ClassVar[bool] = False
    """Whether it treats chips that are alike, and rounds of a loop, exactly alike. It is then given the
    links and chips of a folded run by their class, and a route may cross one class several times."""

    has_packets: ClassVar[bool] = False
    """Whether it can carry a `Stream`, and route adaptively."""

    runs_tasks: ClassVar[bool] = False
    """Whether its links offer a `TaskRunner`. That makes a run of many chips quicker, to the same result."""

    has_priorities: ClassVar[bool] = False
    """Whether it honours `Traffic.service`."""

    def check_service(self, traffic: Traffic) -> None:
        """Refuse a priority or a weight that it would not honour."""
        if not self.has_priorities:
            raise InputError("this link model has no priorities or weights; remove them, or use `flow`")

    def check_size(self, link_bytes: Iterable[int]) -> None:
        """Refuse a run that is too large. For each transfer, this yields its bytes summed over the links."""

    @property
    def dense_tolerance(self) -> float:
        """How far out it may be on a dense exchange. Above 0, it is given the messages as `Traffic.hubs`."""
        return 0.0

    def start(self, symmetry: Symmetry, hbm_rate: float | None, on_pause: Callable[[int], None]) -> Fabric:
        """The links of a run. With an `hbm_rate`, traffic also shares each chip's HBM.

        `on_pause` is to be called with the time, now and then, during a long stretch.
        """
        raise NotImplementedError


M = TypeVar("M", bound=type[LinkModel])

LINK_MODELS = Registry[type[LinkModel]](
    "link model",
    lazy={"flow": "podsim.fabric.flow.model:Flow", "packet": "podsim.fabric.packet.model:Packet"},
)


def register_link_model(name: str) -> Callable[[M], M]:
    """Decorate a `LinkModel`, so that `link_model: name` runs it."""
    return LINK_MODELS.decorator(name, subclass_of(LinkModel))
