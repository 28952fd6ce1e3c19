"""One column of a text file as numbers. Its own cells settle its decimal mark and unit, in any order."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treerules.model.schema import Kind
from treerules.model.table import Column, Flags, Floats, Integers
from treerules.tables.arrow import from_strings, scalar, to_numpy
from treerules.tables.column_readers import ColumnReader
from treerules.tables.distinct_cells import DistinctCells
from treerules.tables.numbers import TRUE_OR_FALSE, Notation, Number
from treerules.util.progress import warn

# A slip of the hand, such as 1,50 among hundreds like 1,500, must not decide how they are all read.
_MOST_AMBIGUOUS_PER_WITNESS = 20
_LONG_COLUMN = 1000
_SAY_WHICH = "Say which the decimal mark is, with --decimal . or --decimal ,"
_MISSING = Number(np.nan, "", False, "")


class _Example(NamedTuple):
    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text!r} in row {self.row:,}" if self.row else repr(self.text)


_FirstOf = Callable[[Flags], _Example]
"""Gives the first of the flagged rows of a batch."""


class NumberReader(ColumnReader):
    """A witness is a cell that shows the decimal mark beyond doubt, such as 1,5 or 1.234,5."""

    def __init__(self, name: str, title: str, notation: Notation, witness: str | None = None) -> None:
        """Only with a `witness` of the usual mark, taken from this column, may batches come as floats."""
        super().__init__(name, title, notation)
        self.plain = True
        """Whether every cell so far has only digits and a decimal mark, and no leading zero."""
        self._marks: dict[str, _Example] = {}
        self._units: dict[str, _Example] = {}
        self._ambiguous: _Example | None = None
        self._counts: Counter[str] = Counter()
        if witness and notation.usual_mark:
            self._marks[notation.usual_mark] = self._units[""] = _Example(0, witness)

    @property
    def undecided(self) -> bool:
        return self._ambiguous is not None and not self._marks

    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]:
        if cells.type == pa.float64():
            return lambda: self._column(to_numpy(cells), {})
        cells = cells.cast(pa.string())
        values, ambiguous = (
            (None if self.notation.missing_values else self._scan_plain(cells, rows))
            or self._scan_plain(self._without_missing(cells), rows)
            or self._scan_distinct(cells, rows)
        )
        return lambda: self._column(values, ambiguous)

    def finish(self) -> None:
        self._require_mark()
        for mark, example in self._marks.items():
            witnesses, ambiguous = self._counts["witnesses"], self._counts["ambiguous"]
            if mark != self.notation.usual_mark and ambiguous > _MOST_AMBIGUOUS_PER_WITNESS * witnesses:
                raise self.error(
                    example.row,
                    f"{example.text!r} has the decimal mark {mark!r}, but is too rare to settle how to read "
                    f"{ambiguous:,} cells like {self._ambiguous}. Correct it, or give --decimal.",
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
            self._require_mark()
            if mark not in self._marks:
                values = np.where(flags, np.rint(np.where(flags, values, 0) * 1000), values)
        if self.notation.missing_numbers:
            values = np.where(np.isin(values, self.notation.missing_numbers), np.nan, values)
        return Column(Kind.NUMBER, values)

    def _without_missing(self, cells: pa.Array) -> pa.Array:
        cells = pc.utf8_trim_whitespace(cells)
        missing = pc.is_in(cells, from_strings(self.notation.null_cells))
        return pc.if_else(missing, pa.nulls(1, pa.string())[0], cells)

    def _scan_plain(self, cells: pa.Array, rows: Integers) -> tuple[Floats, dict[str, Flags]] | None:
        """All the cells at once, if each is null or a number with no unit and at most one kind of mark."""
        valid, offsets, data = cells.buffers()
        bounds = np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1]
        text = data[: bounds[-1]].to_pybytes() if data else b""
        mark = "".join(mark for mark in ".," if mark.encode() in text)
        if mark not in ("", *(self.notation.decimal or ".,")):
            return None
        characters, pointed = np.frombuffer(text or b" ", np.uint8), cells
        if mark == ",":
            data = pa.py_buffer(text.translate(bytes.maketrans(b",", b".")))
            pointed = pa.StringArray.from_buffers(len(cells), offsets, data, valid, offset=cells.offset)
        try:
            if len(cells) > _LONG_COLUMN:  # Arrow goes on after a failure, slowly
                pointed[:16].cast(pa.float64())
            values = to_numpy(pointed.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None

        def example(flags: Flags) -> _Example:
            return _Example(rows[flags.argmax()], cells[int(flags.argmax())].as_py())

        self._note_unit("", ~np.isnan(values), example)
        starts, ends = bounds[:-1], bounds[1:]
        first = characters.take(starts, mode="clip")
        if not mark:
            self.plain &= not ((first == ord("0")) & (ends - starts > 1)).any()
            return values, {}
        ambiguous = np.zeros(len(cells), bool)
        if mark != self.notation.usual_mark:  # one to three digits, the mark, and three digits
            signed = (first == ord("-")) | (first == ord("+"))
            length = ends - starts - signed
            ambiguous = (length >= 5) & (length <= 7) & (characters.take(ends - 4, mode="clip") == ord(mark))
            ambiguous &= characters.take(starts + signed, mode="clip") != ord("0")
            if b"e" in text or b"E" in text:
                ambiguous &= ~to_numpy(pc.match_substring(cells.fill_null(scalar("")), "e", ignore_case=True))
        marked = int(np.count_nonzero(characters == ord(mark)))

        def witness() -> _Example:
            return example(to_numpy(pc.match_substring(cells.fill_null(scalar("")), mark)) & ~ambiguous)

        return values, self._note_mark(mark, marked, witness, ambiguous, example)

    def _scan_distinct(self, cells: pa.Array, rows: Integers) -> tuple[Floats, dict[str, Flags]]:
        self.plain = False
        distinct, notation = DistinctCells(cells), self.notation
        parsed = [_MISSING if notation.is_missing(text) else notation.number(text) for text in distinct.texts]
        if (row := distinct.first_row(np.array([number is None for number in parsed], bool))) is not None:
            raise self.error(rows[row], notation.complaint(distinct.texts[distinct.codes[row]]))
        values, marks, unclear, units = map(np.array, zip(*parsed, strict=True))

        def example(flags: Flags) -> _Example:
            return _Example(rows[flags.argmax()], distinct.texts[distinct.codes[flags.argmax()]])

        for unit in dict.fromkeys(units.tolist()):
            self._note_unit(unit, ((units == unit) & ~np.isnan(values)).take(distinct.codes), example)
        flagged: dict[str, Flags] = {}
        for mark in ".,":
            marked = (marks == mark).take(distinct.codes)
            ambiguous = marked & unclear.take(distinct.codes)
            witness = partial(example, marked & ~ambiguous)
            flagged |= self._note_mark(mark, int(marked.sum()), witness, ambiguous, example)
        return values.take(distinct.codes), flagged

    def _note_unit(self, unit: str, flags: Flags, example: _FirstOf) -> None:
        if unit not in self._units and flags.any():
            self._units[unit] = example(flags)
            self._require_one(self._units, "unit", "Write the whole column in one unit, or in none.")

    def _note_mark(
        self, mark: str, marked: int, witness: Callable[[], _Example], ambiguous: Flags, example: _FirstOf
    ) -> dict[str, Flags]:
        """Count the `marked` cells of a batch, of which those that are not `ambiguous` are witnesses."""
        count = int(np.count_nonzero(ambiguous))
        self._counts.update(witnesses=marked - count, ambiguous=count)
        if marked > count and mark not in self._marks:
            self._marks[mark] = witness()
            self._require_one(self._marks, "decimal mark", "Correct one of them, or give --decimal.")
        if not count:
            return {}
        self._ambiguous = self._ambiguous or example(ambiguous)
        return {mark: ambiguous}

    def _require_one(self, examples: dict[str, _Example], trait: str, cure: str) -> None:
        if len(examples) > 1:
            first, second = sorted(examples.values())
            raise self.error(second.row, f"{second.text!r} differs in its {trait} from {first}. {cure}")
