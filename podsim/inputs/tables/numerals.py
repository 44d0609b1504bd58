"""The one rule for reading a number, or a number of bytes, from a table's cell."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.inputs.errors import InputError, brief
from podsim.inputs.schema import byte_count
from podsim.inputs.units import SIZE

_EXPONENT = r"(?:[eE][-+]?\d{1,3})?"
_GROUPING = "'\u2019_ \xa0\u202f"
# Anything shaped like a number. The patterns for each decimal mark then check where its marks are.
_NUMBER = rf"[-+]?[.,]?\d(?:[\d.,{_GROUPING}]{{0,60}}\d)?\.?{_EXPONENT}"
_WITH_UNIT = re.compile(rf"({_NUMBER})\s*((?:[kKMGTP]i?)?(?:B|b|bytes?|bits?))?")
_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[-+]?\d*([{mark}]\d*)?{_EXPONENT}|[-+]?[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+([{mark}]\d*)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN_ROW = re.compile(r"[0-9.eE+ ]*")

LARGEST = 2**62
_EXACT_FLOATS = 2**53
_ROUNDED_FROM = 100  # Below this, `byte_count` takes a fraction for a forgotten unit.


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with or without a unit of size, as opposed to a name."""
    return bool(_WITH_UNIT.fullmatch(cell))


def split_unit(cell: str) -> tuple[str, str]:
    """The number in a cell, and the unit of size after it, if any."""
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2] or "") if match else (cell, "")


def decimal_marks(text: str) -> list[str]:
    """The decimal marks under which `text` is a number.

    >>> decimal_marks("12,5"), decimal_marks("1,234,567"), decimal_marks("1.234"), decimal_marks("n/a")
    ([','], ['.'], ['.', ','], [])
    """
    if not re.fullmatch(_NUMBER, text):
        return []
    return [mark for mark, pattern in _BY_DECIMAL_MARK.items() if pattern.fullmatch(text)]


class Numerals:
    """Reads the numbers of one file. Its `rows` of values show whether 1.234 has a decimal mark."""

    def __init__(self, rows: Iterable[Iterable[str]] = (), separator: str = ",") -> None:
        self._rows = rows
        self._separator = separator

    def read(self, text: str, whole: bool = False) -> Decimal:
        """The exact value. `whole` says that a fraction would make no sense here.

        >>> Numerals([["12,5"]], ";").read("1.234"), Numerals([["12.5"]], ";").read("1.234")
        (Decimal('1234'), Decimal('1.234'))
        """
        if not (marks := decimal_marks(text)):
            found = f"{brief(text)} is not a number" if text else "the cell is empty"
            raise InputError(f"{found}; write a number, as in 0, 1024 or 1.5e6")
        mark = "."
        if "." in text or "," in text:
            mark = self._decimal_mark or self._usual_mark(text, marks, whole)
        if mark not in marks:
            raise InputError(f"{brief(text)} lacks the decimal mark {mark!r} of other cells; use one mark")
        return Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))

    def whole(self, text: str) -> int:
        value = self.read(text, whole=True)
        if value != int(value):
            raise InputError(f"{brief(text)} is not a whole number; round it")
        return int(value)

    def plain_row(self, cells: Sequence[str]) -> NDArray[np.float64] | None:
        """What `read` gives for each cell, but fast. It is None if any cell needs `read` itself."""
        text = " ".join(cells)
        if not _PLAIN_ROW.fullmatch(text) or ("." in text and self._decimal_mark != "."):
            return None
        with suppress(ValueError):
            return np.array(cells, np.float64)
        return None

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The decimal mark of the first number that can be read in only one way."""
        found = (decimal_marks(split_unit(cell)[0]) for row in self._rows for cell in row)
        return next((marks[0] for marks in found if len(marks) == 1), None)

    def _usual_mark(self, text: str, marks: list[str], whole: bool) -> str:
        if len(marks) == 1:
            return marks[0]
        has_thousands_comma = "," in text and (whole or self._separator != ";")
        has_decimal_point = "." in text and not whole and self._separator in ", "
        if has_thousands_comma or has_decimal_point:
            return "."
        raise InputError(
            f"{brief(text)} could have a decimal point or a thousands mark; "
            "remove the mark if it parts thousands, or else add a 0 at the end"
        )


def sizes_in(cells: list[str], unit: str, numerals: Numerals) -> NDArray[np.int64]:
    """The bytes in each cell. `unit` is that of bare numbers."""
    if (plain := numerals.plain_row(cells)) is not None and plain.max() < _EXACT_FLOATS:
        sizes = plain * float(SIZE.units[unit])
        rounded = sizes.round()
        if sizes.max() < _EXACT_FLOATS and (sizes == rounded)[sizes < _ROUNDED_FROM].all():
            return rounded.astype(np.int64)
    return np.array([size_of(_quantity(cell, unit, numerals)) for cell in cells])


def _quantity(cell: str, usual_unit: str, numerals: Numerals) -> str:
    number, unit = split_unit(cell)
    unit = unit or usual_unit
    value = numerals.read(number, whole=unit == "B")
    return str(value) if unit == "B" else f"{value} {unit}"


def size_of(value: Any) -> int:
    return min(byte_count(value), LARGEST)
