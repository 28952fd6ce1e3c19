"""`recount`: the figures beside each rule, counted anew on a table."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treerules.core.conditions import Condition, Fallback, Levels, missing_like, simple_parts
from treerules.core.evaluate import BLENDED, leaf_rules, leaves_reached
from treerules.core.rules import Block, Rule, Support
from treerules.core.ruleset import Combine, RuleSet
from treerules.core.table import Flags, Floats, Integers, Table

_CELLS_AT_ONCE = 1 << 24  # rows times lists


def recount(rules: RuleSet, table: Table, outcomes: Floats, weights: Floats | None = None) -> RuleSet:
    """The same rules with new figures; ids, labels, scores and shares stay.

    `outcomes` are as `tables.read_labelled` gives them. A row whose target is missing, or is no class of
    the rules, is left out. A blended row counts in part for each rule it mixes. A rule that no row reaches
    keeps its class counts beside its zero rows, or else is certain of its label, so probabilities remain.
    """
    count = Recount(rules)
    count.add(table, outcomes, weights)
    return count.result()


class Recount:
    """`recount` for a table that comes in parts."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        # By list and id: the rows, then the weight of each class.
        self.tallies: list[dict[int | None, Floats]] = [{} for _ in rules.lists]

    def add(self, table: Table, outcomes: Floats, weights: Floats | None = None) -> None:
        rules = self.rules
        usable = outcomes >= 0 if rules.is_classifier else ~np.isnan(outcomes)
        weights = np.ones(table.rows) if weights is None else weights
        if not usable.all():
            table, outcomes, weights = table.take(usable), outcomes[usable], weights[usable]
        classes = outcomes.astype(np.intp) if rules.is_classifier else np.zeros(table.rows, np.intp)
        step = max(1, _CELLS_AT_ONCE // len(rules.lists))
        for start in range(0, table.rows, step):
            part = slice(start, start + step)
            for place, rule, tally in _tallies(rules, table.take(part), classes[part], weights[part]):
                self.tallies[place][rule.id] = self.tallies[place].get(rule.id, 0) + tally

    def result(self) -> RuleSet:
        def counted(rule: Rule, tally: Floats | None) -> Rule:
            if isinstance(rule.outcome, Block):
                return rule
            return rule._replace(support=_support(self.rules, rule, tally))

        lists = (
            Block.from_walk((depth, counted(rule, found.get(rule.id))) for depth, rule in block.walk())
            for block, found in zip(self.rules.lists, self.tallies, strict=True)
        )
        return replace(self.rules, lists=tuple(lists))


def _support(rules: RuleSet, rule: Rule, tally: Floats | None) -> Support:
    rows, *counts = [0.0] if tally is None else tally.tolist()
    old = rule.support.counts if rule.support and rule.support.probabilities else None
    labelled = rules.is_classifier and rules.combine in (Combine.FIRST, Combine.VOTE)
    if not labelled and old is None:
        return Support(rows, None, None if sum(counts) == rows else sum(counts))
    if any(counts):
        return Support(rows, tuple(counts))
    return Support(0.0, old or tuple(float(label == rule.outcome) for label in rules.classes))


def _tallies(
    rules: RuleSet, table: Table, classes: Integers, weights: Floats
) -> Iterator[tuple[int, Rule, Floats]]:
    leaves, width = leaf_rules(rules), len(rules.classes) or 1
    for place, reached in enumerate(leaves_reached(rules, table).T):
        whole = reached != BLENDED
        if whole.any():
            first = int(reached[whole].min())
            offsets = reached[whole].astype(np.intp) - first
            rows = np.bincount(offsets)
            counts = np.bincount(offsets * width + classes[whole], weights[whole], len(rows) * width)
            both = np.column_stack([rows, counts.reshape(-1, width)])
            yield from ((place, leaves[first + offset], both[offset]) for offset in np.flatnonzero(rows))
        for rule, members, parts in mixed(rules.lists[place], table, np.flatnonzero(~whole)):
            counts = np.bincount(classes[members], weights[members] * parts, width)
            yield place, rule, np.append(parts.sum(), counts)


def mixed(block: Block, table: Table, rows: Integers) -> Iterator[tuple[Rule, Integers, Floats]]:
    """Each rule that some of the rows reach, those rows, and the part of each that does."""
    pending = [(Rule((), block), rows, np.ones(len(rows)))]
    while pending:
        opener, rows, parts = pending.pop()
        if not len(rows):
            continue
        if not isinstance(opener.outcome, Block):
            yield opener, rows, parts
            continue
        branches = opener.outcome.rules
        absent = np.zeros(len(rows), bool)
        if opener.outcome.blends and len(branches) > 1:
            absent = passing(missing_like(next(simple_parts(branches[0].conditions))), table, rows)
        total, left = sum(rule.share or 0 for rule in branches) or 1, ~absent
        for rule in branches:
            taken = left.copy()
            for condition in rule.conditions:
                taken &= passing(condition, table, rows)
            left &= ~taken
            shared = parts * (taken + absent * (rule.share or 0) / total)
            pending.append((rule, rows[shared > 0], shared[shared > 0]))


def passing(condition: Condition, table: Table, rows: Integers) -> Flags:
    """Which of the rows pass a condition."""
    if isinstance(condition, Fallback):
        return np.any(
            [np.all([passing(test, table, rows) for test in case], axis=0) for case in condition.cases()], 0
        )
    column = table.columns[condition.feature].take(rows)
    if isinstance(condition, Levels):
        listed = np.zeros(len(rows), bool)
        if condition.values:
            listed = column.recoded(dict.fromkeys(condition.values, 1), 0, 0, bool)
        return np.where(column.missing, condition.missing, listed != condition.excluded)
    flipped = np.searchsorted(condition.cuts, column.values) % 2 == 1
    return np.where(column.missing, condition.missing, flipped != condition.starts)
