"""Quantities with units, read and shown.

Each kind has a closed table of units, so a rate where a size belongs, or a spelling that could mean
bits or bytes, is an error and never a guess.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

from podsim.inputs.errors import InputError, brief

_QUANTITY = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(\D*)")
_DECIMAL = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15}
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50}
_LARGEST = 1e24


@dataclass(frozen=True)
class Kind:
    """A kind of quantity: its units, in base units, and an example for messages."""

    name: str
    example: str
    units: dict[str, Decimal]

    def parse(self, value: object) -> Decimal:
        """The exact value in base units. A bare number is already in them.

        >>> int(SIZE.parse("1.5 KiB")), float(RATE.parse("400 Gb/s"))
        (1536, 50000000000.0)
        """
        match = _QUANTITY.fullmatch(str(value).strip()) if isinstance(value, str | Real) else None
        if not match or (match[2] and match[2] not in self.units):
            raise InputError(
                f"{brief(value)} is not a {self.name}; write a number and a unit, as in {self.example}"
            )
        amount = Decimal(match[1]) * self.units.get(match[2], 1)
        if amount < 0:
            raise InputError(f"{brief(value)} is negative; give a {self.name} of 0 or more")
        if amount > _LARGEST:
            raise InputError(f"{brief(value)} is too large; give a {self.name} below {_LARGEST:.0e}")
        return amount


def _prefixed(prefixes: dict[str, int], bases: dict[str, str]) -> dict[str, Decimal]:
    return {p + base: scale * Decimal(n) for p, scale in prefixes.items() for base, n in bases.items()}


def _spelled(seconds: str, *names: str) -> dict[str, Decimal]:
    return dict.fromkeys(names, Decimal(seconds))


_BYTES = {"B": "1", "byte": "1", "bytes": "1"}
_BITS = {"bit": "0.125", "bits": "0.125"}
_PER_SECOND = {"B/s": "1", "Bps": "1", "b/s": "0.125", "bps": "0.125", "bit/s": "0.125"}

SIZE = Kind(
    "size",
    "64 MiB or 1.5 GB (B is bytes, b is bits)",
    _prefixed(_DECIMAL | _BINARY, _BYTES | _BITS | {"b": "0.125"}),
)
RATE = Kind("bandwidth", "100 GB/s or 400 Gb/s", _prefixed(_DECIMAL | _BINARY, _PER_SECOND))
FREQUENCY = Kind("frequency", "940 MHz", _prefixed(_DECIMAL, {"Hz": "1"}))
THROUGHPUT = Kind(
    "rate of operations",
    "275 TFLOP/s or 393 TOP/s",
    _prefixed(_DECIMAL, dict.fromkeys(["FLOP/s", "FLOPS", "FLOPs/s", "OP/s", "OPS"], "1")),
)
TIME = Kind(
    "time",
    "100 us, 2.5 ms or 3 h",
    _spelled("1e-12", "ps")
    | _spelled("1e-9", "ns")
    | _spelled("1e-6", "us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s")
    | _spelled("1e-3", "ms")
    | _spelled("1", "s", "sec", "second", "seconds")
    | _spelled("60", "min", "minute", "minutes")
    | _spelled("3600", "h", "hr", "hour", "hours")
    | _spelled("86400", "d", "day", "days")
    | _spelled("604800", "week", "weeks")
    | _spelled("31536000", "year", "years"),
)

TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "days": 86400.0}


def unit_for(value: float, units: dict[str, float]) -> tuple[str, float]:
    """The name and scale of the largest of `units` (smallest first) that `value` fills."""
    fitting = [unit for unit in units.items() if abs(value) >= unit[1] * 0.99995]
    return fitting[-1] if fitting else next(iter(units.items()))


def si_units(unit: str) -> dict[str, float]:
    return {prefix + unit: 1000.0**power for power, prefix in enumerate(["", *"kMGTPE"])}


def _show(value: float, units: dict[str, float]) -> str:
    name, scale = unit_for(value, units)
    return f"{value / scale:.4g} {name}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def show_time(seconds: float) -> str:
    """A time for people to read. Up to ten minutes it is in seconds, unless the minutes are whole.

    >>> show_time(0.0000335), show_time(60.4), show_time(300), show_time(630)
    ('33.5 us', '60.4 s', '5 min', '10.5 min')
    """
    if 60 < seconds < 600 and round(seconds, 1) % 60:
        return f"{seconds:.4g} s"
    text = _show(seconds, TIME_UNITS) if seconds else "0 s"
    return "1 day" if text == "1 days" else text


def show_si(value: float, unit: str) -> str:
    """A quantity with a decimal prefix.

    >>> show_si(60.606e9, "B/s")
    '60.61 GB/s'
    """
    return _show(value, si_units(unit))


def show_size(size: float) -> str:
    """A number of bytes, in binary units where that is exact.

    >>> show_size(2**30), show_size(4_000_000)
    ('1 GiB', '4 MB')
    """
    binary = {f"{prefix}B": float(scale) for prefix, scale in _BINARY.items()}
    if size and size % 1000 and size % unit_for(size, binary)[1] == 0:
        return _show(size, binary)
    return show_si(size, "B")
