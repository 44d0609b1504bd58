"""Units and scales that a table states in its titles, headings and labels."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from podsim.inputs.errors import InputError, brief
from podsim.inputs.units import SIZE

_PREFIX = r"(?P<prefix>[kmgtp]i?|kilo|mega|giga|tera|kibi|mebi|gibi|tebi)"
# A unit of size or a rate, as a word of its own: `MB` in `a_MB`, but not in `MB200` or `comb`.
_UNIT = re.compile(
    rf"(?<![^\W\d_])(?:{_PREFIX}(?P<base>b|bytes?|bits?)|bytes?|bits)"
    r"(?P<rate>/s(ec)?|ps| per second)?(?![^\W_])",
    re.I,
)
# What comes before a unit that is stated rather than mentioned: `(MB)`, `_MB`, `unit: MB`, `in MB`.
_INTRODUCES_UNIT = re.compile(r"[(\[_,:=/]\s*$|\b(in|units?|units of)\s+$", re.I)
# `in thousands`, `'000`, `units of 4 kB`, `(k)`, `(x 1e6)` and `x1000`.
_SCALE = re.compile(
    r"\b(thousands|millions|billions)\b|['\u2019]000|\b(units|multiples) of \d+"
    r"|[(\[](k|m|000s?|[x×*] ?1[0e^,\d]+)[)\]]|\b[x×] ?1,?000\b",
    re.I,
)
_NOT_BYTES = re.compile(r"([(\[]|\bin )(%|percent|tokens|elements|packets|flits|words|floats)(?!\w)", re.I)


def refuse_scale(texts: Iterable[str]) -> None:
    for text in texts:
        if match := _SCALE.search(text):
            raise InputError(f"{brief(text)} gives the scale {match[0]!r}; write the numbers in full instead")


def stated_unit(titles: Sequence[str], labels: Iterable[Sequence[str]]) -> str:
    """The unit of a table's bare numbers, from its titles and from each list of headings or labels.

    >>> stated_unit(["Traffic in MiB"], []), stated_unit([], [["a (MB)", "b (MB)"]]), stated_unit(["x"], [])
    ('MiB', 'MB', 'B')
    """
    stated = {_unit(title): title for title in titles}
    for group in labels:
        found = {_unit(label): label for label in group}
        if len(found) > 1:
            raise _disagreement(list(found.values()))
        stated |= found
    stated.pop("B", None)
    if len(stated) > 1:
        raise _disagreement(list(stated.values()))
    return next(iter(stated), "B")


def _disagreement(texts: list[str]) -> InputError:
    return InputError(
        f"{brief(texts[0])} and {brief(texts[1])} differ in unit; state one unit for all, or one in each cell"
    )


def _unit(text: str) -> str:
    """The unit that `text` states, or B. A unit that is only mentioned might apply too, so it is an error."""
    text = unicodedata.normalize("NFKC", text)
    refuse_scale([text])
    if _NOT_BYTES.search(text):
        raise InputError(f"{brief(text)} is not in a unit of size; convert the values to bytes")
    units, mentions = set(), []
    for match in _UNIT.finditer(text):
        before, unit = text[: match.start()], _spelling(match)
        is_amount = bool(re.search(r"\d\s*$", before))
        is_stated = _INTRODUCES_UNIT.search(before) or set(text.split()) == {match[0]}
        if unit in SIZE.units and not is_amount and (is_stated or unit == "B"):
            units.add(unit)
        elif not (is_amount and (match["rate"] or units)):  # "100 GB/s" cannot be about the cells.
            mentions.append(match[0])
    if mentions or len(units - {"B"}) > 1:
        raise InputError(
            f"{brief(text)} leaves the unit of the values unclear; "
            "remove the unit, or state one first, as in (bytes), (MB) or (GiB)"
        )
    return next(iter(units - {"B"}), "B")


def _spelling(match: re.Match[str]) -> str:
    """The unit as `SIZE` spells it. It is none of those if it is a rate, or could be bits or bytes."""
    if match["rate"] or (match["base"] == "b" and match[0].islower()):
        return ""
    prefix = (match["prefix"] or "").upper()
    prefix = prefix[:1] + "i" if prefix.endswith("I") else prefix[:1]
    is_bits = match["base"] == "b" or "bit" in match[0].lower()
    return prefix + ("bit" if is_bits else "B")
