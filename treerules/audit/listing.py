"""Every rule that gives an answer, with all the conditions that lead to it."""

from functools import cache
from math import isclose
from typing import Any, NamedTuple

from treerules.compile.outline import outline
from treerules.language.phrases import write_condition
from treerules.model.conditions import Condition
from treerules.model.links import Link
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet

NO_CONDITIONS = "no earlier rule holds"


class Entry(NamedTuple):
    place: int
    """Of its list among the lists."""
    rule: Rule
    line: int | None


class Claim(NamedTuple):
    """What a rule says, and the figures stored with it."""

    outcome: Any
    """A label, a value, or what it adds to a score. Of class shares, the leading class."""
    label: int | None
    """The position of the outcome in `classes`, if it is a class."""
    rows: float | None
    confidence: float | None
    weighted: bool = False
    """Whether the confidence comes from weights, so that a count of rows cannot be held against it."""


class Listing:
    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        lines = iter(rules.source.places if rules.source else ())
        self.entries: list[Entry] = []
        self.positions: list[dict[int | None, int]] = [{} for _ in rules.lists]
        """For each list, where each id stands in `entries`."""
        self._nested = set()
        for place, block in enumerate(rules.lists):
            for _, rule in block.walk():
                where = next(lines, None)
                if isinstance(rule.outcome, Block):
                    self._nested.add(place)
                else:
                    self.positions[place][rule.id] = len(self.entries)
                    self.entries.append(Entry(place, rule, where.line if where else None))
        self._labels: dict[Any, int] = {label: place for place, label in enumerate(rules.classes)}
        self._written = cache(lambda test, alone: write_condition(test, rules.schema, alone))

    @property
    def predicts_alone(self) -> bool:
        """Whether a rule's outcome is a prediction of its own, and not a term of a score."""
        rules = self.rules
        scalar_class = rules.is_classifier and (rules.score_count == 1 or bool(rules.tree_class))
        averaged = rules.combine is Combine.MEAN and rules.link is Link.IDENTITY and rules.scale == 1
        return rules.combine in (Combine.FIRST, Combine.VOTE) or (averaged and not scalar_class)

    def conditions(self, entry: Entry) -> tuple[Condition, ...]:
        """The rule's own in a flat list. Those of its whole path in a block, or as a tree's last leaf."""
        if entry.rule.conditions and entry.place not in self._nested:
            return entry.rule.conditions
        shape = outline(self.rules, entry.place)
        return shape.path(shape.by_id[entry.rule.id])

    def phrases(self, entry: Entry) -> list[str]:
        conditions = self.conditions(entry)
        return [self._written(test, len(conditions) == 1) for test in conditions]

    def text(self, entry: Entry) -> str:
        return " and ".join(self.phrases(entry)) or NO_CONDITIONS

    def claim(self, entry: Entry) -> Claim:
        rules, outcome, support = self.rules, entry.rule.outcome, entry.rule.support
        rows = support.rows if support else None
        if not (rules.is_classifier and self.predicts_alone):
            return Claim(outcome, None, rows, None)
        shares = support.probabilities if support else None
        if isinstance(outcome, tuple):
            label, shares = max(rules.tie_order, key=outcome.__getitem__), shares or outcome
        else:
            label = self._labels[outcome]
        confidence = shares[label] if shares and rows != 0 else None
        weighted = bool(support and rows and not isclose(support.mass or 0, rows, rel_tol=1e-4))
        return Claim(rules.target.classes[label], label, rows, confidence, weighted)


def listing(rules: RuleSet) -> Listing:
    return rules.derived("listing", lambda: Listing(rules))
