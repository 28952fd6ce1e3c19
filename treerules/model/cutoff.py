"""Giving a two-class model a cut-off: the probability from which it predicts the positive class."""

from collections.abc import Sequence
from dataclasses import replace
from operator import mul
from typing import Any

from treerules.model.rules import Combine, total_support
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.util.errors import OptionError
from treerules.util.progress import log

WEIGHTED_LABELS = "Class weights chose the labels, so a rule's label need not be its commonest class."
"""The note that stands in for a threshold in a single list of more than two classes."""


def with_threshold(rules: RuleSet, threshold: float, positive: Label | None) -> RuleSet:
    """The rules with a cut-off. A single list predicts its written labels, so those are chosen anew."""
    rules.require_probabilities()
    cut = replace(rules, threshold=float(threshold), positive=positive, boundary=0.0)
    if rules.combine is not Combine.FIRST:
        return cut
    block = rules.lists[0].with_leaves(
        lambda leaf: leaf._replace(outcome=label_for(cut, rules.scores_of(leaf)))
    )
    return replace(cut, lists=(block,))


def label_for(rules: RuleSet, shares: tuple[float, ...]) -> Any:
    """The class that these probabilities call for: the likeliest, unless a cut-off or weights decide."""
    if rules.class_weights:
        shares = tuple(map(mul, shares, rules.class_weights))
    if rules.threshold is None:
        return rules.classes[max(rules.tie_order, key=shares.__getitem__)]
    positive = rules.classes.index(rules.positive)  # type: ignore[arg-type]
    return rules.classes[positive if shares[positive] >= rules.threshold else 1 - positive]


def named_event(rules: RuleSet) -> Label | None:
    """The positive class, if the file names one in its `threshold` or `score for`."""
    names_score = rules.is_classifier and (rules.terms or rules.score_class != 1)
    return rules.classes[rules.score_class] if names_score and rules.threshold is None else rules.positive


def usual_event(classes: Sequence[Label], share_of_second: float) -> int:
    """The index of the positive class where nobody names one: 1 or true, or else the rarer class."""
    return 1 if tuple(classes) == (0, 1) else int(share_of_second <= 0.5)


def event_index(rules: RuleSet, positive: Label | None) -> int:
    """The positive class: the user's, or else the file's, or else the one that `fit` would take."""
    positive = named_event(rules) if positive is None else positive
    if positive is not None:
        return rules.target.index_of(positive)
    support = total_support(rules.lists[0].answers.supports)
    shares = support.probabilities if support else None
    if len(rules.classes) != 2 or not (shares or rules.classes == [0, 1]):
        raise OptionError("The model does not say which class is the event. Name it with --positive.")
    event = usual_event(rules.classes, shares[1] if shares else 0.0)
    log.info(f"The positive class is {rules.classes[event]} (inferred; --positive overrides).")
    return event
