"""Lists of layers in CSV files, in the layouts of SCALE-Sim's GEMM and convolution topologies."""

import re
from pathlib import Path
from typing import NamedTuple

from podsim.chip.tiles import MAX_SIZE
from podsim.inputs.captions import refuse_scale
from podsim.inputs.errors import InputError, brief
from podsim.inputs.numerals import Numerals, is_number
from podsim.inputs.tables import Row, cell_at, open_table

# Each size, and the headings that give it, in lower case and with only their letters and digits.
_MULTIPLY = {"M": "m", "N": "n", "K": "k"}
_CONVOLUTION = {
    "IFMAP Height": "(ifmap|input)h(eight)?",
    "IFMAP Width": "(ifmap|input)w(idth)?",
    "Filter Height": "(filter|kernel)h(eight)?",
    "Filter Width": "(filter|kernel)w(idth)?",
    "Channels": "(num)?channels?",
    "Num Filter": "(num)?filters?",
    "Strides": "strides?(h|height)?",
}
_OPTIONAL = {"Batch": "batch(size|es)?", "Count": "count|repeats?|times"}
_STRIDE_WIDTH = {"Stride Width": "stridew(idth)?"}
# Columns of numbers that cannot change a multiply: a row's number, and what follows from its sizes.
# SCALE-Sim's files call the output's height, width and area Eh, Ew and e2.
_NO_EFFECT = re.compile(
    r"|no|id|idx|index|unnamed0|(layer|op)(no|id|idx|index)?|[kmgt]?(macs?|flops?|ops|params)|parameters|cycles"
    r"|(ofmap|output)(h|height|w|width|size)|e[hw2]"
)


class NamedMultiply(NamedTuple):
    name: str
    m: int
    k: int
    n: int


class Repeated(NamedTuple):
    """A multiply that is done `times` over, each time with other weights."""

    layer: NamedMultiply
    times: int = 1


class _Header(NamedTuple):
    header: list[str]
    sizes: dict[str, int]
    """The column of each size that the header names."""
    name: int | None

    @property
    def is_convolution(self) -> bool:
        return "M" not in self.sizes


def read_layers(path: Path) -> list[Repeated]:
    """The multiplies under a header that names the sizes of a multiply, or of a convolution, in any order."""
    with open_table(path) as table:
        rows = table.filled_rows()
    headers = [index for index, row in enumerate(rows) if _is_header(row)]
    start = min(headers, key=lambda index: rows[index].is_comment, default=None)
    if start is None:
        raise table.error(
            rows[0],
            f"no row names the columns M, N and K; start with the header Layer,M,N,K, or for convolutions "
            f"with Layer,{','.join(_CONVOLUTION)}",
        )
    with table.at(rows[start]):
        layout = _layout(rows[start])
    for row in rows[:start]:
        with table.at(row):
            _check_title(row, layout)

    body = [row for row in rows[start + 1 :] if not _is_caption(row, layout)]
    numerals = Numerals(([cell_at(row, at) for at in layout.sizes.values()] for row in body), table.separator)
    layers: list[Repeated] = []
    sizes: list[dict[str, int]] = []
    for row in body:
        with table.at(row):
            _check_other_cells(row, layout)
            sizes.append(_sizes(row, layout, numerals))
            name = "" if layout.name is None else " ".join(cell_at(row, layout.name).split())
            if not (row is body[-1] and _is_total(name, sizes)):
                layers.append(_multiply(name or f"line {row.line}", sizes[-1], layout))
    if not layers:
        raise InputError(f"{path} lists no multiplies; add a row under its header")
    return layers


def _word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _words(row: Row) -> list[str]:
    # Many of SCALE-Sim's own files head the height as a width. SCALE-Sim goes by position.
    joined = ",".join(map(_word, row.cells)).replace(
        "ifmapwidth,ifmapwidth,filter", "ifmapheight,ifmapwidth,filter"
    )
    return joined.split(",")


def _columns(row: Row, spellings: dict[str, str]) -> dict[str, list[int]]:
    words = _words(row)
    return {
        size: [column for column, word in enumerate(words) if re.fullmatch(spelling, word)]
        for size, spelling in spellings.items()
    }


def _is_header(row: Row) -> bool:
    return any(all(_columns(row, sizes).values()) for sizes in (_MULTIPLY, _CONVOLUTION))


def _layout(header: Row) -> _Header:
    is_multiply = all(_columns(header, _MULTIPLY).values())
    found = _columns(header, (_MULTIPLY if is_multiply else _CONVOLUTION | _STRIDE_WIDTH) | _OPTIONAL)
    if repeated := [size for size, columns in found.items() if len(columns) > 1]:
        raise InputError(f"two columns are headed {repeated[0]}; keep one")
    sizes = {size: columns[0] for size, columns in found.items() if columns}
    others = {column: word for column, word in enumerate(_words(header)) if column not in sizes.values()}
    named = [column for column, word in others.items() if re.fullmatch("(layer|op)?name|layer", word)]
    return _Header(header.cells, sizes, next(iter(named or others), None))


