"""The packet model, as the seam takes it."""

from collections.abc import Callable, Iterable

from podsim.fabric.packet.settings import Settings
from podsim.fabric.seam import Fabric, LinkModel
from podsim.inputs.errors import InputError
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Traffic

MAX_PACKET_HOPS = 2 * 10**9


class Packet(Settings, LinkModel):
    """Packets cut through from link to link, and wait for credit where the next buffer is full."""

    has_packets = has_priorities = True

    def check_service(self, traffic: Traffic) -> None:
        if traffic.service.weight != 1 and traffic.stream:
            raise InputError("synthetic traffic is sent at its `load`, so it takes no `weight`; remove that")
        if traffic.service.weight != 1 and self.arbitration == "round_robin":
            raise InputError(
                "round robin serves a link's inputs, and not messages, so it has no use for a `weight`; "
                "remove that, or use `arbitration: oldest_first`"
            )

    def check_size(self, link_bytes: Iterable[int]) -> None:
        if (hops := sum(link_bytes) / self.size) > MAX_PACKET_HOPS:
            raise InputError(
                f"this run would take about {hops:,.0f} packet-hops, and the limit is {MAX_PACKET_HOPS:,}; "
                "use a larger packet `size`, fewer bytes or rounds, or the flow model",
                "link_model",
            )

    def start(self, symmetry: Symmetry, hbm_rate: float | None, on_pause: Callable[[int], None]) -> Fabric:
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.fabric.packet.fabric import PacketFabric

        return PacketFabric(symmetry.topology, self, on_pause)
