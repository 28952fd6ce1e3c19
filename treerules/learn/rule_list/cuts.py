"""Thresholds: first the best one within its bins, then the roundest that moves no row."""

import math
import sys
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import NamedTuple

import numpy as np

from treerules.learn.rule_list.cost_matrix import CostMatrix
from treerules.learn.rule_list.draft_rules import DraftRule, reaching
from treerules.learn.rule_list.job import Job, spread
from treerules.learn.thresholds import SortedColumn, is_safe
from treerules.model.conditions import Ranges, Simple
from treerules.model.schema import Kind
from treerules.model.table import Floats, Integers

_EVIDENCE = 1.4  # standard errors by which a cut must beat the teacher's; two rows that agree do
_DRIFT = 0.01  # the share of a column that a cut may drift over


class Threshold(NamedTuple):
    place: int
    test: Ranges
    others: list[Simple]
    """The line's other tests."""
    low: float
    high: float
    """The table's values a little below and above the cut."""
    middle: float
    """Halfway from the cut to the table's next value."""


def _thresholds(line: DraftRule, job: Job) -> Iterator[Threshold]:
    for place, test in enumerate(line.tests):
        if isinstance(test, Ranges) and len(test.cuts) == 1 and job.kinds[test.feature] is Kind.NUMBER:
            ranked, (cut,) = job.ranked(test.feature).values, test.cuts
            above, slack = int(np.searchsorted(ranked, cut, "right")), int(_DRIFT * len(ranked))
            low, following, high = ranked.take(
                [above - 1 - slack, above, above + slack], mode="clip"
            ).tolist()
            others = line.tests[:place] + line.tests[place + 1 :]
            yield Threshold(place, test, others, low, high, cut / 2 + following / 2)


def sharpen_cuts(lines: list[DraftRule], matrix: CostMatrix, job: Job) -> None:
    """The search knows only the edges of bins. Move a cut a little where the rows call for it."""
    known, edges = matrix.known, {binning.feature.name: binning.cuts for binning in matrix.columns}
    table, evidence = known.table, 0 if job.imitates else _EVIDENCE
    weights = np.ones(table.rows) if known.weights is None else known.weights
    unit = spread(job.training.outcomes)

    def cost(rows: Integers, answers: Floats | float) -> Floats:
        truth = known.outcomes[rows]
        if known.target.classes:
            return (truth != answers) * weights[rows] * matrix.boosts[truth.astype(np.intp)]
        return ((truth - answers) / unit) ** 2 * weights[rows]

    last_reached = np.zeros(table.rows, np.intp)
    for position, (_, rows) in enumerate(reaching(lines, table)):
        last_reached[rows] = position
    otherwise = np.zeros(table.rows)  # the answer of the lines below the one in hand
    for position, line in reversed(list(enumerate(lines))):
        arriving = last_reached >= position
        for place, test, others, low, high, _ in _thresholds(line, job):
            values, cuts = table.columns[test.feature].values, np.r_[-np.inf, edges[test.feature], np.inf]
            at = np.searchsorted(cuts, test.cuts[0]).clip(1, len(cuts) - 2)
            close = (values > min(low, cuts[at - 1])) & (values < max(high, cuts[at + 1]))
            rows = table.passing(others, np.flatnonzero(arriving & close))
            distinct, places = np.unique(np.append(values[rows], test.cuts), return_inverse=True)
            gains = (cost(rows, otherwise[rows]) - cost(rows, line.answer)) * (1 if test.starts else -1)
            gain, variance = (
                np.cumsum(np.bincount(places[:-1], gains**power, len(distinct))) for power in (1, 2)
            )
            gain, variance = gain - gain[places[-1]], np.abs(variance - variance[places[-1]])
            if gain.max() > evidence * np.sqrt(variance[gain.argmax()]):
                line.tests[place] = test._replace(cuts=(float(distinct[gain.argmax()]),))
        otherwise[table.passing(line.tests, np.arange(table.rows))] = line.answer


def round_cuts(lines: list[DraftRule], job: Job) -> None:
    """Give each threshold as few digits as leave every row of the table with the same rule."""
    table = job.training.table
    for line, rows in reaching(lines, table):
        # A rule of few rows has wide gaps, and the search chose where in them to cut, so stay close.
        for place, test, others, low, high, middle in _thresholds(line, job):
            values, (cut,) = table.columns[test.feature].values, test.cuts
            close = values[table.passing(others, rows[((values >= low) & (values <= high))[rows]])]
            low, high = close.max(initial=low, where=close <= cut), close.min(initial=high, where=close > cut)
            rounded = roundest(float(low), float(high), middle, job.ranked(test.feature))
            line.tests[place] = test._replace(cuts=(rounded,))


def roundest(low: float, high: float, near: float, column: SortedColumn) -> float:
    """Of the numbers in [low, high) with the fewest digits, the nearest to `near`.

    If possible, it is one that no value of the column crosses when it is rounded to float32.
    """
    if not math.isfinite(near):
        near = low if math.isfinite(low) else max(high - max(1.0, abs(high)), -sys.float_info.max)
    near = column.made_safe(*np.array([[near], [low], [high]])).item()
    exact, candidates = Decimal(repr(near)), [0.0]
    for digits in range(17):
        unit = Decimal(1).scaleb(exact.adjusted() - digits)
        rounded = (float(exact.quantize(unit, way)) + 0.0 for way in (ROUND_FLOOR, ROUND_CEILING))
        candidates += sorted(rounded, key=lambda number: abs(number - near))
    fitting = np.array([*(number for number in candidates if low <= number < high), low])
    return float(fitting[is_safe(fitting, *column.neighbours(fitting)).argmax()])
