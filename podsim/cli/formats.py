"""`podsim formats`."""

import math
from typing import Any

from podsim.cli.output import JsonFlag, print_json, print_tables
from podsim.inputs.errors import InputError
from podsim.results.tables import Column, table

TERMS = 4096  # The ones that are summed. A bf16 sum stops growing at 256, so the loss is plain.


def formats(*values: float, json: JsonFlag = False) -> None:
    """Show what numbers become in each format, and what summing in bf16 would lose.

    Parameters
    ----------
    values
        The numbers to store. Default: 257, 70000 and 1e-7.
    """
    import numpy as np

    from podsim.chip import FORMATS, SystolicArray
    from podsim.chip.stepper import Stepper

    values = values or (257, 70_000, 1e-7)
    if not all(map(math.isfinite, values)):
        raise InputError(
            f"{', '.join(map(str, values))} are not all finite; give numbers such as 257 or 1e-7"
        )
    stored = {name: entry.round(values).tolist() for name, entry in FORMATS.items()}
    cell, ones = SystolicArray(1, 1, "os"), np.ones((1, TERMS))
    sums = {
        name: float(Stepper(cell, ones, ones.T, "bf16", name).run().product[0, 0])
        for name in ["fp32", "bf16"]
    }
    entries = {
        name: {"size_bytes": entry.bytes, "accumulator": entry.accumulator, "stored": _plain(stored[name])}
        for name, entry in FORMATS.items()
    }
    if json:
        print_json({"values": values, "formats": entries, "sum_of_ones": {"terms": TERMS} | sums})
        return
    digits = "{:.10g}".format
    rows = [
        entry | {"format": name} | {str(place): value for place, value in enumerate(stored[name])}
        for name, entry in entries.items()
    ]
    columns = [Column("format"), Column("accumulator", "sums in"), Column("size_bytes", "bytes", str)]
    columns += [Column(str(place), digits(value), digits) for place, value in enumerate(values)]
    print_tables(table("", rows, columns))
    print(f"The sum of {TERMS:,} ones is {sums['fp32']:,.0f} in fp32, and {sums['bf16']:,.0f} in bf16.")


def _plain(values: list[float]) -> list[Any]:
    """JSON has no numbers for inf and nan."""
    return [value if math.isfinite(value) else str(value) for value in values]
