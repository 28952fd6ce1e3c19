"""Thresholds: first the best one within its bins, then the roundest that moves no row."""

import math
import sys
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import cache

import numpy as np

from treerules.core.conditions import Ranges, Simple
from treerules.core.schema import Kind
from treerules.core.table import Floats
from treerules.passes.compact.job import Job
from treerules.passes.compact.lesson import Lesson
from treerules.passes.compact.lines import Line, passing, reaching
from treerules.passes.compact.state import Draft

_DRIFT = 0.01  # the share of a column that rounding may pass over


def _thresholds(line: Line, kinds: dict[str, Kind]) -> Iterator[tuple[int, Ranges, list[Simple]]]:
    """Each test that has a threshold: its place, itself, and the line's other tests."""
    for place, test in enumerate(line.tests):
        if isinstance(test, Ranges) and len(test.cuts) == 1 and kinds[test.feature] is Kind.NUMBER:
            yield place, test, line.tests[:place] + line.tests[place + 1 :]


def with_exact_cuts(draft: Draft, lesson: Lesson) -> list[Line]:
    """The search knows only the edges of bins; the best cut may lie within the bin on either side."""
    table, cost = lesson.table, lesson.rows.cost
    lines = [
        Line(
            [
                lesson.columns[draft.column[slot, part]].condition(int(draft.mask[slot, part]))
                for part in range(draft.length[slot])
            ],
            draft.answer[slot],
        )
        for slot in draft.order[: draft.size[0]]
    ]
    kinds = {binning.feature.name: binning.feature.kind for binning in lesson.columns}
    edges = {binning.feature.name: binning.cuts for binning in lesson.columns if binning.cuts is not None}
    last_reached = np.zeros(table.rows, np.intp)
    for position, (_, rows) in enumerate(reaching(lines, table)):
        last_reached[rows] = position
    otherwise = np.zeros(table.rows, np.intp)  # the answer of the lines below the one in hand
    for position, line in reversed(list(enumerate(lines))):
        for place, test, others in _thresholds(line, kinds):
            values, cuts = table.columns[test.feature].values, np.r_[-np.inf, edges[test.feature], np.inf]
            at = np.searchsorted(cuts, test.cuts[0]).clip(1, len(cuts) - 2)
            rows = np.flatnonzero(
                (last_reached >= position) & (values > cuts[at - 1]) & (values < cuts[at + 1])
            )
            rows = passing(others, table, rows)
            distinct, places = np.unique(np.append(values[rows], test.cuts), return_inverse=True)
            gains = (cost[otherwise[rows], rows] - cost[int(line.answer), rows]) * (1 if test.starts else -1)
            totals = np.cumsum(np.bincount(places[:-1], gains, len(distinct)))
            if totals.max() > totals[places[-1]]:
                line.tests[place] = test._replace(cuts=(float(distinct[totals.argmax()]),))
        otherwise[passing(line.tests, table, np.arange(table.rows))] = line.answer
    return lines


def round_cuts(lines: list[Line], job: Job) -> None:
    """Give each threshold as few digits as leave every row of the table with the same rule."""
    table, kinds = job.training.table, {feature.name: feature.kind for feature in job.features}

    @cache
    def ranked(name: str) -> Floats:
        column = table.columns[name]
        return np.r_[-np.inf, np.sort(column.values[~column.missing]), np.inf]

    for line, rows in reaching(lines, table):
        for place, test, others in _thresholds(line, kinds):
            ordered, (cut,) = ranked(test.feature), test.cuts
            above = int(np.searchsorted(ordered, cut, "right"))
            # A rule of few rows has wide gaps, and the search chose where in them to cut: stay near.
            slack = int(_DRIFT * len(ordered))
            low, high = ordered.take([above - 1 - slack, above + slack], mode="clip")
            values = table.columns[test.feature].values
            close = values[passing(others, table, rows[((values >= low) & (values <= high))[rows]])]
            low, high = close.max(initial=low, where=close <= cut), close.min(initial=high, where=close > cut)
            middle = cut / 2 + float(ordered[above]) / 2
            line.tests[place] = test._replace(cuts=(roundest(float(low), float(high), middle),))


def roundest(low: float, high: float, near: float) -> float:
    """Of the numbers in [low, high) with the fewest digits, the nearest to `near`."""
    if low <= 0 < high:
        return 0.0
    if not math.isfinite(near):
        near = low if math.isfinite(low) else max(high - max(1.0, abs(high)), -sys.float_info.max)
    exact = Decimal(repr(near))
    for digits in range(17):
        unit = Decimal(1).scaleb(exact.adjusted() - digits)
        rounded = (float(exact.quantize(unit, way)) + 0.0 for way in (ROUND_FLOOR, ROUND_CEILING))
        if fitting := [number for number in rounded if low <= number < high]:
            return min(fitting, key=lambda number: abs(number - near))
    return low
