"""The rows that exports are run on, and the answers that they should give."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from treerules.compile.outputs import probability_names, rule_names
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Column, Flags, Integers, Table
from treerules.runtime.reference import Expected
from treerules.tables.columns import joined

Answers = dict[str, Any]
"""For each output, by its name in SQL, a value per row. Where a row blends, its rule is None or -1."""


class Rows(NamedTuple):
    table: Table
    numbers: Integers
    """Each row's number in the table that it came from, counted from 1."""
    as_nan: Flags
    """Whether a row's missing numbers are given as NaN, and not as None or NULL."""

    def take(self, rows: Any) -> "Rows":
        return Rows(self.table.take(rows), self.numbers[rows], self.as_nan[rows])

    def nulls(self, name: str) -> Flags:
        column = self.table.columns[name]
        return column.missing & ~self.as_nan if column.kind is Kind.NUMBER else column.missing

    def cells(self, name: str) -> list[Any]:
        """A column as Python values."""
        column = self.table.columns[name]
        if column.kind is Kind.TEXT:
            return np.array([*column.levels, None], object)[column.values].tolist()
        cells = (column.values == 1 if column.kind is Kind.BOOLEAN else column.values).astype(object)
        cells[self.nulls(name)] = None
        return cells.tolist()

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        """Each row's position, and then its cells."""
        return zip(range(self.table.rows), *map(self.cells, self.table.columns), strict=True)

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.table.columns, cells[1:], strict=True)) for cells in self.tuples()]

    def without(self, unfit: Callable[[Column], Any]) -> "Rows":
        """The rows that have no unfit cell."""
        flags = np.zeros(self.table.rows, bool)
        for column in self.table.columns.values():
            flags |= unfit(column)
        return self.take(~flags)

    def renamed(self, columns: Mapping[str, str]) -> "Rows":
        named = {columns.get(name, name): column for name, column in self.table.columns.items()}
        return self._replace(table=Table(named, self.table.rows, self.table.name))


def in_both_spellings(table: Table, first_number: int = 1) -> Rows:
    """The table's rows, and those that miss a number once more with NaN for it."""
    gaps = np.zeros(table.rows, bool)
    for column in table.columns.values():
        if column.kind is Kind.NUMBER:
            gaps |= column.missing
    places = np.concatenate([np.arange(table.rows), np.flatnonzero(gaps)])
    return Rows(table.take(places), places + first_number, np.arange(len(places)) >= table.rows)


def with_respelt_rows(rules: RuleSet, table: Table) -> Table:
    """The rows, and then once more those whose categories have other spellings, in those spellings."""
    again, changed = dict(table.columns), np.zeros(table.rows, bool)
    for feature in (feature for feature in rules.used_features if feature.spellings):
        column, spellings = table.columns[feature.name], feature.spellings
        levels, codes = (
            (*column.levels, *(cell for cell in spellings if cell not in column.levels)),
            column.values.copy(),
        )
        ways: dict[int, list[int]] = {}
        indices: dict[str | None, int] = {None: -1} | {level: code for code, level in enumerate(levels)}
        for cell, meant in spellings.items():
            ways.setdefault(indices.get(meant, -2), []).append(indices[cell])
        for row, code in enumerate(column.values.tolist()):
            if code in ways:
                codes[row], changed[row] = ways[code][row % len(ways[code])], True
        again[feature.name] = Column(Kind.TEXT, codes, levels)
    columns = {name: joined([table.columns[name], column.take(changed)]) for name, column in again.items()}
    return Table(columns, table.rows + int(changed.sum()), table.name)


def as_outputs(rules: RuleSet, expected: Expected) -> Answers:
    answers: Answers = {"prediction": expected.predictions}
    if expected.probabilities is not None:
        answers.update(zip(probability_names(rules), expected.probabilities.T, strict=True))
    answers.update(zip(rule_names(rules), expected.rule_ids.T, strict=True))
    return answers
