"""A run collects garbage rarely, so an engine's tables must not wait for a collection."""

import gc
import weakref

import podsim
from podsim.fabric.flow.model import Flow
from podsim.network.symmetry import Symmetry


def test_a_fabric_is_freed_as_soon_as_it_is_dropped():
    fabric = Flow().start(Symmetry.none(podsim.make_topology("4x4")), None, print)
    fabric.task_runner()
    alive = weakref.ref(fabric)
    gc.disable()
    try:
        del fabric
        assert alive() is None
    finally:
        gc.enable()
