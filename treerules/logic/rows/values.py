"""The values that a cell may take, and the plainest of those that pass a test."""

import math
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import NamedTuple

from treerules.logic.rows.relations import stretches
from treerules.model.conditions import Levels, Ranges, Simple
from treerules.model.dates import DAY, END_OF_TIME, FIRST_INSTANT, roundest_instant
from treerules.model.schema import Kind, shortest_between

_SECOND = 1e6
_MOST_STRETCHES, _MOST_LEVELS = 4, 8


class ValueGrid(NamedTuple):
    """The values from `low` to `high` that a cell may hold.

    They are the multiples of `tick`. Without one, they are zero and all floats at least `smallest` in size.
    """

    low: float
    high: float
    tick: float = 0.0
    smallest: float = 0.0

    def around(self, value: float) -> tuple[float, float]:
        """Its nearest values, below and above."""
        value = min(max(value, self.low), self.high)
        return self._down(value) + 0.0, -self._down(-value) + 0.0

    def stretches(self, test: Ranges) -> Iterator[tuple[float, float]]:
        """Its lowest and highest value in each stretch of a test."""
        for low, high in stretches(test):
            first, last = self.around(low)[1], self.around(high)[0]
            if low <= first <= last <= high:
                yield first, last

    def _down(self, value: float) -> float:
        if self.tick:
            # Far from 1970, only whole seconds are exact.
            tick = max(self.tick, _SECOND) if abs(value) >= 2**53 else self.tick
            return value // tick * tick
        return value if abs(value) >= self.smallest else 0.0 if value >= 0 else -self.smallest


ALL_FLOATS = ValueGrid(-math.inf, math.inf)
MODERATE = ValueGrid(-1e30, 1e30, smallest=1e-30)
"""For columns that feed arithmetic, since some engines raise an error on overflow and underflow."""
INTEGERS = ValueGrid(1.0 - 2**31, 2.0**31 - 1, 1.0)
GRIDS = {
    Kind.BOOLEAN: ValueGrid(0.0, 1.0, 1.0),
    Kind.TRUNCATED: INTEGERS,
    Kind.DATE: ValueGrid(FIRST_INSTANT, END_OF_TIME - DAY, DAY),
    Kind.TIMESTAMP: ValueGrid(FIRST_INSTANT, END_OF_TIME - _SECOND, 1.0),
}


def passing_values(
    test: Simple, kind: Kind, grid: ValueGrid, known: tuple[str, ...] = ()
) -> list[float | str | None]:
    """A few values that pass, the plainest first and missing last. `known` are categories to prefer."""
    values: list[float | str | None] = []
    if isinstance(test, Levels) and test.excluded:
        invented = (f"other {number}" if number > 1 else "other" for number in count(1))
        values += islice((level for level in chain(known, invented) if test.holds(level)), 3)
    elif isinstance(test, Levels):
        values += sorted(test.values)[:_MOST_LEVELS]
    else:
        spans = list(islice(grid.stretches(test), _MOST_STRETCHES))
        values += sorted((_plainest(*span, kind, grid) for span in spans), key=math.isinf)
        values += (
            end for span in spans for end in span if end not in (grid.low, grid.high) or grid.high == 1
        )
    return [*dict.fromkeys(values), *[None] * test.missing]


def plain_number(low: float, high: float) -> float:
    """A round number from low to high, near the bound if there is only one."""
    if math.isinf(low) and low < high:
        return 0.0 if high == math.inf else float(math.floor(high))
    if math.isinf(high) and low < high:
        return float(math.ceil(low))
    return low if low == high else shortest_between(low, math.nextafter(high, math.inf))


def _plainest(low: float, high: float, kind: Kind, grid: ValueGrid) -> float:
    if low == high:
        return low
    ends = -math.inf if low == grid.low else low, math.inf if high == grid.high else high
    return grid.around(roundest_instant(*ends) if kind.is_temporal else plain_number(*ends))[0]
