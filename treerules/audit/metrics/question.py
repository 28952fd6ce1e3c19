"""What `evaluate` is asked, and so which columns it reads and which totals it needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from treerules.audit.listing import leaf_outputs, leaf_predictions, listing
from treerules.audit.metrics.outcomes import Outcome
from treerules.model.cutoff import named_event, usual_event
from treerules.model.rules import total_support
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Label
from treerules.model.table import Floats, Integers
from treerules.tables.reading import needed_features
from treerules.util.errors import OptionError


@dataclass(frozen=True)
class Question:
    """Rows are told apart by two codes: an answer, and a truth, which `Outcome` describes.

    An answer is the index of a class, or 0 for any number. The code after the last is for `missing`.
    """

    rules: RuleSet
    outcome: Outcome
    positive: Label | None = None
    amount: str | None = None
    by: str | None = None
    period: str | None = None
    cuts: tuple[float, ...] | None = None
    """Between the bins in which scores are counted, if they are."""
    is_baseline: bool = False
    """If so, all scores are ranked, to find those cuts."""

    @cached_property
    def features(self) -> dict[str, Feature]:
        """All that is read of a table."""
        return with_columns(
            needed_features(self.rules),
            self.outcome.feature,
            Feature(self.amount, Kind.NUMBER) if self.amount else None,
            Feature(self.by, Kind.TIMESTAMP if self.period else Kind.ANY) if self.by else None,
        )

    @property
    def no_answer(self) -> int:
        return len(self.rules.classes) or 1

    @cached_property
    def event(self) -> int | None:
        """The index of the class whose probability is the score."""
        rules = self.rules
        if self.outcome.event is not None:
            return None
        positive = named_event(rules) if self.positive is None else self.positive
        if positive is not None or len(rules.classes) != 2:
            return None if positive is None else rules.target.index_of(positive)
        support = total_support(rules.lists[0].answers.supports)
        return usual_event(
            rules.classes, support.probabilities[1] if support and support.probabilities else 0
        )

    @property
    def true_event(self) -> int | None:
        """The truth that is the event."""
        if self.outcome.feature is None:
            return None
        return self.event if self.outcome.event is None else 1

    @property
    def has_score(self) -> bool:
        return not self.rules.is_classifier or (self.rules.has_probabilities and self.event is not None)

    @property
    def ranks(self) -> bool:
        return self.has_score and (self.is_baseline or self.true_event is not None)

    @property
    def has_loss(self) -> bool:
        return self.outcome.judges_answers and self.rules.has_probabilities

    @property
    def has_errors(self) -> bool:
        return self.outcome.judges_answers and not self.rules.is_classifier

    @property
    def judges_rules(self) -> bool:
        """Whether each rule's own outcome can be held against the truth."""
        return self.outcome.judges_answers and (listing(self.rules).predicts_alone or bool(self.rules.terms))

    @cached_property
    def by_leaf(self) -> bool:
        """Whether a row's leaf says all that the model has to say of it."""
        rules = self.rules
        return (
            len(rules.lists) == 1
            and not rules.blend
            and (rules.is_classifier or listing(rules).predicts_alone)
        )

    @cached_property
    def leaf_answers(self) -> Integers:
        """The answer of each leaf on its own."""
        codes: dict[Any, int] = {label: index for index, label in enumerate(self.rules.classes)}
        answers = leaf_predictions(self.rules)
        return np.array(
            [self.no_answer if own is None or own != own else codes.get(own, 0) for own in answers]
        )

    @cached_property
    def leaf_values(self) -> Floats:
        """For a model of numbers, what each leaf has after `then`."""
        return np.array([own for block in self.rules.lists for own in block.answers.outcomes], float)

    @cached_property
    def leaf_probabilities(self) -> Floats:
        return leaf_outputs(self.rules).probabilities()

    @cached_property
    def watched(self) -> list[Feature]:
        """The features whose missing and unseen values are counted."""
        return [feature for feature in self.rules.needed_features if not feature.inline]


def with_columns(features: tuple[Feature, ...], *others: Feature | None) -> dict[str, Feature]:
    """The features of some rules and further columns, each once, of the kind that suits all its uses."""
    found = {feature.name: feature for feature in features}
    for other in filter(None, others):
        known = found.setdefault(other.name, other)
        if known.kind is Kind.ANY:
            found[other.name] = other
        elif other.kind is not Kind.ANY and known.kind.family is not other.kind.family:
            raise OptionError(
                f"Column {other.name!r} is read as {known.kind}, so it cannot be {other.kind} too."
            )
    return found
