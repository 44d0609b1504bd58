"""A block of numbers in a table, told apart from its titles, header and labels, and put in order."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from podsim.inputs.errors import InputError, brief
from podsim.inputs.tables.delimited import DelimitedFile, Row, cell_at
from podsim.inputs.tables.numerals import is_number

Shapes = Collection[tuple[int, int]]
Header = list[str | None]
"""Each column's heading. It is None, rather than empty, where the header has no cell at all."""

# The heading of a column that says what each row is about.
_AXIS = re.compile(
    r"(from|source|src|sender|to|target|destination|dest|dst|receiver|layer|expert)s?"
    r"([ _]?(id|index|idx|no\.?|name|rank))?",
    re.I,
)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|all|mean|average", re.I)

_Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Grid:
    rows: list[Row]
    """Only the values, all in rows of one length."""
    headings: list[str]
    """One for each column of values, or none."""
    labels: list[str]
    """One for each row, or none."""
    corner: str
    """The heading of the labels."""
    titles: list[str]
    """The other text above the values, and all comments."""
    text_columns: list[list[str]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0].cells)

    def describe(self) -> str:
        """The shape, and the text that was not taken for values, which may explain a wrong shape."""
        found = "{} rows of {} values".format(*self.shape)
        texts = [*self.headings[:1], *(column[0] for column in self.text_columns), *self.titles]
        named = ", ".join(brief(text) for text in list(filter(None, texts))[:3])
        return f"{found} (besides the text {named})" if named else found


def read_grid(table: DelimitedFile, shapes: Shapes) -> Grid:
    """The numbers in `table`. The `shapes` that they may have show whether 0, 1, 2 are labels or values."""
    above, body = _above_and_body(table)
    header_row = _named_header(above, _usual_width(body))
    if (header_row is None or header_row.is_comment) and _starts_with_numbered_header(body, shapes):
        header_row = body.pop(0)
    header = _aligned(header_row, _usual_width(body))
    with table.at(header_row or body[0]):
        values, text, label_column = _sort_columns(header, body, shapes)

    headings = [header[column] or "" for column in values]
    if not all(headings):
        header_row, header, headings = None, [None] * len(header), []
    labels = [] if label_column is None else _column(body, label_column)
    if totals := list(filter(_TOTAL.fullmatch, [*headings, *labels])):
        raise InputError(f"{table.path} has a row or column called {brief(totals[0])}; remove its totals")
    titles = [" ".join(filter(None, row.cells)) for row in above if row is not header_row]
    titles += [header[column] or "" for column in sorted(set(range(len(header))) - set(values))]
    return Grid(
        rows=[_values(table, row, values, len(header)) for row in body],
        headings=headings,
        labels=labels,
        corner="" if label_column is None else header[label_column] or "",
        titles=titles,
        text_columns=[_column(body, column) for column in text],
    )


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _above_and_body(table: DelimitedFile) -> tuple[list[Row], list[Row]]:
    """The rows above the first row of values, with the comments, and the rest."""
    filled = table.filled_rows()
    rows = [row for row in map(_without_brackets, filled) if any(row.cells)]
    plain = [row for row in rows if not row.is_comment]
    start = next((index for index, row in enumerate(plain) if _has_values(row, plain[-1])), None)
    if start is None:
        last = filled[-1]
        raise table.error(last, f"no row holds numbers, and the last starts {brief(last.cells[0])}; add some")
    return [row for row in rows if row.is_comment or row.line < plain[start].line], plain[start:]


def _without_brackets(row: Row) -> Row:
    """Rows may be lists as Python and NumPy print them."""
    if not row.cells[0].startswith("[") and not "".join(row.cells[-2:]).endswith("]"):
        return row
    cells = []
    for cell in row.cells:
        inside = cell.strip("[] ")
        if is_number(inside):
            cells.append(inside)
        elif inside or not cell:
            cells.append(cell)
    return row._replace(cells=cells)


