"""The separator and the header of a text table, from its first rows."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from treerules.core.cell_conventions import MISSING_WORDS, tidy
from treerules.core.errors import DataError, OptionError
from treerules.tables.limits import MAX_COLUMNS
from treerules.tables.numbers import looks_numeric

_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 500
_SAMPLE_BYTES = 1 << 16
_FEWEST_SAMPLE_ROWS = 20
_FEWEST_ROWS_BELOW_UNITS = 5


class Layout(NamedTuple):
    sep: str
    header: list[str]
    header_row: int
    """Counted from 1, as a spreadsheet does."""
    header_end: int
    """The offset of the first byte below the header."""
    titled: bool
    """Whether text stands above the header."""
    padded: bool
    """Whether spaces follow the separators."""
    sample: list[list[str]]
    """The first rows below the header."""


class _Row(NamedTuple):
    cells: list[str]
    number: int
    end: int

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def find_layout(block: bytes, sep: str | None, title: str) -> Layout:
    sep = None if sep is None else _checked_separator(sep)
    # csv.Sniffer is misled by titles and decimal commas, so take the separator that gives the most even rows.
    candidates = sep or [
        mark for mark in _SEPARATORS if mark == "," or mark.encode() in block[:_SAMPLE_BYTES]
    ]
    samples = {mark: _first_rows(block, mark) for mark in candidates}
    sep = max(samples, key=lambda mark: (*_evenness(samples[mark]), mark == ","))
    rows = samples[sep]
    if not rows:
        raise DataError(f"{title} is empty: it has no header of column names.")
    width, filled = _evenness(rows)[1] or 1, max(row.filled for row in rows)
    start = next((at for at, row in enumerate(rows) if not _is_title(row, width, filled)), 0)
    top, sample = rows[start], [row.cells for row in rows[start + 1 :]]
    if len(top.cells) > MAX_COLUMNS:
        raise DataError(f"{title} is past the limit of {MAX_COLUMNS:,} columns.")
    header = list(map(tidy, top.cells))
    # The header alone, or all rows but the header, may end in a separator.
    surplus = [*header[width:], *(cell for cells in sample for cell in cells[len(header) :])]
    if width > 1 and not any(surplus):
        header = (header + [""] * width)[:width]
    padded = f"{sep} ".encode() in block[: top.end] or f'{sep} "'.encode() in block[: rows[-1].end]
    sample = [cells for cells in sample if len(cells) == len(header)]
    if _starts_with_units(sample):
        raise DataError(f"{title}, row {rows[start + 1].number} holds units or notes, not values. Remove it.")
    return Layout(sep, header, top.number, top.end, start > 0, padded, sample)


def _checked_separator(sep: str) -> str:
    sep = "\t" if sep.lower() in ("\\t", "tab") else sep
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        raise OptionError(f"--sep cannot be {sep!r}: give one character, such as ';', or the word tab.")
    return sep


def _first_rows(block: bytes, sep: str) -> list[_Row]:
    """Those that are not empty."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in io.TextIOWrapper(io.BytesIO(block), "utf-8", "surrogateescape", newline=""):
            end += len(line.encode("utf-8", "surrogateescape"))
            yield line

    rows: list[_Row] = []
    with suppress(csv.Error):  # a cell too long for this parser ends the sample
        for number, cells in enumerate(csv.reader(lines(), delimiter=sep, skipinitialspace=sep != " "), 1):
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(cells, number, end))
            if len(rows) >= (_FEWEST_SAMPLE_ROWS if end > _SAMPLE_BYTES else _SAMPLE_ROWS):
                break
    return rows


def _evenness(rows: list[_Row]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width; zeros if most rows are a single cell."""
    widths = Counter(len(row.cells) for row in rows)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (count, width) if width > 1 else (0, 0)


def _is_title(row: _Row, width: int, filled: int) -> bool:
    if len(row.cells) == 1 and row.cells[0].lower().startswith(("#", "sep=")):
        return width > 1
    return row.cells[0].lower() == "sep=" or (filled > 2 and 2 * row.filled <= filled)


def _starts_with_units(sample: list[list[str]]) -> bool:
    """Whether the first row is all dashes, or is unlike the others and has a word above numbers."""
    if len(sample) <= _FEWEST_ROWS_BELOW_UNITS or len(sample[0]) < 2 or any(map(looks_numeric, sample[0])):
        return False
    if not "".join(sample[0]).strip("-"):
        return True
    words = [
        (first, rest) for first, *rest in zip(*sample, strict=True) if first.lower() not in MISSING_WORDS
    ]
    return not any(first in rest for first, rest in words) and any(
        any(rest) and all(map(looks_numeric, filter(None, rest))) for _, rest in words
    )
