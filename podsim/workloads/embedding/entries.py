"""Lists the tables of an `embedding` step, and finds and checks the ids of each."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from podsim.arrays import Ints
from podsim.chip import number_format
from podsim.inputs.errors import InputError, Key, at, suggest
from podsim.inputs.schema import plain_word
from podsim.workloads.embedding.ids.counts import Ids, Lookups
from podsim.workloads.embedding.ids.distributions import BagSizes, Popularity
from podsim.workloads.embedding.ids.generated import GeneratedLookups
from podsim.workloads.embedding.ids.given import GivenLookups
from podsim.workloads.embedding.readers import read_ids
from podsim.workloads.embedding.readers.arrays import listed_ids
from podsim.workloads.embedding.readers.columns import PADDING, IdColumn
from podsim.workloads.embedding.schema import MAX_TABLES, EmbeddingSpec, IdSource, TableSpec
from podsim.workloads.embedding.tables import EmbeddingTable

KEPT_IDS = 2**25  # A step with no more ids keeps them, at up to 13 bytes each, for every plan that it counts.


@dataclass
class TableEntry:
    """One table, with the place of its description in the step, and its ids if the user gave them."""

    table: EmbeddingTable
    spec: TableSpec
    index: int
    source: IdSource
    given: Ids | None = None

    @property
    def ids_keys(self) -> tuple[Key, ...]:
        return ("tables", self.index, "ids") if self.spec.ids else ("ids",)

    @property
    def column(self) -> IdColumn:
        name, source = self.table.name, self.source
        columns = {plain_word(table): column for table, column in (source.columns or {}).items()}
        modulus = self.table.rows if source.modulo else None
        return IdColumn(name, columns.get(plain_word(name)), source.base or 10, modulus)


def entries_of(step: EmbeddingSpec) -> list[TableEntry]:
    if (total := sum(spec.count for spec in step.tables)) > MAX_TABLES:
        raise InputError(f"{total:,} tables is past the limit of {MAX_TABLES:,}; merge some", "tables")
    for key in ("ids", "sharding"):
        if getattr(step, key) and all(getattr(spec, key) for spec in step.tables):
            raise InputError(f"every table has its own `{key}`, so this has no effect; remove it", key)
    entries: dict[str, TableEntry] = {}
    for index, spec in enumerate(step.tables):
        for copy in range(spec.count):
            name = (
                f"{spec.name}_{copy}"
                if spec.name and spec.count > 1
                else spec.name or f"table_{len(entries)}"
            )
            if plain_word(name) in entries:
                raise InputError(f"two tables are called {name!r}; rename one", "tables", index)
            table = EmbeddingTable(name, spec.rows, spec.dim, number_format(spec.dtype).size(1), spec.pooled)
            entries[plain_word(name)] = TableEntry(
                table, spec, index, spec.ids or step.ids or IdSource(zipf=0)
            )
    return list(entries.values())


def load_ids(entries: list[TableEntry], batch: int | None) -> None:
    by_file: dict[tuple[Path, bool | None], list[TableEntry]] = defaultdict(list)
    for entry in entries:
        if entry.source.file:
            by_file[entry.source.file, entry.source.header].append(entry)
        elif entry.source.values is not None:
            with at(*entry.ids_keys):
                entry.given = listed_ids(entry.source.values, entry.column)
    for (path, header), readers in by_file.items():
        _check_columns(readers)
        with at(*readers[0].ids_keys):
            found = read_ids(path, [entry.column for entry in readers], header, batch)
        for entry, ids in zip(readers, found, strict=True):
            entry.given = ids


def _check_columns(readers: list[TableEntry]) -> None:
    """Each key of a `columns` must be a table that reads that column."""
    used = {plain_word(entry.table.name): entry.column.given for entry in readers}
    for entry in {entry.ids_keys: entry for entry in readers}.values():
        for name, column in (entry.source.columns or {}).items():
            if used.get(plain_word(name)) != column:
                remedy = suggest(name, list(used)[:40])
                with at(*entry.ids_keys, "columns", name):
                    raise InputError(f"no table called {name!r} takes these ids; {remedy}")


def lookups_of(entries: list[TableEntry], samples: Ints, cores: int, seed: int) -> list[Lookups]:
    lookups: list[Lookups] = []
    held = 0.0
    for number, entry in enumerate(entries):
        rows, source, sizes = entry.table.rows, entry.source, entry.spec.ids_per_sample
        if entry.given:
            with at(*entry.ids_keys):
                _check_ids(entry.given, entry, int(samples.sum()))
                lookups.append(GivenLookups(entry.given, rows, samples, cores))
            continue
        # Were row 0 the hottest in every table, they would all pile up on one chip.
        hottest = np.random.default_rng([seed, number, 1]).integers(rows) if number or source.hashed else 0
        popularity = Popularity(rows, source.zipf or 0, int(hottest), bool(source.hashed and source.zipf))
        bags = BagSizes(*sizes.ends, sizes.mean or 0) if sizes else BagSizes(1, 1)
        generated = GeneratedLookups(bags, popularity, samples, cores, (seed, number))
        generated.keeps_ids = (held := held + generated.effort_of_ids) <= KEPT_IDS
        lookups.append(generated)
    return lookups


def _check_ids(ids: Ids, entry: TableEntry, batch: int) -> None:
    table, lengths = entry.table, entry.spec.ids_per_sample
    what = f"the table {table.name!r}" + (f" in {entry.source.file}" if entry.source.file else "")
    if len(ids.lengths) != batch:
        raise InputError(
            f"{what} has {len(ids.lengths):,} samples, but the batch has {batch:,}; make them agree"
        )
    if len(ids.values) and (ids.values.min() < 0 or ids.values.max() >= table.rows):
        first = ((ids.values < 0) | (ids.values >= table.rows)).argmax()
        remedy = "raise `rows`, or add `modulo: true` to `ids`"
        if ids.values[first] == PADDING:
            remedy = "leave padding out, and give each sample's length"
        raise InputError(
            f"sample {ids.samples[first]} of {what} has the id {ids.values[first]}, which is out of range: "
            f"ids run from 0 to {table.rows - 1}; correct it, or {remedy}"
        )
    if lengths is None:
        return
    if lengths.mean is not None:
        raise InputError(f"{what} has its ids given, so a mean `ids_per_sample` has no effect; remove it")
    low, high = lengths.ends
    if (ragged := (ids.lengths < low) | (ids.lengths > high)).any():
        raise InputError(
            f"sample {ragged.argmax()} of {what} has {ids.lengths[ragged.argmax()]} ids, but "
            f"`ids_per_sample` is {low if low == high else f'{low} to {high}'}; correct the ids, or remove "
            "`ids_per_sample` if they are meant to be ragged"
        )
