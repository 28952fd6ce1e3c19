"""One column of text as dates. Its own cells settle the order of day and month, wherever its batches end."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treerules.model.schema import Kind
from treerules.model.table import Column, Flags, Floats, Integers
from treerules.tables.arrow import STRINGS, from_numpy, from_strings, string_bytes, to_numpy
from treerules.tables.column_readers import ColumnReader
from treerules.tables.date_text import ORDERS, SERIAL, TIME_START, read_day, read_time
from treerules.tables.distinct_cells import Cell
from treerules.tables.instants import at_time, from_arrow_moments, from_datetime64, out_of_range
from treerules.tables.numbers import Notation
from treerules.util.date_format import EXCEL
from treerules.util.errors import DataError
from treerules.util.progress import warn

_ISO_TYPES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
# Such a pattern says nothing but the order, so the faster reader of the usual forms serves.
_USUAL_PATTERN = re.compile(r"(%Y-%m-%d|(%d[-/.]%m|%m[-/.]%d)[-/.]%[Yy])([ T]%H:%M(:%S(\.%f)?)?)?")
_FIRST_FIELDS = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}
_MOST_PARTS_REMEMBERED = 1 << 17


class AmbiguousDates(DataError):
    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message)
        self.complaint = complaint
        """The message without the file, row and column."""


class DateReader(ColumnReader):
    """Each cell has a reading for each of ORDERS. A cell such as 31/12/2024 rules some of them out."""

    arrow_type = STRINGS
    own_missing_words = ("NaT",)

    def __init__(
        self, name: str, title: str, notation: Notation, pattern: str | None, kind: Kind = Kind.TIMESTAMP
    ) -> None:
        super().__init__(name, title, notation)
        self._pattern, self._kind = pattern, kind
        self._is_unusual = pattern not in (None, EXCEL) and not _USUAL_PATTERN.fullmatch(pattern or "")
        fields = "".join(re.findall(r"%([dmYy])", pattern or "")).lower()
        self._stated = fields if "d" in fields and "m" in fields else None
        self._orders = [at for at, order in enumerate(ORDERS) if self._stated in (None, order)] or [0]
        """The indices of the orders that every cell so far allows."""
        self._witness: Cell | None = None
        """The last cell that ruled an order out."""
        self._doubts: dict[tuple[int, int], Cell] = {}
        """For two orders, the first cell that they read differently."""
        self._assumptions: set[str] = set()
        remembering = lru_cache(_MOST_PARTS_REMEMBERED)
        self._day = remembering(lambda text: read_day(text, pattern == EXCEL))
        self._time = remembering(read_time)

    @property
    def has_order(self) -> bool:
        return len(self._orders) == 1

    def scan(self, cells: pa.Array, rows: Integers) -> Callable[[], Column]:
        """Null cells are missing."""
        if cells.type == STRINGS and (values := self._iso(self.without_missing(cells))) is not None:
            return lambda: Column(self._kind, values)
        encoded = cells.dictionary_encode()
        texts = self.without_missing(pa.concat_arrays([encoded.dictionary, from_strings([""])]))
        codes = to_numpy(encoded.indices.fill_null(from_numpy(np.array([len(texts) - 1], np.int32))[0]))

        def first(flagged: Flags) -> Cell | None:
            if not flagged.any() or not (found := flagged.take(codes)).any():
                return None
            return Cell(rows[found.argmax()], texts[int(codes[found.argmax()])].as_py()[:60])

        readings = self._readings(texts)
        self._narrow(np.isnan(readings) & to_numpy(texts.is_valid()), first)
        for pair in set(combinations(self._orders, 2)) - self._doubts.keys():
            if doubt := first(np.abs(readings[pair[0]] - readings[pair[1]]) > 0):
                self._doubts[pair] = doubt
        self.undecided = self._doubt() is not None

        def column() -> Column:
            self._require_order()
            return Column(self._kind, readings[self._orders[0]].take(codes))

        return column

    def finish(self) -> None:
        self._require_order()
        for assumption in sorted(self._assumptions - {""}) if self._pattern is None else ():
            warn(f"{self.title}, column {self.name!r}: {assumption}.")

    def whole(self, cells: pa.Array, rows: Integers) -> Column:
        column = self.scan(cells, rows)
        self.finish()
        return column()

    def _iso(self, texts: pa.Array) -> Floats | None:
        """All the cells at once, if they are ISO 8601 and either all have a zone or none has."""
        for kind in () if self._is_unusual else _ISO_TYPES:
            with suppress(pa.ArrowInvalid):
                texts[:16].cast(kind)  # Arrow goes on after a failure, slowly
                values = from_arrow_moments(texts.cast(kind))
                return None if out_of_range(values).any() else values
        return None

    def _readings(self, texts: pa.Array) -> Floats:
        """A row for each order, and a column for each cell."""
        if (values := self._iso(texts)) is not None:
            return np.broadcast_to(values, (len(ORDERS), len(values)))
        readings = np.full((len(ORDERS), len(texts)), np.nan)
        if self._is_unusual:
            readings[:] = _by_pattern(texts, self._pattern or "")
        left = np.isnan(readings[0]) & to_numpy(texts.is_valid())
        # Cells in another usual form are read too, since one pattern may serve for several columns.
        if left.any() and self._stated in (None, *ORDERS):
            (days, day_codes), (times, time_codes) = _halves(texts.filter(from_numpy(left)))
            found = list(map(self._day, days))
            if self._is_unusual:  # a number that does not fit the pattern is a slip
                found = [read_day("") if day.assumption == SERIAL else day for day in found]
            self._assumptions.update(day.assumption for day in found)
            midnights = np.array([day[: len(ORDERS)] for day in found]).T.take(day_codes, axis=1)
            readings[:, left] = at_time(midnights, np.array(list(map(self._time, times))).take(time_codes))
        readings[out_of_range(readings)] = np.nan
        return readings

    def _narrow(self, failed: Flags, first: Callable[[Flags], Cell | None]) -> None:
        """Drop the orders in which some cell has `failed` to be a date."""
        if odd := first(np.logical_and.reduce(failed[self._orders] if self._stated else failed)):
            wanted = f" in the format {self._pattern!r}" if self._pattern else ""
            raise self.error(
                odd.row,
                f"{odd.text!r} is not a date{wanted}. Correct the cell, or empty it if the value is missing, "
                "or say how dates are written with --date-format.",
            )
        witnesses = {order: cell for order in self._orders if (cell := first(failed[order]))}
        for order, cell in sorted(witnesses.items(), key=lambda item: item[1]):
            if self.has_order:
                raise self.error(
                    cell.row,
                    f"{cell.text!r} differs in its order of day, month and year from {self._witness}. "
                    "Write the whole column in one order.",
                )
            self._orders.remove(order)
            self._witness = cell

    def _doubt(self) -> Cell | None:
        pairs = self._doubts.keys() & combinations(self._orders, 2)
        return min((self._doubts[pair] for pair in pairs), default=None)

    def _require_order(self) -> None:
        if doubt := self._doubt():
            orders = [ORDERS[index] for index in self._orders]
            patterns = [repr(_pattern_of(doubt.text, order)) for order in orders]
            complaint = (
                f"{doubt.text!r} could start with {_either([_FIRST_FIELDS[order] for order in orders])}. "
                f"Say which with --date-format (date_format= in Python): {_either(patterns)}"
            )
            raise AmbiguousDates(str(self.error(doubt.row, f"{complaint}.")), complaint)


def _halves(texts: pa.Array) -> list[tuple[list[str], Integers]]:
    """The distinct days and times of some cells, each with the index that every cell has among them."""
    characters, bounds = string_bytes(texts)
    cuts = to_numpy(pc.find_substring_regex(texts, TIME_START))
    both = np.repeat(bounds, 2)[:-1]
    both[1::2] = np.where(cuts < 0, bounds[1:], bounds[:-1] + cuts)
    parts = pa.StringArray.from_buffers(2 * len(texts), pa.py_buffer(both), pa.py_buffer(characters))
    halves = (parts.take(from_numpy(np.arange(at, len(parts), 2))).dictionary_encode() for at in (0, 1))
    return [(half.dictionary.to_pylist(), to_numpy(half.indices)) for half in halves]


def _by_pattern(texts: pa.Array, pattern: str) -> Floats:
    import pandas as pd

    # pandas would read "now" and "today" whatever the pattern.
    cells = [None if text is None or text.isalpha() else text for text in texts.to_pylist()]
    moments = pd.to_datetime(np.array(cells, object), format=pattern, errors="coerce", utc=True, cache=False)
    return from_datetime64(moments.tz_convert(None).to_numpy())


def _pattern_of(text: str, order: str) -> str:
    """The pattern that reads the day of a cell in one order."""
    year = "Y" if re.match(r"\d+\D+\d+\D+\d{4}", text) else "y"
    gap = next(iter(re.findall(r"[-/.]", text)), " ")
    return gap.join(f"%{year if field == 'y' else field}" for field in order)


def _either(choices: Collection[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}"
