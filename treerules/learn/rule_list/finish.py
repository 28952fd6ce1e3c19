"""From the search's masks to rules: answers refitted to the table, and thresholds refined and rounded."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from treerules.learn.problem import Problem
from treerules.learn.requirements import budget_threshold
from treerules.learn.rule_list.cost_matrix import CostMatrix
from treerules.learn.rule_list.falling import fitted_to_budget, in_falling_order
from treerules.learn.rule_list.state import Draft, DraftRule
from treerules.learn.sampling import spread
from treerules.model.conditions import Ranges, conjunction
from treerules.model.cutoff import with_threshold
from treerules.model.rules import Block, Rule, Support
from treerules.model.ruleset import RuleSet
from treerules.model.table import Flags, Floats, Integers, Table

_DIGITS_OF_THE_SPREAD = 3  # to which regression values are rounded
_SMALL_TABLE = 100  # rows; in a larger one, a rule for a single row is dropped
_EVIDENCE = 1.4  # standard errors by which a new cut must beat the search's; two rows that agree do
_NOISELESS_ERROR = 0.001  # of the teacher; below it, one row is evidence enough
_DRIFT = 0.01  # the share of a column's values that a cut may move over


def finished(draft: Draft, matrix: CostMatrix, problem: Problem, min_leaf: int | None = None) -> RuleSet:
    """The list as rules, with their support in the problem's table."""
    drafts, training = [], problem.training
    for slot in draft.order[: draft.size[0]]:
        pairs = zip(draft.column[slot, : draft.length[slot]], draft.mask[slot].tolist(), strict=False)
        tests = [matrix.columns[column].condition(mask) for column, mask in pairs]
        drafts.append(DraftRule(tests, draft.answer[slot]))
    drafts = _refitted(drafts, matrix.sample, matrix.boosts)
    if problem.wanted.flag_at_most is None:
        _refine_cuts(drafts, matrix, problem)
        drafts = _refitted(drafts, problem, matrix.boosts, min_leaf)
    else:
        # A rule that is too small leaves its part of the budget to the others.
        for _ in range(2):
            drafts = _refitted(fitted_to_budget(drafts, problem), problem, matrix.boosts, min_leaf)
    matches, rules = deciding_rules(drafts, training.table), []
    for index, rule in enumerate(drafts):
        _round_cuts(rule, matches >= index, problem)
        conditions = conjunction(rule.conditions) or ()
        outcome = training.target.classes[int(rule.answer)] if problem.classes else rule.answer
        rules.append(
            Rule(conditions, outcome, _support(problem, np.flatnonzero(matches == index)), index + 1)
        )
    return _with_cutoff(RuleSet(training.target, problem.features, (Block(rules),)), problem, matrix.boosts)


def _with_cutoff(rules: RuleSet, problem: Problem, boosts: Floats) -> RuleSet:
    """With the threshold that was asked for, or that a budget or unequal class weights come to."""
    if problem.classes != 2:
        return rules
    threshold, event, leaves = problem.wanted.threshold, problem.wanted.event, rules.lists[0].rules
    risks = np.array([rules.scores_of(rule)[event] for rule in leaves])
    given = problem.training.class_factors
    factors = boosts if given is None else boosts * given
    if (budget := problem.wanted.flag_at_most) is not None:
        threshold = budget_threshold(
            risks, np.array([rule.support.mass for rule in leaves if rule.support]), budget
        )
    elif threshold is None and factors[0] != factors[1]:
        exact = problem.wanted.threshold_for(factors)
        short = (float(f"{exact:.{digits}g}") for digits in range(2, 18))
        threshold = next(cut for cut in short if ((risks >= cut) == (risks >= exact)).all())
    return rules if threshold is None else with_threshold(rules, threshold, rules.classes[event])


def _support(problem: Problem, rows: Integers) -> Support:
    count, weights = float(len(rows)), problem.sample_weights[rows]
    if problem.classes:
        return Support(count, tuple(np.bincount(problem.labels[rows], weights, problem.classes).tolist()))
    return Support(count, None, None if weights.sum() == count else float(weights.sum()))


