"""From a search's masks to terms that read well, with points fitted on the whole table."""

import math
import sys
from collections import Counter
from functools import cache
from typing import Any

import numpy as np

from treerules.learn.scorecard.kernel import patterns_of
from treerules.learn.scorecard.points import PointsFit, Response, refitted
from treerules.learn.scorecard.sample import BinnedSample
from treerules.learn.scorecard.search import DraftCard
from treerules.learn.thresholds import SortedColumn
from treerules.model.conditions import Condition, Ranges, conjunction, simple_parts
from treerules.model.schema import Kind
from treerules.model.table import Floats, Table
from treerules.util.jit import checkpoint

Conditions = tuple[Condition, ...]

_REACH = np.array([-3, -1, 1, 3])  # in bins: how far a threshold may move, and how far without evidence
_EVIDENCE = 4.0
_SLACK = 2.0  # the gain that a rounder threshold may give up, in units of the noise
_ROUNDING_LOSS = 3e-4  # the share of the noise that rounding the points may add


def finished(
    card: DraftCard, sample: BinnedSample, table: Table, response: Response
) -> tuple[list[Conditions], PointsFit]:
    """The terms, and their fit. Terms that become equal are merged, and those left too small are dropped."""
    ranked = cache(lambda name: SortedColumn(table.columns[name].values))
    terms = [[sample.columns[column].condition(mask) for column, mask in term] for term in card.terms]
    flags = np.zeros((len(card.points), table.rows), np.uint8)
    for row, tests in zip(flags, ([], *terms), strict=True):
        row[table.passing(tests, np.arange(table.rows))] = 1
    totals = card.points.copy()
    scores: Any = sum(points * row for points, row in zip(totals, flags, strict=True))
    noise = PointsFit.at(response, patterns_of(flags), totals).noise
    kept: dict[frozenset[Condition], tuple[int, Conditions]] = {frozenset(): (0, ())}
    for index, (term, tests) in enumerate(zip(card.terms, terms, strict=True), 1):
        checkpoint()
        points = card.points[index]
        for position, (column, _) in enumerate(term):
            test, binning = tests[position], sample.columns[column]
            if binning.feature.kind is not Kind.NUMBER or binning.cuts is None:
                continue
            if not isinstance(test, Ranges) or not test.cuts:
                continue
            values, edges = table.columns[test.feature].values, np.r_[-np.inf, binning.cuts, np.inf]
            edges = edges.take(np.searchsorted(binning.cuts, test.cuts[0]) + 1 + _REACH, mode="clip")
            close = np.flatnonzero((values > edges[0]) & (values <= edges[-1]))
            rows = table.passing(tests[:position] + tests[position + 1 :], close)
            without, near = scores[rows] - points * flags[index, rows], response.take(rows)
            gains = near.losses(without) - near.losses(without + points)
            spare = np.count_nonzero(flags[index]) - sample.min_leaf
            cut = _best_cut(test, values[rows], gains / noise, spare, edges, ranked(test.feature))
            tests[position] = test._replace(cuts=(cut,))
            flags[index, rows] = (values[rows] <= cut) == test.starts
            scores[rows] = without + points * flags[index, rows]
        if np.count_nonzero(flags[index]) >= sample.min_leaf and (merged := conjunction(tests)):
            twin, _ = kept.setdefault(frozenset(merged), (index, merged))
            totals[twin] += points * (twin != index)
    indices, conditions = map(list, zip(*kept.values(), strict=True))
    signs = sample.signs(card.terms)
    return conditions[1:], refitted(response, flags[indices], totals[indices], signs[indices])


def _best_cut(
    test: Ranges, values: Floats, gains: Floats, spare: float, edges: Floats, column: SortedColumn
) -> float:
    """The roundest threshold that is about as good as the best, within the `edges` around a test's own.

    `gains` are what each of those rows gains from the term, which may give up `spare` rows.
    """
    cuts, indices = np.unique(np.concatenate([values, edges[1:3], test.cuts]), return_inverse=True)
    side, old = 1.0 if test.starts else -1.0, indices[-1]
    gain, rows = (side * np.bincount(indices[:-3], each, len(cuts)).cumsum() for each in (gains, None))
    gain -= _EVIDENCE * ((cuts <= edges[1]) | (cuts >= edges[2]))
    gain[(rows[old] - rows > max(spare, 0)) | (cuts >= column.values[-1])] = -np.inf
    best = int(gain.argmax())
    worse = np.flatnonzero(gain < gain[best] - _SLACK)
    following = np.append(cuts, column.neighbours(edges[-1:])[1]).clip(max=sys.float_info.max)
    low = float(cuts[worse[worse < best].max(initial=-1) + 1])
    high = float(following[worse[worse > best].min(initial=len(cuts))])
    near = float(cuts[best]) / 2 + float(following[best + 1]) / 2
    if (following == np.rint(following)).all():
        near = float(np.floor(near))
    return column.roundest(low, high, near)


def rounded(fit: PointsFit, unit: float, centre: float) -> list[float]:
    """The base and the points in the target's units, with the fewest decimals that cost next to nothing."""
    exact, hessian = fit.points, fit.hessian
    allowed = fit.noise * max(1, _ROUNDING_LOSS * len(fit.response.weights))
    first = -math.ceil(math.log10(unit)) + 1
    for decimals in range(first, first + 8):
        points = [round(float(value * unit), decimals) for value in exact]
        change = np.array(points) / unit - exact
        change[0] = -hessian[0, 1:] @ change[1:] / (hessian[0, 0] or 1)  # the base makes up for the others
        points[0] = round(float(centre + (exact[0] + change[0]) * unit), decimals)
        change[0] = (points[0] - centre) / unit - exact[0]
        if change @ hessian @ change <= allowed:
            break
    return [value + 0.0 for value in points]


def in_reading_order(terms: list[tuple[Conditions, float]], shares: Floats) -> list[tuple[Conditions, float]]:
    """The terms of a column together, as its values rise, and the weightiest column first."""
    weight: Counter[str] = Counter()
    for (conditions, points), share in zip(terms, shares, strict=True):
        for condition in simple_parts(conditions):
            weight[condition.feature] += abs(points) * share * (1 - share) / len(conditions)
    ranks = {name: rank for rank, (name, _) in enumerate(weight.most_common())}

    def position(term: tuple[Any, float]) -> Any:
        conditions, points = term
        columns = [ranks[condition.feature] for condition in conditions]
        return columns[0], len(columns), columns, [getattr(part, "cuts", ()) for part in conditions], -points

    tidy = [
        (tuple(sorted(simple_parts(parts), key=lambda part: ranks[part.feature])), points)
        for parts, points in terms
        if points
    ]
    return sorted(tidy, key=position)
