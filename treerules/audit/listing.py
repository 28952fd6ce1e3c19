"""Every rule that gives an answer, with all the conditions that lead to it."""

from functools import cache
from itertools import repeat
from math import isclose
from typing import TYPE_CHECKING, Any, NamedTuple

from treerules.compile.outline import outline
from treerules.language.phrases import write_condition, write_conditions
from treerules.model.conditions import Condition
from treerules.model.links import Link
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.scorecard import NO_RULE
from treerules.model.wording import is_handwritten

if TYPE_CHECKING:
    from treerules.runtime.predict import Outputs

NO_CONDITIONS = "no earlier rule holds"


class Entry(NamedTuple):
    tree: int
    """The index of its list."""
    rule: Rule
    line: int | None


class Claim(NamedTuple):
    """What a rule says, and the support stored with it."""

    outcome: Any
    """A label, a value, or what it adds to a score. Of class shares, the leading class."""
    label: int | None
    """The index of the outcome in `classes`, if it is a class."""
    rows: float | None
    confidence: float | None
    weighted: bool = False
    """Whether the confidence comes from weights, so that a count of rows cannot be held against it."""


class Listing:
    """`entries` are in file order, so the evaluator's index of a leaf is that of its entry."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        lines = (position.line for position in rules.source.positions) if rules.source else repeat(None)
        walk = ((tree, rule) for tree, block in enumerate(rules.lists) for _, rule in block.walk())
        self.entries = [
            Entry(tree, rule, line)
            for (tree, rule), line in zip(walk, lines, strict=False)
            if not isinstance(rule.outcome, Block)
        ]
        self.written = [i for i, e in enumerate(self.entries) if not rules.terms or e.rule.id != NO_RULE]
        """The indices of the entries that a reader sees: a scorecard's rule has no `else` in the file."""
        self.trees = 1 if rules.terms else len(rules.lists)
        self._is_flat = [block.is_flat for block in rules.lists]
        self._written = cache(lambda test, alone: write_condition(test, rules.schema, alone))

    @property
    def predicts_alone(self) -> bool:
        """Whether a rule's outcome is a prediction of its own, and not a term of a score."""
        rules = self.rules
        scalar_class = rules.is_classifier and (rules.score_count == 1 or bool(rules.tree_class))
        averaged = rules.combine is Combine.MEAN and rules.link is Link.IDENTITY and rules.scale == 1
        averaged &= not rules.is_staged
        return rules.combine in (Combine.FIRST, Combine.VOTE) or (averaged and not scalar_class)

    def tree_number(self, entry: Entry) -> int:
        """From 1. A scorecard counts as one tree."""
        return min(entry.tree + 1, self.trees)

    def conditions(self, entry: Entry) -> tuple[Condition, ...]:
        """The rule's own in a flat list. Its whole path where a block or earlier rules imply a part."""
        is_implied = len(self.rules.lists) == 1 and outline(self.rules).is_implied
        if entry.rule.conditions and self._is_flat[entry.tree] and not is_implied:
            return entry.rule.conditions
        shape = outline(self.rules, entry.tree)
        return shape.path(shape.by_id[entry.rule.id])

    def phrases(self, entry: Entry) -> list[str]:
        conditions = self.conditions(entry)
        if is_handwritten(conditions):  # equal conditions may differ in their words
            return write_conditions(conditions, self.rules.schema)
        return [self._written(test, len(conditions) == 1) for test in conditions]

    def text(self, entry: Entry) -> str:
        return " and ".join(self.phrases(entry)) or NO_CONDITIONS

    def claim(self, index: int) -> Claim:
        _, outcome, support, *_ = self.entries[index].rule
        rows = support.rows if support else None
        if outcome is None or not (self.rules.is_classifier and self.predicts_alone):
            return Claim(outcome, None, rows, None)
        shares = (support and support.probabilities) or (outcome if isinstance(outcome, tuple) else None)
        outcome = self.rules.cached("leaf predictions", lambda: leaf_predictions(self.rules))[index]
        label = self.rules.target.classes.index(outcome)
        confidence = shares[label] if shares and rows != 0 else None
        weighted = bool(support and rows and not isclose(support.mass or 0, rows, rel_tol=1e-4))
        return Claim(outcome, label, rows, confidence, weighted)


def listing(rules: RuleSet) -> Listing:
    return rules.cached("listing", lambda: Listing(rules))


def leaf_predictions(rules: RuleSet) -> list[Any]:
    """For each leaf in file order, what the model would predict from that leaf alone."""
    if rules.has_labels or rules.combine is Combine.FIRST:
        return [outcome for block in rules.lists for outcome in block.answers.outcomes]
    return leaf_outputs(rules).predictions().tolist()


def leaf_outputs(rules: RuleSet) -> "Outputs":
    """With a row for each leaf, as if it were the only one that a row reached."""
    from treerules.runtime.predict import Outputs
    from treerules.runtime.program import program

    return Outputs(rules, program(rules).leaf_scores + program(rules).base)
