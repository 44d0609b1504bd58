"""The flow engine's loop, with tasks that start each other."""

from podsim.compiled import kernel
from podsim.fabric.flow import engine
from podsim.fabric.flow.tables import FlowTables
from podsim.fabric.stages.tables import PAUSED
from podsim.fabric.tasks import TaskTables, end_finished


@kernel
def advance(tables: FlowTables, graph: TaskTables, until: int) -> int:
    """As `engine.advance`, but it goes on past the end of any task that has followers."""
    while True:
        time = engine.advance(tables, until)
        # A pause can leave members listed whose instant is not over. They are ended after it.
        if time == PAUSED or not tables.finished[0]:
            return time
        end_finished(tables, graph)
        if tables.finished[0] or graph.exits[0]:
            return time
