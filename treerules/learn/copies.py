"""Telling rows that were copied from rows that are equal by chance."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treerules.model.table import Floats, Integers, Table

Digests = NDArray[np.uint64]

_FEWEST_DISTINCT_ROWS = 30  # with fewer, the table lists the cases that there are, and they will come again
_MOST_CONFLICT = 0.1  # as a share of how often two rows differ in outcome by chance


class Copies(NamedTuple):
    distinct: Integers
    """One row for each set of copies, in an order set by content: random draws ignore the file's order."""
    original: Integers
    """For each row, the row of `distinct` that it copies, or itself."""

    @property
    def found(self) -> bool:
        return len(self.distinct) < len(self.original)

    @property
    def evidence(self) -> Floats:
        """One over the number of each row's copies: as weights, these count each set once."""
        return 1 / np.bincount(self.original)[self.original]

    def counted_once(self, weights: Floats) -> Floats:
        """The mean weight of each set of copies on its one row in `distinct`, and zero on the others."""
        return np.bincount(self.original, weights * self.evidence, len(weights)).astype(np.float64)


def find_copies(table: Table, outcomes: Floats, weights: Floats | None) -> Copies:
    """Equal rows are copies unless chance explains them, as it does in a table of a few categories.

    There each is an observation of its own, and holding them out together would hide what they show.
    """
    columns = [
        np.where(column.missing, np.nan, column.values)
        if column.levels
        else column.values.astype(float, copy=False)
        for column in table.columns.values()
    ]
    columns = [values for values in columns if (values != values[0]).any()]
    inputs = _digest(np.zeros(table.rows, np.uint64), columns)
    whole = _digest(inputs.copy(), [outcomes])
    order = np.argsort(_digest(whole.copy(), [np.ones(table.rows) if weights is None else weights]))
    rows, ranked = np.arange(table.rows), np.sort(whole)
    if not _FEWEST_DISTINCT_ROWS <= 1 + np.count_nonzero(ranked[1:] != ranked[:-1]) < table.rows:
        return Copies(order, rows)
    alike = _first_equal(inputs, order)
    suspects = np.flatnonzero(alike != rows)
    expected = np.full(len(suspects), float(table.rows))  # equal rows, if the columns were independent
    for values in columns:
        if (expected >= 1).any():
            expected *= _frequencies(values, suspects)
    suspects = suspects[expected < 1]
    # Related columns make equal inputs likelier than that, but then the outcomes differ now and then.
    conflicts = np.count_nonzero(outcomes[suspects] != outcomes[alike[suspects]])
    if conflicts > _MOST_CONFLICT * (1 - _frequencies(outcomes, suspects)).sum():
        return Copies(order, rows)
    original = rows.copy()
    original[suspects] = _first_equal(whole, order)[suspects]
    return Copies(order[original[order] == order], original)


def _digest(digest: Digests, columns: list[Floats]) -> Digests:
    for values in columns:
        digest ^= values.view(np.uint64)
        digest *= np.uint64(0x9E3779B97F4A7C15)
        digest ^= digest >> np.uint64(29)
    return digest


def _first_equal(keys: Digests, order: Integers) -> Integers:
    """For each row, the first in `order` that has its key."""
    codes, distinct = pd.factorize(keys)
    first = np.empty(len(distinct), np.intp)
    first[codes[order[::-1]]] = order[::-1]
    return first[codes]


def _frequencies(values: Floats, rows: Integers) -> Floats:
    """For some rows, the share of all rows that have the same value."""
    codes = pd.factorize(values)[0] + 1
    return np.bincount(codes)[codes[rows]] / len(values)
