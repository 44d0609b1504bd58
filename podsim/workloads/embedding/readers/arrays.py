"""Ids in lists, arrays, JSON and NumPy files."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.files import reading
from podsim.inputs.schema import plain_word
from podsim.inputs.units import show_size
from podsim.workloads.embedding.ids.counts import Ids
from podsim.workloads.embedding.readers.columns import IdColumn, whole_numbers

MAX_FILE_BYTES = 4 * 2**30  # Unpacked. An archive is loaded whole, and a small one can unpack to any size.
_UNFOLDED = IdColumn("the table")
_DAMAGED = (
    *(ValueError, EOFError, SyntaxError, OverflowError, TokenError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, RuntimeError),
)


def listed_ids(samples: Any, column: IdColumn = _UNFOLDED) -> Ids:
    """Ids from an array, or from a list with an id, or a list of ids, for each sample."""
    if isinstance(samples, np.ndarray):
        return _from_array(samples, column, "the array")
    bags = [bag if isinstance(bag, list | tuple | np.ndarray) else [bag] for bag in samples]
    values = [value for bag in bags for value in bag]
    for value in values:
        if isinstance(value, bool) or not isinstance(value, int | np.integer):
            raise InputError(f"{brief(value)} is not an id; give whole numbers")
    ids = column.folded(np.array(list(map(int, values)), object))
    return Ids(ids, np.array([len(bag) for bag in bags], np.int64))


def read_json(path: Path, columns: Sequence[IdColumn]) -> list[Ids]:
    """One table's samples, as `listed_ids` takes them."""
    if len(columns) > 1:
        raise InputError(f"{path} can hold the ids of only one table; give each table its own `ids`")
    document = Document.read(path)
    with document.placing_errors():
        return [listed_ids(document.as_list(), columns[0])]


def read_arrays(path: Path, columns: Sequence[IdColumn]) -> list[Ids]:
    """The ids in a NumPy file, which must hold all these tables and no others."""
    names = [column.table for column in columns]
    parts = _parts_by_table(_arrays(path), names, path)
    if missing := [name for name in names if "values" not in parts.get(name, ())]:
        raise InputError(
            f"{path} has no ids for the table {missing[0]!r}; add them, or give it its own `ids`"
        )
    return [_from_parts(parts[column.table], column, f"{column.table!r} in {path}") for column in columns]


def _arrays(path: Path) -> dict[str, Any]:
    with reading(path), path.open("rb") as file:
        try:
            _check_size(path, path.stat().st_size)
            # One array is mapped, so that its ids are read from the file as they are counted.
            is_one_array = file.peek().startswith(np.lib.format.MAGIC_PREFIX)
            loaded = np.load(path, "r") if is_one_array else np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"arr_0": loaded}
            _check_size(path, sum(member.file_size for member in loaded.zip.infolist()))
            return {key: np.asarray(array) for key, array in loaded.items()}
        except InputError:
            raise
        except _DAMAGED:
            raise InputError(
                f"{path} does not hold plain arrays of numbers; write it with numpy.savez, and give ragged "
                "ids as one flat array NAME with an array NAME_lengths"
            ) from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds {show_size(size)}; the limit is {show_size(MAX_FILE_BYTES)}")


def _parts_by_table(arrays: Mapping[str, Any], names: Sequence[str], path: Path) -> dict[str, dict[str, Any]]:
    # Arrays that numpy.savez was given without names are the tables in order.
    known = {f"arr_{index}": name for index, name in enumerate(names)} | {
        plain_word(name): name for name in names
    }
    parts: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        word = plain_word(key)
        stem, _, part = (word, "", "values") if word in known else word.rpartition("_")
        if stem not in known or part not in ("values", "lengths", "offsets"):
            raise InputError(f"{path} holds the unknown table {brief(key)}; {suggest(key, names[:40])}")
        if part in parts.setdefault(known[stem], {}):
            raise InputError(f"{path} holds the table {known[stem]!r} twice; keep one")
        parts[known[stem]][part] = array
    return parts


def _from_parts(parts: Mapping[str, Any], column: IdColumn, what: str) -> Ids:
    if len(parts) == 1:
        return _from_array(parts["values"], column, what)
    flat = {part: whole_numbers(array, f"the {part} of {what}") for part, array in parts.items()}
    if len(parts) > 2 or any(array.ndim != 1 for array in flat.values()):
        raise InputError(f"{what} should be a flat array, with either flat lengths or flat offsets")
    values = column.folded(flat["values"])
    if "lengths" in flat:
        lengths = flat["lengths"].astype(np.int64)
    else:
        offsets = flat["offsets"].astype(np.int64)
        # PyTorch's offsets may leave out the end of the last sample.
        closed = len(offsets) > 1 and offsets[-1] >= len(values)
        lengths = np.diff(offsets if closed else np.append(offsets, len(values)))
    if (lengths < 0).any():
        raise InputError(f"sample {(lengths < 0).argmax()} of {what} has a negative length; correct it")
    if (total := lengths.sum(dtype=float)) != len(values):
        raise InputError(
            f"{what} has {len(values):,} ids, but its lengths add up to {total:,.0f}; make them agree"
        )
    return Ids(values, lengths)


def _from_array(array: Any, column: IdColumn, what: str) -> Ids:
    if array.ndim not in (1, 2):
        raise InputError(f"{what} has the shape {array.shape}; make it [samples] or [samples, ids a sample]")
    values = column.folded(whole_numbers(array, what).ravel())
    return Ids(values, np.full(len(array), array.shape[1] if array.ndim == 2 else 1))
