"""A list while it is being finished: plain comparisons, and the rows that pass them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treerules.model.conditions import Simple
from treerules.model.table import Integers, Table


class DraftRule(NamedTuple):
    tests: list[Simple]
    """One comparison each, so a feature may come twice."""
    answer: float


def reaching(lines: Sequence[DraftRule], table: Table) -> Iterator[tuple[DraftRule, Integers]]:
    """Each line, and the rows that get as far as it. The caller may change the line's tests."""
    left = np.ones(table.rows, bool)
    for line in lines:
        rows = np.flatnonzero(left)
        yield line, rows
        left[table.passing(line.tests, rows)] = False
