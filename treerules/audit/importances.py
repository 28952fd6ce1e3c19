"""`importances`: how much of the model's separation of the rows each feature does."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treerules.compile.outline import Outline, outline
from treerules.compile.totals import node_totals, shown_answer
from treerules.model.rules import Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.util.errors import OptionError, choose


def importances(
    rules: RuleSet, data: Any = None, target: str | None = None, *, criterion: str = "gini"
) -> "pd.Series[float]":
    """Each feature's share of the decrease in impurity, largest first. All are zero if nothing is split.

    The support stored in the rules is used, unless `data` is given to count it on. Impurity is the
    `criterion` ("gini" or "entropy") for classes, and the variance for values and boosted scores.
    Several models each have a say by their weight.
    """
    choose("criterion", criterion, ("gini", "entropy"))
    if data is not None:
        from treerules.runtime.counting import counted_on

        rules = counted_on(rules, data, target)
    if not has_support(rules):
        raise OptionError(
            "Some of these rules do not say how many rows they cover. Give a table to count them on."
        )
    return _shares(rules, criterion).sort_values(ascending=False, kind="stable")


def _shares(rules: RuleSet, criterion: str) -> "pd.Series[float]":
    only_inputs = set(rules.needed_features) - set(rules.used_features)
    totals = defaultdict(
        float, {feature.name: 0.0 for feature in rules.features if feature not in only_inputs}
    )
    for member, model in zip(rules.members, rules.models, strict=True):
        for feature, share in _shares(model, criterion).items():
            totals[str(feature)] += member.weight * share
    for tree in () if rules.members else range(len(rules.lists)):
        gains = _gains(rules, outline(rules, tree), criterion)
        # Boosted trees matter as much as they add; the trees of a forest have an equal say.
        scale = 1.0 if rules.combine is Combine.SUM else sum(gains.values()) or 1.0
        for name, gain in gains.items():
            totals[name] += gain / scale
    shares = pd.Series(totals, name="importance", dtype=float).rename_axis("feature")
    return shares / (shares.sum() or 1.0)


def has_support(rules: RuleSet) -> bool:
    """Whether every rule says how much training data it covers."""
    return all(
        support and support.mass is not None for block in rules.lists for support in block.answers.supports
    )


def _gains(rules: RuleSet, shape: Outline, criterion: str) -> dict[str, float]:
    totals, answers = node_totals(shape, partial(_answer, rules)), list[tuple[float, ...]]()
    for own, total in zip(shape.nodes, totals, strict=True):  # a node of no rows has its parent's mean
        answers.append(total.answer or (answers[own.parent] if answers else (0.0,) * len(totals[-1].answer)))
    masses, means = np.array([total.mass for total in totals]), np.array(answers)
    parents = np.array([own.parent for own in shape.nodes])[1:]
    of_classes = means.shape[1] > 1 and rules.combine is not Combine.SUM and means.min() >= 0
    # The decrease in impurity at a split is the weighted distance of its branches from their parent.
    below, above = means[1:], means[parents]
    distances = (below - above) ** 2
    if criterion == "entropy" and of_classes:
        ratios = np.divide(below, above, out=np.ones_like(below), where=(below > 0) & (above > 0))
        distances = below * np.log2(ratios)
    decreases = np.bincount(parents, masses[1:] * distances.sum(axis=1), len(masses))
    gains: dict[str, float] = defaultdict(float)
    for node in np.flatnonzero(decreases > 0).tolist():
        names = shape.deciding_features(node)
        for name in names:
            gains[name] += decreases[node] / len(names)
    return gains


def _answer(rules: RuleSet, leaf: Rule) -> tuple[float, ...]:
    """The class shares at a leaf, or its value or scores."""
    if leaf.outcome is None and not rules.classes:  # as an ordinary number, it gives no feature credit
        numbers = [value for block in rules.lists for value in block.answers.outcomes if value is not None]
        return (sum(numbers) / (len(numbers) or 1),)
    return shown_answer(rules, leaf) or tuple(float(label == leaf.outcome) for label in rules.target.classes)
