"""Arrays that live in the host's memory, and the bytes that cross to and from it."""

from dataclasses import replace

from podsim.workloads.hlo.analyse.values import SLICES, VIEWS, Flat, Value, update_of
from podsim.workloads.hlo.parse.shapes import HBM, HOST

_MOVES = {*VIEWS, *SLICES, "copy", "dynamic-update-slice", "to-host", "to-device"}


def touches_host(value: Value) -> bool:
    return value.array.space == HOST or any(each.array.space == HOST for each in value.operands)


def bytes_moved(value: Value) -> int | None:
    """What `value` moves between the host and the device. None if it is no mere move of the host's data."""
    if value.opcode == "host-send":
        return value.operands[0].array.bytes
    if value.opcode == "host-receive":
        return value.results[0].array.bytes
    if value.opcode not in _MOVES or not touches_host(value):
        return None
    if value.opcode == "dynamic-update-slice":
        return update_of(value).bytes if _on_host(value) != _on_host(value.operands[1]) else 0
    crosses = (
        value.opcode != "broadcast" and value.operands and _on_host(value) != _on_host(value.operands[0])
    )
    return value.array.bytes if crosses else 0


def leaves_device(value: Value) -> bool:
    return value.opcode == "host-send" or _on_host(value)


def place(flat: Flat) -> None:
    """Follow the host's arrays through a program whose types do not yet say where they are."""
    for value in flat.values:
        for inner, arguments in value.calls:
            for parameter, argument in zip(inner.parameters, arguments, strict=True):
                if _on_host(argument):
                    put_on_host(parameter)
            place(inner)
        if value.calls:
            _place_results(value)
        elif value.opcode in ("to-host", "to-device"):
            _place_move(value)
        elif value.opcode == "dynamic-update-slice" and touches_host(value):
            put_on_host(value)
            _put_buffer_on_host(value.operands[0])
        elif value.opcode in _MOVES and value.operands and _on_host(value.operands[0]):
            put_on_host(value)


def put_on_host(value: Value) -> None:
    value.array = replace(value.array, space=HOST)


def _on_host(value: Value) -> bool:
    return value.array.space == HOST


def _place_move(move: Value) -> None:
    """JAX also asks for arrays to be put where they already are."""
    move.array = replace(move.array, space=HOST if move.opcode == "to-host" else HBM)
    if _on_host(move) == _on_host(move.operands[0]):
        move.opcode = "bitcast"


def _place_results(value: Value) -> None:
    for index, (result, output) in enumerate(zip(value.results, value.calls[-1].flat.outputs, strict=False)):
        if _on_host(output):
            put_on_host(result)
            if value.opcode == "while":
                _put_buffer_on_host(value.operands[index])


def _put_buffer_on_host(value: Value) -> None:
    """The empty buffer that offloaded arrays are gathered in is made on the host too."""
    while value.opcode in ("bitcast", "reshape", "broadcast", "parameter") and value.array.elements > 1:
        put_on_host(value)
        if not value.operands:
            break
        value = value.operands[0]
