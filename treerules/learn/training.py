"""The rows that a learner is given, with their weights and what is required of the result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from treerules.learn.copies import Copies, find_copies
from treerules.learn.directions import implied_directions
from treerules.learn.first_rules import FirstRules
from treerules.learn.requirements import Requirements
from treerules.learn.selection import column_name
from treerules.learn.stand_ins import StandIns
from treerules.model.cutoff import usual_event
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Label, Target
from treerules.model.table import Floats, Table
from treerules.util.errors import DataError, OptionError
from treerules.util.progress import log, warn


@dataclass(frozen=True)
class Training:
    table: Table
    """The features alone. A text column's levels all occur, and are sorted unless they have an order."""
    target: Target
    outcomes: Floats
    """Regression values, or indices into the target's classes. None is missing."""
    weights: Floats | None = None
    """Sample weights times class weights, all above zero; None when every row counts once."""
    notes: tuple[str, ...] = ()
    class_factors: Floats | None = None
    """The class weights alone, for rows from another table."""
    wanted: Requirements = field(default_factory=Requirements)
    copies_are_weights: bool = False
    """Whether a row was repeated to make it count for more."""
    first: FirstRules | None = None
    """Rules that the user wrote, to keep above what is learnt."""
    stand_ins: StandIns | None = None
    """What the columns of `table` stand for, if some are derived features or dates."""
    all_rows: Callable[[Sequence[Feature]], Iterator[Table]] | None = None
    """Reads the whole table of which this is a sample, if the tree is to be pruned on that."""

    def real_rules(self, learnt: RuleSet) -> RuleSet:
        """A learner's rules, on the user's own columns."""
        return self.stand_ins.real_rules(learnt) if self.stand_ins else learnt

    @property
    def real_table(self) -> Table:
        """With all the columns that `real_rules` and the first rules read."""
        others = (self.first and self.first.table, self.table, self.stand_ins and self.stand_ins.source)
        columns = {name: column for table in others if table for name, column in table.columns.items()}
        return replace(self.table, columns=columns)

    @property
    def row_weights(self) -> Floats:
        """`weights`, or ones."""
        return np.ones(self.table.rows) if self.weights is None else self.weights

    @property
    def sample_weights(self) -> Floats | None:
        """The weights without the class weights: what each row stands for."""
        if self.weights is None or self.class_factors is None:
            return self.weights
        return self.weights / self.class_factors[self.outcomes.astype(np.intp)]

    def without_class_weights(self) -> "Training":
        weights = self.sample_weights
        return replace(self, weights=None if np.all(weights == 1) else weights, class_factors=None)

    @property
    def real_features(self) -> list[Feature]:
        """What to read of another table, to get the columns of `table` through the stand-ins."""
        plain = {feature.name: feature for feature in self.features}
        real = self.stand_ins.features if self.stand_ins else self.features
        return [f if f.is_derived or f.kind.is_temporal else plain.get(f.name, f) for f in real]

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.table, self.outcomes, self.weights)

    def requiring(
        self,
        positive: Label | None = None,
        threshold: float | None = None,
        flag_at_most: float | None = None,
        monotone: Mapping[str, int] | None = None,
    ) -> "Training":
        """With the user's requirements, checked against the target and the columns."""
        classes, event = self.target.classes, None
        if len(classes) == 2:
            event = (
                usual_event(classes, self.outcomes.mean())
                if positive is None
                else self.target.index_of(positive)
            )
        elif positive is not None or (classes and monotone):
            raise OptionError(
                f"{'monotone' if positive is None else 'positive'} needs a target of two classes."
            )
        known = replace(self, first=None).real_table
        directions = {column_name(known, name): sign for name, sign in (monotone or {}).items() if sign}
        for name in directions:
            if not known.columns[name].kind.has_cuts:
                raise OptionError(f"Column {name!r} holds text, which has no order to be monotone in.")
        if positive is None and event is not None and (threshold or flag_at_most or directions):
            log.info(f"The positive class is {classes[event]} (inferred; --positive overrides).")
        required = replace(self, wanted=Requirements(event, threshold, flag_at_most, directions))
        return required._with_implied_directions() if directions else required

    def _with_implied_directions(self) -> "Training":
        if not self.stand_ins:
            return self
        given = self.wanted.monotone
        held, upsetting = implied_directions(given, self.table.columns, self.stand_ins)
        dropped = [
            f"Left out {name}: rules on it could go against monotone in {other}."
            for name, other in upsetting.items()
        ]
        implied = [
            f"For the sake of monotone, the answer may only {'rise' if sign > 0 else 'fall'} with {name}."
            for name, sign in held.items()
            if name not in given
        ]
        columns = {name: column for name, column in self.table.columns.items() if name not in upsetting}
        if not columns:
            raise DataError(" ".join([f"{self.table.name} has no column to learn from.", *dropped]))
        tell(implied, warnings=dropped)
        table, wanted = replace(self.table, columns=columns), replace(self.wanted, monotone=held)
        return replace(self, table=table, wanted=wanted, notes=(*self.notes, *dropped, *implied))

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(
            Feature(name, column.kind, column.levels if column.kind is Kind.TEXT else None).respelt(
                column.spellings
            )
            for name, column in self.table.columns.items()
        )

    def take(self, rows: Any) -> "Training":
        weights = None if self.weights is None else self.weights[rows]
        table, first = self.table.take(rows), self.first and self.first.take(rows)
        taken = replace(self, table=table, outcomes=self.outcomes[rows], weights=weights, first=first)
        return replace(taken, stand_ins=self.stand_ins.take(rows)) if self.stand_ins else taken


def tell(remarks: Sequence[str], warnings: Sequence[str] = ()) -> None:
    """Show the user notes that also go into the file."""
    for note in warnings:
        warn(note)
    for note in remarks:
        log.info(note)
