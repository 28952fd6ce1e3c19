"""A score taken apart, by rule and by feature.

A feature is credited with the step in the training average at each decision that it makes on the row's
path, which is Saabas's method. The steps lead from the average of all rows to the row's score.
"""

from typing import NamedTuple

import numpy as np

from treerules.audit.listing import listing
from treerules.audit.means import node_means
from treerules.compile.outline import outline
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Integers, Table
from treerules.runtime.predict import Outputs, Visits, visits
from treerules.runtime.program import program


class Breakdown(NamedTuple):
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


class _Paths(NamedTuple):
    first_entry: int
    leaves: Integers
    """The node of each rule, in file order."""
    parents: Integers
    means: Floats
    credits: list[tuple[Integers, Floats]]
    """For each node, a feature that it asks about and that feature's part of the credit.

    There is more than one pair only where a rule has several conditions.
    """


def split_scores(rules: RuleSet, table: Table) -> Breakdown:
    outputs = Outputs(rules, table)
    totals = outputs.scores()
    columns = outputs.classes() if totals.shape[1] > 1 else np.zeros(table.rows, np.intp)
    base = program(rules).base[0, columns]
    average, features = base.copy(), np.zeros((table.rows, len(rules.used_features)))
    added = []
    for found in visits(rules, table):
        if rules.tree_class:
            fed = columns[found.rows] == rules.tree_class[found.tree]
            found = Visits(found.tree, *(values[fed] for values in found[1:]))
        paths = rules.derived(f"paths {found.tree}", lambda place=found.tree: _paths(rules, place))  # type: ignore[misc]
        rows, nodes, parts = (
            found.rows,
            paths.leaves[found.leaves - paths.first_entry],
            found.weights / rules.divisor,
        )
        own = np.zeros_like(rows) if rules.tree_class else columns[rows]
        added.append((found, parts * paths.means[nodes, own]))
        np.add.at(average, rows, parts * paths.means[0, own])
        while (below_root := nodes > 0).any():
            if not below_root.all():
                rows, nodes, parts, own = (
                    rows[below_root],
                    nodes[below_root],
                    parts[below_root],
                    own[below_root],
                )
            parents = paths.parents[nodes]
            gained = parts * (paths.means[nodes, own] - paths.means[parents, own])
            for feature, credit in paths.credits:
                np.add.at(
                    features.reshape(-1),
                    rows * features.shape[1] + feature[parents],
                    gained * credit[parents],
                )
            nodes = parents
    return Breakdown(columns, totals[np.arange(table.rows), columns], base, average, features, added)


def _paths(rules: RuleSet, place: int) -> _Paths:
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
    return _Paths(next(iter(positions.values())), leaves, parents, means, credits)
