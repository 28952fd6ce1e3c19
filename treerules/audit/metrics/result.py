"""What `evaluate` finds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

from treerules.audit.serialise import as_data
from treerules.model.rules import RuleId
from treerules.model.schema import Label

Z95 = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


class ClassMetrics(NamedTuple):
    label: Label
    rows: int
    precision: float | None
    recall: float | None


class RuleMetrics(NamedTuple):
    tree: int
    id: RuleId | None
    line: int | None
    conditions: str
    outcome: Any
    rows: float
    share: float
    stored_rows: float | None
    stored_share: float | None
    precision: float | None = None
    stored_precision: float | None = None
    lift: float | None = None
    """The precision, over the share of the rule's class in all rows."""
    mean: float | None = None
    """Of the target, for a rule that gives a number."""
    mae: float | None = None
    interval: Interval | None = None
    """At 95%, of the precision or the mean."""
    drift: tuple[str, ...] = ()
    """Which of `share`, `precision` and `mean` are further from the stored value than chance explains."""
    baseline_share: float | None = None
    """In the baseline table. The drift of the share is then from this."""
    psi: float | None = None
    """The rule's term of the population stability index."""
    events: float | None = None
    event_rate: float | None = None
    """Among its rows that have an outcome."""
    capture: float | None = None
    """Its share of all events."""
    cumulative_capture: float | None = None
    """That of this rule and those above it in its list."""
    amount: float | None = None
    event_amount: float | None = None


class AnswerMetrics(NamedTuple):
    """The rows that get one answer. The fields are those of a rule."""

    answer: Label | None
    rows: int
    share: float
    baseline_share: float | None = None
    """In the baseline table, or else by the stored counts."""
    ratio: float | None = None
    """In a group: the share, over the highest that any group has for this answer, small groups aside."""
    events: float | None = None
    event_rate: float | None = None
    capture: float | None = None
    cumulative_capture: float | None = None
    amount: float | None = None
    event_amount: float | None = None


class GainsPoint(NamedTuple):
    """The rows with a score of at least `score` are `share` of all rows, and hold `capture` of the events."""

    share: float
    capture: float
    score: float


class CalibrationPoint(NamedTuple):
    rows: int
    predicted: float
    """The mean probability of the event."""
    observed: float


class Stability(NamedTuple):
    psi: float
    chance: float
    """About the PSI that two samples of these sizes from one population pass one time in a hundred."""


class ColumnDrift(NamedTuple):
    name: str
    missing: float
    unseen: float
    """The shares of the baseline's rows."""
    psi: float
    """Over missing, unseen and other values."""


class Drift(NamedTuple):
    against: str | None
    """The baseline table; None for the counts in the rules."""
    rules: Stability
    """Of the shares of the rules in a list. Among several lists, the largest."""
    tree: int
    """Which list that is, from 1."""
    score: Stability | None
    answers: Stability | None
    columns: list[ColumnDrift]


class ColumnMetrics(NamedTuple):
    name: str
    missing: int
    unseen: int | None
    """Cells with a category that the rules do not declare; None where they declare none."""
    unseen_examples: list[str]


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation:
    """How rules do on a table. Metrics that do not apply, to classes or to numbers, are None or empty."""

    table: str
    target: str | None
    rows: int
    unlabelled: int
    """Rows with no true answer. They count towards a rule's rows, and not towards any error."""
    unknown_labels: int = 0
    """Rows whose true answer is no class of the rules. They count as wrong."""
    unanswered: int = 0
    """Rows with a true answer that get `missing`: they are wrong for classes, and left out for numbers."""
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    stored_accuracy: float | None = None
    baseline: float | None = None
    """The accuracy of always answering the commonest class."""
    classes: list[ClassMetrics] = field(default_factory=list)
    confusion: list[list[int]] = field(default_factory=list)
    """A list for each true class, of the rows predicted as each class."""
    positive: Label | None = None
    """The class that the rules' threshold or score speaks for. The next four are about it."""
    threshold: float | None = None
    flagged: float | None = None
    """The share of the rows with a true answer that are predicted to be of that class."""
    recall: float | None = None
    precision: float | None = None
    mae: float | None = None
    rmse: float | None = None
    bias: float | None = None
    """The mean of prediction minus truth."""
    r2: float | None = None
    event: Label | None = None
    """The outcome that events, AUC and the curves speak of. Of two classes, there is always one."""
    events: float | None = None
    event_rate: float | None = None
    amount: float | None = None
    event_amount: float | None = None
    answers: list[AnswerMetrics] = field(default_factory=list)
    """For each class or action, and None for `missing`. The highest event rate comes first."""
    auc: float | None = None
    ks: float | None = None
    ranking_error: float = 0.0
    """The most by which those two can be off, where there were too many distinct scores to keep apart."""
    log_loss: float | None = None
    gains: list[GainsPoint] = field(default_factory=list)
    """A point for each percentile of the score, from the highest. The curve starts at (0, 0), before them."""
    calibration: list[CalibrationPoint] = field(default_factory=list)
    """A point for each tenth of the rows, from the lowest scores. Ties make fewer."""
    by: str | None = None
    groups: "dict[Any, Evaluation]" = field(default_factory=dict)
    """For each value of `by` in order, with None last for a missing one."""
    drift: Drift | None = None
    alerts: list[str] = field(default_factory=list)
    """A sentence for each limit that is passed."""
    shows_risk: bool = False
    shows_drift: bool = False
    """Whether events and money, and drift, were asked for. The text leaves them out otherwise."""
    is_scorecard: bool = False
    """If so, a rule's precision is the share of the positive class among the rows for which it holds."""
    trees: int
    rule_count: int
    never_fired: list[tuple[int, RuleId | None]]
    """The tree, from 1, and the id of each rule that no row reaches."""
    columns: list[ColumnMetrics]
    recounted: str | None = None
    """The rule file with this table's support, if that was asked for."""
    first_rules: Callable[[int], list[RuleMetrics]] = field(compare=False)
    """The start of `rules`, without spelling out the rest."""

    @cached_property
    def rules(self) -> list[RuleMetrics]:
        """One for each rule, in file order. A forest has many, so they are spelt out on first use."""
        return self.first_rules(self.rule_count)

    def to_dict(self) -> dict[str, Any]:
        never_fired = [{"tree": tree, "id": rule} for tree, rule in self.never_fired]
        found = as_data(self, omit=("first_rules", "recounted", "groups", "shows_risk", "shows_drift"))
        groups = [{"value": value, **own.to_dict()} for value, own in self.groups.items()]
        return found | {"never_fired": never_fired, "rules": as_data(self.rules), "groups": groups}

    def __str__(self) -> str:
        from treerules.audit.metrics.tables import evaluation_text

        return evaluation_text(self)

    __repr__ = __str__


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(share: float, rows: float) -> Interval:
    """Wilson's 95% interval, which stays accurate for few rows and for shares near 0 or 1."""
    pull = Z95**2 / rows
    middle, half = share + pull / 2, math.sqrt(max(0, pull * share * (1 - share) + pull**2 / 4))
    low, high = (middle - half) / (1 + pull), (middle + half) / (1 + pull)
    return low if share > 0 else 0.0, high if share < 1 else 1.0
