"""`podsim systolic`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from podsim.cli.output import Flag, JsonFlag, print_json, print_tables
from podsim.inputs.errors import InputError, brief
from podsim.inputs.units import show_si, show_size
from podsim.results.tables import Column, table

if TYPE_CHECKING:
    from podsim.chip import Chip, Counts, SystolicArray
    from podsim.chip.layers import Repeated

Report = dict[str, Any]


def systolic(
    layers: Path | None = None,
    /,
    *,
    m: Annotated[int | None, Parameter(name=["-m", "--m"])] = None,
    k: Annotated[int | None, Parameter(name=["-k", "--k"])] = None,
    n: Annotated[int | None, Parameter(name=["-n", "--n"])] = None,
    array: str | None = None,
    dataflow: str = "ws",
    double_buffer: Flag = False,
    chip: str | None = None,
    dtype: str | None = None,
    step: Flag = False,
    accumulate: str | None = None,
    trace: Flag = False,
    cycle: str | None = None,
    json: JsonFlag = False,
) -> None:
    """Count the cycles of a matrix multiply on a systolic array, or step through them.

    Parameters
    ----------
    layers
        A CSV file of multiplies (Layer,M,N,K) or of SCALE-Sim's convolutions, instead of -m, -k and -n.
    m
        Rows of the inputs: the batch.
    k
        Columns of the inputs, and rows of the weights.
    n
        Columns of the weights.
    array
        Rows x columns of cells. Default: 128x128, or the chip's.
    dataflow
        ws (weight stationary) or os (output stationary).
    double_buffer
        Start each tile while the one before is still in the array.
    chip
        Also time the multiply on this whole chip: a preset such as v5e, or a YAML file.
    dtype
        fp32, bf16, fp16, fp8, fp4, int8 or int4. Default: bf16, or the chip's first format.
    step
        Step seeded random matrices through every cycle, and compare the product with NumPy's.
    accumulate
        With --step: bf16, to see what narrower sums lose.
    trace
        Print the array after every cycle.
    cycle
        Print the array after this cycle, or each of a range such as 4-8.
    """
    from podsim.chip import Chip, number_format
    from podsim.cli import stepping

    whole = Chip.parse(chip) if chip is not None else None
    grid = _array(array, whole, dataflow, double_buffer)
    usual = next(iter(whole.mxu.formats)) if whole and not whole.mxu.speed("bf16") else "bf16"
    dtype = number_format(usual if dtype is None else dtype).name
    multiplies = _multiplies(layers, m, k, n)
    traced = trace or cycle is not None
    if accumulate is not None and not step:
        raise InputError("--accumulate changes only real values; add --step")
    if traced and layers:
        raise InputError("only one multiply can be printed cycle by cycle; give -m, -k and -n, not a file")

    reports = [_report(multiply, grid, dtype, whole) for multiply in multiplies]
    frames = stepping.trace(multiplies[0].layer, grid, dtype, cycle) if traced else {}
    if step:
        errors = stepping.errors([multiply.layer for multiply in multiplies], grid, dtype, accumulate)
        for report, error in zip(reports, errors, strict=True):
            report["error"] = error
    total = _total(reports, grid) if layers else reports[0]
    if json:
        setup: Report = {"array": [grid.rows, grid.columns], "dataflow": grid.dataflow, "dtype": dtype}
        setup |= {"double_buffer": double_buffer} | ({"layers": reports} if layers else {})
        print_json(total | setup | frames)
        return
    if frames:
        stepping.print_trace(frames)
    _print_counts([*reports, total] if layers else reports, grid, dtype)
    if whole:
        _print_times(reports, whole, dtype)


def _array(shape: str | None, chip: "Chip | None", dataflow: str, double_buffer: bool) -> "SystolicArray":
    from podsim.chip import SystolicArray

    if chip and shape is not None:
        raise InputError(f"the {chip.name} chip has arrays of its own; give --array or --chip, not both")
    rows = columns = chip.mxu.side if chip else 128
    if shape is not None:
        if not (match := re.fullmatch(r"\s*(\d{1,20})\s*(?:[xX×]\s*(\d{1,20})\s*)?", shape)):
            raise InputError(f"--array {brief(shape)} is not a shape; write rows x columns, as in 128x128")
        rows, columns = int(match[1]), int(match[2] or match[1])
    return SystolicArray(rows, columns, dataflow.lower(), double_buffer)


def _multiplies(path: Path | None, m: int | None, k: int | None, n: int | None) -> "list[Repeated]":
    from podsim.chip.layers import NamedMultiply, Repeated, read_layers

    if path and (m, k, n) != (None, None, None):
        raise InputError(f"{path} gives the sizes; leave out -m, -k and -n")
    if path:
        return read_layers(path)
    if m is None or k is None or n is None:
        raise InputError("give all of -m, -k and -n, or a CSV file with the header Layer,M,N,K")
    return [Repeated(NamedMultiply("multiply", m, k, n))]


def _counted(counts: "Counts", times: int = 1) -> Report:
    keys = ["cycles", "macs", "operand_reads", "input_reads", "weight_reads"]
    return {key: times * getattr(counts, key) for key in keys} | {"utilisation": counts.utilisation}


def _report(multiply: "Repeated", array: "SystolicArray", dtype: str, chip: "Chip | None") -> Report:
    from podsim.chip import critical_batch, matmul, number_format

    (name, m, k, n), times = multiply
    report: Report = {"name": name, "m": m, "k": k, "n": n, "times": times}
    report |= _counted(array.count(m, k, n), times)
    report["tiles"] = times * array.schedule(m, k, n).tiles
    report["operand_bytes"] = number_format(dtype).size(report["operand_reads"])
    if chip:
        cost = matmul(chip, m, k, n, dtype) * times
        report["chip"] = {"time_s": cost.seconds, "critical_batch": critical_batch(chip, k, n, dtype)}
        report["chip"] |= cost.summary()
    return report


def _total(reports: list[Report], array: "SystolicArray") -> Report:
    from podsim.chip import Counts

    keys = ["cycles", "macs", "input_reads", "weight_reads", "tiles", "operand_bytes"]
    sums = {key: sum(report[key] for report in reports) for key in keys}
    counts = Counts(cells=array.rows * array.columns, **{key: sums[key] for key in keys[:4]})
    return {"name": "total"} | _counted(counts) | sums


def _show_sizes(report: Report) -> str:
    sizes = f"{report['m']} x {report['k']} x {report['n']}"
    return f"{sizes}, {report['times']:,} times" if report["times"] > 1 else sizes


def _print_counts(reports: list[Report], array: "SystolicArray", dtype: str) -> None:
    from podsim.chip.systolic import DATAFLOWS

    stepped = "error" in reports[0]
    rows = [
        report
        | {
            "sizes": _show_sizes(report) if "m" in report else "",
            "reads": f"{report['operand_reads']:,} ({show_size(report['operand_bytes'])})",
        }
        for report in reports
    ]
    columns: list[str | Column] = [Column("name", ""), Column("sizes", "m x k x n"), "tiles", "cycles"]
    columns += [Column("macs", "multiply-adds"), "utilisation", Column("reads", "operand reads")]
    if stepped:
        columns.append(Column("error", write="{:.2g}".format))
    title = f"One {array.rows}x{array.columns} array, {DATAFLOWS[array.dataflow]}, {dtype}"
    if array.double_buffer:
        title += ", double-buffered"
    print_tables(table(title, rows, columns))
    if stepped:
        print("Error is the product's distance from NumPy's in fp64, as a share of its norm.\n")


def _print_times(reports: list[Report], chip: "Chip", dtype: str) -> None:
    rows = [report["chip"] | {"name": report["name"]} for report in reports]
    for row in rows:
        row["critical_batch"] = row["critical_batch"] or "none"
        row["padding"] = f"{row['flop_waste']:.0%}, {row['byte_waste']:.0%}"
    if len(rows) > 1:
        rows.append(
            {"name": "total"} | {key: sum(row[key] for row in rows) for key in ("time_s", "hbm_bytes")}
        )
    columns = [
        Column("name", ""),
        Column("binds", "bound by"),
        Column("time_s"),
        Column("hbm_bytes", "HBM traffic"),
        Column("intensity", "ops/byte", "{:,.1f}".format),
        Column("critical_batch"),
        Column("padding", "padding: ops, bytes"),
    ]
    title = f"The whole {chip.name} chip, with a peak of {show_si(chip.peak(dtype), 'OP/s')}"
    print_tables(table(title, rows, columns))
