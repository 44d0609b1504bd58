"""From a row of a table of measurements to the scenario that should give its time.

The published measurements and a user's own have the same columns. Any but `COLUMNS` is a key of the step.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from textwrap import shorten
from typing import Any

from podsim.api import make_topology
from podsim.inputs.document import parse_yaml
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.schema import choose
from podsim.inputs.units import SIZE, TIME, show_size
from podsim.network import SLICE, Topology
from podsim.results.explain.trust import transfer_kind
from podsim.studies.calibration.measurement import GRADE_ERRORS, LONE_CALL, Measurement
from podsim.workloads.transformer.models.building import build
from podsim.workloads.transformer.models.config import ModelConfig

_ABOUT_THE_RUN = (
    "slice",
    "slices",
    "axes",
    "step",
    "settings",
    "calls",
    "messages",
    "measured_s",
    "timed_on",
)
COLUMNS = (*_ABOUT_THE_RUN, "id", "family", "source", "grade", "fitted", "note")
DISPATCH = 120e-6  # What a call timed from the host takes beyond its time on the device.
KERNEL = ("mxu.efficiency", "hbm.efficiency", "launch", "ramp")
MESSAGE = ("ici.efficiency", "ici.launch")
WITHIN_CHIP = ("device_step",)
EXCHANGE = (*MESSAGE, "ici.barrier")
COLLECTIVE = (*EXCHANGE, "ici.step", "ici.adding_passes")
BETWEEN_SLICES = ("dcn.efficiency", "dcn.two_way_efficiency", "dcn.ramp", "dcn.reduction", "dcn.congestion")
# On later chips, the pass marks of Google's health check leave no room for a loss on small slices.
SLOW_WHEN_SMALL = ("v4", "v5e", "v5p")

OPERATIONS = {
    **dict.fromkeys(["matmul", "elementwise", "hbm_copy"], KERNEL),
    **dict.fromkeys(["send", "permute"], MESSAGE),
    "all_to_all": EXCHANGE,
    **dict.fromkeys(["all_reduce", "all_gather", "reduce_scatter"], COLLECTIVE),
}
"""Each with the chip's parameters that its time depends on."""
STEPS = ("transformer", "prefill", "decode", "request")


def measurement(row: Mapping[str, str], chip: Any = None) -> Measurement:
    """`chip` takes the place of the one that the row's slice names."""
    cells = defaultdict(str, row)
    for key in ("slice", "step"):
        if not cells[key]:
            raise InputError(f"the row has no `{key}`; give each row one")
    kind, step = choose(cells["step"], [*OPERATIONS, *STEPS], "step"), _settings(cells)
    topology = {"base": cells["slice"], "slices": parse_yaml(cells["slices"] or "1")}
    if chip:
        topology["chip"] = chip
    pod = make_topology(topology)
    if pod.chip is None:
        raise InputError(f"{cells['slice']} names no chip; write it as in v5e-4x4, or give the chip", "slice")
    if cells["messages"]:
        step["messages"] = cells["messages"]
    program = [_operation(kind, step, pod)] if kind in OPERATIONS else _model_steps(kind, step)
    if cells["calls"]:
        program.append({"repeat": {"times": parse_yaml(cells["calls"]), "program": [program.pop()]}})
    timer = choose(cells["timed_on"] or "device", ["device", "call", "host"], "timer")
    parameters = operation_parameters(kind, pod) if kind in OPERATIONS else _step_parameters(kind, step)
    seconds, work = _seconds(cells), _work(kind, pod)
    is_lone = timer == "call" and work == "transfer"
    return Measurement(
        name=_name(cells, kind, step, pod),
        chip=pod.chip,
        scenario={"topology": topology, "axes": _axes(cells["axes"]), "program": program},
        measured_s=seconds,
        parameters=(*parameters, LONE_CALL) if is_lone else parameters,
        work=transfer_kind(seconds) if work == "transfer" else work,
        source=cells["source"],
        note=cells["note"],
        grade=choose(cells["grade"] or "A", GRADE_ERRORS, "grade"),
        dispatch_s=DISPATCH if timer == "host" else 0.0,
        is_fitted=choose(cells["fitted"] or "yes", ["yes", "no"], "answer") == "yes",
        family=cells["family"],
    )


def _work(kind: str, pod: Topology) -> str:
    if kind in STEPS:
        return "training" if kind == "transformer" else "serving"
    return "kernel" if OPERATIONS[kind] == KERNEL else "between slices" if pod.slices > 1 else "transfer"


def _axes(cell: str) -> Any:
    return parse_yaml(cell) if cell.startswith("{") else _pairs(cell)


def _pairs(cell: str) -> dict[str, Any]:
    """
    >>> _pairs("fsdp=4 dtype=fp8")
    {'fsdp': 4, 'dtype': 'fp8'}
    """
    words = [word.partition("=") for word in cell.split()]
    if not all(key and value for key, _, value in words):
        raise InputError(f"{brief(cell)} is not a list of keys and values; write it as in data=2 fsdp=16")
    return _once([(key, parse_yaml(value)) for key, _, value in words])


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise InputError(f"the row gives `{twice[0]}` twice; keep one")
    return dict(pairs)


