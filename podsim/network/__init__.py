"""Networks of chips: their wiring, faults, routes, placement and hop metrics."""

from podsim.network.routing.routes import ROUTERS, Messages, Router, Routes, register_router
from podsim.network.topologies.torus import AXES, Torus
from podsim.network.topology import SLICE, Topology
from podsim.network.wiring import Link, Loads

__all__ = [
    "AXES",
    "ROUTERS",
    "SLICE",
    "Link",
    "Loads",
    "Messages",
    "Router",
    "Routes",
    "Topology",
    "Torus",
    "register_router",
]
