"""A binary heap of resources, with the lowest level first."""

from podsim.compiled import hot
from podsim.fabric.flow.tables import FlowTables


@hot
def add(tables: FlowTables, level: float, resource: int) -> None:
    heap, state = tables.heap, tables.state[0]
    place = state.heap_size
    state.heap_size += 1
    while place and heap[(place - 1) // 2].level > level:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place].level, heap[place].resource = level, resource


@hot
def pop(tables: FlowTables) -> int:
    heap, state = tables.heap, tables.state[0]
    lowest = int(heap[0].resource)
    state.heap_size -= 1
    last, place = heap[state.heap_size], 0
    while 2 * place + 1 < state.heap_size:
        child = 2 * place + 1
        if child + 1 < state.heap_size and heap[child + 1].level < heap[child].level:
            child += 1
        if heap[child].level >= last.level:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = last
    return lowest
