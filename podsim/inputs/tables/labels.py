"""What the labels of a table's rows and columns say about their order."""

import re
from collections import Counter
from collections.abc import Sequence

from podsim.inputs.errors import InputError, brief

_Key = tuple[str | int, ...]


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
