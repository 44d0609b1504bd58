"""The saved result: a zip file that holds `result.json`, and the .npy arrays that it refers to.

Every later release must open what an earlier one saved. So this holds the pod as it was built and the
history as it was recorded, and reading them needs no preset, side file or step.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any, NoReturn
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Ints, is_sparse
from podsim.chip import Chip
from podsim.export.migrations import migrated
from podsim.fabric.seam import Holds
from podsim.fabric.usage import Usage
from podsim.inputs.document import is_graph
from podsim.inputs.errors import InputError
from podsim.inputs.files import reading
from podsim.inputs.schema import Model
from podsim.inputs.units import show_size
from podsim.network import Link, Loads, Topology, Torus
from podsim.network.faults.timed import TimedFault
from podsim.network.placement.placing import Placement
from podsim.network.topologies.graph import Edges, GraphNetwork
from podsim.results.outcome import Outcome
from podsim.simulation.history import Arrays, Copied, History, HoldTable, JobRun, Lazy, Record, Sent, Span

FORMAT, VERSION = "podsim result", 4
MAX_BYTES = 8 * 2**30
_INDEX = "result.json"
_MOST_INLINE = 16  # An array of so few numbers is smaller in the JSON than as a file of its own.
_DAMAGE = (BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError, RuntimeError)


@dataclass(frozen=True)
class SavedFunction:
    """Stands for a chip program that was a Python function."""

    name: str

    def __call__(self, chip: object) -> NoReturn:
        raise InputError(f"a saved result keeps only the name of {self.name!r}; set that function again")


def plain(value: Any) -> Any:
    """A model or path as `json` can write it, one level deep."""
    if isinstance(value, Model):
        return value.given()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if is_graph(value):
        import networkx as nx

        return nx.node_link_data(value, edges="edges")
    if callable(value):
        function = getattr(value, "func", value)  # A partial's.
        name = value.name if isinstance(value, SavedFunction) else getattr(function, "__name__", None)
        return {"$function": name or type(function).__name__}
    return str(value)


def write(result: Outcome, path: Path) -> None:
    topology, placement = result.topology, result.placement
    pod = _fields(topology) | {
        "chip": topology.chip and topology.chip.model_dump(),
        "cable_speeds": [[*cable, speed] for cable, speed in topology.cable_speeds.items()],
        "chip_speeds": list(topology.chip_speeds.items()),
    }
    index = {
        "format": FORMAT,
        "version": VERSION,
        "podsim": version("podsim"),
        "scenario": result.source,
        "topology": pod,
        "placement": {"names": placement.names, "grid": placement.grid, "factors": placement.factors},
        "history": result.history,
    }
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_INDEX, json.dumps(index, default=_Packer(archive), separators=(",", ":")))


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


class _Packer:
    """Turns into JSON what is not. Each distinct array is stored once, in as few bytes as keep it exact."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.seen: dict[int, tuple[NDArray[Any], dict[str, Any]]] = {}
        self.files: dict[tuple[Any, ...], str] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Lazy):
            return value.found
        if isinstance(value, Arrays):
            return dict(value.stored)
        if is_sparse(value):
            return {"$csr": [value.data, value.indices, value.indptr], "shape": value.shape}
        if not isinstance(value, np.ndarray):
            return _fields(value) if is_dataclass(value) and not callable(value) else plain(value)
        if value.dtype.kind not in "biuf":
            return value.tolist()
        if id(value) not in self.seen:
            # A broadcast array repeats itself along the axes that have no stride.
            distinct = value[tuple(slice(None if stride else 1) for stride in value.strides)]
            stored = distinct.tolist() if distinct.size <= _MOST_INLINE else self._store(distinct)
            self.seen[id(value)] = value, {"$dtype": value.dtype.name, "shape": value.shape, "data": stored}
        return self.seen[id(value)][1]

    def _store(self, array: NDArray[Any]) -> str:
        low, high = array.min(), array.max()
        if 0 <= low <= high < 2**62 and (array.dtype.kind != "f" or (array == np.rint(array)).all()):
            array = array.astype(np.min_scalar_type(int(high)))
        key = (array.dtype, array.shape, sha256(np.ascontiguousarray(array).data).digest())
        if key not in self.files:
            self.files[key] = f"arrays/{len(self.files)}.npy"
            with self.archive.open(self.files[key], "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
        return self.files[key]


def is_result(path: Path) -> bool:
    """Whether `path` is a saved result, of any version."""
    try:
        with _opened(path) as archive, archive.open(_INDEX) as index:
            return FORMAT.encode() in index.read(100)
    except InputError:
        return False


def read(path: Path) -> tuple[dict[str, Any], Placement, History]:
    """The scenario's data, the placement and the history."""
    with _opened(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
            raise InputError(f"{path} unpacks to {show_size(size)}; the limit is {show_size(MAX_BYTES)}")
        text = archive.read(_INDEX)
        head = json.loads(text)
        if head["format"] != FORMAT or head["version"] not in range(1, VERSION + 1):
            raise InputError(
                f"{path} has format version {head['version']!r}, from podsim {head['podsim']}, "
                f"and this podsim reads up to version {VERSION}; upgrade podsim"
            )
        index = migrated(_unpack(archive, text))
        place = index["placement"]
        placement = Placement(
            _topology(index["topology"]), tuple(place["names"]), place["grid"], tuple(place["factors"])
        )
        history = _history(index["history"])
        # The compiled routers trust the ranks that they are given.
        if not all(
            0 <= sent.members.min() <= sent.members.max() < placement.topology.chips for sent in history.sent
        ):
            raise ValueError
        return index["scenario"], placement, history


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    with reading(path):
        try:
            with ZipFile(path) as archive:
                yield archive
        except InputError:
            raise
        except _DAMAGE:
            raise InputError(
                f"{path} is damaged, or is not a saved result; make one with `podsim run --out DIR`"
            ) from None


def _unpack(archive: ZipFile, text: bytes) -> Any:
    @cache
    def stored(name: str, dtype: str) -> NDArray[Any]:
        # Reading the member whole has its checksum verified before NumPy parses it.
        array = np.lib.format.read_array(BytesIO(archive.read(name)), allow_pickle=False)
        return array.astype(dtype, copy=False)

    def revive(data: dict[str, Any]) -> Any:
        if isinstance(name := data.get("$function"), str):
            return SavedFunction(name)
        if isinstance(parts := data.get("$csr"), list):
            return _sparse(parts, data["shape"])
        if not isinstance(dtype := data.get("$dtype"), str):
            return data
        values, shape = data["data"], tuple(data["shape"])
        array = stored(values, dtype) if isinstance(values, str) else np.array(values, dtype)
        if array.shape == shape or not array.size:
            return array.reshape(shape)
        return np.broadcast_to(array, shape)

    return json.loads(text, object_hook=revive)


def _sparse(parts: list[NDArray[Any]], shape: list[int]) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(tuple(parts), shape=tuple(shape))
    matrix.check_format()  # SciPy trusts its indices, so bad ones could crash it.
    return matrix


def _topology(pod: dict[str, Any]) -> Topology:
    built: dict[str, Any] = {
        "link": Link(**pod["link"]),
        "link_kinds": {kind: Link(**link) for kind, link in pod["link_kinds"].items()},
        "network": pod["network"] and Link(**pod["network"]),
        "chip": pod["chip"] and Chip.parse(pod["chip"]),
        "cable_speeds": {(a, b): speed for a, b, speed in pod["cable_speeds"]},
        "chip_speeds": dict(pod["chip_speeds"]),
        "timed_faults": tuple(_timed_fault(*fault) for fault in pod["timed_faults"]),
    }
    built |= {key: tuple(pod[key]) for key in ("shape", "wrap", "switches", "edge_kinds") if key in pod}
    if "edges" in pod:
        built["edges"] = Edges(*pod["edges"])
        return GraphNetwork(**(pod | built))
    return Torus(**(pod | built))


def _timed_fault(speed: float, at: float, until: float | None, cables: Any, *others: Any) -> TimedFault:
    return TimedFault(speed, at, until, tuple(map(tuple, cables)), *map(tuple, others))


def _history(history: dict[str, Any]) -> History:
    built: dict[str, Any] = {
        "records": list(map(_record, history["records"])),
        "spans": [Span(**span) for span in history["spans"]],
        "sent": [Sent(**sent) for sent in history.get("sent", [])],
        "usage": Usage(**history["usage"]),
        "copied": [[Copied(*stretch) for stretch in own] for own in history["copied"]],
        "holds": history["holds"] and _holds(*history["holds"]),
        "jobs": [JobRun(*job) for job in history["jobs"]],
    }
    return History(**(history | built))


def _holds(keys: Ints, columns: list[Any], representative: Ints) -> HoldTable:
    return HoldTable(keys, Holds(*columns), representative)


def _record(record: dict[str, Any]) -> Record:
    built: dict[str, Any] = {
        "arrays": Arrays(record["arrays"]),
        "loads": Lazy(partial(Loads, *record["loads"])),
    }
    if (seconds := record.get("best_possible")) is not None:
        built["best_possible"] = Lazy(partial(float, seconds))
    return Record(**(record | built))
