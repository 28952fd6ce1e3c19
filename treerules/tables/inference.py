"""The type of a text file's column when no rules say it, from all of the column's cells and no others."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from treerules.model.table import Column, Flags, Integers
from treerules.tables.column_readers import BooleanReader, TextReader
from treerules.tables.distinct_cells import DistinctCells, likeness
from treerules.tables.number_reader import NumberReader
from treerules.tables.numbers import CURRENCIES, PLAIN_NUMBER, Notation, looks_numeric, unit_of
from treerules.util.errors import DataError
from treerules.util.progress import warn

# Up to this many distinct numbers can stand among words as categories, as in 1, 2, 3, "4 or more".
_MOST_NUMBERED_CATEGORIES = 20
_MOST_UNITS = 3
_STRAY_SHARE = 0.01
_CODED_SHARE = 0.1
_MOST_LEVELS_COMPARED = 2000
_MAYBE_NUMBER = r"^[^\pL\pN]*(\pN[\pN.,．，'’\pZ]*([eE][-+]?\pN+)?\PN*[23]?|(?i:inf|infinity|nan))$"
_SERIAL = r"^([A-Z]{0,4}[-_]?\d+)?$"  # as in the identifiers 12, 13, A14


class WholeColumn:
    """All the cells of one column, to be read as a given type or as the one they show."""

    def __init__(self, cells: pa.Array, rows: Integers, name: str, title: str, notation: Notation) -> None:
        self._cells, self._rows, self._name, self._title, self._notation = cells, rows, name, title, notation

    @cached_property
    def _distinct(self) -> DistinctCells:
        return DistinctCells(self._cells)

    def as_text(self) -> Column:
        reader = TextReader(self._name, self._title, self._notation, ())
        return reader.scan_distinct(self._distinct, self._rows)()

    def as_numbers(self) -> Column:
        """If they do not all parse, the column is text with a `problem`."""
        reader = NumberReader(self._name, self._title, self._notation)
        try:
            column = reader.scan(self._cells, self._rows)
            reader.finish()
            return column()
        except DataError as error:
            return replace(self.as_text(), problem=str(error))

    def inferred(self) -> Column:
        distinct, notation = self._distinct, self._notation
        present = ~distinct.missing_words(notation)
        if not present.any():  # words such as None are categories where they stand alone
            return self.as_text() if any(distinct.texts) else self.as_numbers()
        if distinct.among(("true", "false"), any_case=True)[present].all():
            return BooleanReader(self._name, self._title, notation).scan_distinct(distinct, self._rows)()
        numbers = distinct.matching(PLAIN_NUMBER, present & ~distinct.starts_with_letter)
        unworded = ~distinct.starts_with_letter | distinct.among(("inf", "infinity"), any_case=True)
        measures, units = np.zeros_like(numbers), set()
        for at in np.flatnonzero(distinct.matching(_MAYBE_NUMBER, present & ~numbers & unworded)).tolist():
            if looks_numeric(distinct.texts[at]):
                numbers[at] = True
            elif unit := unit_of(distinct.texts[at]):
                measures[at] = True
                units.add(unit)
        words = present & ~numbers & ~measures
        if numbers[present].all() and self._are_codes(present):
            warn(f"Read column {self._name} as text, to keep the leading zeros. --number overrides.")
            return self.as_text()
        if self._meant_as_numbers(numbers, measures, units, words):
            return self.as_numbers()
        if numbers.any():
            word = min(distinct.texts[at] for at in np.flatnonzero(words | measures))
            warn(f"Read column {self._name} as text, since it holds {word[:60]!r} among its numbers.")
        return self._warn_of_similar_levels(self.as_text())

    def _are_codes(self, present: Flags) -> bool:
        distinct = self._distinct
        if not distinct.matching(r"^\d+$")[present].all() or not distinct.matching(r"^0\d")[present].any():
            return False
        codes = {distinct.texts[at] for at in np.flatnonzero(present)}
        return len(set(map(len, codes))) == 1 or len(codes) <= _MOST_NUMBERED_CATEGORIES

    def _meant_as_numbers(self, numbers: Flags, measures: Flags, units: set[str], words: Flags) -> bool:
        """The flags sort the distinct cells into bare numbers, numbers with one of the `units`, and words."""
        counts = np.bincount(self._distinct.codes, minlength=len(numbers))
        if 0 < len(units) <= _MOST_UNITS and (numbers | measures).sum() > _MOST_NUMBERED_CATEGORIES:
            return bool(counts[numbers | measures].sum() > counts[words].sum())
        if not numbers.any():  # a few prices or rates are numbers, but 36 months and 60 months are categories
            return not words.any() and len(units) == 1 and units <= {*CURRENCIES, "%"}
        words = words | measures
        if not words.any():
            return True
        if counts[numbers].max() == 1 and self._distinct.matching(_SERIAL).all():
            return False
        stray, total = int(counts[words].sum()), int(counts[numbers | words].sum())
        if numbers.sum() > _MOST_NUMBERED_CATEGORIES:  # unless these are codes, such as 3101 and PC 17599
            return bool(words.sum() <= _MOST_NUMBERED_CATEGORIES) or stray < _CODED_SHARE * total
        return stray <= _STRAY_SHARE * total or (stray == 1 and total > 5)

    def _warn_of_similar_levels(self, column: Column) -> Column:
        first: dict[str, str] = {}
        for level in sorted(column.levels) if len(column.levels) <= _MOST_LEVELS_COMPARED else ():
            if (other := first.setdefault(likeness(level), level)) != level:
                warn(f"Column {self._name} holds both {other!r} and {level!r}, which are two categories.")
                break
        return column


def with_missing(column: Column, words: Collection[str]) -> Column:
    """A text column in which these levels are missing."""
    gone = dict.fromkeys(level for level in column.levels if level in words)
    if not gone:
        return column
    spellings = {cell: None if level in gone else level for cell, level in column.spellings.items()}
    return replace(column.respelt(gone), spellings=spellings | gone)
