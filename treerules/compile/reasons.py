"""The plan for a row's top reasons, which `predict`, SQL and Python all follow to the last bit.

A single list gives the text of the rule that fired. Any other model has players: a scorecard's rules, or
those of the SHAP game. Each player's total is a whole number of small units, so sums are exact in any
order. A reason's total is the sum of `rounded(total / parts)` over its players, and its grade is
`rounded(total / UNITS_PER_GRADE)`. The reasons of a grade above zero are given, the highest first, and
equal ones in the order of the plan. Grades are coarse enough for rounding errors to make no reason.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from treerules.compile.outline import outline
from treerules.compile.shapley import (
    Decision,
    Game,
    Score,
    deciding_features,
    game,
    has_covers,
    require_additive,
    score_toward,
)
from treerules.model.conditions import Condition
from treerules.model.cutoff import named_event
from treerules.model.rules import Combine, Rule, RuleId
from treerules.model.ruleset import RuleSet
from treerules.util.errors import OptionError

ROUNDER = math.ldexp(1.5, 52)
"""`x + ROUNDER - ROUNDER` is the nearest whole number, in every engine."""
UNITS_PER_GRADE = 2.0**15
MOST_REASONS = 100
_BITS_OF_SCORE = 42  # for the largest that the rules can give, which leaves room for partial sums

Describe = Callable[[Sequence[Condition]], str]


class Reason(NamedTuple):
    text: str
    players: list[tuple[int, int]]
    """Each player that feeds it, and into how many equal parts that player's total is divided."""


class ReasonPlan(NamedTuple):
    """It has `by_rule`, or `points`, or a `game`."""

    wanted: int
    """How many reasons a row gets at most."""
    reasons: list[Reason]
    by_rule: dict[RuleId | None, int] | None = None
    """For a single list, the index of the reason of each rule that has one."""
    decisions: Sequence[Decision] = ()
    points: Sequence[float] = ()
    """For a scorecard, what each of the decisions adds if it holds."""
    game: Game | None = None
    """Its values are in units, and all its trees use the same number of points."""
    score: Score = Score(0)

    @property
    def names(self) -> list[str]:
        return [f"reason_{rank}" for rank in range(1, self.wanted + 1)]


def reason_plan(rules: RuleSet, wanted: int, toward: Any, describe: Describe) -> ReasonPlan:
    """`describe` puts conditions into words, for a rule that has no `because` text."""

    def text(rule: Rule, conditions: tuple[Condition, ...]) -> str | None:
        if rule.reason is not None or not conditions:
            return rule.reason
        names = deciding_features(rules, conditions)
        own = [feature.reason for feature in rules.features if feature.name in names]
        return describe(conditions) if None in own else "; ".join(dict.fromkeys(map(str, own)))

    if is_by_rule(rules):
        return _of_list(rules, wanted, toward, text)
    require_additive(rules)
    score = score_toward(rules, _default_direction(rules) if toward is None else toward)
    if rules.terms:
        values = [score.sign * rules.scores_of(term)[0] for term in rules.terms]
        in_units, texts = _scaling(values), [[text(term, term.conditions) or ""] for term in rules.terms]
        decisions = [Decision(term.conditions, None) for term in rules.terms]
        return ReasonPlan(
            wanted, _merged(texts, ()), None, decisions, list(map(in_units, values)), None, score
        )
    if not has_covers(rules):
        raise OptionError(
            "An ensemble's reasons are its SHAP values, which need the training counts of every rule. "
            "Add counts with `treerules evaluate RULES DATA --write`."
        )
    exact = game(rules, score)
    in_units = _scaling(max(abs(edge.value or 0.0) for edge in tree) for tree in exact.trees)
    trees = [
        [edge if edge.value is None else edge._replace(value=in_units(edge.value)) for edge in tree]
        for tree in exact.trees
    ]
    own = exact._replace(trees=trees, point_counts=[max(exact.point_counts, default=0)] * len(trees))
    names = [feature.name if feature.reason is None else feature.reason for feature in own.features]
    reasons = _merged(([names[index] for index in player] for player in own.players), names)
    return ReasonPlan(wanted, reasons, None, own.decisions, (), own, score)


def is_by_rule(rules: RuleSet) -> bool:
    """Whether a row's reason is the rule that fired."""
    return rules.combine is Combine.FIRST and (bool(rules.reasons) or not has_covers(rules))


def _of_list(
    rules: RuleSet, wanted: int, toward: Any, text: Callable[[Rule, tuple[Condition, ...]], str | None]
) -> ReasonPlan:
    if toward is not None and not rules.is_classifier:
        raise OptionError("The reason for this list's number is that of the rule that fired. Drop toward.")
    label = None if toward is None else rules.classes[rules.target.index_of(toward)]
    block, indices, by_rule = rules.lists[0], dict[str, int](), {}
    shape = None if block.is_flat else outline(rules)
    for rule in block.leaves():
        if toward is None or rule.outcome == label:
            own = text(rule, shape.path(shape.by_id[rule.id]) if shape else rule.conditions)
            if own is not None:
                by_rule[rule.id] = indices.setdefault(own, len(indices))
    return ReasonPlan(wanted, [Reason(own, []) for own in indices], by_rule)


def _default_direction(rules: RuleSet) -> Any:
    """No class is guessed, since the second in sorted order may well be "good"."""
    if not rules.is_classifier:
        return "higher"
    if (event := named_event(rules)) is not None:
        return event
    if rules.classes == [0, 1]:
        return rules.classes[1]
    raise OptionError(f"Reasons toward which class? Name one with toward, such as {rules.classes[0]!r}.")


def _scaling(largest_terms: Iterable[float]) -> Callable[[float], float]:
    """What turns a value into a whole number of units."""
    bound = sum(map(abs, largest_terms))
    if not math.isfinite(bound):
        raise OptionError("These rules' scores overflow, so their reasons cannot be ranked.")
    shift = _BITS_OF_SCORE - math.frexp(bound)[1]
    return lambda value: float(round(math.ldexp(value, shift)))


def _merged(texts: Iterable[list[str]], order: Iterable[str]) -> list[Reason]:
    """From each player's texts. Equal texts are one reason."""
    players: dict[str, list[tuple[int, int]]] = {text: [] for text in order}
    for player, own in enumerate(texts):
        for text in own:
            players.setdefault(text, []).append((player, len(own)))
    return [Reason(text, own) for text, own in players.items() if own]
