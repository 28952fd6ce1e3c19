"""A score taken apart, by rule and by feature.

A feature is credited with the step in the training average at each decision that it makes on the row's
path, which is Saabas's method. The steps lead from the average of all rows to the row's score.
"""

from typing import NamedTuple

import numpy as np

from treerules.audit.listing import listing
from treerules.audit.means import node_means
from treerules.audit.rows import Visits, visits
from treerules.core.evaluate import scores, winners
from treerules.core.outline import outline
from treerules.core.ruleset import RuleSet
from treerules.core.table import Floats, Integers, Table


class Split(NamedTuple):
    """For each row, `score = base + the rules' values = average + features.sum()`."""

    columns: Integers
    """Which score is taken apart: that of the predicted class, or the only one."""
    score: Floats
    base: Floats
    average: Floats
    features: Floats
    """Rows by `used_features`."""
    rules: list[tuple[Visits, Floats]]
    """Where the rows went in each list, and what that added."""


class _Steps(NamedTuple):
    first_entry: int
    leaves: Integers
    """The node of each rule, in file order."""
    parents: Integers
    means: Floats
    credits: list[tuple[Integers, Floats]]
    """For each node, a feature that it asks about and that feature's part of the credit.

    There is more than one pair only where a rule has several conditions.
    """


def split_scores(rules: RuleSet, table: Table) -> Split:
    totals = scores(rules, table)
    columns = winners(rules, totals) if totals.shape[1] > 1 else np.zeros(table.rows, np.intp)
    base = np.array(rules.base or [0.0] * totals.shape[1])[columns]
    average, features = base.copy(), np.zeros((table.rows, len(rules.used_features)))
    added = []
    for found in visits(rules, table):
        if rules.feeds:
            fed = columns[found.rows] == rules.feeds[found.place]
            found = Visits(found.place, *(values[fed] for values in found[1:]))
        steps = rules.derived(f"steps {found.place}", lambda place=found.place: _steps(rules, place))  # type: ignore[misc]
        rows, nodes, parts = (
            found.rows,
            steps.leaves[found.entries - steps.first_entry],
            found.parts / rules.divisor,
        )
        own = np.zeros_like(rows) if rules.feeds else columns[rows]
        added.append((found, parts * steps.means[nodes, own]))
        np.add.at(average, rows, parts * steps.means[0, own])
        while (below_root := nodes > 0).any():
            if not below_root.all():
                rows, nodes, parts, own = (
                    rows[below_root],
                    nodes[below_root],
                    parts[below_root],
                    own[below_root],
                )
            parents = steps.parents[nodes]
            gained = parts * (steps.means[nodes, own] - steps.means[parents, own])
            for feature, credit in steps.credits:
                np.add.at(
                    features.reshape(-1),
                    rows * features.shape[1] + feature[parents],
                    gained * credit[parents],
                )
            nodes = parents
    return Split(columns, totals[np.arange(table.rows), columns], base, average, features, added)


def _steps(rules: RuleSet, place: int) -> _Steps:
    shape, positions = outline(rules, place), listing(rules).positions[place]
    _, means, parents = node_means(shape, rules.scores_of)
    numbers = {feature.name: number for number, feature in enumerate(rules.used_features)}
    asked = [shape.deciding_features(i) if node.children else [] for i, node in enumerate(shape.nodes)]
    credits = [
        (
            np.array([numbers[names[slot]] if slot < len(names) else 0 for names in asked]),
            np.array([1 / len(names) if slot < len(names) else 0.0 for names in asked]),
        )
        for slot in range(max(map(len, asked)))
    ]
    leaves = np.array([shape.by_id[rule] for rule in positions])
    return _Steps(next(iter(positions.values())), leaves, parents, means, credits)