def _has_sizes(row: Row, layout: _Header) -> bool:
    return sum(is_number(cell_at(row, column)) for column in layout.sizes.values()) > 1


def _check_title(row: Row, layout: _Header) -> None:
    refuse_scale(row.cells)
    if _has_sizes(row, layout) and not row.is_comment:
        raise InputError(f"{brief(row.cells[0])} has sizes, but is above the header; move it below")


def _is_caption(row: Row, layout: _Header) -> bool:
    """A comment, the header again, or the name of a network above its layers, as in SCALE-Sim's files."""
    if row.is_comment:
        return not _has_sizes(row, layout)
    if layout.is_convolution and layout.name == 0 and not any(row.cells[1:]):
        # With as many numbers as a layer has, it is a layer written with another separator.
        return len(re.findall(r"\d+", row.cells[0])) < len(_CONVOLUTION)
    return list(map(_word, row.cells)) == list(map(_word, layout.header))


def _check_other_cells(row: Row, layout: _Header) -> None:
    """Cells that podsim does not use may be remarks, but nothing that would change the multiply."""
    if row.is_comment or re.match(r"#\D", row.cells[0]):
        raise InputError(f"{brief(row.cells[0])} could be a comment or a layer; remove the line or the #")
    for column, cell in enumerate(row.cells):
        heading = layout.header[column] if column < len(layout.header) else ""
        word = _word(heading)
        if not cell or cell == "1:1" or column in layout.sizes.values():
            continue
        if word == "sparsity" or (column != layout.name and re.fullmatch(r"\d+:\d+", cell)):
            raise InputError(f"the arrays are dense; remove the sparsity {brief(cell)}")
        if re.fullmatch("d(ata)?type|precision|format|dataflow", word):
            raise InputError(f"{heading} {brief(cell)} has no effect here; use --dtype or --dataflow instead")
        if is_number(cell) and column > 0 and not heading:
            raise InputError(
                f"{brief(cell)} is under no heading, with {len(row.cells)} cells under "
                f"{sum(map(bool, layout.header))} headings; head every column, and quote numbers with commas"
            )
        if is_number(cell) and not (_NO_EFFECT.fullmatch(word) or "name" in word):
            raise InputError(
                f"the column {brief(heading)} holds {cell}, which podsim would not use; "
                "remove it, or head it Count if it repeats the layer"
            )


def _sizes(row: Row, layout: _Header, numerals: Numerals) -> dict[str, int]:
    sizes = {}
    for size, column in layout.sizes.items():
        if not (cell := cell_at(row, column)):
            if size in _MULTIPLY | _CONVOLUTION:
                raise InputError(f"{size} is missing for {brief(row.cells[0])}; give a whole number")
            continue
        try:
            sizes[size] = numerals.whole(cell)
        except InputError as error:
            fault = error.message.removeprefix(brief(cell))
            raise InputError(f"{size} is {brief(cell)}, which{fault}") from None
        if not 1 <= sizes[size] <= MAX_SIZE:
            raise InputError(f"{size} is {brief(cell)}; give a whole number from 1 to {MAX_SIZE:,}")
    return sizes


def _is_total(name: str, sizes: list[dict[str, int]]) -> bool:
    """Whether the last of `sizes` is a spreadsheet's row of sums, and no layer."""
    *others, last = sizes
    adds_up = all(value == sum(other.get(size, 0) for other in others) for size, value in last.items())
    if not adds_up and name.lower() == "total":
        raise InputError(f"{brief(name)} is not the sum of the rows above it; remove the row, or rename it")
    return adds_up and bool(re.search(r"total|\bsum\b", name.lower()))


def _multiply(name: str, sizes: dict[str, int], layout: _Header) -> Repeated:
    batch, count = sizes.get("Batch", 1), sizes.get("Count", 1)
    if not layout.is_convolution:
        return Repeated(NamedMultiply(name, sizes["M"], sizes["K"], sizes["N"]), batch * count)
    # Each place of the filter gives a row of inputs, and each filter a column of weights.
    height = _places(sizes, "Height", sizes["Strides"])
    width = _places(sizes, "Width", sizes.get("Stride Width", sizes["Strides"]))
    window, channels = sizes["Filter Height"] * sizes["Filter Width"], sizes["Channels"]
    if "DP" in name:  # SCALE-Sim's mark for a depthwise layer, which filters each channel alone.
        count, channels = count * channels, 1
    layer = NamedMultiply(name, batch * height * width, window * channels, sizes["Num Filter"])
    if (largest := max(layer.m, layer.k)) > MAX_SIZE:
        raise InputError(f"its multiply has a side of {largest:,}; keep that within {MAX_SIZE:,}")
    return Repeated(layer, count)


def _places(sizes: dict[str, int], side: str, stride: int) -> int:
    """How many places the filter takes along one side. As in SCALE-Sim, the last may overhang."""
    inputs, window = sizes[f"IFMAP {side}"], sizes[f"Filter {side}"]
    if window > inputs:
        raise InputError(f"Filter {side} is {window}, but IFMAP {side} only {inputs}; include the padding")
    return (inputs - window + stride - 1) // stride + 1
