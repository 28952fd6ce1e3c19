"""Lists whose rules run from the highest risk to the lowest, as a budget and monotone columns need.

Each test on a monotone column passes the side that raises the prediction. Moving a row that way can then
only bring it to an earlier rule that tests the column, so such a rule must be at least as high as all below.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from treerules.learn.problem import Problem
from treerules.learn.rule_list.state import DraftRule
from treerules.model.table import Integers


def in_falling_order(
    drafts: list[DraftRule], problem: Problem, height: Callable[[Integers], float], fewest: int
) -> list[DraftRule]:
    """Next comes the rule that is highest on the rows left. One that fits nowhere is dropped."""
    table, left = problem.training.table, np.ones(problem.training.table.rows, bool)
    waiting = {
        index: table.passing(rule.conditions, np.flatnonzero(left)) for index, rule in enumerate(drafts[:-1])
    }
    ordered: list[DraftRule] = []
    ceiling = lowest = math.inf
    while True:
        waiting = {index: rows[left[rows]] for index, rows in waiting.items()}
        most = np.count_nonzero(left) - fewest  # the default needs rows too
        heights = {index: height(rows) for index, rows in waiting.items() if fewest <= len(rows) <= most}
        if not (fitting := [index for index in heights if heights[index] <= ceiling]):
            break
        best = max(fitting, key=heights.__getitem__)
        ordered.append(drafts[best])
        left[waiting.pop(best)] = False
        if heights[best] < lowest:
            lowest, weakest = heights[best], len(ordered) - 1
        if any(test.feature in problem.wanted.monotone for test in drafts[best].conditions):
            ceiling = heights[best]
    if ordered and height(np.flatnonzero(left)) >= lowest:
        del ordered[weakest]
        return in_falling_order([*ordered, drafts[-1]], problem, height, fewest)
    return [*ordered, drafts[-1]]


def fitted_to_budget(drafts: list[DraftRule], problem: Problem) -> list[DraftRule]:
    """The list that catches most within the budget, with one threshold moved and the last rules dropped."""
    return max(_within_budget(drafts, problem), key=lambda found: found[0])[1]


def _within_budget(drafts: list[DraftRule], problem: Problem) -> Iterator[tuple[float, list[DraftRule]]]:
    """Lists that fit, each with the events that it catches. All rules but the default flag their rows."""
    table, weights, events = problem.training.table, problem.weights, problem.weights * problem.risks
    budget, everyone = (problem.wanted.flag_at_most or 0) * weights.sum(), np.arange(table.rows)
    covers = [table.passing(rule.conditions, everyone) for rule in drafts[:-1]]
    hits = np.bincount(np.concatenate([everyone[:0], *covers]), minlength=table.rows)
    if weights @ (hits > 0) <= budget:
        yield float(events @ (hits > 0)), drafts
    else:
        yield from _within_budget([*drafts[:-2], drafts[-1]], problem)
    for position, (rule, covered) in enumerate(zip(drafts, covers, strict=False)):
        others = hits > np.bincount(covered, minlength=table.rows)
        for index, test in problem.thresholds(rule.conditions):
            rest = rule.without(index)
            rows, column = table.passing(rest, np.flatnonzero(~others)), table.columns[test.feature]
            flagged = others.copy()  # wherever the cut is
            flagged[rows[column.missing[rows]]] = test.missing
            rows, sign = rows[~column.missing[rows]], 1 if test.starts else -1
            values, ranks = np.unique(sign * column.values[rows], return_inverse=True)
            spent, caught = (
                part @ flagged + np.bincount(ranks, part[rows]).cumsum() for part in (weights, events)
            )
            if fitting := np.count_nonzero(spent[:-1] <= budget):
                last = int(caught[:fitting].argmax())
                cut = float(values[last] if test.starts else -values[last + 1])
                if math.isfinite(cut):
                    moved = rule._replace(
                        conditions=[*rest[:index], test._replace(cuts=(cut,)), *rest[index:]]
                    )
                    yield caught[last], [*drafts[:position], moved, *drafts[position + 1 :]]
