"""The reasons that each row should get.

The texts and the direction come from the plan, and the values by another route: the reference reader's
rules, and Shapley's own weights leaf by leaf, with no quadrature and no rounding.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from treerules.audit.verify.rows import OutputColumns
from treerules.compile.outline import Outline, outline
from treerules.compile.reasons import ReasonPlan
from treerules.compile.shapley import deciding_features, weighted_models
from treerules.compile.totals import node_totals
from treerules.model.conditions import simple_parts
from treerules.model.rules import Rule
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Table
from treerules.runtime.reasons import NO_REASON, top_reasons
from treerules.runtime.reference_features import with_features

_NEAR_TIE = 2.0**-24  # of the largest score that the rules can give: a few of the plan's grades

_Path = dict[frozenset[str], tuple[float, Any]]
"""For each player, the share of the training weight that follows it, and how far each row does."""


def expected_reasons(rules: RuleSet, table: Table, rule_ids: Any, plan: ReasonPlan) -> OutputColumns:
    """`rule_ids` are the reference reader's. Where values all but tie, the evaluator's order stands."""
    found = np.full((table.rows, plan.wanted), NO_REASON)
    if plan.by_rule is not None:
        found[:, 0] = [plan.by_rule.get(rule, NO_REASON) for rule in rule_ids[:, 0].tolist()]
    else:
        totals, bound = _shap_totals(rules, table, plan) if plan.game else _points(rules, rule_ids, plan)
        # The columns after the reasons' stand for none.
        totals = np.hstack([totals, np.zeros((table.rows, plan.wanted))])
        found = np.argsort(-totals, axis=1, kind="stable")[:, : plan.wanted]
        evaluated = top_reasons(rules, table.with_features(rules.needed_features), plan)
        best, own = (np.take_along_axis(totals, order, 1) for order in (found, evaluated))
        is_near = (abs(best - own) <= _NEAR_TIE * bound).all(axis=1, keepdims=True)
        found = np.where(is_near, evaluated, np.where(best > 0, found, NO_REASON))
    texts = np.array([*(reason.text for reason in plan.reasons), None], object)
    return dict(zip(plan.names, texts[found].T, strict=True))


def _points(rules: RuleSet, rule_ids: Any, plan: ReasonPlan) -> tuple[Floats, float]:
    points = np.array([plan.score.sign * rules.scores_of(term)[0] for term in rules.terms])
    added = points * (rule_ids == np.array([term.id for term in rules.terms], rule_ids.dtype))
    totals = [added[:, [term for term, _ in reason.players]].sum(axis=1) for reason in plan.reasons]
    return np.column_stack(totals), abs(points).sum()


def _shap_totals(rules: RuleSet, table: Table, plan: ReasonPlan) -> tuple[Floats, float]:
    table, (column, sign) = with_features(table, rules.needed_features), plan.score
    totals: dict[str, Floats] = defaultdict(lambda: np.zeros(table.rows))
    bound = 0.0
    for model, weight in weighted_models(rules, sign):
        for index in range(len(model.lists)):
            if model.tree_class and model.tree_class[index] != column:
                continue
            largest = 0.0
            for leaf, path in _paths(model, outline(model, index), table):
                value = weight * model.scores_of(leaf)[0 if model.tree_class else column] / model.divisor
                if model.has_labels and not model.has_probabilities:
                    value = weight * (leaf.outcome == model.classes[column])
                largest = max(largest, abs(value))
                for player in path:
                    part = value * _shapley_value(path, player, table.rows) / len(player)
                    for feature in map(rules.schema.__getitem__, player):
                        totals[feature.name if feature.reason is None else feature.reason] += part
            bound += largest
    by_reason = np.array([totals[reason.text] for reason in plan.reasons])
    return by_reason.reshape(len(plan.reasons), table.rows).T, bound


def _paths(rules: RuleSet, shape: Outline, table: Table) -> Iterator[tuple[Rule, _Path]]:
    totals, rows = node_totals(shape, lambda leaf: ()), np.arange(table.rows)
    pending: list[tuple[int, _Path]] = [(0, {})]
    while pending:
        index, path = pending.pop()
        node, whole = shape.nodes[index], totals[index]
        if node.leaf is not None:
            yield node.leaf, path
            continue
        asked, left = shape.nodes[node.children[0]].conditions, rows
        player = frozenset(deciding_features(rules, asked))
        cover, known = path.get(player, (1.0, 1.0))
        for child in node.children:
            own = shape.nodes[child]
            taken = left if child == node.children[-1] else table.passing(own.conditions, left)
            follows = np.zeros(table.rows)
            follows[taken] = 1.0
            left = left[follows[left] == 0]
            if own.share is not None:
                follows[table.columns[next(simple_parts(asked)).feature].missing] = own.share
            share = totals[child].mass / whole.mass if whole.mass else totals[child].rules / whole.rules
            pending.append((child, {**path, player: (cover * share, known * follows)}))


def _shapley_value(path: _Path, player: frozenset[str], rows: int) -> Floats:
    """In the game whose worth is the chance of reaching one leaf."""
    by_size = np.zeros((len(path), rows))  # the summed worth of the others' coalitions
    by_size[0] = 1.0
    for other, (cover, known) in path.items():
        if other != player:
            by_size = cover * by_size + known * np.roll(by_size, 1, axis=0)
    weights = [1 / (len(path) * math.comb(len(path) - 1, size)) for size in range(len(path))]
    cover, known = path[player]
    return (known - cover) * (weights @ by_size)
