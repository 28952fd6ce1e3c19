"""Typed columns: the form in which every table reaches the learners and the evaluator."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.model.conditions import Compound, Condition, Ranges, Simple
from treerules.model.dates import to_datetime
from treerules.model.schema import Feature, Kind

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

STORED_TYPES = tuple(map(np.dtype, (np.float64, np.float32, np.int64, np.int32)))
"""The types of numbers that the evaluator reads without a copy. Other code needs float64."""


@dataclass(frozen=True, slots=True)
class Column:
    kind: Kind
    """NUMBER, BOOLEAN, DATE, TIMESTAMP or TEXT."""
    values: NDArray[Any]
    """Text as int32 indices into `levels`, -1 if missing; all else as float64, NaN if missing."""
    levels: tuple[str, ...] = ()
    """Distinct, in no set order unless `ordered`; some may not occur."""
    ordered: bool = False
    categorical: bool = False
    """Whether the source declared its numbers to be categories."""
    unusable: str | None = None
    """Why a learner must leave the column out, as in "it holds dates". The values then mean nothing."""
    problem: str | None = None
    """An error message, such as of a stray word among numbers, to raise if the column is needed."""
    spellings: Mapping[str, str | None] = field(default_factory=dict)
    """For text from a text file or workbook: each cell that the reader changed, and the level that it
    became, or None for missing. The empty cell is not listed. After `take`, some may not occur."""

    @property
    def missing(self) -> Flags:
        return self.values < 0 if self.kind is Kind.TEXT else np.isnan(self.values)

    def take(self, rows: Any) -> "Column":
        return replace(self, values=self.values[rows])

    def value(self, row: int) -> str | float | bool | date | None:
        """One cell as a Python value; None if missing."""
        cell = self.values[row].item()
        if self.kind is Kind.TEXT:
            return self.levels[cell] if cell >= 0 else None
        if cell != cell:
            return None
        if self.kind.is_temporal:
            return to_datetime(cell).date() if self.kind is Kind.DATE else to_datetime(cell)
        return bool(cell) if self.kind is Kind.BOOLEAN else cell

    def passes(self, test: Simple) -> Flags:
        if isinstance(test, Ranges):
            present = (np.searchsorted(test.cuts, self.values) % 2 == 1) != test.starts
        else:
            listed = self.recoded(dict.fromkeys(test.values, 1), 0, 0, bool) if test.values else False
            present = listed != test.excluded
        return np.where(self.missing, test.missing, present)

    def respelt(self, spellings: Mapping[str, str | None]) -> "Column":
        """A text column in which some levels give way to others, or with None become missing."""
        meant = [spellings.get(level, level) for level in self.levels]
        levels = tuple(dict.fromkeys(level for level in meant if level is not None))
        codes: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
        new_codes = np.array([*(codes.get(level, -1) for level in meant), -1], np.int32)
        return replace(self, values=new_codes[self.values], levels=levels)

    def recoded(self, codes: dict[str, int], unseen: float, missing: float, dtype: Any) -> NDArray[Any]:
        """The code of each cell of a text column, with `unseen` for a level that `codes` lacks."""
        return np.array([*(codes.get(level, unseen) for level in self.levels), missing], dtype)[self.values]


@dataclass(frozen=True, slots=True)
class Table:
    columns: dict[str, Column]
    rows: int
    name: str = "the table"
    """What error messages call it."""

    def take(self, rows: Any) -> "Table":
        """The rows picked by a slice, positions or flags."""
        count = (
            len(range(self.rows)[rows]) if isinstance(rows, slice) else len(np.empty(self.rows, bool)[rows])
        )
        return Table({name: column.take(rows) for name, column in self.columns.items()}, count, self.name)

    def passing(self, conditions: Iterable[Condition], rows: Integers) -> Integers:
        """Those of some rows that pass all the conditions."""
        for condition in conditions:
            if isinstance(condition, Compound):
                rows = np.unique(np.concatenate([self.passing(case, rows) for case in condition.cases()]))
            else:
                rows = rows[self.columns[condition.feature].take(rows).passes(condition)]
        return rows

    def with_features(self, features: Iterable[Feature]) -> "Table":
        """With each feature that has an expression computed. `features` holds their inputs too, in order."""
        computed = [feature for feature in features if feature.expression]
        if not computed:
            return self
        from treerules.model.derived_columns import derived_column

        columns = dict(self.columns)
        for feature in computed:
            if feature.is_derived:
                columns[feature.name] = derived_column(feature, columns, self.rows)
            else:
                columns[feature.name] = columns[feature.name].respelt(feature.spellings)
        return replace(self, columns=columns)

    def row(self, row: int) -> dict[str, Any]:
        return {name: column.value(row) for name, column in self.columns.items()}
