"""A text table as batches of cells. Blocks are parsed by Arrow on all cores, a few ahead of the reader."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from treerules.core.errors import DataError, choose
from treerules.core.progress import log
from treerules.core.table import Flags, Integers
from treerules.core.table_file import TableFile
from treerules.tables.arrow import from_numpy, in_one_piece, to_numpy
from treerules.tables.layout import find_layout
from treerules.tables.numbers import NULL_CELLS, Notation
from treerules.tables.streams import Transcoder, UnendingRowError, whole_rows

NUMBERS, CATEGORIES, STRINGS = pa.float64(), pa.dictionary(pa.int32(), pa.string()), pa.string()

_MOST_THREADS = 8
_CACHED_BYTES = 1 << 20
_RAGGED = re.compile(r"Expected (\d+) columns, got (\d+): (.*)")
_TOTAL = "(?i:(?:grand |sub)?totals?|sum|summe|gesamt|totaal|totale|合计|总计|合計):?"


class Batch(NamedTuple):
    columns: dict[int, pa.Array]
    """By position. A column asked for as NUMBERS is STRINGS unless all its cells are plain numbers."""
    rows: Integers
    """The number of each row, as a spreadsheet shows it."""


class _Parsed(NamedTuple):
    batch: Batch
    """With rows counted from the start of the block."""
    length: int
    """The rows of the block, empty ones too."""
    total: int | None
    """The block's last row, if it looks like a row of totals."""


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
        self.layout = layout = find_layout(first, form.sep, title)
        if layout.header_end == len(first) and next(blocks, b""):
            raise DataError(f"{title} has a header past the limit of {len(first) >> 20} MiB.")
        self._blocks = whole_rows(chain([first[layout.header_end :]], blocks), layout.sep)
        decimal = None if form.decimal is None else choose("--decimal", form.decimal, ".,")
        self.notation = Notation(layout.sep, decimal).settled_by(chain.from_iterable(layout.sample))
        self._names = [str(place) for place in range(len(layout.header))]
        if layout.titled:
            self._remark(f"took row {layout.header_row} as the header, and skipped the title above it")
        if layout.sep != "," and form.sep is None:
            self._remark(f"the separator is {layout.sep!r}")
        if self.notation.decimal == "," and form.decimal is None:
            self._remark("the decimal mark is a comma")

    def batches(self, types: Mapping[int, pa.DataType]) -> Iterator[Batch]:
        """The columns at some positions. There is at least one batch, if only an empty one."""
        above, kept, total = self.layout.header_row, 0, None
        try:
            for parsed in self._in_threads(types or {0: STRINGS}):
                if len(parsed.batch.rows):
                    total = None if parsed.total is None else above + parsed.total
                    kept += len(parsed.batch.rows)
                    yield parsed.batch._replace(rows=parsed.batch.rows + above)
                above += parsed.length
        except _RowError as error:
            raise DataError(f"{self.title}, row {above + error.row:,}{error.complaint}") from None
        except UnendingRowError as error:
            raise DataError(f"{self.title}, row {above + 1:,} {error}") from None
        if total:
            raise DataError(f"{self.title}, row {total:,} looks like a row of totals. Remove it.")
        if not kept:
            yield Batch({place: pa.nulls(0, kind) for place, kind in types.items()}, np.arange(0))
        if empty := above - self.layout.header_row - kept:
            self._remark(f"skipped {empty:,} empty row{'' if empty == 1 else 's'}")

    def tell_encoding(self) -> None:
        """It is known only once the file has shown a character that is not ASCII."""
        if self._form.encoding is None and self._transcoder.encoding not in (None, "utf-8"):
            self._remark(f"the encoding is {self._transcoder.encoding} (detected; --encoding overrides)")

    def _remark(self, text: str) -> None:
        if not self._quiet:
            log.info(f"{self.title}: {text}.")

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
        if self.layout.padded and re.search(b' "', block):
            block = self._unpadded(block)
        if self.notation.usual_mark is None and re.search(rb"\.", block):
            types = _without_numbers(types)
        try:
            columns = self._read(block, types, max(_CACHED_BYTES, len(types) << 12))
        except pa.ArrowInvalid as error:
            block = self._unpadded(block) if _RAGGED.search(str(error)) else block
            try:
                columns = self._read(block, _without_numbers(types))
            except pa.ArrowInvalid as error:
                raise self._row_error(str(error)) from None
        length = len(next(iter(columns.values())))
        rows = np.arange(1, length + 1)
        if _blank(columns).any():
            filled = ~self._empty_rows(block)
            columns = {place: cells.filter(from_numpy(filled)) for place, cells in columns.items()}
            rows = rows[filled]
        total = rows[-1] if len(rows) and self._ends_in_totals(block) else None
        return _Parsed(Batch(columns, rows), length, total)

    def _unpadded(self, block: bytes) -> bytes:
        """Without spaces before an opening quote, and with nothing on a blank line, as Arrow needs it."""
        sep = re.escape(self.layout.sep)
        quoted = rf'(?<![^{sep}\r\n]) *("(?:[^"]++|"")*+")'
        blank = rf"(?<![^\r\n])[{sep} \t\x1a]++(?![^\r\n])"
        return re.sub(f"{quoted}|{blank}".encode(), lambda match: match[1] or b"", bytes(block)) or b"\n"

    def _read(
        self, block: bytes, types: Mapping[int, pa.DataType], step: int = 0, **options: Any
    ) -> dict[int, pa.Array]:
        """A `step` that fits the processor's cache is faster, but fails on a row longer than itself."""
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, block_size=step or len(block) + 1, column_names=self._names),
            csv.ParseOptions(delimiter=self.layout.sep, newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                include_columns=[self._names[place] for place in types],
                column_types={self._names[place]: kind for place, kind in types.items()},
                decimal_point=self.notation.usual_mark or ".",
                **{"null_values": NULL_CELLS, **options},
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

    def _empty_rows(self, block: bytes) -> Flags:
        every = dict.fromkeys(range(len(self._names)), pa.binary())
        if len(every) > 1:
            return _blank(self._read(block, every))
        # In a table of one column, `""` is a missing value and a blank line is no row.
        options: Any = {"null_values": [""], "strings_can_be_null": True, "quoted_strings_can_be_null": False}
        return to_numpy(self._read(block, every, **options)[0].is_null())

    def _ends_in_totals(self, block: bytes) -> bool:
        sep = re.escape(self.layout.sep)
        tail = bytes(block[-(1 << 16) :]).rstrip(f"{self.layout.sep} \r\n".encode())
        last = re.match(rf'[{sep}" ]*({_TOTAL})[" ]*{sep}'.encode(), tail.splitlines()[-1] if tail else b"")
        return last is not None and tail.count(last[1]) == 1 and tail.count(b"\n") + tail.count(b"\r") > 1


def _blank(columns: Mapping[int, pa.Array]) -> Flags:
    """The rows in which none of these cells holds a value."""
    blank = np.ones(len(next(iter(columns.values()))), bool)
    for cells in sorted(columns.values(), key=lambda cells: cells.type != NUMBERS):
        if cells.type == NUMBERS:
            blank &= to_numpy(cells.is_null())
        elif cells.type == CATEGORIES:
            blank &= to_numpy(pc.match_substring_regex(cells.dictionary, r"^\s*$"))[to_numpy(cells.indices)]
        else:
            blank &= to_numpy(pc.match_substring_regex(cells, r"^\s*$"))
        if not blank.any():
            break
    return blank


def _without_numbers(types: Mapping[int, pa.DataType]) -> dict[int, pa.DataType]:
    return {place: STRINGS if kind == NUMBERS else kind for place, kind in types.items()}
