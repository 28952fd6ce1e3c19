"""A list while it is being finished: plain comparisons, and the rows that pass them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treerules.core.conditions import Simple
from treerules.core.table import Integers, Table
from treerules.passes import recount


class Line(NamedTuple):
    tests: list[Simple]
    """One comparison each, so a feature may come twice."""
    answer: float


def passing(tests: Sequence[Simple], table: Table, rows: Integers) -> Integers:
    """Those of the rows that pass all the tests."""
    for test in tests:
        rows = rows[recount.passing(test, table, rows)]
    return rows


def reaching(lines: Sequence[Line], table: Table) -> Iterator[tuple[Line, Integers]]:
    """Each line, and the rows that get as far as it. The caller may change the line's tests."""
    left = np.ones(table.rows, bool)
    for line in lines:
        rows = np.flatnonzero(left)
        yield line, rows
        left[passing(line.tests, table, rows)] = False
