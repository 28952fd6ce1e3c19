"""A table's column of outcomes. Each row's outcome becomes a small integer code, called its truth."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from treerules.model.schema import Feature, Kind, Label, Target
from treerules.model.table import Column, Integers, Table
from treerules.tables.targets import UNKNOWN_CLASS, target_feature, true_outcomes
from treerules.util.errors import DataError, OptionError

_FLAGS = {"false": 0.0, "true": 1.0}


class Outcome(NamedTuple):
    """A truth is the index of a class, or 0 for any number. Then come `unknown` and `missing`.

    With `event`, the rules answer in other words than the column has. The truth is then 1 for that value
    and 0 for any other.
    """

    target: Target
    feature: Feature | None = None
    event: Label | None = None

    @property
    def judges_answers(self) -> bool:
        """Whether an answer is right or wrong."""
        return self.feature is not None and self.event is None

    @property
    def unknown(self) -> int:
        if self.event is not None:
            return 2
        return (len(self.target.classes) or 1) if self.feature else 0

    @property
    def missing(self) -> int:
        return self.unknown + 1

    @property
    def truth_count(self) -> int:
        return self.unknown + 2

    @property
    def event_number(self) -> float | None:
        """The command line knows the event only as text, and a text file its cells."""
        with suppress(ValueError):
            return float(_FLAGS.get(str(self.event).lower(), str(self.event)))
        return None

    @property
    def event_texts(self) -> list[str]:
        texts, number = [str(self.event)], self.event_number
        if number is not None and number.is_integer():
            texts += f"{number:.0f}", f"{number:.1f}"
        for word in (word for word, value in _FLAGS.items() if value == number):
            texts += word, word.title(), word.upper()
        return list(dict.fromkeys(texts))

    def truths(self, table: Table) -> Integers:
        if self.feature is None:
            return np.full(table.rows, self.missing)
        column = table.columns[self.feature.name]
        if self.event is not None:
            return self._events(usable(column, self.feature.name, table.name))
        found = true_outcomes(self.target, column)
        codes = np.where(found == UNKNOWN_CLASS, self.unknown, found) if self.target.classes else 0
        return np.where(np.isnan(found), self.missing, codes).astype(np.intp)

    def _events(self, column: Column) -> Integers:
        if column.kind is Kind.TEXT:
            codes = {"NA": self.missing} | dict.fromkeys(self.event_texts, 1)
            return column.recoded(codes, 0, self.missing, np.intp)
        return np.where(column.missing, self.missing, column.values == self.event_number)


def outcome_of(target: Target, name: str | None, positive: Label | None) -> Outcome:
    """`name` is the user's choice of column, and is empty for none."""
    name = target.name if name is None else name
    with suppress(OptionError):
        if positive is not None:
            target.index_of(positive)
        return Outcome(target, target_feature(target, name) if name else None)
    if not name:
        raise OptionError(
            f"{positive!r} is no answer of these rules, so it must be an outcome. "
            "Say which column holds the outcomes with --target."
        )
    return Outcome(target, Feature(name, Kind.ANY), positive)


def usable(column: Column, name: str, title: str) -> Column:
    """A column that was read whatever its type, if its values mean anything."""
    if reason := column.problem or column.unusable:
        raise DataError(f"{title}, column {name!r} cannot tell rows apart: {reason}")
    return column
