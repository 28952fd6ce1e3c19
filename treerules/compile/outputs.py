"""The output plan: how the leaves that a row reaches become its outputs. Back ends only print it."""

from typing import NamedTuple

from treerules.model.expressions import Expression, call, input_named, named
from treerules.model.links import LARGEST_EXPONENT, LINKS, Overflow
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet

SUMS = input_named("sum")


class OutputPlan(NamedTuple):
    """`SUMS` starts at `base`, and each list in turn adds its leaf's scores. The expressions read it."""

    base: tuple[float, ...]
    offsets: tuple[int, ...]
    """For each list, the first of the sums that it adds to."""
    width: int
    """How many scores a leaf has."""
    scores: Expression
    """What the link takes, and what decides the label."""
    prediction: Expression | None
    """A number or a class; None where the label is the one written in the rule that fires."""
    probabilities: tuple[Expression, ...]
    """Their elements, in turn, are those of the classes. Empty if the model has none."""


def output_plan(rules: RuleSet, overflow_raises: bool = False) -> OutputPlan:
    base = rules.base or (0.0,) * rules.score_count
    offsets = rules.tree_class or (0,) * len(rules.lists)
    width = 1 if rules.tree_class else rules.score_count
    scores = named("score", SUMS if rules.divisor == 1 else SUMS / rules.divisor)
    z, formula = scores if rules.scale == 1 else scores * rules.scale, LINKS[rules.link].formula
    linked = formula(z, Overflow.SATURATES)
    if overflow_raises and linked.uses("exp"):
        # Half the range, since a softmax divides one power by another.
        small = _largest_score(rules, base, offsets, width) * rules.scale <= LARGEST_EXPONENT / 2
        linked = formula(z, Overflow.IMPOSSIBLE if small else Overflow.RAISES)
    if not rules.is_classifier:
        return OutputPlan(base, offsets, width, scores, linked, ())
    probabilities: tuple[Expression, ...] = (linked,)
    if len(base) < len(rules.classes):
        second = named("probability", linked)
        probabilities = 1 - second, second
    winner = None if rules.combine is Combine.FIRST else _winner(rules, scores)
    return OutputPlan(base, offsets, width, scores, winner, probabilities if rules.has_probabilities else ())


def _winner(rules: RuleSet, scores: Expression) -> Expression:
    """The highest score wins, and of equal ones the first in tie order. A lone score competes with zero."""
    order = rules.tie_order
    if len(order) != 2:
        return call(
            "first_highest", call("select", scores, detail=order) if rules.ties else scores, detail=order
        )
    rivals = (
        [0.0, scores] if rules.score_count == 1 else [call("select", scores, detail=(i,)) for i in (0, 1)]
    )
    return call("exceeds", rivals[order[1]], rivals[order[0]], detail=order)  # type: ignore[arg-type]


def _largest_score(rules: RuleSet, base: tuple[float, ...], offsets: tuple[int, ...], width: int) -> float:
    sums = list(map(abs, base))
    for block, offset in zip(rules.lists, offsets, strict=True):
        largest = max(abs(score) for leaf in block.leaves() for score in rules.scores_of(leaf))
        for index in range(offset, offset + width):
            sums[index] += largest
    return max(sums)


def probability_names(rules: RuleSet) -> list[str]:
    return [f"probability_{str(c).lower() if isinstance(c, bool) else c}" for c in rules.classes]


def rule_names(rules: RuleSet) -> list[str]:
    return ["rule"] if len(rules.lists) == 1 else [f"rule_{index + 1}" for index in range(len(rules.lists))]


def output_names(rules: RuleSet, probabilities: bool, rule: bool) -> list[str]:
    """The names of the output columns, which SQL, `predict` and `verify` share."""
    return [
        "prediction",
        *(probability_names(rules) if probabilities else ()),
        *(rule_names(rules) if rule else ()),
    ]