def _has_values(row: Row, last: Row) -> bool:
    """A title may hold a number too, as in `Traffic of May 3, 2026`, but it is not shaped like the rows."""
    numbers = sum(map(is_number, row.cells))
    is_prose = len(row.cells) != len(last.cells) and 2 * numbers <= len(row.cells)
    return is_number(row.cells[0]) or (numbers > 0 and not is_prose)


def _named_header(above: list[Row], width: int) -> Row | None:
    """The last row above the values with a name for each column. NumPy writes it as a comment."""

    def is_header(row: Row) -> bool:
        names = [name for name in _aligned(row, width) if name]
        if len(names) == 1:
            return width == 1 or (width == 2 and not row.cells[0])
        return len(names) >= width - 1 and len(set(names)) > 1  # A row of units repeats one word.

    return max(filter(is_header, above), key=lambda row: (not row.is_comment, row.line), default=None)


def _starts_with_numbered_header(body: list[Row], shapes: Shapes) -> bool:
    """Whether the first row repeats the labels, or counts up and is not needed as a row of values."""
    if len(body) == 1:
        return False
    corner, numbers = body[0].cells[0], list(filter(is_number, body[0].cells))
    has_corner = not is_number(corner)
    if has_corner and sorted(numbers) == sorted(_column(body[1:], 0)):
        return True
    if not (are_places(numbers) if has_corner else counts_up(numbers)):
        return False
    heights = {height for height, width in shapes if width == len(numbers)}
    fits_as_header, fits_as_values = len(body) - 1 in heights, len(body) in heights
    return bool(_AXIS.fullmatch(corner)) or (fits_as_header and (numbers[0] == "0" or not fits_as_values))


def _aligned(header: Row | None, width: int) -> Header:
    cells = list(header.cells) if header else []
    if header and header.is_comment:
        cells = [name for cell in cells if (name := cell.lstrip("# "))]
    while len(cells) > width and not cells[-1]:
        cells.pop()
    if len(cells) == width - 1:  # R writes no cell above the labels.
        return [None, *cells]
    return list(cells) if len(cells) == width else [None] * width


def _sort_columns(header: Header, body: list[Row], shapes: Shapes) -> tuple[list[int], list[int], int | None]:
    """The columns of values, those of text, and the one that labels the rows."""
    columns = range(len(header))
    axes = [column for column in columns if _AXIS.fullmatch(header[column] or "")]
    if len(axes) > 1:
        raise InputError(
            f"there is a second column of labels, {brief(header[axes[1]])}; "
            "pivot the table, so that those labels head its columns"
        )
    text = [column for column in columns if not any(is_number(cell_at(row, column)) for row in body)]
    values = sorted(set(columns) - set(text) - set(axes))
    index = [values.pop(0)] if len(values) > 1 and _is_index(values, header, body, shapes) else []
    if not values:
        raise InputError("no column holds values; add them beside the labels")

    headings = {header[column] for column in values}
    like_headings = [column for column in text if set(_column(body, column)) == headings]
    leading = [column for column in text if column < values[0]]  # Text further right is a remark.
    numbered = [column for column in leading if re.search(r"\d", cell_at(body[0], column))]
    return values, text, next(iter([*axes, *like_headings, *numbered, *index, *leading]), None)


def _is_index(columns: list[int], header: Header, body: list[Row], shapes: Shapes) -> bool:
    """Whether the first of these columns of numbers only numbers the rows."""
    cells, heading = _column(body, columns[0]), header[columns[0]]
    if is_number(heading or ""):
        return False
    if set(cells) == {header[column] for column in columns[1:]}:
        return True
    return are_places(cells) and (heading == "" or (len(body), len(columns) - 1) in shapes)


def _values(table: DelimitedFile, row: Row, columns: list[int], width: int) -> Row:
    extra = [cell for cell in row.cells[width:] if cell]
    if len(row.cells) <= columns[-1] or extra:
        found = sum(column < len(row.cells) for column in columns) + len(extra)
        raise table.error(
            row,
            f"this row has {found} values, and starts {brief(row.cells[0])}; "
            f"give it {len(columns)}, like the others",
        )
    return row if len(row.cells) == len(columns) else Row(row.line, [row.cells[at] for at in columns])


