"""One column of a text file as the text or booleans that rules expect, wherever its batches end."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treerules.model.schema import Kind
from treerules.model.table import Column, Integers
from treerules.tables.arrow import CATEGORIES, STRINGS, from_strings
from treerules.tables.distinct_cells import Cell, DistinctCells, likeness
from treerules.tables.numbers import PLAIN_NUMBER, Notation, looks_numeric
from treerules.util.cell_conventions import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS, tidy
from treerules.util.errors import DataError
from treerules.util.progress import warn

_BOOLEANS = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)
_MOST_NEAR_MISSES_TOLD = 3


class ColumnReader:
    """Reads one column, a batch at a time.

    `scan` gathers what a batch shows and returns a function that makes its Column. Put off that call while
    the reader is `undecided`, and call `finish` after the last scan.
    """

    arrow_type: pa.DataType = CATEGORIES
    """How it wants its cells parsed."""
    own_missing_words: tuple[str, ...] = ()
    undecided = False

    def __init__(self, name: str, title: str, notation: Notation) -> None:
        self.name, self.title, self.notation = name, title, notation

    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]:
        return self.scan_distinct(DistinctCells(cells), rows)

    def scan_distinct(self, distinct: DistinctCells, rows: Integers) -> Callable[[], Column]:
        raise NotImplementedError

    def finish(self) -> None:
        """Raise or warn of what only the whole column shows."""

    def without_missing(self, cells: pa.Array) -> pa.Array:
        """Strings without their outer spaces, and null in place of the usual words for missing."""
        cells = pc.utf8_trim_whitespace(cells)
        missing = pc.is_in(cells, from_strings([*self.notation.null_cells, *self.own_missing_words]))
        return pc.if_else(missing, pa.nulls(1, STRINGS)[0], cells)

    def error(self, row: int, complaint: str) -> DataError:
        return DataError(f"{self.title}, row {row:,}, column {self.name!r}: {complaint}")


class BooleanReader(ColumnReader):
    def scan_distinct(self, distinct: DistinctCells, rows: Integers) -> Callable[[], Column]:
        is_missing = self.notation.is_missing
        values = [np.nan if is_missing(text) else _BOOLEANS.get(text.lower()) for text in distinct.texts]
        if odd := distinct.first(np.array([value is None for value in values], bool), rows):
            raise self.error(odd.row, f"the rules expect true or false (or 1 or 0), not {odd.text[:60]!r}.")
        return lambda: Column(Kind.BOOLEAN, np.array(values, np.float64).take(distinct.codes))


class _WordReader(ColumnReader):
    """For columns in which a later row can settle whether a word such as NA is missing."""

    _settled = False
    _assumed = False
    """Whether rows with such a word were handed on before that."""

    def _note(self, has_word: bool, settling: Cell | None) -> None:
        if settling and self._assumed:
            raise self.error(
                settling.row,
                "this cell changes what the NA or the like far above it means. Give --missing-values.",
            )
        self._settled |= settling is not None
        self.undecided = (self.undecided or has_word) and not self._settled and not self._assumed

    def _is_settled(self) -> bool:
        self._assumed, self.undecided = self._assumed or self.undecided, False
        return self._settled


class PresenceReader(_WordReader):
    """For a column that is only tested for missing. NA and the like are missing unless it holds text."""

    def scan_distinct(self, distinct: DistinctCells, rows: Integers) -> Callable[[], Column]:
        missing = distinct.among(self.notation.missing_text) | distinct.is_bare_na
        words = distinct.missing_words(self.notation)
        is_text = ~words & ~distinct.matching(PLAIN_NUMBER) & (not self._settled)
        is_text[is_text] = [not looks_numeric(text) for text in compress(distinct.texts, is_text)]
        self._note(bool((words & ~missing).any()), distinct.first(is_text, rows))

        def column() -> Column:
            absent = missing if self._is_settled() else words
            untidy = {at: distinct.texts[at] for at in np.flatnonzero(distinct.irregular).tolist()}
            return distinct.as_levels(untidy | dict.fromkeys(np.flatnonzero(absent).tolist()))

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

    def scan_distinct(self, distinct: DistinctCells, rows: Integers) -> Callable[[], Column]:
        named, bare = "NA" in self._tidied, np.flatnonzero(distinct.is_bare_na).tolist()
        if named:
            quoted = np.array([cell == "NA" for cell in distinct.written], bool) & ~distinct.is_bare_na
            self._note(bool(bare), distinct.first(quoted, rows))
        # Any other cell is its own level, so a column of identifiers needs no loop.
        words = [*self._alike, *MISSING_WORDS, *map(str.lower, self.notation.missing_values)]
        doubtful = np.flatnonzero(distinct.irregular | distinct.among(words, any_case=True)).tolist()
        levels = {
            at: None if at in bare and not named else self._level(distinct.written[at], distinct.texts[at])
            for at in doubtful
        }
        return lambda: distinct.as_levels(levels | dict.fromkeys(bare if self._is_settled() else ()))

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
        near = self._alike.get(likeness(word)) if self._alike else None
        if near is not None and word.lower() in ("true", "false"):  # spreadsheets respell these two
            return near
        looks_missing = self._exact and self.notation.finds_missing and self.notation.is_missing(word)
        if near is not None or looks_missing:
            self._near_misses.setdefault(word, near)
        return word
