"""From the search's masks to rules that read well and fit the table."""

import math

import numpy as np

from treerules.learn.rule_list.cost_matrix import CostMatrix
from treerules.learn.rule_list.cuts import round_cuts, sharpen_cuts
from treerules.learn.rule_list.draft_rules import DraftRule
from treerules.learn.rule_list.job import Job, spread
from treerules.learn.rule_list.state import Draft
from treerules.model.conditions import Condition, Levels, Simple, narrowed
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Integers

_DIGITS_OF_THE_SPREAD = 3
_SMALL_TABLE = 100  # rows


def finished(draft: Draft, matrix: CostMatrix, job: Job) -> RuleSet:
    """The list as rules, without counts."""
    lines = [_line(draft, slot, matrix) for slot in draft.order[: draft.size[0]]]
    lines = _fitted(lines, matrix.sample, matrix.boosts)
    sharpen_cuts(lines, matrix, job)
    lines = _fitted(lines, job, matrix.boosts)
    round_cuts(lines, job)
    classes = job.training.target.classes
    rules = []
    for tests, answer in lines:
        conditions: tuple[Condition, ...] = ()
        for test in tests:
            conditions = narrowed(conditions, _plainer(test, job)) or ()
        rules.append(Rule(conditions, classes[int(answer)] if classes else answer))
    return RuleSet(job.training.target, job.features, (Block(rules).numbered(),))


def _line(draft: Draft, slot: int, matrix: CostMatrix) -> DraftRule:
    parts = zip(draft.column[slot, : draft.length[slot]], draft.mask[slot].tolist(), strict=False)
    return DraftRule([matrix.columns[column].condition(mask) for column, mask in parts], draft.answer[slot])


def _fitted(lines: list[DraftRule], job: Job, boosts: Floats) -> list[DraftRule]:
    """Each answer as the table's own rows would have it, less the lines that then change none of them."""
    table, outcomes, weights = job.training.table, job.training.outcomes, job.weights
    decimals = _DIGITS_OF_THE_SPREAD - math.floor(math.log10(spread(outcomes)))

    def answer_for(rows: Integers, searched: float) -> float:
        if not job.training.target.classes:
            values = outcomes[rows]
            mean = float(np.average(values, weights=weights[rows] / weights[rows].sum()))
            return round(mean, decimals) + 0.0 if np.ptp(values) else float(values[0])
        counts = np.bincount(outcomes[rows].astype(np.intp), weights[rows], len(boosts)) * boosts
        return searched if counts[int(searched)] == counts.max() else int(counts.argmax())

    fewest = 1 if job.imitates or table.rows < _SMALL_TABLE else 2  # one row is an anecdote
    taken, left = [], np.arange(table.rows)
    for line in lines:
        rows = table.passing(line.tests, left)
        if len(rows) >= (fewest if line.tests else 1):
            taken.append((line, rows))
            left = np.delete(left, np.searchsorted(left, rows))
    kept: list[DraftRule] = []
    otherwise = np.full(table.rows, np.nan)  # the answer of the lines below the one in hand
    for line, rows in reversed(taken):
        answer = answer_for(rows, line.answer)
        if (otherwise[rows] != answer).any():
            kept.append(DraftRule(line.tests if kept else [], answer))
            otherwise[table.passing(kept[-1].tests, np.arange(table.rows))] = answer
    return kept[::-1]


def _plainer(test: Simple, job: Job) -> Simple:
    """`= "b"` for `!= "a"`, where the table knows no third category."""
    if not isinstance(test, Levels) or not test.excluded or not test.values:
        return test
    rest = frozenset(job.training.table.columns[test.feature].levels) - test.values
    return Levels(test.feature, False, rest, test.missing) if 0 < len(rest) <= len(test.values) else test
