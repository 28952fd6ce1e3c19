"""The value that belongs to a leaf, found from the leaf's number without walking the tree again."""

import math
from collections.abc import Sequence
from itertools import groupby

from treerules.emit.sql.dialects import Dialect

_LONGEST_LISTING = 8


def lookup(key: str, values: Sequence[str], dialect: Dialect) -> str:
    """`values[key - 1]`."""
    runs = [
        (list(places)[-1], value)
        for value, places in groupby(range(1, len(values) + 1), lambda place: values[place - 1])
    ]
    if len(runs) == 1:
        return values[0]
    if len(values) <= _LONGEST_LISTING:
        arms = "".join(
            f" WHEN {place} THEN {value}" for place, value in enumerate(values, 1) if value != values[-1]
        )
        return f"CASE {key}{arms} ELSE {values[-1]} END"
    if dialect.array:
        return dialect.array.format(", ".join(values), key)
    return _search(key, runs, max(2, math.ceil(len(runs) ** (1 / dialect.case_depth))))


def label_lookup(key: str, labels: Sequence[str], dialect: Dialect) -> str:
    """As `lookup`, for text: an array of numbers is shorter, and PostgreSQL indexes it in constant time."""
    if not dialect.array or len(labels) <= _LONGEST_LISTING:
        return lookup(key, labels, dialect)
    places = {label: str(place) for place, label in enumerate(dict.fromkeys(labels), 1)}
    return lookup(lookup(key, [places[label] for label in labels], dialect), list(places), dialect)


def _search(key: str, runs: Sequence[tuple[int, str]], ways: int) -> str:
    """Binary search over runs of equal values, each given with its last key."""
    arms = []
    while len(runs) > 1:
        size = max(1, len(runs) // ways)
        arms.append(f" WHEN {key} <= {runs[size - 1][0]} THEN {_search(key, runs[:size], ways)}")
        runs = runs[size:]
    return f"CASE{''.join(arms)} ELSE {runs[0][1]} END" if arms else runs[0][1]
