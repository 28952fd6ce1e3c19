"""What a user asks of any learner, beyond accuracy: a cut-off, a budget of alerts, and monotone columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from treerules.model.cutoff import with_threshold
from treerules.model.ruleset import RuleSet
from treerules.model.schema import shortest_between
from treerules.model.table import Floats
from treerules.util.errors import OptionError
from treerules.util.progress import log, warn

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Requirements:
    positive: int | None = None
    """With two classes, the index of the event: what is flagged, scored, and meant by a direction."""
    threshold: float | None = None
    flag_at_most: float | None = None
    """The largest share of rows that may be predicted positive."""
    monotone: Mapping[str, int] = field(default_factory=dict)
    """By feature: 1 if the event's probability, or the number predicted, may only rise with it, else -1."""

    def __post_init__(self) -> None:
        if self.threshold is not None and self.flag_at_most is not None:
            raise OptionError("flag_at_most sets the threshold, so give only one of the two.")
        for name in ("threshold", "flag_at_most"):
            if (share := getattr(self, name)) is not None and not 0 < share < 1:
                raise OptionError(f"{name} must be between 0 and 1, as 0.02 is for 2%, and not {share!r}.")
            if share is not None and self.positive is None:
                raise OptionError(f"{name} needs a target of two classes.")
        if set(self.monotone.values()) - {1, -1}:
            raise OptionError("In monotone, a column has 1 for rising or -1 for falling.")

    @property
    def event(self) -> int:
        """`positive`, or the second class."""
        return 1 if self.positive is None else self.positive

    @property
    def has_cutoff(self) -> bool:
        return self.threshold is not None or self.flag_at_most is not None

    def threshold_for(self, class_factors: Floats) -> float:
        """The cut-off that gives the same labels as weighing the two classes would."""
        return float(class_factors[1 - self.event] / class_factors.sum())


def with_cutoff(
    rules: RuleSet, wanted: Requirements, probabilities: Floats, weights: Floats | None = None
) -> RuleSet:
    """The rules with the threshold that was asked for, or with the lowest that keeps within the budget.

    `probabilities` are those of the event, on rows like those that the rules will meet.
    """
    assert wanted.positive is not None
    positive = rules.classes[wanted.positive]
    if wanted.flag_at_most is None:
        return rules if wanted.threshold is None else with_threshold(rules, wanted.threshold, positive)
    threshold = budget_threshold(probabilities, weights, wanted.flag_at_most)
    flagged = np.average(probabilities >= threshold, weights=weights)
    if flagged > wanted.flag_at_most:
        raise OptionError(
            f"{flagged:.1%} of the rows are certain to be {positive}, so no threshold flags at most "
            f"{wanted.flag_at_most:.1%}. Raise flag_at_most, or name the other class as positive."
        )
    if not flagged:
        riskiest = np.average(probabilities >= probabilities.max() * (1 - _ROUNDING), weights=weights)
        warn(
            f"{riskiest:.1%} of the rows share the highest risk. That is past the budget, so nothing is "
            "flagged. Raise flag_at_most, or try a compact list, or a scorecard with more conditions."
        )
    log.info(f"The threshold {threshold:g} flags {flagged:.2%} of the rows as {positive}.")
    return with_threshold(rules, threshold, positive)


def budget_threshold(probabilities: Floats, weights: Floats | None, share: float) -> float:
    """A short number that at most `share` of the rows reach. It lies clear of the rows' own probabilities."""
    values, groups = np.unique(probabilities, return_inverse=True)
    reaching = np.bincount(groups, weights)[::-1].cumsum()[::-1]
    too_many = int(np.count_nonzero(reaching > share * reaching[0] * (1 + _ROUNDING)))
    values = np.append(values[too_many - 1 :], 1.0)
    # Equal points, added in another order, differ in the last bits. Such rows are flagged alike.
    gap = np.argmax(np.diff(values) > _ROUNDING * values[1:])
    low, high = values[gap : gap + 2].tolist()
    return shortest_between(low + (high - low) / 4, high - (high - low) / 4)
