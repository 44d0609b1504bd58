"""From a trace's files to a section of a program."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from podsim.inputs.errors import InputError, at
from podsim.program import Section
from podsim.steps.context import Context
from podsim.workloads.chakra import files
from podsim.workloads.chakra.lower.lowering import lower
from podsim.workloads.chakra.read.groups import ProcessGroups, read_groups
from podsim.workloads.chakra.read.matching import bundled, meetings
from podsim.workloads.chakra.read.traces import Trace, is_transfer, read_traces
from podsim.workloads.chakra.schema import NodeType

GivenGroups = Path | Mapping[str, Any] | None


def lower_trace(path: Path, groups: GivenGroups, model: int | None, context: Context, name: str) -> Section:
    """`model` is the rank whose file stands for all, if one does."""
    if context.placement.per_chip > 1:
        raise InputError("a rank is a whole chip, but `axes` count devices; make them count chips")
    grid = context.places
    with at("trace"):
        stem = files.stem_of(path)
    with at("trace" if model is None else "all_as_rank"):
        traces = _read(stem, grid.size, model)
    with at("groups"):
        listed = _listed(groups, files.groups_file(stem), traces)
    with at("trace"):
        matched = meetings(traces, ProcessGroups(traces, grid.shape, listed, model))
        body = lower(traces, bundled(matched, traces), context, grid.ravel())
    ignored = {kind: sum(getattr(each, kind) for each in traces) for kind in ("dangling", "cyclic")}
    remarks = [
        f"{count:,} {kind} control dependencies are ignored" for kind, count in ignored.items() if count
    ]
    return Section(
        name=name,
        kind="chakra",
        chips=context.chips,
        note="; ".join([stem.name, *remarks]),
        detail={"nodes": sum(len(each.nodes) for each in traces)}
        | {f"{kind}_control_dependencies": count for kind, count in ignored.items()},
        body=body,
    )


def _read(stem: Path, ranks: int, model: int | None) -> list[Trace]:
    if model is None:
        return read_traces(files.rank_files(stem, ranks))
    (trace,) = read_traces([files.one_rank_file(stem, model)])
    for node in trace.nodes:
        if is_transfer(node) and node.type != NodeType.COLLECTIVE:
            raise trace.error(node, "is a send or a receive, so ranks differ; give every rank's file")
    return [trace] * ranks


def _listed(given: GivenGroups, beside: Path, traces: Sequence[Trace]) -> Mapping[str, Any]:
    """The groups that are given or, if the nodes need any, those in the file beside the trace."""
    are_named = any("pg_name" in node.attributes for trace in traces for node in trace.nodes)
    if given is not None and not are_named:
        raise InputError("no node of the trace names a process group; remove this")
    if given is None and are_named and not any(trace.groups for trace in traces) and beside.is_file():
        return read_groups(beside)
    return read_groups(given) if isinstance(given, Path) else given or {}