def _settings(cells: Mapping[str, str]) -> dict[str, Any]:
    step = {key: parse_yaml(cell) for key, cell in cells.items() if cell and key not in COLUMNS}
    if "size_bytes" in step:
        step["size"] = step.pop("size_bytes")
    if "m_k_n" in step:
        if len(sides := str(step.pop("m_k_n")).replace("x", " ").split()) != 3:
            raise InputError(
                f"{brief(cells['m_k_n'])} is not three sides; write it as in 256 128 128", "m_k_n"
            )
        step = _once([*step.items(), *zip("mkn", map(parse_yaml, sides), strict=True)])
    if isinstance(step.get("over"), str):
        step["over"] = ",".join(step["over"].replace(",", " ").split())
    return _once([*step.items(), *_pairs(cells["settings"]).items()])


def _operation(kind: str, step: dict[str, Any], pod: Topology) -> dict[str, Any]:
    """A send goes to the next chip or, over `slice`, from every chip to its like in the next slice."""
    if kind != "send":
        return {kind: step}
    if messages := step.get("messages"):
        rest = {key: step[key] for key in step if key != "messages"}
        if not re.fullmatch(r"(\d{1,9}>\d{1,9}\s*)+", messages):
            raise InputError(
                f"{brief(messages)} is not a list of messages; write ranks as in 0>1 0>3", "messages"
            )
        ends = (map(int, message.split(">")) for message in messages.split())
        return {"parallel": [{kind: {"from": source, "to": target} | rest} for source, target in ends]}
    if step.get("over") != SLICE:
        return {kind: {"from": 0, "to": 1} | step}
    pairs = [[rank, pod.slice_chips + rank] for rank in range(pod.slice_chips)]
    return {"permute": {"size": step.get("size"), "pairs": pairs}}


def _model_steps(kind: str, step: dict[str, Any]) -> list[dict[str, Any]]:
    """A request is a prefill, of `prompts` sequences or else the batch, and a decode that `calls` repeats."""
    if kind != "request":
        return [{kind: step}]
    both = {key: step[key] for key in step if key != "prompts"}
    prefill = {key: both[key] for key in both if key not in ("context_length", "cache_efficiency")}
    prefill |= {"batch": step["prompts"]} if "prompts" in step else {}
    return [{"prefill": prefill}, {"decode": {key: both[key] for key in both if key != "prompt_length"}}]


def _seconds(cells: Mapping[str, str]) -> float:
    with at("measured_s"):
        if not (seconds := cells["measured_s"] and float(TIME.parse(parse_yaml(cells["measured_s"])))):
            raise InputError("the row has no time; give one above 0, in seconds or with a unit")
    return seconds


def _name(cells: Mapping[str, str], kind: str, step: dict[str, Any], pod: Topology) -> str:
    where = f"{pod.slices} x {cells['slice']}" if pod.slices > 1 else cells["slice"]
    if kind in STEPS:
        words = [*_step_words(kind, step), step.get("dtype"), "on", where]
    else:
        words = [f"{cells['calls']} x" if cells["calls"] else "", kind, _size(step), step.get("dtype")]
        words += [
            step.get("algorithm"),
            cells["messages"] and f"({shorten(cells['messages'], 24, placeholder=' ...')})",
        ]
        if step.get("over", "all") not in ("all", SLICE):
            words.append(f"over {cells['over']}")
        words += ["between" if pod.slices > 1 else "on", where]
    return " ".join(str(word) for word in words if word)


def _step_words(kind: str, step: dict[str, Any]) -> list[Any]:
    length = step.get("sequence_length") or step.get("context_length") or step.get("prompt_length")
    model = step.get("model")
    model = f"a changed {model.get('base', 'model')}" if isinstance(model, Mapping) else model
    return [model, "" if kind == "transformer" else kind, f"{step.get('batch')}x{length}"]


def _size(step: dict[str, Any]) -> str:
    if "size" in step:
        return show_size(float(SIZE.parse(step["size"])))
    return "x".join(str(step[key]) for key in "mkn" if key in step)


def operation_parameters(kind: str, pod: Topology) -> tuple[str, ...]:
    parameters = OPERATIONS.get(kind, COLLECTIVE)
    if parameters != KERNEL and pod.slices > 1:
        return BETWEEN_SLICES
    if parameters != KERNEL and pod.chips == 1:
        return WITHIN_CHIP
    if parameters == COLLECTIVE and pod.chip and pod.chip.name in SLOW_WHEN_SMALL:
        return (*COLLECTIVE, "ici.small_slice_efficiency")
    return parameters


def _step_parameters(kind: str, step: dict[str, Any]) -> tuple[str, ...]:
    if "model" not in step:
        raise InputError(f"a {kind} row needs a `model`; add the column")
    with at("model"):
        has_experts = bool(build(ModelConfig.parse(step["model"])).experts)
    if kind == "transformer":
        sorts = has_experts and not step.get("capacity_factor")
        is_rounded = step.get("dtype", "bf16") != "bf16"
        uses = {
            "efficiency": True,
            "attention": True,
            "copies": True,
            "experts": sorts,
            "sorting": sorts,
            "low_precision": is_rounded,
        }
        return tuple(f"training.{name}" for name in uses if uses[name])
    uses = {"cache": kind != "prefill", "server": True, "experts": has_experts, "routing": has_experts}
    return tuple(f"serving.{name}" for name in uses if uses[name])
