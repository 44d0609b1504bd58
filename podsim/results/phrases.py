"""The small pieces of a report's sentences."""

NOTABLE = 0.02  # The least share of the run, or of a link's bytes, that is worth a remark.
LONGEST_NAME = 60


def quoted(name: str) -> str:
    line = " ".join(name.split())
    return f"'{line}'" if len(line) <= LONGEST_NAME else f"'…{line[-LONGEST_NAME:]}'"


def percent(share: float) -> str:
    """A share in few figures, but never as 0% or 100% if it is well short of that.

    >>> [percent(share) for share in (1, 0.9991, 0.456, 0.00123)]
    ['100%', '99.9%', '46%', '0.12%']
    """
    if share < 0.1:
        return f"{100 * share:.2g}%"
    return f"{share:.1%}" if 0.995 <= share < 0.9995 else f"{share:.0%}"


def listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
