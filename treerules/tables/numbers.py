"""The text cells of a file as numbers, each parsed to the nearest float."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from treerules.core.cell_conventions import MISSING_WORDS
from treerules.core.table import Floats
from treerules.tables.arrow import from_strings, to_numpy

NULL_CELLS = sorted({*MISSING_WORDS, *map(str.upper, MISSING_WORDS), *map(str.title, MISSING_WORDS), "NaN"})

_AS_ASCII = str.maketrans("−＋－．，’\u00a0\u202f\u2009", "-+-.,'   ")
_GROUPED = r"[1-9]\d{{0,2}}(?P<gap>[{thousands} '])(?:\d{{3}}(?P=gap))*\d{{3}}"
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:{_GROUPED.format(thousands=thousands)}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
        r"|[-+]?(?i:inf|infinity)"
    )
    for mark, thousands in (".,", ",.")
}
_OWED = re.compile(r"\([$€£]?\d[\d.,]*\)|\d[\d.,]*-")
_WITH_UNIT = re.compile(r"[-+]?([$€£¥₹]?) ?[-+]?\d[\d.,]*(?:\s*([^\d\s.,:+-][^\d]{0,11}[23]?))?")


class Notation(NamedTuple):
    sep: str
    decimal: str | None
    """None while nothing shows which mark it is."""

    @property
    def usual_mark(self) -> str | None:
        """The mark that a number without thousands separators can safely be parsed with."""
        return self.decimal or (None if self.sep == ";" else ".")

    @property
    def plain_pattern(self) -> str:
        """Cells that are numbers beyond doubt."""
        return rf"^-?\d+([{self.usual_mark}]\d+)?$" if self.usual_mark else r"^-?\d+$"

    def settled_by(self, texts: Iterable[str]) -> "Notation":
        """With the decimal mark that the cells show. `1,234` shows none."""
        if self.decimal:
            return self
        votes = Counter(
            marks[0]
            for text in texts
            if ("." in text or "," in text)
            and len(marks := [mark for mark in ".," if _NUMBER[mark].fullmatch(text.translate(_AS_ASCII))])
            == 1
        )
        if not votes:
            return self
        point = votes["."] > 0 if self.sep == "," else votes["."] >= votes[","]
        return self._replace(decimal="." if point else ",")

    def number(self, text: str) -> float | None:
        """A tidy cell's value, NaN if it is missing; None if it is no number, or could be two."""
        if text.lower() in MISSING_WORDS:
            return math.nan
        if self.decimal:
            return _parsed(text, self.decimal)
        with_point = _parsed(text, ".")
        in_doubt = "," in text or ("." in text and self.sep == ";")
        return None if in_doubt and _parsed(text, ",") is not None else with_point

    def complaint(self, text: str) -> str:
        """Why `number` refused a cell, and the cure."""
        readings = [mark for mark in ".," if _parsed(text, mark) is not None]
        if len(readings) == 2:
            return (
                f"{text!r} could hold a thousands separator or a decimal mark. "
                "Say which the decimal mark is, with --decimal . or --decimal ,"
            )
        if readings:
            return f"{text!r} lacks the file's decimal mark, {self.decimal!r}. Correct it, or give --decimal."
        if unit_of(text) == "-":
            return f"{text!r} is an accountant's negative number. Write it with a leading minus sign."
        if unit := unit_of(text):
            return f"{text!r} has the unit {unit!r} beside the number. Remove the units from the column."
        return f"{text[:60]!r} is not a number. Correct the cell, or empty it if the value is missing."

    def plain_numbers(self, cells: pa.Array) -> Floats | None:
        """All the cells at once, if each is missing or a number with no separator of thousands."""
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(cells, from_strings(NULL_CELLS)), pa.nulls(1, pa.string())[0], cells)
        if self.usual_mark != ".":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".") if self.decimal else cells
        with suppress(pa.ArrowInvalid):
            cells[:16].cast(pa.float64())  # Arrow is slow to fail on a long column
            return to_numpy(cells.cast(pa.float64()))
        return None


def looks_numeric(text: str) -> bool:
    """Whether it is a number under either decimal mark."""
    return any(_parsed(text, mark) is not None for mark in ".,")


def unit_of(text: str) -> str:
    """The `kg` of `3 kg`, the `$` of `$3`, or `-` for `(3)` and `3-`; empty for any other text."""
    if _OWED.fullmatch(text):
        return "-"
    parts = _WITH_UNIT.fullmatch(text)
    return parts[1] + (parts[2] or "") if parts else ""


def has_leading_zero(texts: Sequence[str]) -> bool:
    return any(len(text) > 1 and text[0] == "0" and text.isdigit() for text in texts)


def _parsed(text: str, mark: str) -> float | None:
    text = text if text.isascii() else text.translate(_AS_ASCII)
    parts = _NUMBER[mark].fullmatch(text)
    if parts is None:
        return None
    return float((text.replace(parts["gap"], "") if parts["gap"] else text).replace(",", "."))
