"""`recount`: the support of each rule, counted anew on a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from treerules.model.rules import Rule, Support
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Integers, Table
from treerules.runtime.predict import visits
from treerules.runtime.program import program
from treerules.tables.reading import chunks_for, labelled_chunks
from treerules.util.errors import DataError
from treerules.util.remote_table import RemoteTable


def recount(rules: RuleSet, table: Table, outcomes: Floats, weights: Floats | None = None) -> RuleSet:
    """The same rules with new support; ids, labels, scores and shares stay.

    `outcomes` are as `read_labelled` gives them. A row whose target is missing, or is no class of
    the rules, is left out. A blended row counts in part for each rule it mixes. A rule that no row reaches
    keeps its class counts beside its zero rows, or else is certain of its label, so probabilities remain.
    """
    count = Recount(rules)
    count.add(table, outcomes, weights)
    return count.result()


def counted_on(rules: RuleSet, data: Any, target: str | None = None) -> RuleSet:
    """The rules with the support of a table: class counts where they have labels and a target, else rows."""
    name = (target or rules.target.name) if rules.has_labels else None
    counted = data.counted(rules, target) if isinstance(data, RemoteTable) else _counted(rules, data, name)
    if not any(support and support.rows for support in counted.lists[0].answers.supports):
        raise DataError(
            "The table has no rows to count."
            if name is None
            else f"The table has no row in which {name!r} is one of the rules' classes. "
            "Name another column as the target, or none if the rules' answers are actions."
        )
    return counted


def _counted(rules: RuleSet, data: Any, target: str | None) -> RuleSet:
    count = Recount(rules)
    if target is not None:
        for table, outcomes in labelled_chunks(rules, data, target):
            count.add(table, outcomes)
        return count.result()
    for table in chunks_for(rules, data):
        count.add(table, np.zeros(table.rows))
    return count.result(rows_only=True)


class Recount:
    """`recount` for a table that comes in parts."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.tallies = np.zeros((rules.leaf_count, 1 + (len(rules.classes) or 1)))
        """For each leaf: its rows, then the weight of each class."""

    def add(self, table: Table, outcomes: Floats, weights: Floats | None = None) -> None:
        rules, width = self.rules, self.tallies.shape[1] - 1
        usable = outcomes >= 0 if rules.is_classifier else ~np.isnan(outcomes)
        weights = np.ones(table.rows) if weights is None else weights
        if not usable.all():
            table, outcomes, weights = table.take(usable), outcomes[usable], weights[usable]
        classes = outcomes.astype(np.intp) if rules.is_classifier else np.zeros(table.rows, np.intp)
        for tree, rows, leaves, parts in visits(rules, table):
            first, end = program(rules).first_leaves[tree : tree + 2]
            own, leaves = self.tallies[first:end], leaves - first
            own[:, 0] += np.bincount(leaves, parts, len(own))
            counts = np.bincount(leaves * width + classes[rows], weights[rows] * parts, len(own) * width)
            own[:, 1:] += counts.reshape(-1, width)

    def add_totals(self, leaves: Integers, classes: Floats, rows: Floats, weights: Floats) -> None:
        """Rows that were grouped elsewhere, by a leaf's index and a class's, which is 0 for regression."""
        np.add.at(self.tallies[:, 0], leaves, rows)
        np.add.at(self.tallies, (leaves, 1 + classes.astype(np.intp)), weights)

    def result(self, rows_only: bool = False) -> RuleSet:
        tallies, rows_only = iter(self.tallies.tolist()), rows_only or bool(self.rules.terms)

        def counted(rule: Rule) -> Rule:
            rows, *counts = next(tallies)
            support = Support(rows) if rows_only else _support(self.rules, rule, rows, counts)
            return rule._replace(support=support)

        return replace(self.rules, lists=tuple(block.with_leaves(counted) for block in self.rules.lists))


def _support(rules: RuleSet, rule: Rule, rows: float, counts: list[float]) -> Support:
    old = rule.support.counts if rule.support and rule.support.probabilities else None
    if not rules.has_labels and old is None:
        return Support(rows, None, None if sum(counts) == rows else sum(counts))
    if any(counts):
        return Support(rows, tuple(counts))
    return Support(0.0, old or tuple(float(rule.outcome in (label, None)) for label in rules.classes))
