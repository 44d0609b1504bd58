"""Ids in Parquet files. Only the tables' columns are read, and only as far as the batch goes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from podsim.inputs.errors import InputError
from podsim.inputs.tables import parquet
from podsim.workloads.embedding.ids.counts import Ids
from podsim.workloads.embedding.readers.columns import CellError, IdColumn, joined, whole_numbers

MAX_UNBATCHED_ROWS = 2**23  # A longer log is surely many batches, and would be read whole.
_CHUNK_ROWS = 2**16  # Enough to hide the cost of a call, and little is decoded past the batch.
_BUFFER_BYTES = 2**20  # Without a buffer, a whole row group is read at once, however large.


def read_parquet_log(path: Path, columns: Sequence[IdColumn], batch: int | None) -> list[Ids]:
    """The first `batch` samples of each column, or else all of them. A folder's files follow each other."""
    paths = parquet.parts(path)
    left = batch or sum(map(_rows, paths))
    if batch is None and left > MAX_UNBATCHED_ROWS:
        raise InputError(f"{path}: {left:,} rows is past the limit of {MAX_UNBATCHED_ROWS:,}; give `batch`")
    parts: list[list[Ids]] = [[] for _ in columns]
    for each in paths:
        with _opened(each) as file:
            left -= _read(file, columns, left, parts)
        if left <= 0:
            break
    return [joined(part) for part in parts]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with parquet.reading_parquet(path), path.open("rb") as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except InputError as error:
            error.place = str(path)
            raise


def _rows(path: Path) -> int:
    with _opened(path) as file:
        return int(file.metadata.num_rows)


def _read(file: Any, columns: Sequence[IdColumn], wanted: int, parts: list[list[Ids]]) -> int:
    """Add up to `wanted` samples to each column's part. Returns how many rows that took."""
    schema = file.schema_arrow
    names = [schema.names[column.place(schema.names)] for column in columns]
    has_text = any(_is_text(schema.field(name).type) for name in names)
    if not has_text and any(column.base != 10 for column in columns):
        raise InputError("these columns hold numbers, not text, so `base` has no effect; remove it")
    done = 0
    for chunk in file.iter_batches(max(min(wanted, _CHUNK_ROWS), 1), columns=list(dict.fromkeys(names))):
        for column, name, part in zip(columns, names, parts, strict=True):
            part.append(_ids(chunk.column(name)[: wanted - done], column, f"the column {name!r}"))
        if (done := done + len(chunk)) >= wanted:
            break
    return done


def _ids(array: Any, column: IdColumn, what: str) -> Ids:
    """The ids in an Arrow array that has a number, a text, a list of either or nothing for each sample."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if _is_list(array.type):
        items = _ids(array.flatten(), column, what)
        item_ends = pc.list_value_length(array).fill_null(0).to_numpy().cumsum()
        id_ends = np.append(0, items.lengths.cumsum())[item_ends]  # A null item holds no id.
        return Ids(items.values, np.diff(id_ends, prepend=0))
    if pa.types.is_null(array.type) or _is_text(array.type):
        try:
            return column.from_text([(cell or "").strip() for cell in array.to_pylist()])
        except CellError as error:
            raise InputError(f"in {what}, {error.message}") from None
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        raise InputError(f"{what} holds {array.type}; it should hold whole numbers, text, or lists of either")
    present = pc.invert(array.is_null(nan_is_null=True))
    values = column.folded(whole_numbers(array.filter(present).to_numpy(), what))
    return Ids(values, present.to_numpy(zero_copy_only=False).astype(np.int64))


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not pa.types.is_map(
        kind
    )


def _is_text(kind: Any) -> bool:
    """Whether the values are text, inside any lists or dictionary."""
    if _is_list(kind) or pa.types.is_dictionary(kind):
        return _is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())
