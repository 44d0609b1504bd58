"""Sends and receives: where each goes, and which belong together."""

import re
from collections.abc import Iterable

from podsim.workloads.hlo.parse.syntax import Instruction

_PAIRS = re.compile(r'source_target_pairs="?(\{[\d\s,{}]*?\}\s*\})')


def between_slices(instruction: Instruction) -> str:
    """The kind of transfer, such as ALL_REDUCE, if this hands one to the runtime that joins slices."""
    return instruction.get("_xla_megascale_transfer_type")


def opcode(instruction: Instruction) -> str:
    """What a send or a receive is taken as. The send stands for both ends of a message between devices."""
    is_send = instruction.opcode == "send"
    if _route(instruction):
        return "send" if is_send else "bitcast"
    if instruction.get("is_host_transfer") == "true":
        return "host-send" if is_send else "host-receive"
    return "unaddressed-send" if is_send else "bitcast"


def partner(receive: Instruction, sends: Iterable[Instruction]) -> Instruction | None:
    """The first of `sends` with the same ends, and with the same channel if there is one."""
    route, channel = _route(receive), receive.get("channel_id")
    alike = [send for send in sends if route and _route(send) == route]
    return min(alike, key=lambda send: send.get("channel_id") != channel, default=None)


def sends_first(instructions: list[Instruction]) -> list[Instruction]:
    """In order, but a send whose operands are ready goes before the end of its receive."""
    unmatched = [each for each in instructions if each.opcode == "send"]
    if not unmatched:
        return instructions
    ordered: dict[str, Instruction] = {}
    for each in instructions:
        receive = ordered.get("".join(each.operands)) if each.opcode == "recv-done" else None
        if receive and (send := partner(receive, unmatched)):
            unmatched.remove(send)
            if all(name in ordered for name in send.operands):
                ordered.setdefault(send.name, send)
        ordered.setdefault(each.name, each)
    return list(ordered.values())


def _route(instruction: Instruction) -> str:
    if kind := between_slices(instruction):
        return instruction.get("_xla_host_transfer_rendezvous") or kind
    found = _PAIRS.search(instruction.attributes)
    return "".join(found[1].split()) if found else ""
