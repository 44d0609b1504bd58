"""Programs: what chips run, with no routes. Every step and workload is lowered to these few nodes."""

from podsim.program.nodes import (
    Barrier,
    Graph,
    Node,
    Operation,
    Parallel,
    Program,
    Repeat,
    Section,
    Transfer,
    Unit,
    Visit,
    Work,
    chips_of,
    together,
    walk,
)
from podsim.program.transfers import Collective, Exchange, Groups, Matrix, Permutation

__all__ = [
    "Barrier",
    "Collective",
    "Exchange",
    "Graph",
    "Groups",
    "Matrix",
    "Node",
    "Operation",
    "Parallel",
    "Permutation",
    "Program",
    "Repeat",
    "Section",
    "Transfer",
    "Unit",
    "Visit",
    "Work",
    "chips_of",
    "together",
    "walk",
]
