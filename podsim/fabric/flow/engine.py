"""The event loop. It runs all the events of one instant, finds the rates that they changed, and moves on."""

from podsim.arrays import NONE
from podsim.compiled import hot, kernel
from podsim.fabric import calendar
from podsim.fabric.flow import background, lookahead, sending, sharing, trails
from podsim.fabric.flow.tables import EXCHANGED, SENT, STEP, FlowTables
from podsim.fabric.stages import moving
from podsim.fabric.stages.tables import ARRIVED, JOIN, PAUSED, listed
from podsim.fabric.tasks import TaskTables, end_finished

MOST_EFFORT = 2**20  # Python gets a turn this often, for Ctrl-C and progress.


@kernel
def advance(tables: FlowTables, graph: TaskTables, until: int) -> int:
    """Run the events before `until`, or up to the first time at which members finish.

    A member that has a task only ends that, and the loop goes on unless the task has no followers.

    Returns that time, or else one before which nothing happens, or PAUSED if Python should have a turn.
    """
    state, fetched = tables.state[0], 0
    while state.effort < MOST_EFFORT and state.changes + state.links <= len(tables.changes):
        timer = calendar.pop_due(tables.calendar)
        if timer != NONE:
            _handle(tables, timer)
            state.effort += 1
            fetched = fetched - 1 if fetched else lookahead.fetch_coming(tables)
        elif tables.switched[0] or tables.rising[0]:
            _find_rates(tables)
        elif state.is_step_due:
            break
        elif tables.finished[0]:
            end_finished(tables, graph)
            if tables.finished[0] or graph.exits[0]:
                return calendar.now(tables.calendar)
        else:
            time = calendar.move_on(tables.calendar, until)
            if time >= until:
                return time
    state.effort = 0
    return PAUSED


@hot
def _handle(tables: FlowTables, index: int) -> None:
    timer, finished = tables.calendar.timers[index], tables.finished[0]
    if timer.kind == SENT:
        sending.finish_flow(tables, timer.owner)
    elif timer.kind == ARRIVED:
        moving.arrive(tables, timer.owner)
    elif timer.kind == JOIN:
        _join(tables, timer.owner)
    elif timer.kind == EXCHANGED:
        moving.count_for_member(tables, timer.owner)
    elif timer.kind == STEP:
        tables.state[0].is_step_due = True

    for connection in listed(tables.started):
        sending.start_piece(tables, tables.connections[connection], index)
    tables.started[0] = 0
    for member in listed(tables.finished)[finished:]:
        tables.trails[tables.members[member].timer] = tables.trails[index]


@hot
def _join(tables: FlowTables, index: int) -> None:
    member = tables.members[index]
    run = tables.runs[member.run]
    trails.begin(tables.trails[member.timer], index - run.first_member)
    moving.enter(tables, member.gate)
    if run.patience != NONE:
        background.note_join(tables, index)


@hot
def _find_rates(tables: FlowTables) -> None:
    for index in listed(tables.switched):
        flow = tables.flows[index]
        flow.switched = False
        if flow.sending and not flow.attached:
            sharing.attach(tables, index)
        elif flow.attached and not flow.sending:
            sharing.detach(tables, index)
    tables.switched[0] = 0
    sharing.share(tables)
