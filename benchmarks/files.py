"""CPU time of reading large click logs and a large matrix. It writes about 0.5 GB of temporary files."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import best_of, print_header, print_row

from podsim.inputs.tables.matrices import read_matrix
from podsim.workloads.embedding.readers import read_ids
from podsim.workloads.embedding.readers.columns import IdColumn

BATCH, TABLES, FIRST_TABLE, CHIPS = 65_536, 26, 14, 4096


def write_logs(folder, random):
    """Ten batches in Criteo's layout: a label, 13 counts and 26 hashes, a tenth of them missing."""
    hashes = random.integers(2**32, size=(BATCH, TABLES))
    missing = random.random(hashes.shape) < 0.1
    counts = random.integers(200, size=(BATCH, FIRST_TABLE)).astype(str)
    cells = np.hstack([counts, np.where(missing, "", np.char.mod("%08x", hashes))])
    text = "".join("\t".join(row) + "\n" for row in cells.tolist()).encode()
    (folder / "day_0.tsv").write_bytes(text * 10)
    (folder / "day_0.tsv.gz").write_bytes(gzip.compress(text, 1) * 10)
    table = pa.table({f"t{at}": pa.array(hashes[:, at], mask=missing[:, at]) for at in range(TABLES)})
    pq.write_table(pa.concat_tables([table] * 10), folder / "day_0.parquet")


def time_log(path, columns, header):
    reads = [lambda rows=rows: read_ids(path, columns, header, rows) for rows in (BATCH, 10 * BATCH)]
    print_row(f"`{path.name}`", *(f"{best_of(read)[0]:.2g} s" for read in reads))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        write_logs(folder, random)
        print_header("File", f"{BATCH:,} rows", f"{10 * BATCH:,} rows")
        in_text = [IdColumn(f"t{at}", FIRST_TABLE + at, 16, 10**7) for at in range(TABLES)]
        time_log(folder / "day_0.tsv", in_text, False)
        time_log(folder / "day_0.tsv.gz", in_text, False)
        time_log(folder / "day_0.parquet", [IdColumn(f"t{at}", modulus=10**7) for at in range(TABLES)], None)

        np.savetxt(folder / "sizes.csv", random.integers(10**6, size=(CHIPS, CHIPS)), "%d", ",")
        seconds, _ = best_of(lambda: read_matrix(folder / "sizes.csv", CHIPS))
        print(f"\nA CSV matrix of {CHIPS:,} x {CHIPS:,}: {seconds:.2g} s")
