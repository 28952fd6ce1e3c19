"""What a short list or a scorecard is to predict: a table's target, or the answers of a model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from treerules.learn.first_rules import FirstRules, read_for_both
from treerules.learn.preparing import class_factors, kept_rows, shape_of
from treerules.learn.rare_levels import is_near_unique, left_out_note, unproven
from treerules.learn.requirements import Requirements
from treerules.learn.sampling import spread
from treerules.learn.stand_ins import StandIns, plain_feature
from treerules.learn.thresholds import SortedColumn
from treerules.learn.training import Training
from treerules.model.conditions import Ranges, Simple
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.model.table import Floats, Integers, Table
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read, read_for, read_labelled
from treerules.tables.targets import target_feature, true_outcomes
from treerules.util.errors import DataError, OptionError
from treerules.util.jit import Array


@dataclass(frozen=True)
class Problem:
    training: Training
    features: tuple[Feature, ...]
    """Those that the rules may test."""
    original: RuleSet | None = None
    """The model that is being compacted, if any."""
    imitates: bool = False
    """Whether the outcomes are the original's answers, and not the truth."""
    _sorted: dict[str, SortedColumn] = field(default_factory=dict, init=False)

    @property
    def classes(self) -> int:
        """How many; none in regression."""
        return len(self.training.target.classes)

    @cached_property
    def labels(self) -> Integers:
        return self.training.outcomes.astype(np.intp)

    @cached_property
    def weights(self) -> Floats:
        return self.training.row_weights

    @cached_property
    def sample_weights(self) -> Floats:
        """What each row stands for, without class weights."""
        return self.training.without_class_weights().row_weights

    @property
    def wanted(self) -> Requirements:
        return self.training.wanted

    @cached_property
    def risks(self) -> Floats:
        """For each row, whether it is the event; in regression, its value."""
        return (self.labels == self.wanted.event).astype(float) if self.classes else self.training.outcomes

    @property
    def is_falling(self) -> bool:
        """Whether the rules must run from the highest risk or value to the lowest."""
        return bool(self.wanted.monotone) or self.wanted.flag_at_most is not None

    def thresholds(self, tests: Sequence[Simple]) -> Iterator[tuple[int, Ranges]]:
        """The tests that compare a number with one cut, each with its index."""
        numbers = {feature.name for feature in self.features if feature.kind is Kind.NUMBER}
        for index, test in enumerate(tests):
            if isinstance(test, Ranges) and len(test.cuts) == 1 and test.feature in numbers:
                yield index, test

    def sorted(self, name: str) -> SortedColumn:
        """A column's numbers in order, between the two infinities."""
        if name not in self._sorted:
            values = self.training.table.columns[name].values
            self._sorted[name] = SortedColumn(np.r_[-np.inf, values, np.inf])
        return self._sorted[name]

    def as_scores(self, outcomes: Floats) -> Array:
        """Each outcome as a one-hot row, or as its value on a scale that float32 holds well."""
        if self.classes:
            return (outcomes[:, None] == np.arange(self.classes)).astype(np.float32)
        known = self.training.outcomes
        within = np.nan_to_num(outcomes).clip(known.min(), known.max())
        return ((within - np.median(known)) / spread(known)).astype(np.float32)[:, None]

    def take(self, rows: Any) -> "Problem":
        return replace(self, training=self.training.take(rows))

    def changed(self, **parts: Any) -> "Problem":
        """With some fields of the training data replaced."""
        return replace(self, training=replace(self.training, **parts))


def answers_of(rules: RuleSet, table: Table) -> Floats:
    """Regression values, or the indices of classes."""
    outputs = Outputs(rules, table)
    return (outputs.classes() if rules.is_classifier else outputs.predictions()).astype(np.float64)


def problem_for(
    rules: RuleSet,
    data: Any,
    target: Any,
    class_weight: str | Mapping[Any, float] | None,
    first: RuleSet | None = None,
    stands_for: Floats | None = None,
) -> Problem:
    """In a sample that favours some rows, `stands_for` weighs each back."""
    data = data if first is None else read_for_both(first, rules, data, target)
    if isinstance(target, str):
        if any(feature.name == target for feature in rules.needed_features):
            raise OptionError(f"The rules read {target!r} as a feature, so it cannot be the target.")
        table, outcomes = read_labelled(rules, data, target)
    elif target is None:
        table = read_for(rules, data)
        outcomes = answers_of(rules, table)
    else:
        table = read_for(rules, data)
        if shape_of(target) != (table.rows,):
            raise DataError(
                f"The target must be a column's name, or one value for each of {table.rows:,} rows."
            )
        given = read({"target": target}, [target_feature(rules.target, "target")])
        outcomes = true_outcomes(rules.target, given.columns["target"])
    if table.rows == 0:
        raise DataError(f"{table.name} has no rows to compact on.")

    usable = outcomes >= 0 if rules.is_classifier else np.isfinite(outcomes)
    reason = "none of the rules' classes" if rules.is_classifier else "infinite"
    notes: list[str] = []
    if not kept_rows(table, {f"the target is missing or {reason}": ~usable}, notes).all():
        table, outcomes = table.take(usable), outcomes[usable]

    goal = replace(rules.target, name=target) if isinstance(target, str) else rules.target
    weights = None if stands_for is None else stands_for[usable]
    factors = None if class_weight is None else class_factors(goal, outcomes, weights, class_weight)
    if factors is not None:
        weights = factors[outcomes.astype(np.intp)] * (1 if weights is None else weights)
    # New thresholds lie between the table's values, so they need no rounding to float32.
    real = tuple(replace(f, kind=Kind.NUMBER) if f.kind is Kind.FLOAT32 else f for f in rules.needed_features)
    used = {feature.name: feature for feature in rules.used_features}
    dates = [name for name, feature in used.items() if feature.kind.is_temporal]
    stand_ins = StandIns.of(real, table, dates, tests=rules.tests)
    features = [plain_feature(feature) for feature in real if feature.name in used]
    table = replace(table, columns={feature.name: table.columns[feature.name] for feature in features})
    if stand_ins:
        table, rules = stand_ins.plain_table(table), stand_ins.plain_rules(rules)
    sparse = [name for name, column in table.columns.items() if is_near_unique(column)]
    # A model's answers follow any column that it reads, so only the truth can vouch for one.
    if sparse and target is not None:
        sparse = unproven(sparse, table.columns, outcomes, rules.is_classifier)
    notes += [left_out_note(name, table.columns[name]) for name in sparse]
    above = FirstRules.on(first, data, goal).take(usable) if first else None
    if above:
        above.check_names(real)
    training = Training(
        table, goal, outcomes, weights, tuple(notes), factors, first=above, stand_ins=stand_ins
    )
    return Problem(training, tuple(f for f in features if f.name not in sparse), rules, target is None)
