"""One column of a text file as its distinct cells, so that each is tidied and judged once."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treerules.model.table import Column, Flags, Integers
from treerules.tables.arrow import from_numpy, from_strings, to_numpy
from treerules.tables.columns import from_codes
from treerules.util.cell_conventions import tidy

_TIDY = r"^([!-~]([ -~]*[!-~])?)?$"


class DistinctCells:
    """In `cells`, null stands for a bare NA: one without quotes in a file that quotes its text."""

    def __init__(self, cells: pa.Array) -> None:
        encoded = cells.dictionary_encode()
        self._texts, indices = encoded.dictionary, encoded.indices
        self.written: list[str] = self._texts.to_pylist()
        self.quoted_na = "NA" in self.written
        self.bare_na = len(self.written) if cells.null_count else None
        """The index of a bare NA, which is listed apart from a quoted one."""
        if self.bare_na is not None:
            indices = indices.fill_null(from_numpy(np.array([self.bare_na], np.int32))[0])
            self._texts = pa.concat_arrays([self._texts, from_strings(["NA"])])
            self.written.append("NA")
        self.codes: Integers = to_numpy(indices)
        """For each row, the index of its cell in `written`."""
        self.texts = self.written
        """The same cells, tidied."""
        if not self.matching(_TIDY).all():
            self.texts = list(map(tidy, self.written))
            self._texts = from_strings(self.texts)

    def matching(self, pattern: str) -> Flags:
        return to_numpy(pc.match_substring_regex(self._texts, pattern))

    def among(self, words: Iterable[str], any_case: bool = False) -> Flags:
        texts = pc.utf8_lower(self._texts) if any_case else self._texts
        return to_numpy(pc.is_in(texts, from_strings(list(words))))

    def first_row(self, flagged: Flags) -> int | None:
        """The index of the first row that holds one of the flagged cells."""
        rows = flagged.take(self.codes)
        return int(rows.argmax()) if rows.any() else None

    def as_levels(self, levels: Sequence[str | None]) -> Column:
        """A text column with this level, or None for missing, in place of each distinct cell."""
        column = from_codes(self.codes, levels)
        pairs = zip(self.written, levels, strict=True)
        changed = {cell: level for cell, level in pairs if cell and cell != level}
        if "NA" in changed and "NA" in column.levels:  # only its quotes tell the two apart
            del changed["NA"]
        return replace(column, spellings=changed)


def likeness(text: str) -> str:
    """What spellings of one word have in common."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
