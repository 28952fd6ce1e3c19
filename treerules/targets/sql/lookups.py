"""The value that belongs to a leaf, found from the leaf's number without walking the tree again."""

import math
from collections.abc import Sequence

from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.formulas import case

_LONGEST_LISTING = 8
_LONGEST_TEXT_ARRAY = 64
_LINE_WIDTH = 90


def lookup(key: str, values: Sequence[str], dialect: Dialect) -> str:
    """`values[key - 1]`."""
    runs = [
        (number, value)
        for number, value in enumerate(values, 1)
        if [value] != list(values[number : number + 1])
    ]
    if len(runs) == 1:
        return values[0]
    if len(values) <= _LONGEST_LISTING:
        arms = [
            f"WHEN {number} THEN {value}" for number, value in enumerate(values, 1) if value != values[-1]
        ]
        if len(line := " ".join([*arms, f"ELSE {values[-1]}"])) <= _LINE_WIDTH // 2 + len(arms):
            return f"CASE {key} {line} END"
        return case(arms, values[-1], key)
    if dialect.array:
        count = max(1, _LINE_WIDTH // (2 + max(map(len, values))))
        lines = [", ".join(values[start : start + count]) for start in range(0, len(values), count)]
        return dialect.array.format("\n  " + ",\n  ".join(lines) + "\n" if lines[1:] else lines[0], key)
    return _search(key, runs, max(2, math.ceil(len(runs) ** (1 / dialect.case_depth))), one_line=False)


def label_lookup(key: str, labels: Sequence[str], dialect: Dialect) -> str:
    """As `lookup`, for text: an array of numbers is shorter, and PostgreSQL indexes it in constant time."""
    if not dialect.array or len(labels) <= _LONGEST_TEXT_ARRAY:
        return lookup(key, labels, dialect)
    numbers = {label: str(number) for number, label in enumerate(dict.fromkeys(labels), 1)}
    return lookup(lookup(key, [numbers[label] for label in labels], dialect), list(numbers), dialect)


def _search(key: str, runs: Sequence[tuple[int, str]], ways: int, one_line: bool = True) -> str:
    """Binary search over runs of equal values, each given with its last key. Its depth is logarithmic."""
    arms = []
    while len(runs) > 1:
        size = max(1, len(runs) // ways)
        arms.append(f"WHEN {key} <= {runs[size - 1][0]} THEN {_search(key, runs[:size], ways)}")
        runs = runs[size:]
    last = runs[0][1]
    return f"CASE {' '.join(arms)} ELSE {last} END" if arms and one_line else case(arms, last)
