"""The bandwidth and the latency that a graph's edges state, under whatever names."""

import math
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from podsim.inputs import units
from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.schema import Model, plain_word, split_names

_KINDS = {"bandwidth": units.RATE, "latency": units.TIME}
# What an attribute's name, in words, or else its value holds if it looks like one of those.
_NAMES = {
    "bandwidth": r"bandwidth|capacit|speed|throughput|\b(bw|[kmgt]?bps|(data|link|line|bit) ?rate)\b|^rate\b",
    "latency": r"latenc|delay|\brtt\b",
}
_VALUES = {
    "bandwidth": r"\d\s*[kmgt]?i?(b|bits?|bytes?)(ps|/s)",
    "latency": "\\d\\s*[nmu\N{MICRO SIGN}]s(ec)?\\b",
}


class Attribute(Model):
    """An attribute of the edges, and the `unit` of its bare numbers."""

    name: str
    """The attribute's name. A string alone stands for this."""
    unit: str | None = None
    """As in b/s or ms."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class EdgeAttributes(Model):
    """The attributes that hold each edge's figures, and those to `ignore` although they look like such."""

    bandwidth: Attribute = Field(default_factory=lambda: Attribute(name="bandwidth", unit="B/s"))
    """The attribute that holds each edge's bandwidth."""
    latency: Attribute = Field(default_factory=lambda: Attribute(name="latency", unit="s"))
    """The one that holds its latency."""
    ignore: Annotated[
        tuple[str, ...], BeforeValidator(split_names, json_schema_input_type=str | list[str])
    ] = ()
    """Attributes to pass over. One that looks like a speed, such as `capacity` or `delay_ms`, is otherwise an
    error on an edge that has no `bandwidth` or `latency`."""

    @model_validator(mode="after")
    def _known_units(self) -> Self:
        for figure, kind in _KINDS.items():
            if (unit := getattr(self, figure).unit) not in (None, *kind.units):
                raise InputError(f"{unit!r} is no unit of {kind.name}; {suggest(unit, kind.units)}", figure)
        return self

    def check_present(self, present: Collection[Any]) -> None:
        named = [each.name for each in self.given().values() if isinstance(each, Attribute)]
        for name in (*named, *self.ignore):
            if plain_word(name) not in map(plain_word, present):
                found = ", ".join(sorted(map(str, present))) or "none"
                raise InputError(f"`edge_attributes` names {name!r}, which no edge has; they have {found}")

    def figures(self, data: Mapping[Any, Any], owner: str) -> tuple[float, float]:
        """An edge's bandwidth and latency, or NaN for one that it does not give."""
        ignored = set(map(plain_word, self.ignore))
        data = {key: value for key, value in data.items() if plain_word(key) not in ignored}
        try:
            bandwidth, latency = (self._figure(figure, data) for figure in _KINDS)
        except InputError as error:
            raise InputError(f"on {owner}, {error.message}") from None
        if bandwidth == 0:
            raise InputError(f"{owner} has a bandwidth of 0; remove it, or list it under `faults`")
        return bandwidth, latency

    def _figure(self, figure: str, data: Mapping[Any, Any]) -> float:
        own, kind = getattr(self, figure), _KINDS[figure]
        for key, value in data.items():
            if plain_word(key) == plain_word(own.name):
                return _amount(value, own, kind)
        for key, value in data.items():
            if _looks_like(figure, str(key), value if isinstance(value, str) else ""):
                raise InputError(
                    f"{key!r} is {brief(value)}, which looks like a {figure} but would be ignored; call it "
                    f"{figure!r}, and put any unit in the value, or give the topology `edge_attributes: "
                    f"{{{figure}: {{name: {key}, unit: ...}}}}` or `edge_attributes: {{ignore: [{key}]}}`"
                )
        return math.nan


def _amount(value: Any, attribute: Attribute, kind: units.Kind) -> float:
    amount = kind.parse(value)
    if not str(value).strip()[-1].isalpha():
        # Bits and bytes a second are both common, as are seconds and milliseconds.
        if attribute.unit is None:
            remedy = f"give it in `edge_attributes`, as in {{name: {attribute.name}, unit: ...}}"
            raise InputError(f"{attribute.name!r} is {brief(value)}, with no unit; {remedy}")
        amount *= kind.units[attribute.unit]
    return float(amount)


@lru_cache(maxsize=1024)
def _looks_like(figure: str, key: str, text: str) -> bool:
    words = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", key).lower()))
    return bool(re.search(_NAMES[figure], words) or re.search(_VALUES[figure], text, re.I))
