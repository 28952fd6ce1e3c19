"""What is to be compacted, and under which limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.learn.first_rules import FirstRules, read_for_both
from treerules.learn.thresholds import SortedColumn
from treerules.learn.training import Training, class_factors, shape_of
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.model.table import Floats, Table
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read, read_for, read_labelled
from treerules.tables.targets import target_feature, true_outcomes
from treerules.util.errors import DataError, OptionError


@dataclass(frozen=True)
class Limits:
    max_rules: int | None = None
    """The default counts, as in `RuleSet.size`."""
    max_conditions: int | None = None
    penalty: float | None = None
    """Multiplies the usual price of a condition."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("max_rules", 1), ("max_conditions", 0), ("seed", 0)):
            value = getattr(self, name)
            if value is not None and value < least:
                raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        if self.penalty is not None and not 0 < self.penalty < math.inf:
            raise OptionError(f"penalty must be a number above zero, not {self.penalty!r}. The default is 1.")


@dataclass(frozen=True)
class Job:
    training: Training
    features: tuple[Feature, ...]
    original: RuleSet | None = None
    imitates: bool = False
    """Whether the outcomes are the original's answers, and not the truth."""
    _ranked: dict[str, SortedColumn] = field(default_factory=dict, init=False)

    @property
    def weights(self) -> Floats:
        given = self.training.weights
        return np.ones(self.training.table.rows) if given is None else given

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {feature.name: feature.kind for feature in self.features}

    def ranked(self, name: str) -> SortedColumn:
        """A column's numbers in order, between the two infinities."""
        if name not in self._ranked:
            column = self.training.table.columns[name]
            self._ranked[name] = SortedColumn(np.r_[-np.inf, np.sort(column.values[~column.missing]), np.inf])
        return self._ranked[name]

    def as_scores(self, outcomes: Floats) -> NDArray[np.float32]:
        """A row for each outcome: a 1 under its class, or its value on a scale that float32 holds well."""
        if classes := len(self.training.target.classes):
            return (outcomes[:, None] == np.arange(classes)).astype(np.float32)
        known = self.training.outcomes
        within = np.nan_to_num(outcomes).clip(known.min(), known.max())
        return ((within - np.median(known)) / spread(known)).astype(np.float32)[:, None]

    def take(self, rows: Any) -> "Job":
        return replace(self, training=self.training.take(rows))


def spread(values: Floats) -> float:
    """A typical distance from the middle, above zero. Unlike a variance, it cannot overflow."""
    return float((np.abs(values - np.median(values)) / len(values)).sum()) or 1.0


def answers_of(rules: RuleSet, table: Table) -> Floats:
    """Regression values, or positions in the classes."""
    outputs = Outputs(rules, table)
    return (outputs.classes() if rules.is_classifier else outputs.predictions()).astype(np.float64)


def job_for(
    rules: RuleSet,
    data: Any,
    target: Any,
    class_weight: str | Mapping[Any, float] | None,
    first: RuleSet | None = None,
) -> Job:
    data = data if first is None else read_for_both(first, rules, data, target)
    if target is None:
        table = read_for(rules, data)
        outcomes = answers_of(rules, table)
    elif isinstance(target, str):
        if any(feature.name == target for feature in rules.used_features):
            raise OptionError(f"The rules read {target!r} as a feature, so it cannot be the target.")
        table, outcomes = read_labelled(rules, data, target)
    else:
        table = read_for(rules, data)
        if shape_of(target) != (table.rows,):
            raise DataError(
                f"The target must be a column's name, or one value for each of {table.rows:,} rows."
            )
        outcomes = true_outcomes(
            rules.target, read({"target": target}, [target_feature(rules.target, "target")]).columns["target"]
        )
    if table.rows == 0:
        raise DataError(f"{table.name} has no rows to compact on.")

    usable = outcomes >= 0 if rules.is_classifier else np.isfinite(outcomes)
    reason = "none of the rules' classes" if rules.is_classifier else "infinite"
    if not usable.any():
        raise DataError(f"In every row of {table.name}, the target is missing or {reason}. Check --target.")
    notes = []
    if count := np.count_nonzero(~usable):
        notes.append(
            f"Left out {count:,} row{'' if count == 1 else 's'} where the target is missing or {reason}."
        )
        table, outcomes = table.take(usable), outcomes[usable]

    goal = replace(rules.target, name=target) if isinstance(target, str) else rules.target
    weights = None
    if class_weight is not None:
        weights = class_factors(goal, outcomes, None, class_weight)[outcomes.astype(np.intp)]
    # New thresholds lie between the table's values, so the rounding to float32 has no more to say.
    features = tuple(
        replace(feature, kind=Kind.NUMBER) if feature.kind is Kind.FLOAT32 else feature
        for feature in rules.used_features
    )
    table = replace(table, columns={feature.name: table.columns[feature.name] for feature in features})
    above = FirstRules.on(first, data, goal).take(usable) if first else None
    return Job(
        Training(table, goal, outcomes, weights, tuple(notes), first=above), features, rules, target is None
    )
