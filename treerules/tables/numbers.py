"""What one cell of a text file says as a number. Numbers parse to the nearest float."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from treerules.tables.date_text import dates_for_numbers, looks_like_date
from treerules.util.cell_conventions import MISSING_WORDS, tidy
from treerules.util.errors import choose
from treerules.util.table_file import TableFile, listed

CURRENCIES = "$€£¥₹"
PLAIN_NUMBER = r"^-?\d+([.,]\d+)?$"
"""For Arrow to find most numbers with, so that Python need look only at the other cells."""
TRUE_OR_FALSE = "true or false"
"""The words true and false read as 1 and 0. Giving them a unit keeps them from mixing with numbers."""

_AS_ASCII = str.maketrans("−＋－．，’\u00a0\u202f\u2009", "-+-.,'   ")
_GROUPED = r"[1-9]\d{{0,2}}(?P<gap>[{thousands} '])(?:\d{{3}}(?P=gap))*\d{{3}}"
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:{_GROUPED.format(thousands=thousands)}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
        r"|[-+]?(?i:inf|infinity|nan)"
    )
    for mark, thousands in (".,", ",.")
}
_ACCOUNTANTS_NEGATIVE = re.compile(rf"\([{CURRENCIES}]?\d[\d.,]*\)|\d[\d.,]*-")
_WITH_UNIT = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>[{CURRENCIES}]?) ?(?P<digits>[-+]?\.?\d(?:[\d.,]|[ ']\d{{3}})*)"
    r"(?:\s*(?P<after>[^\d\s.,:+-]\D{0,11}[23]?))?"
)
_AS_SHAPE = str.maketrans("23456789", "1" * 8)
_ONE_RUN_OF_DIGITS = re.compile(r"[^\d.,]*[.,]?[01][01.,' ]*[^\d.,-]*")
_SURE_COMMA = re.compile(r"-?\d+,(\d\d?|\d{4,})|-?(0|\d{4,}),\d+")
_WITNESSES_THAT_SETTLE = 30
_MOST_SHAPES_REMEMBERED = 1 << 14
_MULTIPLIER = r"(?:[kKMB]|(?i:mn|bn|mio|mrd|thousand|[mb]illion)s?|[千万萬亿億].*)"
_UNIT = re.compile(rf"[{CURRENCIES}%‰]|(?!{_MULTIPLIER}$)(?:[^\W\d]|[°℃/])+[23]?")


class Number(NamedTuple):
    value: float
    mark: str
    """The decimal mark that the cell shows, if it shows one."""
    ambiguous: bool
    """Whether `mark` could separate thousands instead, as in 1,234."""
    unit: str


class Notation:
    """What a file's separator and its user say about its cells."""

    def __init__(self, form: TableFile, sep: str, first_cells: Iterable[Sequence[str]] = ()) -> None:
        """`first_cells` are those at the top of each column."""
        self.decimal = None if form.decimal is None else choose("--decimal", form.decimal, ".,")
        # Files with semicolons come from countries where 1.234 is as likely to be a whole number.
        self.usual_mark = self.decimal or (None if sep == ";" else ".")
        """The mark that is taken as the decimal one even in 1.234, where it could separate thousands."""
        has_commas = not self.decimal and sep != "," and any(map(comma_witness, first_cells))
        self.parsed_mark = "," if has_commas else self.usual_mark or "."
        """The mark of the columns that Arrow parses as floats."""
        self.verbatim = form.verbatim
        self.finds_missing = form.missing_values is None and not form.verbatim
        """Whether the file itself must show which words are missing among text."""
        self.missing_values = set(map(tidy, listed(form.missing_values)))
        self.missing_text = {"", "?"} if self.finds_missing else {"", *self.missing_values}
        self._of_shape = lru_cache(_MOST_SHAPES_REMEMBERED)(self._read_shape)

    @cached_property
    def null_cells(self) -> set[str]:
        """The usual spellings of what `is_missing` accepts, for Arrow, which compares exactly."""
        cased = (case(word) for word in MISSING_WORDS for case in (str.lower, str.upper, str.title))
        return {*cased, "NaN", *self.missing_values}

    @cached_property
    def missing_numbers(self) -> list[float]:
        """Those of the user's missing values that are numbers, so that -999 also stands for -999.0."""
        numbers = map(self.number, self.missing_values)
        return [number.value for number in numbers if number and not number.ambiguous]

    def is_missing(self, text: str) -> bool:
        """Whether a tidy cell is missing among numbers and booleans."""
        return text.lower() in MISSING_WORDS or text in self.missing_values

    def number(self, text: str) -> Number | None:
        """Most cells differ only in their digits, so each shape, such as `$1,101.10`, is parsed once."""
        text = _as_ascii(text)
        if (known := self._of_shape(text.translate(_AS_SHAPE))) is None:
            return self._parsed(text)
        (_, mark, ambiguous, unit), to_plain = known
        return Number(float(text.translate(to_plain)), mark, ambiguous, unit)

    def _read_shape(self, shape: str) -> tuple[Number, dict[int, str | None]] | None:
        """Its reading, and the translation that leaves a plain number. None if the digits' values matter."""
        if not _ONE_RUN_OF_DIGITS.fullmatch(shape) or (number := self._parsed(shape)) is None:
            return None
        return number, {ord(c): "." if c == number.mark else None for c in shape if c not in "01-"}

    def _parsed(self, text: str) -> Number | None:
        if text.lower() in ("true", "false"):
            return Number(float(text.lower() == "true"), "", False, TRUE_OR_FALSE)
        unit = ""
        if not (readings := _readings(text)):
            parts = _WITH_UNIT.fullmatch(text)
            if parts is None or not _UNIT.fullmatch(unit := parts["before"] + (parts["after"] or "")):
                return None
            readings = _readings(text := parts["sign"] + parts["digits"])
        shown = [mark for mark in readings if mark in text or len(readings) == 1]
        mark = self.decimal or (shown[0] if shown else ".")
        if mark not in readings:
            return None
        ambiguous = len(readings) == 2 and bool(shown) and mark != self.usual_mark
        return Number(readings[mark], mark if shown else "", ambiguous, unit)

    def complaint(self, text: str, name: str) -> str:
        """Why `number` refused a cell of a column, and the cure."""
        if looks_like_date(text):
            return f"{text[:60]!r} is not a number. {dates_for_numbers(name)}"
        if looks_numeric(text):
            return f"{text!r} lacks the decimal mark {self.decimal!r}. Correct it, or change --decimal."
        if unit_of(text) == "-":
            return f"{text!r} is an accountant's negative number. Write it with a leading minus sign."
        if unit := unit_of(text):
            return f"{text!r} has {unit!r} beside the number. Write the plain number."
        return f"{text[:60]!r} is not a number. Correct the cell, or empty it if the value is missing."


def comma_witness(cells: Sequence[str]) -> str | None:
    """A cell such as 2,5, if the first cells of a column have so many that it is surely no slip."""
    witnesses = list(filter(_SURE_COMMA.fullmatch, cells)) if "," in "".join(cells) else []
    return witnesses[0] if len(witnesses) >= _WITNESSES_THAT_SETTLE else None


def looks_numeric(text: str) -> bool:
    """Whether it is a number under either decimal mark."""
    text = _as_ascii(text)
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def unit_of(text: str) -> str:
    """The `kg` of `3 kg`, the `$` of `$3`, or `-` for `(3)` and `3-`; empty for any other text."""
    if _ACCOUNTANTS_NEGATIVE.fullmatch(text):
        return "-"
    parts = _WITH_UNIT.fullmatch(_as_ascii(text))
    return parts["before"] + (parts["after"] or "") if parts else ""


def _as_ascii(text: str) -> str:
    return text if text.isascii() else text.translate(_AS_ASCII)


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that fits."""
    return {
        mark: float((text.replace(parts["gap"], "") if parts["gap"] else text).replace(",", "."))
        for mark, number in _NUMBER.items()
        if (parts := number.fullmatch(text))
    }
