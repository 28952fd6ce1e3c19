"""One column of a text file as the text or booleans that rules expect, wherever its batches end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from treerules.model.schema import Kind
from treerules.model.table import Column, Integers
from treerules.tables.distinct_cells import DistinctCells, likeness
from treerules.tables.numbers import Notation, looks_numeric
from treerules.util.cell_conventions import FALSE_WORDS, TRUE_WORDS, tidy
from treerules.util.errors import DataError
from treerules.util.progress import warn

_BOOLEANS = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)
_MOST_NEAR_MISSES_TOLD = 3


class ColumnReader(ABC):
    """Reads one column, a batch at a time.

    `scan` gathers what a batch shows and returns a function that makes its Column. Put off that call while
    the reader is `undecided`, and call `finish` after the last scan.
    """

    def __init__(self, name: str, title: str, notation: Notation) -> None:
        self.name, self.title, self.notation = name, title, notation

    @property
    def undecided(self) -> bool:
        return False

    @abstractmethod
    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]: ...

    def finish(self) -> None:  # noqa: B027
        """Raise or warn of what only the whole column shows."""

    def error(self, row: int, complaint: str) -> DataError:
        return DataError(f"{self.title}, row {row:,}, column {self.name!r}: {complaint}")


class BooleanReader(ColumnReader):
    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]:
        distinct, is_missing = DistinctCells(cells), self.notation.is_missing
        values = [np.nan if is_missing(text) else _BOOLEANS.get(text.lower()) for text in distinct.texts]
        if (row := distinct.first_row(np.array([value is None for value in values], bool))) is not None:
            text = distinct.texts[distinct.codes[row]]
            raise self.error(rows[row], f"the rules expect true or false (or 1 or 0), not {text[:60]!r}.")
        return lambda: Column(Kind.BOOLEAN, np.array(values, np.float64).take(distinct.codes))


class _WordReader(ColumnReader):
    """For columns in which a later row can show whether a word such as NA is missing."""

    _has_word = False
    _has_evidence = False
    _assumed = False

    @property
    def undecided(self) -> bool:
        return self._has_word and not self._has_evidence and not self._assumed

    def _note_evidence(self, row: int) -> None:
        if self._assumed:
            raise self.error(
                row, "this cell changes what the NA or the like far above it means. Give --missing-values."
            )
        self._has_evidence = True

    def _evident(self) -> bool:
        """Whether the evidence has come. Once a word has been read without it, it must not come."""
        self._assumed |= self.undecided
        return self._has_evidence


class PresenceReader(_WordReader):
    """For a column that is only tested for missing. NA and the like are missing unless it holds text."""

    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]:
        distinct, notation = DistinctCells(cells), self.notation
        missing = distinct.among(notation.missing_text).copy()
        if distinct.bare_na is not None:
            missing[distinct.bare_na] = True
        words = np.array(list(map(notation.is_missing, distinct.texts)), bool)
        if not self._has_evidence:
            text = ~words & ~np.array(list(map(looks_numeric, distinct.texts)), bool)
            if (row := distinct.first_row(text)) is not None:
                self._note_evidence(rows[row])
        self._has_word |= bool((words & ~missing).any())

        def column() -> Column:
            absent = missing if self._evident() else words
            return distinct.as_levels(
                [None if gone else t for t, gone in zip(distinct.texts, absent, strict=True)]
            )

        return column


class TextReader(_WordReader):
    """Gives each cell the spelling that the rules have for it, though that be untidy.

    Where the rules name NA, a bare NA is that category unless the column also holds a quoted one.
    """

    def __init__(self, name: str, title: str, notation: Notation, levels: Sequence[str]) -> None:
        super().__init__(name, title, notation)
        self._exact = set(levels)
        self._tidied = {tidy(level): level for level in levels}
        self._alike = {likeness(word): level for word, level in self._tidied.items()}
        self._near_misses: dict[str, str | None] = {}
        """Unseen categories that look like a known one, or (None) like a missing value."""

    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]:
        distinct, named = DistinctCells(cells), "NA" in self._tidied
        if named and distinct.quoted_na and not self._has_evidence:
            quoted = np.array(
                [cell == "NA" and at != distinct.bare_na for at, cell in enumerate(distinct.written)]
            )
            self._note_evidence(rows[distinct.first_row(quoted) or 0])
        self._has_word |= named and distinct.bare_na is not None

        pairs = enumerate(zip(distinct.written, distinct.texts, strict=True))
        levels = [None if at == distinct.bare_na and not named else self._level(*pair) for at, pair in pairs]

        def column() -> Column:
            if distinct.bare_na is not None and self._evident():
                levels[distinct.bare_na] = None
            return distinct.as_levels(levels)

        return column

    def finish(self) -> None:
        for word, near in sorted(self._near_misses.items())[:_MOST_NEAR_MISSES_TOLD]:
            meant = "a missing value, unless --missing-values lists it" if near is None else repr(near)
            column = f"{self.title}, column {self.name!r}"
            warn(f"{column}: {word!r} is an unseen category, and is not read as {meant}.")

    def _level(self, cell: str, word: str) -> str | None:
        if self.notation.verbatim:
            return cell or None
        if word in self.notation.missing_values:
            return None
        if cell in self._exact:
            return cell or None
        if word and word in self._tidied:
            return self._tidied[word]
        if word in self.notation.missing_text:
            return None
        near = self._alike.get(likeness(word))
        if near is not None and word.lower() in ("true", "false"):  # spreadsheets respell these two
            return near
        if near is not None or (
            self._exact and self.notation.finds_missing and self.notation.is_missing(word)
        ):
            self._near_misses.setdefault(word, near)
        return word
