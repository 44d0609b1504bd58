"""Parquet files, and the folders of them that Spark, Dask and pandas write."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from podsim.inputs.errors import InputError
from podsim.inputs.files import reading

_SUFFIXES = (".parquet", ".parq", ".pq")


def is_named(path: Path) -> bool:
    with reading(path):
        return path.suffix.lower() in _SUFFIXES or path.is_dir()


def parts(path: Path) -> list[Path]:
    """The file, or those in the folder and below it, with part-2 before part-10."""
    with reading(path):
        if not path.is_dir():
            path.stat()
            return [path]
        # Writers keep their notes and unfinished parts under names that start with . or _.
        found = [
            each
            for each in path.rglob("*")
            if each.suffix.lower() in _SUFFIXES
            and each.is_file()
            and not any(name.startswith((".", "_")) for name in each.relative_to(path).parts)
        ]
    if not found:
        raise InputError(f"the folder {path} holds no .parquet files; name a file, or a folder of those")
    return sorted(found, key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(each)))


@contextmanager
def reading_parquet(path: Path) -> Iterator[None]:
    """Report a missing library or a damaged file as an input error."""
    try:
        from pyarrow import ArrowException
    except ImportError:
        raise InputError("reading Parquet needs pyarrow; run pip install 'podsim[parquet]'") from None
    with reading(path):
        try:
            yield
        except ArrowException as error:
            raise InputError(f"{path} is not a whole Parquet file ({error}); write it again") from None


def read_frame(path: Path, most_rows: int) -> Any:
    """A data frame, in which a subfolder such as `source=3` gives a column."""
    with reading_parquet(path):
        from pyarrow.dataset import dataset

        files = dataset(list(map(str, parts(path))), partitioning="hive", partition_base_dir=str(path))
        if (rows := files.count_rows()) > most_rows:
            raise InputError(f"{path} has {rows:,} rows, past the limit of {most_rows:,}; add up each pair's")
        return files.to_table().to_pandas()
