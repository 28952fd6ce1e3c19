"""Numbers and names for pictures and reports, where they are read and never parsed."""

import math
import re
from datetime import date, datetime, time

from treerules.language.literals import write_value
from treerules.model.bounds import number_text
from treerules.model.dates import instant_text, to_instant
from treerules.model.schema import Label

_WIDE_SPACE = "\u3000"


def approximate(value: float, signed: bool = False) -> str:
    """A measured number, to about four significant digits."""
    sign = "+" if signed else ""
    if math.isfinite(value) and 999.95 <= abs(value) < 1e15:
        return f"{value:{sign},.0f}"
    return f"{value + 0.0:{sign}.4g}"


def aligned(value: float, largest: float, signed: bool = False) -> str:
    """A number to the decimals that the largest among its neighbours needs, so that they line up."""
    if not 1e-6 < largest < 1e15:
        return approximate(value, signed)
    decimals = max(0, 3 - math.floor(math.log10(largest)))
    return f"{value:{'+' if signed else ''}z,.{decimals}f}"


def amount(rows: float) -> str:
    """A number of rows, which blending and weights make fractional."""
    return f"{rows:,.0f}" if rows >= 100 else f"{rows:.1f}".removesuffix(".0")


def counted(number: float, noun: str) -> str:
    text = amount(number)
    return f"{text} {noun}{'' if text == '1' else 's'}"


def plain(value: Label | None) -> str:
    """A name or label without quotes, unless some of it would be invisible."""
    is_trimmed = isinstance(value, str) and value and value == value.strip()
    return (
        str(value) if is_trimmed and str(value).replace(_WIDE_SPACE, "").isprintable() else write_value(value)
    )


def with_wide_spaces(text: str) -> str:
    """Words of the rule language, without the escape of a space that is as visible as any other."""
    return re.sub(r"(\\\\)|\\u3000", lambda found: found[1] or _WIDE_SPACE, text)


def cell(value: Label | float | date | None) -> str:
    """A row's value, exactly and as a rule would spell it."""
    if isinstance(value, date):
        return instant_text(
            to_instant(value if isinstance(value, datetime) else datetime.combine(value, time()))
        )
    return number_text(value + 0.0) if isinstance(value, float) else write_value(value)


def share(part: float) -> str:
    """A percentage to one decimal, which says 100% or 0% only when it is so."""
    if part in (0, 1):
        return f"{part:.0%}"
    return "<0.1%" if part < 0.0005 else ">99.9%" if part >= 0.9995 else f"{part:.1%}"


def against_cutoff(probability: float, threshold: float) -> tuple[str, str]:
    """Both as percentages, with enough digits to show which is the larger."""
    cutoff = f"{100 * threshold:.12g}%"
    for digits in range(3, 13):
        own = f"{100 * probability:.{digits}g}"
        shown, limit = float(own), float(cutoff[:-1])
        if (shown >= limit) == (probability >= threshold) and (shown == 100) == (probability == 1):
            break
    return "<0.01%" if 0 < probability < 1e-4 <= threshold else f"{own}%", cutoff


def answer(outcome: Label | float | tuple[float, ...] | None, quoted: bool = False) -> str:
    """A prediction, or what a rule adds to the scores."""
    if isinstance(outcome, tuple):
        return f"({', '.join(map(approximate, outcome))})"
    if isinstance(outcome, float):
        return approximate(outcome) if outcome == outcome else "missing"
    return write_value(outcome) if quoted else plain(outcome)
