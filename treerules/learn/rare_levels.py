"""Text with many rare values. Some set of them fits any target, so it must prove itself on other rows."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from treerules.learn.copies import find_copies
from treerules.model.schema import Kind
from treerules.model.table import Column, Floats, Integers, Table
from treerules.util.limits import MAX_CATEGORIES

_RARE_LEVEL_ROWS = 5
_FEWEST_RARE_LEVELS, _MOST_RARE_SHARE = 30, 0.4
_PRIOR_ROWS = (0.1, 1.0, 4.0, 16.0)
_STANDARD_ERRORS = 4
# Shares of the target's variance. Between the two a column must beat every other, since its rules are long.
_LEAST_EXPLAINED, _SURELY_ENOUGH = 0.02, 0.25
_BINS = 16


def is_near_unique(column: Column) -> bool:
    if column.kind is not Kind.TEXT or column.ordered or len(column.levels) < _FEWEST_RARE_LEVELS:
        return False
    level_rows = np.bincount(column.values[~column.missing])
    rare = level_rows[(level_rows > 0) & (level_rows < _RARE_LEVEL_ROWS)]
    return len(rare) >= _FEWEST_RARE_LEVELS and bool(rare.sum() > _MOST_RARE_SHARE * level_rows.sum())


def left_out_note(name: str, column: Column) -> str:
    count = np.count_nonzero(np.bincount(column.values[~column.missing]))
    return (
        f"Left out column {name}: too many of its {count:,} values have under {_RARE_LEVEL_ROWS} rows "
        "to learn from."
    )


def unproven(
    suspects: Collection[str], columns: Mapping[str, Column], outcomes: Floats, classifies: bool
) -> list[str]:
    """Those of some near-unique columns that do not predict rows which are held out."""
    if not np.ptp(outcomes):
        return list(suspects)
    rows = find_copies(Table(dict(columns), len(outcomes)), outcomes, None).distinct  # a copy proves nothing
    values = pd.factorize(outcomes[rows])[0] if classifies else outcomes[rows]

    def explained(name: str) -> float:
        return _explained(columns[name].take(rows), values, classifies, is_suspect=name in suspects)

    shares = {name: explained(name) * (len(columns[name].levels) <= MAX_CATEGORIES) for name in suspects}
    needed = _LEAST_EXPLAINED
    if any(_LEAST_EXPLAINED <= share < _SURELY_ENOUGH for share in shares.values()):
        needed = min(max([needed, *map(explained, columns.keys() - suspects)]), _SURELY_ENOUGH)
    return [name for name, share in shares.items() if share < needed]


def _explained(column: Column, outcomes: Any, classifies: bool, is_suspect: bool) -> float:
    """The share of the variance that goes when each row is predicted by the others of its value.

    For a suspect it is zero unless rows of one value are more alike than chance would have them.
    """
    groups = _groups(column)
    rows = np.bincount(groups)
    squares, squared_sums = (_class_moments if classifies else _moments)(groups, rows, outcomes)
    rows, squares, squared_sums = rows[rows > 0], squares[rows > 0], squared_sums[rows > 0]
    likeness = (squared_sums - squares)[rows > 1] / rows[rows > 1]
    if is_suspect and not likeness.sum() > _STANDARD_ERRORS * np.linalg.norm(likeness):
        return 0.0

    def error(prior_rows: float) -> float:
        pull = 1 / (rows - 1 + prior_rows)
        return float(((1 + pull) ** 2 * squares + (rows * pull - 2 - 2 * pull) * pull * squared_sums).sum())

    return 1 - min(map(error, _PRIOR_ROWS)) / float(squares.sum())


def _groups(column: Column) -> Integers:
    if column.kind is Kind.TEXT:
        return column.values + 1
    ordered = np.sort(column.values[~column.missing])
    edges = ordered[:: len(ordered) // _BINS + 1]
    ranks = np.searchsorted(edges, column.values) + np.searchsorted(edges, column.values, "right")
    return np.where(column.missing, 0, ranks + 1)


def _moments(groups: Integers, rows: Integers, outcomes: Floats) -> tuple[Any, Any]:
    """For each group, the sum of its rows' squared distances from the mean, and the square of their sum."""
    scaled = outcomes / (np.abs(outcomes).max() or 1)
    centred = scaled - scaled.mean()
    return np.bincount(groups, centred**2), np.bincount(groups, centred) ** 2


def _class_moments(groups: Integers, rows: Integers, labels: Integers) -> tuple[Floats, Floats]:
    """`_moments` of one-hot classes."""
    shares = np.bincount(labels) / len(labels)
    cells, counts = np.unique(groups.astype(np.int64) * len(shares) + labels, return_counts=True)
    agreeing = np.bincount(cells // len(shares), counts.astype(np.float64) ** 2)
    expected, chance = np.bincount(groups, shares[labels]), shares @ shares
    return rows * (1 + chance) - 2 * expected, agreeing - 2 * rows * expected + rows**2.0 * chance
