"""One column of a text file as its distinct cells, so that each is tidied and judged once."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treerules.model.schema import Kind
from treerules.model.table import Column, Flags, Integers
from treerules.tables.arrow import from_numpy, from_strings, string_bytes, to_numpy
from treerules.tables.columns import from_codes
from treerules.tables.numbers import Notation
from treerules.util.cell_conventions import MISSING_WORDS, tidy


class Cell(NamedTuple):
    row: int
    """As a spreadsheet numbers it; 0 if unknown."""
    text: str

    def __str__(self) -> str:
        return f"{self.text!r} in row {self.row:,}" if self.row else repr(self.text)


class DistinctCells:
    """In `cells`, null stands for a bare NA: one without quotes in a file that quotes its text."""

    def __init__(self, cells: pa.Array) -> None:
        encoded = cells.dictionary_encode()
        self._texts, indices = encoded.dictionary, encoded.indices
        self.is_bare_na = np.arange(len(self._texts) + bool(cells.null_count)) == len(self._texts)
        """A bare NA is listed last, apart from a quoted one."""
        if cells.null_count:
            indices = indices.fill_null(from_numpy(np.array([len(self._texts)], np.int32))[0])
            self._texts = pa.concat_arrays([self._texts, from_strings(["NA"])])
        self.written: list[str] = self._texts.to_pylist()
        self.codes: Integers = to_numpy(indices)
        """For each row, the index of its cell in `written`."""
        self.irregular = _irregular(self._texts)
        """The cells that are empty, not printable ASCII, have outer spaces or end in a full stop."""
        self.texts = self.written
        """The same cells, tidied."""
        tidied = {at: tidy(self.written[at]) for at in np.flatnonzero(self.irregular).tolist()}
        if any(text != self.written[at] for at, text in tidied.items()):
            self.texts = list(map(tidied.get, count(), self.written))
            self._texts = from_strings(self.texts)
        characters, bounds = string_bytes(self._texts)
        self.lengths = np.diff(bounds)
        """In bytes."""
        lower = characters.take(bounds[:-1], mode="clip") | 0x20
        self.starts_with_letter: Flags = (lower >= ord("a")) & (lower <= ord("z")) & (self.lengths > 0)

    def matching(self, pattern: str, tried: Flags | None = None) -> Flags:
        """Only the cells that are `tried` can match."""
        return self._where(tried, lambda texts: pc.match_substring_regex(texts, pattern))

    def among(self, words: Iterable[str], any_case: bool = False) -> Flags:
        listed = from_strings(list(words))
        tried = np.isin(self.lengths, np.diff(string_bytes(listed)[1])) | self.irregular
        return self._where(tried, lambda texts: pc.is_in(pc.utf8_lower(texts) if any_case else texts, listed))

    def missing_words(self, notation: Notation) -> Flags:
        """`Notation.is_missing` for every cell."""
        return self.among(MISSING_WORDS, any_case=True) | self.among(notation.missing_values)

    def _where(self, tried: Flags | None, test: Callable[[pa.Array], pa.Array]) -> Flags:
        if tried is None or tried.all():
            return to_numpy(test(self._texts)).copy()
        found = tried.copy()
        if tried.any():
            found[tried] = to_numpy(test(self._texts.filter(from_numpy(tried))))
        return found

    def first(self, flagged: Flags, rows: Integers) -> Cell | None:
        """Where one of the flagged cells first stands."""
        found = flagged.take(self.codes)
        return Cell(rows[found.argmax()], self.texts[self.codes[found.argmax()]]) if found.any() else None

    def as_levels(self, meant: Mapping[int, str | None]) -> Column:
        """A text column in which the cells at some indices mean another level, or with None are missing."""
        if not meant:
            return Column(Kind.TEXT, self.codes, tuple(self.written))
        column = from_codes(self.codes, list(map(meant.get, count(), self.written)))
        changed = {self.written[at]: meant[at] for at in meant if self.written[at] not in ("", meant[at])}
        if "NA" in changed and "NA" in column.levels:  # only its quotes tell the two apart
            del changed["NA"]
        return replace(column, spellings=changed)


def _irregular(texts: pa.Array) -> Flags:
    characters, bounds = string_bytes(texts)
    first, last = characters.take(bounds[:-1], mode="clip"), characters.take(bounds[1:] - 1, mode="clip")
    flags = (bounds[:-1] == bounds[1:]) | (first == ord(" ")) | (last == ord(" ")) | (last == ord("."))
    if characters.min() < ord(" ") or characters.max() > ord("~"):
        flags |= ~to_numpy(pc.ascii_is_printable(texts))
    return flags


def likeness(text: str) -> str:
    """What spellings of one word have in common."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
