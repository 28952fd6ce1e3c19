"""Names, labels, scores and support: how each is written, and how it is read back."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache

from treerules.model.bounds import number_text
from treerules.model.dates import END_OF_TIME, FIRST_INSTANT, to_instant
from treerules.model.rules import RuleId, Support
from treerules.model.schema import Label
from treerules.util.errors import RuleError, suggestion

_KEYWORD = re.compile(r"(if|then|else|and|or|otherwise|not|in|is|missing|true|false|inf)\b", re.IGNORECASE)
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\\": "\\", '"': '"', "'": "'", "`": "`"}
_UNESCAPES = {letter: character for character, letter in _ESCAPES.items()}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)")
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_ENTRY = re.compile(rf'\s*("(?:[^"\\]|\\.)*"|[-+\w]+)\s*=\s*({_NUMBER})\s*(?:,|$)')
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII | re.I)
_RULE_NAME = re.compile(r"(?![0-9]+\Z)\w[\w.-]*")
_ROWS_OF = re.compile(rf"\[\s*({_NUMBER}) of ({_NUMBER}) rows?\s*\]")
_SUPPORT = re.compile(
    rf"\[\s*(?:[0-9.]+% of )?(?:({_NUMBER}) rows?)?(?:,? ?weight ({_NUMBER}))?\s*(?::(.*)|(\S.*))?\]",
    re.DOTALL,
)


@lru_cache(maxsize=1 << 12)
def write_name(name: str) -> str:
    if name.isidentifier() and re.match(r"[^\W\d]", name) and not _KEYWORD.match(name):
        return name
    return _quoted(name, "`")


def write_id(rule_id: RuleId | None) -> str:
    is_bare = not isinstance(rule_id, str) or _RULE_NAME.fullmatch(rule_id)
    return str(rule_id) if is_bare else _quoted(str(rule_id), "`")


def write_value(value: Label | float | None) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return _quoted(value, '"')
    return str(value).lower() if isinstance(value, bool) else repr(value)


def write_entries(labels: Sequence[str], numbers: Iterable[float]) -> str:
    """`"a"=3, "b"=1` from written labels; a class at zero is left out."""
    entries = [f"{label}={number_text(n)}" for label, n in zip(labels, numbers, strict=True) if n]
    return ", ".join(entries) or f"{labels[0]}=0"


def write_support(support: Support, labels: Sequence[str], predicted: int | None = None) -> str:
    """`[75% of 4 rows: "a"=3, "b"=1]`. The percentage is that of the predicted class, and is for readers."""
    parts = []
    if support.rows is not None:
        shares = support.probabilities if predicted is not None and support.rows else None
        confidence = f"{percent(shares[predicted])} of " if shares and predicted is not None else ""
        parts.append(f"{confidence}{number_text(support.rows)} row{'' if support.rows == 1 else 's'}")
    if support.weight is not None:
        parts.append(f"weight {number_text(support.weight)}")
    totals = [", ".join(parts)] if parts else []
    counts = [] if support.counts is None else [write_entries(labels, support.counts)]
    return f"[{': '.join(totals + counts)}]"


def percent(share: float) -> str:
    """A whole percentage that says 100% or 0% only when it is so."""
    return f"{round(100 * share) if share in (0, 1) else min(99, max(1, round(100 * share)))}%"


def read_name(text: str) -> str:
    return _unquoted(text) if text[0] == "`" else str(text)


def read_value(text: str) -> Label | float:
    if text[0] in "\"'“”„‘’":
        return _unquoted(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        raise RuleError(f'Text needs quotes: write "{text}".') from None


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def read_date(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.upper() if is_date(text) else "")
    except ValueError:
        raise RuleError(
            f"{text} is no date. Write year, month and day, as in 2024-01-31 or 2024-01-31 09:30."
        ) from None
    instant = to_instant(moment)
    if not FIRST_INSTANT <= instant < END_OF_TIME or (moment.microsecond and abs(instant) >= 2**53):
        raise RuleError("Dates run from the year 1 to 9999, with parts of a second only from 1685 to 2255.")
    return instant


def read_finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise RuleError(f"{text} is too large: use a finite number.")
    return number


def read_amount(text: str) -> float:
    number = read_finite(text)
    if number < 0:
        raise RuleError(f"{text} is negative: rows, weights and shares are zero or more.")
    return number


def class_index(text: str, class_indices: Mapping[str, int]) -> int:
    """The index of a label among the classes, which `class_indices` holds in their written form."""
    index = class_indices.get(text)
    if index is None:
        index = class_indices.get(write_value(read_value(text)))
    if index is None:
        raise RuleError(
            f"{text} is not one of the classes. Correct it, or add it to the `target` line."
            + suggestion(text, class_indices)
        )
    return index


def read_entries(text: str, class_indices: Mapping[str, int]) -> tuple[float, ...]:
    numbers = [0.0] * len(class_indices)
    seen = set()
    start, end = 0, len(text.rstrip())
    while start < end:
        entry = _ENTRY.match(text, start)
        if entry is None:
            raise RuleError('Write a figure for each class like this: "yes"=3, "no"=1.')
        index = class_index(entry[1], class_indices)
        if index in seen:
            raise RuleError(f"{entry[1]} has two figures here: keep one.")
        seen.add(index)
        numbers[index] = read_finite(entry[2])
        start = entry.end()
    return tuple(numbers)


def read_support(text: str, class_indices: Mapping[str, int]) -> Support:
    parts = _SUPPORT.fullmatch(text)
    if parts is None:
        raise RuleError('Write a rule\'s figures like this: [4 rows: "yes"=3, "no"=1].')
    rows, weight, entries = parts[1], parts[2], parts[3] or parts[4]
    counts = read_entries(entries, class_indices) if entries else None
    if counts and (min(counts) < 0 or sum(counts) == math.inf):
        raise RuleError("Class counts are zero or more, and have a finite sum.")
    return Support(read_amount(rows) if rows else None, counts, read_amount(weight) if weight else None)


def write_term_support(support: Support, total: float | None, labels: Sequence[str]) -> str:
    """The support of a scorecard's rule. `total` is the number of rows that it was counted on."""
    if total is None:
        return write_support(support, labels)
    return f"[{number_text(support.rows or 0)} of {number_text(total)} rows]"


def read_term_support(text: str, class_indices: Mapping[str, int]) -> tuple[Support, float | None]:
    if not (parts := _ROWS_OF.fullmatch(text)):
        return read_support(text, class_indices), None
    rows, total = map(read_amount, parts.groups())
    if rows > total or rows % 1 or total % 1:
        raise RuleError("Write whole numbers, the smaller first, as in [412 of 5000 rows].")
    return Support(rows), total


def _quoted(text: str, quote: str) -> str:
    if text.isprintable() and quote not in text and "\\" not in text:
        return f"{quote}{text}{quote}"

    def written(character: str) -> str:
        if character in (quote, "\\", "\n", "\r", "\t"):
            return "\\" + _ESCAPES[character]
        if character.isprintable():
            return character
        return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"

    return quote + "".join(map(written, text)) + quote


def _unquoted(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code not in _UNESCAPES:
            raise RuleError(f"\\{code} has no meaning here: write \\\\ for a backslash.")
        return _UNESCAPES[code]

    return _ESCAPE.sub(character, text[1:-1]) if "\\" in text else text[1:-1]