def _refitted(
    drafts: list[DraftRule], problem: Problem, boosts: Floats, min_leaf: int | None = None
) -> list[DraftRule]:
    """Each answer refitted to the real rows, without the rules that take too few or change no answer."""
    table, outcomes, weights = problem.training.table, problem.training.outcomes, problem.weights
    decimals = _DIGITS_OF_THE_SPREAD - math.floor(math.log10(spread(outcomes)))

    def answer_for(rows: Integers, searched: float) -> float:
        if not problem.classes:
            values = outcomes[rows]
            mean = float(np.average(values, weights=weights[rows] / weights[rows].sum()))
            return round(mean, decimals) + 0.0 if np.ptp(values) else float(values[0])
        if problem.wanted.flag_at_most is not None:
            return searched
        counts = np.bincount(problem.labels[rows], weights[rows], len(boosts)) * boosts
        return searched if counts[int(searched)] == counts.max() else int(counts.argmax())

    def height(rows: Integers) -> float:
        shares = _support(problem, rows).probabilities
        return shares[problem.wanted.event] if shares else answer_for(rows, 0)

    fewest = max(min_leaf or 1, 1 if problem.imitates or table.rows < _SMALL_TABLE else 2)
    if problem.is_falling:
        drafts = in_falling_order(drafts, problem, height, fewest)
    taken, left = [], np.ones(table.rows, bool)
    for rule in drafts:
        rows = table.passing(rule.conditions, np.flatnonzero(left))
        if len(rows) >= (fewest if rule.conditions else 1):
            taken.append((rule, rows))
            left[rows] = False
    if len(taken) > 1 and len(taken[-1][1]) < (min_leaf or 1):  # the rule above becomes the default
        (rule, rows), (_, rest) = taken[-2:]
        taken[-2:] = [(rule, np.union1d(rows, rest))]
    kept: list[DraftRule] = []
    otherwise = np.full(table.rows, np.nan)  # each row's answer from the rules below the current one
    for rule, rows in reversed(taken):
        answer = answer_for(rows, rule.answer)
        if (otherwise[rows] != answer).any():
            kept.append(DraftRule(rule.conditions if kept else [], answer))
            otherwise[table.passing(kept[-1].conditions, np.arange(table.rows))] = answer
    if problem.is_falling and len(kept) < len(drafts):  # the rows of a dropped rule change the others' risks
        return _refitted(kept[::-1], problem, boosts, min_leaf)
    return kept[::-1]


def deciding_rules(rules: Sequence[DraftRule | Rule], table: Table) -> Integers:
    """The index of each row's rule. The evaluator would add seconds of compiling to a first fit."""
    matches = np.full(table.rows, len(rules) - 1, np.int16)
    for index, rule in enumerate(rules[:-1]):
        matches[table.passing(rule.conditions, np.flatnonzero(matches > index))] = index
    return matches


def _refine_cuts(drafts: list[DraftRule], matrix: CostMatrix, problem: Problem) -> None:
    """The search knows only the edges of bins. Move each cut a little where that lowers the loss."""
    known, edges = matrix.known, {binning.feature.name: binning.cuts for binning in matrix.columns}
    noiseless = problem.imitates or (problem.classes and matrix.teacher_error < _NOISELESS_ERROR)
    table, evidence = known.training.table, 0 if noiseless else _EVIDENCE
    unit, matches = spread(problem.training.outcomes), deciding_rules(drafts, table)

    def cost(rows: Integers, answers: Floats | float) -> Floats:
        truth, weights = known.training.outcomes[rows], known.weights[rows]
        if known.classes:
            return (truth != answers) * weights * matrix.boosts[known.labels[rows]]
        return ((truth - answers) / unit) ** 2 * weights

    otherwise = np.zeros(table.rows)  # each row's answer from the rules below the current one
    for position, rule in reversed(list(enumerate(drafts))):
        for index, test, (low, _, high) in _movable_cuts(rule, problem):
            values, cuts = table.columns[test.feature].values, np.r_[-np.inf, edges[test.feature], np.inf]
            at = np.searchsorted(cuts, test.cuts[0]).clip(1, len(cuts) - 2)
            close = (values > min(low, cuts[at - 1])) & (values < max(high, cuts[at + 1]))
            rows = table.passing(rule.without(index), np.flatnonzero(close & (matches >= position)))
            distinct, ranks = np.unique(np.append(values[rows], test.cuts), return_inverse=True)
            gains = (cost(rows, otherwise[rows]) - cost(rows, rule.answer)) * (1 if test.starts else -1)
            sums = np.cumsum([np.bincount(ranks[:-1], gains**power, len(distinct)) for power in (1, 2)], 1)
            gain, variance = sums - sums[:, ranks[-1:]]  # of moving the cut to each value
            if gain.max() > evidence * np.sqrt(abs(variance[gain.argmax()])):
                rule.conditions[index] = test._replace(cuts=(float(distinct[gain.argmax()]),))
        otherwise[table.passing(rule.conditions, np.arange(table.rows))] = rule.answer


def _round_cuts(rule: DraftRule, reaching: Flags, problem: Problem) -> None:
    """Give each threshold as few digits as keep the same rows in the rule, of those that reach it."""
    table = problem.training.table
    # A rule of few rows has wide gaps, and the search chose where in them to cut, so stay close.
    for index, test, (low, following, high) in _movable_cuts(rule, problem):
        values, (cut,) = table.columns[test.feature].values, test.cuts
        nearby = np.flatnonzero(reaching & (values >= low) & (values <= high))
        close = values[table.passing(rule.without(index), nearby)]
        low, high = close.max(initial=low, where=close <= cut), close.min(initial=high, where=close > cut)
        rounded = problem.sorted(test.feature).roundest(float(low), float(high), cut / 2 + following / 2)
        rule.conditions[index] = test._replace(cuts=(rounded,))


def _movable_cuts(rule: DraftRule, problem: Problem) -> Iterator[tuple[int, Ranges, list[float]]]:
    """Each comparison of a number, with the lowest value it may move to, the next value and the highest."""
    for index, test in problem.thresholds(rule.conditions):
        values = problem.sorted(test.feature).values
        above, slack = np.searchsorted(values, test.cuts[0], "right"), int(_DRIFT * len(values))
        yield index, test, values.take([above - 1 - slack, above, above + slack], mode="clip").tolist()
