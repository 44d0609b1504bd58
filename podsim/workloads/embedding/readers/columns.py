"""Which column of a click log holds a table's ids, and how its cells spell them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from podsim.arrays import Ints
from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.schema import plain_word
from podsim.inputs.tables.numerals import Numerals, is_number
from podsim.workloads.embedding.ids.counts import CHUNK, Ids, id_type

PADDING = -1
HEXADECIMAL = re.compile("(0[xX])?[0-9a-fA-F]{1,64}")

_DIGITS = {10: re.compile("[0-9]*"), 16: re.compile("[0-9a-fA-F]*")}
_DIGITS_IN_63_BITS = {10: 18, 16: 15}
_DECIMAL = re.compile(r"(-?[0-9]{1,40})(\.0)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}( \d{3})* 0\d\d( \d{3})*")


class CellError(InputError):
    """A fault in the cell of one sample."""

    def __init__(self, message: str, sample: int) -> None:
        super().__init__(message)
        self.sample = sample


@dataclass(frozen=True)
class IdColumn:
    """A table's ids in a file."""

    table: str
    given: str | int | None = None
    """The column's name or place. By default, it has the table's name."""
    base: int = 10
    modulus: int | None = None

    @property
    def source(self) -> str | int:
        return self.table if self.given is None else self.given

    def place(self, headings: Sequence[str]) -> int:
        """Where this column is among `headings`."""
        if isinstance(self.source, int):
            if self.source >= len(headings):
                raise InputError(
                    f"there is no column {self.source} for the table {self.table!r}; "
                    f"give a place from 0 to {len(headings) - 1}"
                )
            return self.source
        places = [place for place, heading in enumerate(headings) if self.is_headed(heading)]
        if len(places) > 1:
            raise InputError(
                f"two columns are headed {self.source!r}; put a sample's ids in one cell, as in 3 17 4"
            )
        if not places:
            raise InputError(
                f"there are no ids for the table {self.table!r}, as no column is headed {self.source!r}; "
                f"name one in `columns`: {suggest(self.source, [*filter(None, headings)][:50])}"
            )
        return places[0]

    def is_headed(self, heading: str) -> bool:
        return heading_word(str(self.source)) == heading_word(heading)

    def from_text(self, cells: Sequence[str]) -> Ids:
        """The ids in a cell for each sample."""
        widths = np.fromiter(map(len, cells), np.int64, len(cells))
        if (values := self._single_ids(cells, widths)) is not None:
            return Ids(self.folded(values), np.minimum(widths, 1))
        bags: list[list[int]] = []
        try:
            bags.extend(map(self._bag, cells))
        except InputError as error:
            raise CellError(f"{error.message} (for the table {self.table!r})", len(bags)) from None
        values = np.array([value for bag in bags for value in bag], object)
        return Ids(self.folded(values), np.array([len(bag) for bag in bags], np.int64))

    def _single_ids(self, cells: Sequence[str], widths: Ints) -> NDArray[Any] | None:
        """A fast way to read cells that are empty or hold only digits. It gives None for any others."""
        digits = "".join(cells)
        if widths.max(initial=0) > _DIGITS_IN_63_BITS[self.base] or not _DIGITS[self.base].fullmatch(digits):
            return None
        if self.base == 16 and (widths % 8 == 0).all():  # Criteo's 32-bit hashes.
            return np.frombuffer(bytes.fromhex(digits), ">u4")
        return np.fromiter(map(int, filter(None, cells), repeat(self.base)), np.int64)

    def _bag(self, cell: str) -> list[int]:
        """One sample's ids. Commas count only inside brackets, since 1,234 could be one id or two."""
        listed = cell.startswith("[") and cell.endswith("]")
        words = re.findall(r"[^\s,'\"]+", cell[1:-1]) if listed else re.findall("[^ \n]+", cell)
        if self.base == 16:
            if not all(map(HEXADECIMAL.fullmatch, words)):
                raise InputError(f"{brief(cell)} is not a sample's ids; write hexadecimal, as in 68fd1e64 3a")
            return [int(word, 16) for word in words]
        if _THOUSANDS.fullmatch(cell):
            raise InputError(
                f"{brief(cell)} is not a sample's ids; write no thousands marks or leading zeros"
            )
        return [_decimal(word, cell) for word in words]

    def folded(self, values: NDArray[Any]) -> Ints:
        """Whole numbers of any type as ids, in 32 bits if they fit. Those mapped from a file stay there."""
        if self.modulus:
            return _modulo(values, self.modulus)
        furthest = max(int(values.min(initial=0)), int(values.max(initial=0)), key=abs)
        if abs(furthest) >= 2**63:
            raise InputError(f"the id {furthest} of {self.table!r} is out of range; add `modulo: true`")
        return values if isinstance(values, np.memmap) else np.asarray(values, id_type(abs(furthest)))


def _modulo(values: NDArray[Any], modulus: int) -> Ints:
    """Padding stays as it is, to be refused rather than looked up."""
    ids = np.empty(len(values), id_type(modulus))
    for start in range(0, len(values), CHUNK):
        part = values[start : start + CHUNK]
        if part.dtype.kind in "iu" and part.dtype.itemsize < 8:
            part = part.astype(np.int64)
        ids[start : start + CHUNK] = np.where(part == PADDING, PADDING, (part % modulus).astype(np.int64))
    return ids


def heading_word(heading: str) -> str:
    """One spelling for a heading. NumPy starts a header with #."""
    return str(plain_word(heading.lstrip("# ")))


def whole_numbers(array: NDArray[Any], what: str) -> NDArray[Any]:
    """`array` in a type of integers."""
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind != "f":
        raise InputError(f"{what} holds {array.dtype}; it should hold whole numbers")
    exact = abs(array) <= 2.0 ** (np.finfo(array.dtype).nmant + 1)
    if (wrong := ~exact | (array != np.floor(array))).any():
        raise InputError(f"{what} holds {array[wrong][0]} as {array.dtype}; store whole numbers, as integers")
    return array.astype(np.int64)


def _decimal(word: str, cell: str) -> int:
    if plain := _DECIMAL.fullmatch(word):
        return int(plain[1])
    if is_number(word) and "," not in word:
        value = Numerals().read(word, whole=True)
        # A spreadsheet's 1.23457E+11 has lost its last digits.
        if value == int(value) and int(value.as_tuple().exponent) <= 0:
            return int(value)
    remedy = "write every digit, as in 3 17 4 or [3, 17, 4], or leave the cell empty"
    if HEXADECIMAL.fullmatch(word):
        remedy = "add `base: 16` if they are hexadecimal"
    raise InputError(f"{brief(cell)} is not a sample's ids; {remedy}")


def joined(parts: Sequence[Ids]) -> Ids:
    """The samples of all the parts, in order."""
    none = np.empty(0, np.int32)
    return Ids(
        np.concatenate([none, *(part.values for part in parts)]),
        np.concatenate([none, *(part.lengths for part in parts)]),
    )