def _column(rows: list[Row], column: int) -> list[str]:
    return [cell_at(row, column) for row in rows]


def counts_up(labels: Sequence[str]) -> bool:
    """Whether the labels are 0, 1, 2, ... or 1, 2, 3, ..."""
    return _counts_up(_numbers(labels))


def are_places(labels: Sequence[str]) -> bool:
    """Whether the labels would count up if they were sorted."""
    return _counts_up(sorted(_numbers(labels)))


def order(labels: Sequence[str]) -> list[int]:
    """For each place, the index of its label. Labels that are not numbered are taken as they come.

    >>> order(["chip 2", "chip 0", "chip 1"]), order(["c", "a", "b"])
    ([1, 2, 0], [0, 1, 2])
    """
    keys, as_given = _keys(labels), list(range(len(labels)))
    numbers = [[part for part in key if isinstance(part, int)] for key in keys]
    shapes = {tuple(part if isinstance(part, str) else 0 for part in key) for key in keys}
    if len(shapes) > 1:
        return as_given
    # Equal runs, such as a host's name for each of its chips, are no mistake.
    if len(set((repeats := Counter(keys)).values())) > 1:
        repeated = labels[keys.index(repeats.most_common(1)[0][0])]
        raise InputError(f"the label {brief(repeated)} is repeated; give each label once")
    if numbers == sorted(numbers):
        return as_given
    by_number = sorted(as_given, key=numbers.__getitem__)
    has_one_number = len(numbers[0]) == 1
    if has_one_number and _counts_up([numbers[index][0] for index in by_number]):
        return by_number
    # Labels with several numbers, such as coordinates, may rightly vary the first one fastest.
    if not has_one_number and list(labels) != sorted(labels):
        return as_given
    late = next(index for index in as_given[1:] if numbers[index] < numbers[index - 1])
    raise InputError(
        f"the label {brief(labels[late])} comes after {brief(labels[late - 1])}; "
        "put the labels in order, or number them by place from 0"
    )


def order_like(columns: Sequence[str], rows: Sequence[str]) -> list[int]:
    """The order of `columns`, which follow the `rows` if they have the same names.

    >>> order_like(["to b", "to a"], ["from a", "from b"])
    [1, 0]
    """
    column_keys, row_keys = _keys(columns), _keys(rows)
    if column_keys == row_keys or set(column_keys).isdisjoint(row_keys):
        return order(columns)
    index_of = {key: index for index, key in enumerate(column_keys)}
    if len(index_of) == len(rows) and set(index_of) == set(row_keys):
        return [index_of[row_keys[row]] for row in order(rows)]
    odd = [label for label, key in zip(rows, row_keys, strict=True) if key not in index_of]
    found = f"no column is labelled {brief(odd[0])}" if odd else "a label is repeated"
    raise InputError(f"{found}; give the rows and the columns the same labels")


def _counts_up(numbers: Sequence[float]) -> bool:
    firsts = (0, 1) if len(numbers) > 1 else (0,)  # A lone 1 is more likely a value.
    return bool(numbers) and any(list(numbers) == list(range(at, at + len(numbers))) for at in firsts)


def _numbers(labels: Sequence[str]) -> list[float]:
    try:
        return [float(label) for label in labels]
    except ValueError:
        return []


def _keys(labels: Sequence[str]) -> list[_Key]:
    """The words and numbers of each label, without those that all start or end with."""
    if (numbers := _numbers(labels)) and all(number.is_integer() for number in numbers):
        return [(int(number),) for number in numbers]
    words = [re.findall(r"\d{1,18}|[^\W\d_]+", label.casefold()) for label in labels]
    for end in (0, -1):
        while all(len(each) > 1 for each in words) and len({each[end] for each in words}) == 1:
            for each in words:
                del each[end]
    return [tuple(int(word) if word.isdecimal() else word for word in each) for each in words]
