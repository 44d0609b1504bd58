"""The parts of Chakra's format that podsim uses, numbered as in et_def.proto of mlcommons/chakra."""

from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from podsim.inputs.protobuf import message_classes


class NodeType(IntEnum):
    INVALID = 0
    METADATA = 1
    LOAD = 2
    STORE = 3
    COMPUTE = 4
    SEND = 5
    RECEIVE = 6
    COLLECTIVE = 7
    STORAGE = 8
    DATA = 9


COLLECTIVES = (
    "all_reduce",
    "reduce",
    "all_gather",
    "gather",
    "scatter",
    "broadcast",
    "all_to_all",
    "reduce_scatter",
    "reduce_scatter",  # In blocks of equal size.
    "barrier",
)
"""By the value of the attribute `comm_type`."""

# Attributes of podsim's own, which other readers pass over. A node's own time is in whole microseconds.
EXACT_TIME, UNIT, ALGORITHM = "podsim_picoseconds", "podsim_unit", "podsim_algorithm"
IS_REDUCE = "podsim_is_reduce"
FOR_ORDER = "podsim_ordering_dependencies"
"""How many of a node's last data dependencies are only there to order collectives for ASTRA-sim."""

MAX_NUMBER = 2**60
ATTRIBUTES = {
    **dict.fromkeys(["comm_type", "comm_size", "num_ops"], "int64_val"),
    **dict.fromkeys(["comm_src", "comm_dst", "comm_tag", FOR_ORDER], "int32_val"),
    **dict.fromkeys(["tensor_size", EXACT_TIME], "uint64_val"),
    **dict.fromkeys(["pg_name", UNIT, ALGORITHM], "string_val"),
    **dict.fromkeys(["is_cpu_op", IS_REDUCE], "bool_val"),
    "involved_dim": "bool_list",
}
"""Those that podsim reads, each with the field that it is written in."""

_SCALARS = (
    "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string"
)
# Each field's number and type. Enumerations are read as plain integers, which are the same on the wire.
_MESSAGES = {
    "Flags": {"values": (1, "repeated bool")},
    "Attribute": {
        "name": (1, "string"),
        **{f"{kind}_val": (3 + 2 * index, f"oneof {kind}") for index, kind in enumerate(_SCALARS.split())},
        "bool_list": (28, "oneof Flags"),
    },
    "Header": {"version": (1, "string"), "attr": (2, "repeated Attribute")},
    "Inputs": {"values": (1, "string")},
    "Node": {
        "id": (1, "uint64"),
        "name": (2, "string"),
        "type": (3, "int32"),
        "ctrl_deps": (4, "repeated uint64"),
        "data_deps": (5, "repeated uint64"),
        "duration_micros": (7, "uint64"),
        "inputs": (8, "Inputs"),
        "attr": (10, "repeated Attribute"),
    },
}


class Protobuf(NamedTuple):
    """Protobuf's classes, and the error that it raises for bytes that fit none."""

    header: Any
    node: Any
    error: type[Exception]


@cache
def protobuf() -> Protobuf:
    classes = message_classes(_MESSAGES, "Chakra traces need", "chakra")
    from google.protobuf.message import DecodeError

    return Protobuf(classes["Header"], classes["Node"], DecodeError)
