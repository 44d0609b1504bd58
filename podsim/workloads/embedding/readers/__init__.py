"""Readers of the ids that users give, in lists, arrays and click logs. A file's name gives its format."""

from collections.abc import Sequence
from pathlib import Path

from podsim.inputs.errors import InputError
from podsim.inputs.tables import parquet
from podsim.workloads.embedding.ids.counts import Ids
from podsim.workloads.embedding.readers.arrays import read_arrays, read_json
from podsim.workloads.embedding.readers.columns import IdColumn
from podsim.workloads.embedding.readers.text_logs import read_text_log


def read_ids(
    path: Path, columns: Sequence[IdColumn], header: bool | None = None, batch: int | None = None
) -> list[Ids]:
    """The ids in each of `columns`. Of a click log, only the first `batch` rows are read."""
    is_parquet = parquet.is_named(path)
    suffix = ".parquet" if is_parquet else path.suffix.lower()
    if not is_parquet and suffix not in (".npy", ".npz", ".json"):
        return read_text_log(path, columns, header, batch)
    if header is not None:
        raise InputError(f"`header` has no effect on a {suffix} file; remove it", "header")
    if is_parquet:
        with parquet.reading_parquet(path):
            from podsim.workloads.embedding.readers.parquet_logs import read_parquet_log

        return read_parquet_log(path, columns, batch)
    if any(column.given is not None or column.base != 10 for column in columns):
        raise InputError(f"`columns` and `base` have no effect on a {suffix} file; remove them")
    return read_json(path, columns) if suffix == ".json" else read_arrays(path, columns)
