"""A graph as users give it: a NetworkX graph, a file, or a family with its settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from xml.etree.ElementTree import ParseError, parse

from pydantic import PlainValidator, ValidationInfo

from podsim.inputs.document import Document, is_graph, is_node_link
from podsim.inputs.errors import InputError, at, brief
from podsim.inputs.extensible import key_of, merged
from podsim.inputs.files import read_text, reading
from podsim.inputs.schema import Model, beside_document, plain_word
from podsim.inputs.units import show_size
from podsim.network.families import FAMILIES

if TYPE_CHECKING:
    import networkx as nx

MAX_BYTES = 128 * 2**20


class FamilyChoice(Model):
    """A mapping with one key, which is the family's name."""

    # This stands for it in the JSON Schema, where the names are filled in from the registry.


def _validate(data: Any, info: ValidationInfo) -> Any:
    if is_graph(data):
        return data.copy()
    if isinstance(data, str | Path):
        return beside_document(Path(data), info)
    if is_node_link(data):
        return _from_node_link(data)
    if not isinstance(data, Mapping) or len(data) != 1:
        remedy = "give a file, a NetworkX graph, or a family as in {fat_tree: 128}"
        raise InputError(f"{brief(data)} is not a graph; {remedy}")
    ((word, settings),) = data.items()
    name = FAMILIES.choose(word)
    with at(name):
        if key := key_of(settings, "base"):  # As from setting one field of a family that was given by size.
            changes = {each: value for each, value in settings.items() if each != key}
            settings = merged(FAMILIES[name].parse(settings[key]), changes)
        return {name: FAMILIES[name].parse(settings or {}, **(info.context or {}))}


GraphSpec = Annotated[Any, PlainValidator(_validate, json_schema_input_type=str | FamilyChoice)]
"""Once validated, a NetworkX graph, a path, or {family: settings}."""


def is_same_family(spec: Any, data: Any) -> bool:
    """Whether `data` names the family of `spec`, so that their settings can merge."""
    return isinstance(spec, dict) and isinstance(data, Mapping) and list(spec) == list(map(plain_word, data))


def graph_of(spec: Any) -> nx.Graph[Any]:
    if isinstance(spec, Path):
        if spec.suffix.lower() == ".json":
            return _from_node_link(Document.read(spec).data)
        return _read_gml(spec) if spec.suffix.lower() == ".gml" else _read_graphml(spec)
    if isinstance(spec, dict):
        ((name, family),) = spec.items()
        with at(name):
            spec = family.graph()
            spec.graph.setdefault("family", name.replace("_", " "))
    graph: nx.Graph[Any] = spec
    return graph


def _from_node_link(data: Any) -> nx.Graph[Any]:
    import networkx as nx

    try:
        graph: nx.Graph[Any] = nx.node_link_graph(data, edges="links" if "links" in data else "edges")
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"this is not a graph ({error!r}); give `nodes` and `edges`, as networkx.node_link_data does"
        ) from None
    return _declared(graph, len(data["nodes"]))


def _read_graphml(path: Path) -> nx.Graph[Any]:
    import networkx as nx

    with reading(path):
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} holds {show_size(size)}; the limit is {show_size(MAX_BYTES)}")
        try:
            graph: nx.Graph[Any] = nx.read_graphml(path)
            declared = len(parse(path).findall(".//{*}node"))
        except (ParseError, nx.NetworkXError, LookupError, ValueError) as error:
            raise InputError(
                f"{path} is not valid GraphML ({error}); write it with networkx.write_graphml"
            ) from None
    return _declared(graph, declared)


def _read_gml(path: Path) -> nx.Graph[Any]:
    import networkx as nx

    # Many files, such as those of the Topology Zoo, have parallel edges without saying so, or repeat labels.
    text = re.sub(r"(?m)^[ \t]*graph\s*\[", "graph [ multigraph 1 ", read_text(path, MAX_BYTES), count=1)
    try:
        graph: nx.Graph[Any] = nx.parse_gml(text, label="id")
    except (nx.NetworkXError, AttributeError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not valid GML ({error}); write it with networkx.write_gml") from None
    labels = {node: str(label) for node, label in graph.nodes(data="label", default="")}
    return nx.relabel_nodes(graph, labels) if len({*labels.values()} - {""}) == len(graph) else graph


def _declared(graph: nx.Graph[Any], nodes: int) -> nx.Graph[Any]:
    """NetworkX merges nodes with one id, and adds any that an edge misspells."""
    if len(graph) > nodes:
        raise InputError(f"an edge leads to {brief(list(graph)[nodes])}, which is not a node; correct it")
    if len(graph) < nodes:
        raise InputError(f"the {nodes:,} nodes have only {len(graph):,} ids; give each its own")
    return graph
