"""From the search's masks to rules that read well: exact, round thresholds, and answers that fit the table."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import NamedTuple

import numpy as np

from treerules.core.conditions import Condition, Levels, Ranges, Simple, narrowed
from treerules.core.rules import Block, Rule
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Kind
from treerules.core.table import Flags, Floats, Integers, Table
from treerules.passes.compact.job import Job
from treerules.passes.compact.kernel import Draft
from treerules.passes.compact.lesson import Lesson

WIDE = 1
TIDY = 1
POLISH = 1


class Line(NamedTuple):
    """A rule whose conditions are one comparison each."""

    tests: list[Simple]
    answer: float


def finished(draft: Draft, lesson: Lesson, job: Job) -> RuleSet:
    """The list as rules, without counts."""
    lines = _with_exact_cuts(draft, lesson)
    lines = _fitted(lines, job, lesson)
    _round_cuts(lines, job)
    classes = job.training.target.classes
    rules = []
    for tests, answer in lines:
        conditions: tuple[Condition, ...] | None = ()
        for test in tests:
            conditions = None if conditions is None else narrowed(conditions, _plainer(test, job))
        if conditions is not None:
            rules.append(Rule(conditions, classes[int(answer)] if classes else float(answer)))
        if conditions == ():
            break
    return RuleSet(job.training.target, job.features, (Block(rules).numbered(),))


def _passing(tests: Sequence[Simple], table: Table, rows: Integers) -> Integers:
    """Those of the rows that pass all the tests."""
    for test in tests:
        rows = rows[_passes(test, table, rows)]
    return rows


def _passes(test: Simple, table: Table, rows: Integers) -> Flags:
    column = table.columns[test.feature].take(rows)
    if isinstance(test, Ranges):
        inside = np.full(len(rows), test.starts)
        for cut in test.cuts:
            inside ^= column.values > cut
    elif test.values:
        inside = column.recoded(dict.fromkeys(test.values, 1), 0, 0, bool) != test.excluded
    else:
        inside = np.full(len(rows), test.excluded)
    return np.where(column.missing, test.missing, inside)


def _reaching(lines: Sequence[Line], table: Table) -> Iterator[tuple[Line, Integers]]:
    """Each line, and the rows that get as far as it. The caller may change the line in place."""
    left = np.ones(table.rows, bool)
    for line in lines:
        rows = np.flatnonzero(left)
        yield line, rows
        left[_passing(line.tests, table, rows)] = False


def _thresholds(line: Line, job_kinds: dict[str, Kind]) -> Iterator[tuple[int, Ranges, list[Simple]]]:
    """Each test that has a threshold: its place, itself, and the line's other tests."""
    for place, test in enumerate(line.tests):
        if isinstance(test, Ranges) and len(test.cuts) == 1 and job_kinds[test.feature] is Kind.NUMBER:
            yield place, test, line.tests[:place] + line.tests[place + 1 :]


def _with_exact_cuts(draft: Draft, lesson: Lesson) -> list[Line]:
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
    for position, (_, rows) in enumerate(_reaching(lines, table)):
        last_reached[rows] = position
    otherwise = np.zeros(table.rows, np.intp)  # the answer of the lines below the one in hand
    for position, line in reversed(list(enumerate(lines))):
        for place, test, others in _thresholds(line, kinds) if POLISH else ():
            values, cuts = table.columns[test.feature].values, np.r_[-np.inf, edges[test.feature], np.inf]
            at = np.searchsorted(cuts, test.cuts[0]).clip(1, len(cuts) - 2)
            rows = np.flatnonzero(
                (last_reached >= position) & (values > cuts[at - 1]) & (values < cuts[at + 1])
            )
            rows = _passing(others, table, rows)
            distinct, places = np.unique(np.append(values[rows], test.cuts), return_inverse=True)
            gains = (cost[otherwise[rows], rows] - cost[int(line.answer), rows]) * (1 if test.starts else -1)
            totals = np.cumsum(np.bincount(places[:-1], gains, len(distinct)))
            if totals.max() > totals[places[-1]]:
                line.tests[place] = test._replace(cuts=(float(distinct[totals.argmax()]),))
        otherwise[_passing(line.tests, table, np.arange(table.rows))] = line.answer
    return [Line(tests, lesson.answers[int(answer)]) for tests, answer in lines]


def _fitted(lines: list[Line], job: Job, lesson: Lesson) -> list[Line]:
    """Each answer as the table's own rows would have it, less the lines that then decide nothing."""
    table, outcomes, weights = job.training.table, job.training.outcomes, job.weights
    classes = len(job.training.target.classes)
    decimals = 3 - math.floor(math.log10(outcomes.std() or abs(outcomes[0]) or 1))
    taken, answered = [], []
    for line, reaching in _reaching(lines, table):
        rows, answer = _passing(line.tests, table, reaching), line.answer
        if classes and TIDY:
            counts = np.bincount(outcomes[rows].astype(np.intp), weights[rows], classes) * lesson.boosts
            answer = answer if counts[int(answer)] == counts.max() else counts.argmax()
        elif not classes:
            answer = round(
                np.average(outcomes[rows], weights=weights[rows]) if len(rows) else answer, decimals
            )
        taken.append(rows)
        answered.append(Line(line.tests, answer + 0.0))
    kept, otherwise = [], np.full(table.rows, np.nan)
    for line, rows in zip(reversed(answered), reversed(taken), strict=True):
        if not line.tests or (otherwise[rows] != line.answer).any() or not TIDY:
            kept.append(line)
            otherwise[_passing(line.tests, table, np.arange(table.rows))] = line.answer
    return kept[::-1]


def _round_cuts(lines: list[Line], job: Job) -> None:
    table, kinds = job.training.table, {feature.name: feature.kind for feature in job.features}
    for line, reaching in _reaching(lines, table):
        for place, test, others in _thresholds(line, kinds):
            values, (cut,) = table.columns[test.feature].values, test.cuts
            middle = cut / 2 + values.min(initial=np.inf, where=values > cut) / 2
            if WIDE:
                values = values[_passing(others, table, reaching)]
            low = values.max(initial=-np.inf, where=values <= cut)
            high = values.min(initial=np.inf, where=values > cut)
            line.tests[place] = test._replace(cuts=(roundest(float(low), float(high), float(middle)),))


def roundest(low: float, high: float, near: float) -> float:
    """Of the numbers in [low, high) with the fewest digits, the nearest to `near`."""
    if not math.isfinite(near):
        near = low if math.isfinite(low) else min(0.0, math.nextafter(high, -math.inf))
    if low <= 0 < high and math.isfinite(low) and math.isfinite(high):
        return 0.0
    exact = Decimal(repr(near))
    for digits in range(17):
        unit = Decimal(1).scaleb(exact.adjusted() - digits)
        rounded = (float(exact.quantize(unit, way)) + 0.0 for way in (ROUND_FLOOR, ROUND_CEILING))
        if fitting := [number for number in rounded if low <= number < high]:
            return min(fitting, key=lambda number: abs(number - near))
    return low


def _plainer(test: Simple, job: Job) -> Simple:
    """`= "b"` for `!= "a"`, where the table knows no third category."""
    if not isinstance(test, Levels) or not test.excluded or not test.values:
        return test
    rest = frozenset(job.training.table.columns[test.feature].levels) - test.values
    return Levels(test.feature, False, rest, test.missing) if 0 < len(rest) <= len(test.values) else test
