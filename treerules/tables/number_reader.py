"""One column of a text file as numbers. Its own cells settle its decimal mark and unit, in any order."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treerules.model.schema import Kind
from treerules.model.table import Column, Flags, Floats, Integers
from treerules.tables.arrow import (
    FLOATS,
    INTEGERS,
    STRINGS,
    from_numpy,
    scalar,
    string_bytes,
    to_numpy,
)
from treerules.tables.column_readers import ColumnReader
from treerules.tables.distinct_cells import Cell, DistinctCells
from treerules.tables.numbers import TRUE_OR_FALSE, Notation, Number, comma_witness
from treerules.util.progress import warn

# A slip of the hand, such as 1,50 among hundreds like 1,500, must not decide how they are all read.
_MOST_AMBIGUOUS_PER_WITNESS = 20
_LONG_COLUMN = 1000
_SAY_WHICH = "Say which the decimal mark is, with --decimal . or --decimal ,"
_ONE_UNIT = "unit", "Write the whole column in one unit, or in none."
_ONE_MARK = "decimal mark", "Correct one of them, or give --decimal."
_PLAIN_NUMBER = re.compile(r"[-+]?(?!0\d)[\d.,]*\d([eE][-+]?\d+)?")
_FRACTION = {mark: re.compile(rf"-?\d+[{mark}]\d+").fullmatch for mark in ".,"}
_MISSING = Number(np.nan, "", False, "")


class NumberReader(ColumnReader):
    """A witness is a cell that shows the decimal mark beyond doubt, such as 1,5 or 1.234,5."""

    def __init__(self, name: str, title: str, notation: Notation, first_cells: Sequence[str] = ()) -> None:
        super().__init__(name, title, notation)
        present = [cell for cell in first_cells if cell not in notation.null_cells]
        self.plain = bool(present and _PLAIN_NUMBER.fullmatch(present[0]))
        """Whether every cell so far has only digits and a decimal mark, and no leading zero."""
        self._is_bare = not notation.missing_values
        """Whether no cell so far has outer spaces or is a word for missing."""
        self._marks: dict[str, Cell] = {}
        self._units: dict[str, Cell] = {}
        self._ambiguous: Cell | None = None
        self._witness_count = self._ambiguous_count = 0
        # Arrow parses fastest, but its floats no longer show a mark, so they need a witness beforehand.
        self.arrow_type = STRINGS
        if "".join(present).replace("-", "").isdecimal():
            self.arrow_type, self._units[""] = INTEGERS, Cell(0, present[0])
        elif witness := _first_witness(present, notation):
            self.arrow_type = FLOATS
            self._marks[notation.parsed_mark] = self._units[""] = Cell(0, witness)

    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]:
        if pa.types.is_primitive(cells.type):
            return lambda: self._column(to_numpy(cells).astype(np.float64, copy=False), {})
        cells = cells if cells.type == STRINGS else cells.cast(STRINGS)
        if self._is_bare and (column := self._scan_plain(cells, rows)):
            return column
        self._is_bare = False
        return self._scan_plain(self.without_missing(cells), rows) or super().scan(cells, rows)

    def finish(self) -> None:
        self._require_mark()
        outnumbered = self._ambiguous_count > _MOST_AMBIGUOUS_PER_WITNESS * self._witness_count
        for mark, example in self._marks.items():
            if mark != self.notation.usual_mark and outnumbered and self.arrow_type != FLOATS:
                raise self.error(
                    example.row,
                    f"{example.text!r} has the decimal mark {mark!r}, but is too rare to settle how to read "
                    f"{self._ambiguous_count:,} cells like {self._ambiguous}. Correct it, or give --decimal.",
                )
        if "," in self._marks and not self.notation.decimal:
            warn(f"{self.title}: the decimal mark is a comma.")
        for unit in self._units.keys() - {"", TRUE_OR_FALSE}:
            warn(f"{self.title}, column {self.name!r}: read the numbers without their unit, {unit!r}.")

    def _require_mark(self) -> None:
        if self._ambiguous and not self._marks:
            row, text = self._ambiguous
            raise self.error(
                row, f"{text!r} could hold a thousands separator or a decimal mark. {_SAY_WHICH}"
            )

    def _column(self, values: Floats, ambiguous: dict[str, Flags]) -> Column:
        """The `ambiguous` rows were parsed as if their mark were the decimal one."""
        for mark, flags in ambiguous.items():
            if mark not in self._marks and flags.any():
                self._require_mark()
                values = np.where(flags, np.rint(np.where(flags, values, 0) * 1000), values)
        if self.notation.missing_numbers:
            values = np.where(np.isin(values, self.notation.missing_numbers), np.nan, values)
        return Column(Kind.NUMBER, values)

    def _scan_plain(self, cells: pa.Array, rows: Integers) -> Callable[[], Column] | None:
        """All the cells at once, if each is null or a number with no unit and at most one kind of mark."""
        characters, bounds = string_bytes(cells)
        starts, ends, text = bounds[:-1], bounds[1:], characters.tobytes()
        mark = "".join(mark for mark in ".," if mark.encode() in text)
        if mark not in ("", *(self.notation.decimal or ".,")):
            return None
        is_mark, lengths = characters == ord(mark or "."), ends - starts
        if mark == ",":
            characters = characters + is_mark.view(np.uint8) * np.uint8(ord(".") - ord(","))
        present = (lengths > 0) & (to_numpy(cells.is_valid()) if cells.null_count else True)
        valid = None if present.all() else from_numpy(present).buffers()[1]
        pointed = pa.StringArray.from_buffers(len(cells), *map(pa.py_buffer, (bounds, characters)), valid)
        try:
            if len(cells) > _LONG_COLUMN:  # Arrow goes on after a failure, slowly
                pointed[:16].cast(FLOATS)
            values = to_numpy(pointed.cast(FLOATS))
        except pa.ArrowInvalid:
            return None

        def first(flags: Flags) -> Cell | None:
            return Cell(rows[flags.argmax()], cells[int(flags.argmax())].as_py()) if flags.any() else None

        def holding(part: str, rows: int = len(cells)) -> Flags:
            some = cells[:rows].fill_null(scalar(""))
            return to_numpy(pc.match_substring(some, part, ignore_case=part.isalpha()))

        if "" not in self._units:
            self._note(self._units, "", first(~np.isnan(values)))
        if not mark:
            self.plain &= not ((characters.take(starts, mode="clip") == ord("0")) & (lengths > 1)).any()
            return lambda: self._column(values, {})
        ambiguous = np.zeros(len(cells), bool)
        if mark != self.notation.usual_mark:  # one to three digits, the mark, and three digits
            at = np.flatnonzero(is_mark.take(ends - 4, mode="clip") & (lengths > 4))
            digit = starts.take(at)
            digit += characters.take(digit) < ord("0")  # after any sign
            length = ends.take(at) - digit
            ambiguous[at] = (length >= 5) & (length <= 7) & (characters.take(digit) != ord("0"))
            if len(at) and (b"e" in text or b"E" in text):
                ambiguous &= ~holding("e")
        witness = None
        for count in () if mark in self._marks else (_LONG_COLUMN, len(cells)):  # most often one stands early
            witness = witness or first(holding(mark, count) & ~ambiguous[:count])
        self._note_mark(mark, int(np.count_nonzero(is_mark)), witness, ambiguous, first(ambiguous))
        return lambda: self._column(values, {mark: ambiguous})

    def scan_distinct(self, distinct: DistinctCells, rows: Integers) -> Callable[[], Column]:
        self.plain, notation = False, self.notation
        parsed = [_MISSING if notation.is_missing(text) else notation.number(text) for text in distinct.texts]
        if odd := distinct.first(np.array([number is None for number in parsed], bool), rows):
            raise self.error(odd.row, notation.complaint(odd.text, self.name))
        fields = zip(zip(*parsed, strict=True), (float, object, bool, object), strict=True)
        values, marks, unclear, units = (np.array(field, kind) for field, kind in fields)
        for unit in dict.fromkeys(units.tolist()):
            self._note(self._units, unit, distinct.first((units == unit) & ~np.isnan(values), rows))
        ambiguous: dict[str, Flags] = {}
        for mark in ".,":
            marked = marks == mark
            ambiguous[mark] = (marked & unclear).take(distinct.codes)
            witness, example = distinct.first(marked & ~unclear, rows), distinct.first(marked & unclear, rows)
            self._note_mark(mark, int(marked.take(distinct.codes).sum()), witness, ambiguous[mark], example)
        return partial(self._column, values.take(distinct.codes), ambiguous)

    def _note_mark(
        self, mark: str, marked: int, witness: Cell | None, ambiguous: Flags, example: Cell | None
    ) -> None:
        """Count the `marked` cells of a batch, of which those that are not `ambiguous` are witnesses."""
        count = int(np.count_nonzero(ambiguous))
        self._witness_count += marked - count
        self._ambiguous_count += count
        self._note(self._marks, mark, witness)
        self._ambiguous = self._ambiguous or example
        self.undecided = self._ambiguous is not None and not self._marks

    def _note(self, seen: dict[str, Cell], key: str, example: Cell | None) -> None:
        """Record a unit or a mark, of which a column may have only one."""
        if example:
            seen.setdefault(key, example)
        if len(seen) > 1:
            trait, cure = _ONE_UNIT if seen is self._units else _ONE_MARK
            first, second = sorted(seen.values())
            raise self.error(second.row, f"{second.text!r} differs in its {trait} from {first}. {cure}")


def _first_witness(cells: Sequence[str], notation: Notation) -> str | None:
    """One of a column's first cells, if they settle its mark as the one that Arrow parses."""
    if notation.parsed_mark == notation.usual_mark:
        return next(filter(_FRACTION[notation.parsed_mark], cells), None)
    return comma_witness(cells) if notation.parsed_mark == "," else None
