"""A text table as batches of cells. Blocks are parsed by Arrow on all cores, a few ahead of the reader."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from csv import reader as csv_reader
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from treerules.model.table import Flags, Integers
from treerules.tables.arrow import CATEGORIES, INTEGERS, STRINGS, from_numpy, in_one_piece, scalar, to_numpy
from treerules.tables.date_columns import DateColumn
from treerules.tables.layout import find_layout
from treerules.tables.numbers import Notation, looks_numeric
from treerules.tables.streams import QUOTED, Transcoder, UnendingRowError, whole_rows
from treerules.util.date_format import date_patterns
from treerules.util.errors import DataError
from treerules.util.progress import warn
from treerules.util.table_file import TableFile

_MOST_THREADS = 8
_CACHED_BYTES = 1 << 20
_SPACES = " \t\x1a"  # the last one ends a DOS file
_RAGGED = re.compile(r"Expected (\d+) columns, got (\d+): (.*)")
_TOTAL = re.compile("(?i:(?:grand |sub)?totals?|sum|summe|gesamt|totaal|totale|合计|总计|合計):?")


class Batch(NamedTuple):
    columns: dict[int, pa.Array]
    """By index. A column asked for as numbers is STRINGS unless all the batch's numbers are plain.
    Among text, null is an NA without quotes in a file that quotes its text."""
    rows: Integers
    """The number of each row, as a spreadsheet shows it."""
    size: int = 0
    """The bytes that it took in the file."""

    def take(self, flags: Flags) -> "Batch":
        if flags.all():
            return self
        columns = {index: cells.filter(from_numpy(flags)) for index, cells in self.columns.items()}
        return Batch(columns, self.rows[flags], self.size)


class _Parsed(NamedTuple):
    batch: Batch
    """With rows counted from the start of the block."""
    filled: Flags
    """The rows that hold more than separators and spaces."""
    complete: Flags
    """The rows that have a cell for each column, unlike a blank line."""
    last_line: bytes


class _RowError(Exception):
    def __init__(self, row: int, complaint: str) -> None:
        self.row, self.complaint = row, complaint


class Delimited:
    """One pass over a text table. Unless `quiet`, it remarks on whatever is not plain UTF-8 CSV."""

    def __init__(self, file: IO[bytes], form: TableFile, title: str, quiet: bool = False) -> None:
        self.title, self._form, self._quiet = title, form, quiet
        self._transcoder = Transcoder(file, form.encoding, title)
        blocks = iter(self._transcoder)
        first = next(blocks, b"")
        self.layout = layout = find_layout(first, form, title)
        if layout.header_end == len(first) and not first.endswith((b"\n", b"\r")) and next(blocks, b""):
            raise DataError(f"{title} has a header past the limit of {len(first) >> 20} MiB.")
        blocks = chain([first[layout.header_end :]], blocks)
        self._blocks = whole_rows(map(layout.rewrite, blocks) if layout.rewrite else blocks, layout.sep)
        self.date_patterns = date_patterns(form.date_format)
        self._names = [str(index) for index in range(len(layout.header))]
        self.first_cells = list(zip(*layout.sample, strict=True)) or [()] * len(layout.header)
        self.notation = Notation(form, layout.sep, self.first_cells)
        self._parses_integers = True
        """Until a block shows that the first rows were no guide, after which a try would only cost time."""
        if layout.titled:
            self._remark(
                f"skipped the title above the table, whose data starts below row {layout.header_row}"
            )
        if layout.sep != "," and form.sep is None:
            self._remark(f"the separator is {layout.sep!r}")

    def batches(
        self, types: Mapping[int, pa.DataType], categories: Collection[str] = (), empty_rows: bool = True
    ) -> Iterator[Batch]:
        """The columns at some indices. There is at least one batch, if only an empty one.

        With `empty_rows`, a row of bare separators is a row of missing values, unless no data follows it.
        A last row that starts with one of the `categories` is no row of totals.
        """
        above, kept, last_row, last_line = self.layout.header_row, 0, 0, b""
        trailing: list[Batch] = []
        try:
            for parsed in self._in_threads(types or {0: STRINGS}):
                batch = parsed.batch._replace(rows=parsed.batch.rows + above)
                above += len(batch.rows)
                wanted = parsed.complete if empty_rows else parsed.filled
                if parsed.filled.any():
                    last_row, last_line = batch.rows[parsed.filled][-1], parsed.last_line
                    for ready in (*trailing, batch.take(wanted & (batch.rows <= last_row))):
                        kept += len(ready.rows)
                        yield ready
                    trailing.clear()
                if (after := wanted & (batch.rows > last_row)).any():
                    trailing.append(batch.take(after))
        except _RowError as error:
            raise DataError(f"{self.title}, row {above + error.row:,}{error.complaint}") from None
        except UnendingRowError as error:
            raise DataError(f"{self.title}, row {above + 1:,} {error}") from None
        if kept > 2 and self._is_totals(last_line, categories):
            raise DataError(f"{self.title}, row {last_row:,} looks like a row of totals. Remove it.")
        if not kept:
            yield Batch({index: pa.nulls(0, kind) for index, kind in types.items()}, np.arange(0))
        if empty := above - self.layout.header_row - kept:
            self._remark(f"skipped {empty:,} empty row{'' if empty == 1 else 's'}")

    def date_column(self, index: int) -> DateColumn:
        name, declared = self.layout.header[index], self.layout.date_patterns.get(index)
        return DateColumn(name, self.title, self.date_patterns, self.notation, declared)

    def tell_encoding(self) -> None:
        """It is known only once the file has shown a character that is not ASCII."""
        if self._form.encoding is None and self._transcoder.encoding not in (None, "utf-8", "utf-8-sig"):
            self._remark(f"the encoding is {self._transcoder.encoding} (guessed; --encoding overrides)")

    def _remark(self, text: str) -> None:
        if not self._quiet:
            warn(f"{self.title}: {text}.")

    def _in_threads(self, types: Mapping[int, pa.DataType]) -> Iterator[_Parsed]:
        threads = min(pa.cpu_count(), _MOST_THREADS)
        waiting: deque[Future[_Parsed]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            try:
                for block in self._blocks:
                    waiting.append(pool.submit(self._parse, block, types))
                    if len(waiting) > threads + 2:
                        yield waiting.popleft().result()
            except UnendingRowError:
                yield from (future.result() for future in waiting)
                raise
            yield from (future.result() for future in waiting)

    def _parse(self, block: bytes, types: Mapping[int, pa.DataType]) -> _Parsed:
        if INTEGERS in types.values() and (not self._parses_integers or self._has_leading_zero(block)):
            types = {index: STRINGS if kind == INTEGERS else kind for index, kind in types.items()}
        try:
            columns = self._read(block, types, max(_CACHED_BYTES, len(types) << 12))
        except pa.ArrowInvalid:
            self._parses_integers = False
            types = {index: kind if kind == CATEGORIES else STRINGS for index, kind in types.items()}
            try:
                columns = self._read(block, types)
            except pa.ArrowInvalid:
                block = self._without_ragged_blanks(block)
                try:
                    columns = self._read(block, types)
                except pa.ArrowInvalid as error:
                    raise self._row_error(str(error)) from None
        blank = _blank(columns)
        filled, complete = self._row_kinds(block, blank) if blank.any() else (~blank, ~blank)
        tail = bytes(block[-(1 << 16) :]).rstrip(f"{self.layout.sep}{_SPACES}\r\n".encode())
        last_line = tail[max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1 :]
        return _Parsed(Batch(columns, np.arange(1, len(blank) + 1), len(block)), filled, complete, last_line)

    def _has_leading_zero(self, block: bytes) -> bool:
        """Whether any cell starts as 007 or 0x7 does. Arrow's integers would hide that."""
        text, sep = np.frombuffer(block, np.uint8), ord(self.layout.sep)
        padded = (text[:-1] == ord("0")) & (text[1:] >= ord("0")) & (text[1:] != sep)
        padded[1:] &= (text[:-2] == sep) | (text[:-2] <= ord('"'))  # or a line end, a space or a quote
        return bool(padded.any())

    def _row_kinds(self, block: bytes, blank: Flags) -> tuple[Flags, Flags]:
        """The `filled` and the `complete` rows. Rows that are not `blank` are both."""
        block, sep, alone = bytes(block), self.layout.sep, len(self._names) == 1
        lines = block.splitlines()
        if len(lines) != len(blank):  # some cell has several lines
            cells = rf'(?<![^{re.escape(sep)}\r\n])(?!""(?!")){QUOTED}'
            lines = re.sub(cells.encode(), b"cell", block).splitlines()
        # In a table of one column, a blank line is a missing value, and only `""` can be the last one.
        nothing = (sep + _SPACES + ("" if alone else '"')).encode()
        filled, complete = ~blank, ~blank
        for row in np.flatnonzero(blank).tolist():
            filled[row] = bool(lines[row].strip(nothing))
            complete[row] = alone or sep.encode() in lines[row]
        return filled, complete

    def _without_ragged_blanks(self, block: bytes) -> bytes:
        """Empty each line that holds only separators, but too few or too many, which Arrow refuses."""
        sep = re.escape(self.layout.sep)
        complete = rf"(?:[^{sep}\r\n]*+{sep}){{{len(self._names) - 1}}}[^{sep}\r\n]*+(?![^\r\n])"
        blank = rf"(?<![^\r\n])(?=[{sep}{_SPACES}]++(?![^\r\n]))(?!{complete})[^\r\n]++"
        return re.sub(rf"(?<![^{sep}\r\n])({QUOTED})|{blank}".encode(), rb"\1", bytes(block))

    def _read(self, block: bytes, types: Mapping[int, pa.DataType], step: int = 0) -> dict[int, pa.Array]:
        """A `step` that fits the processor's cache is faster, but fails on a row longer than itself."""
        bare_na = self.layout.quotes_text and self.notation.finds_missing and bool(re.search(b"NA", block))
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, block_size=step or len(block) + 1, column_names=self._names),
            csv.ParseOptions(delimiter=self.layout.sep, newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                include_columns=[self._names[index] for index in types],
                column_types={self._names[index]: kind for index, kind in types.items()},
                decimal_point=self.notation.parsed_mark,
                null_values=["NA"] if bare_na else list(self.notation.null_cells),
                strings_can_be_null=bare_na,
                quoted_strings_can_be_null=not bare_na,
            ),
        )
        return dict(zip(types, map(in_one_piece, table.columns), strict=True))

    def _row_error(self, message: str) -> _RowError:
        complaint = f" cannot be read: {message[:200]}"
        if ragged := _RAGGED.search(message):
            expected, found, text = ragged.groups()
            complaint = (
                f" has {found} cell{'' if found == '1' else 's'} where the header has {expected}: "
                f"{text[:60]!r}. Correct the row, and quote any cell with {self.layout.sep!r} in it."
            )
        elif "UTF8" in message:
            complaint = " has bytes that are not text in the file's encoding. Save it as UTF-8."
        row = re.search(r"Row #(\d+)", message)
        return _RowError(int(row[1]) if row else 1, complaint)

    def _is_totals(self, line: bytes, categories: Collection[str]) -> bool:
        """Whether a row starts with a word such as Total, and shares no text with the first rows."""
        text = line.decode("utf-8", "replace")
        row = [cell.strip() for cell in next(csv_reader([text], delimiter=self.layout.sep), [])]
        label = next(filter(None, row), "")
        if not _TOTAL.fullmatch(label) or label in categories or len(self._names) == 1:
            return False
        is_missing = self.notation.is_missing
        words = [
            (at, cell) for at, cell in enumerate(row) if not is_missing(cell) and not looks_numeric(cell)
        ]
        others = (cells for cells in self.layout.sample if cells[: len(row)] != row)
        return not any(cells[index : index + 1] == [word] for cells in others for index, word in words)


def _blank(columns: Mapping[int, pa.Array]) -> Flags:
    """The rows in which none of these cells holds a value."""
    blank = np.ones(len(next(iter(columns.values()))), bool)
    for cells in sorted(columns.values(), key=lambda cells: cells.type == STRINGS):
        if pa.types.is_primitive(cells.type):
            blank &= to_numpy(cells.is_null())
        elif cells.type == CATEGORIES and not cells.null_count:
            blank &= to_numpy(pc.match_substring_regex(cells.dictionary, r"^\s*$"))[to_numpy(cells.indices)]
        else:
            trimmed = pc.ascii_trim_whitespace(cells.cast(STRINGS).fill_null(scalar("NA")))
            blank &= to_numpy(pc.binary_length(trimmed)) == 0
        if not blank.any():
            break
    return blank
