"""Giving a two-class model a cut-off: the probability from which it predicts the positive class."""

from dataclasses import replace
from typing import Any

from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label


def with_threshold(rules: RuleSet, threshold: float, positive: Label | None) -> RuleSet:
    """In a single list the written labels decide, so they are written anew from each rule's counts."""
    rules.require_probabilities()
    cut = replace(rules, threshold=float(threshold), positive=positive)
    if rules.combine is not Combine.FIRST:
        return cut

    def relabelled(rule: Rule) -> Rule:
        return (
            rule
            if isinstance(rule.outcome, Block)
            else rule._replace(outcome=label_for(cut, rules.scores_of(rule)))
        )

    return replace(cut, lists=(Block.from_walk((depth, relabelled(rule)) for depth, rule in rules.walk()),))


def label_for(rules: RuleSet, shares: tuple[float, ...]) -> Any:
    """The class that these probabilities call for: by the model's cut-off, or else the likeliest."""
    if rules.threshold is None:
        return rules.classes[max(rules.tie_order, key=shares.__getitem__)]
    positive = rules.classes.index(rules.positive)  # type: ignore[arg-type]
    return rules.classes[positive if shares[positive] >= rules.threshold else 1 - positive]
