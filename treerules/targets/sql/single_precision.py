"""Comparisons that see a single-precision column as a client does, where the server prints its values.

A stored 0.1 is read as 0.1, though the server would compare 0.100000001490116. Each function gives None
where the plain comparison is right for every type of column.
"""

import math
import operator
from decimal import ROUND_FLOOR, Context, Decimal

from treerules.model.bounds import number_text
from treerules.model.schema import Kind
from treerules.targets.sql.literals import exponent_number

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SAME_FOR_DOUBLES = {"<": ("<=", -1), "<=": ("<", 1), ">": (">=", 1), ">=": (">", -1)}
_SMALLEST_NORMAL = 2.0**-126
_SIX_DIGITS = Context(prec=6, rounding=ROUND_FLOOR)


def mysql_comparison(column: str, sign: str, value: float) -> str | None:
    """A FLOAT is printed to six digits. Printing is slow, so it is done only next to the threshold."""
    if abs(Kind.FLOAT32.rounded(value)) in (0, math.inf):
        return None
    if sign == "=":
        return f"({mysql_comparison(column, '>=', value)} AND {mysql_comparison(column, '<=', value)})"
    floor = _SIX_DIGITS.create_decimal(repr(value))
    if float(floor) == value and sign in ("<", ">="):
        floor = _SIX_DIGITS.next_minus(floor)
    low, high = (exponent_number(float(edge)) for edge in (floor, _SIX_DIGITS.next_plus(floor)))
    surely, perhaps = (f"<= {low}", f"< {high}") if "<" in sign else (f">= {high}", f"> {low}")
    read = f"CONCAT({column}) + 0e0 {sign} {exponent_number(value)}"
    return f"({column} {perhaps} AND ({column} {surely} OR {read}))"


def postgres_comparison(column: str, sign: str, value: float) -> str | None:
    """Only the real nearest to a threshold can fall on another side of it than its printed digits.

    If it does, the comparison is made in the column's own precision: `x * 1::real` is a real for a real
    and a double for every other number, and a literal in quotes takes that type.
    """
    stored = Kind.FLOAT32.rounded(value)
    if abs(stored) in (0, math.inf):
        return None
    read = postgres_printed(stored)
    if sign == "=":
        if value == read:
            return None if read == stored else _typed(column, sign, value)
        if value != stored:
            return None
        # No real is read as this value, and none passes both of these.
        return f"({_typed(column, '>=', value)} AND {_typed(column, '<', math.nextafter(value, math.inf))})"
    holds = _TESTS[sign](read, value)
    if holds == _TESTS[sign](stored, value):
        return None
    # As a real, the literal equals the stored value, so strictness alone decides.
    if holds != sign.endswith("="):
        sign, direction = _SAME_FOR_DOUBLES[sign]
        value = math.nextafter(value, direction * math.inf)
    return _typed(column, sign, value)


def _typed(column: str, sign: str, value: float) -> str:
    return f"{column} * 1::real {sign} '{number_text(value)}'"


def postgres_printed(stored: float) -> float:
    """The fewest digits that lie strictly nearer to this float32 than to its neighbours."""
    size = abs(stored)
    fraction, exponent = math.frexp(size)
    above = math.ldexp(1, max(exponent, -125) - 25)
    below = above / 2 if fraction == 0.5 and size > _SMALLEST_NORMAL else above
    for digits in range(5 if size >= _SMALLEST_NORMAL else 0, 8):
        text = f"{size:.{digits}e}"
        candidates = [float(text)]
        if below < above:  # at a power of two the nearest digits may miss, and the next ones up fit
            candidates.append(float(Decimal(text) + Decimal(10) ** (Decimal(text).adjusted() - digits)))
        for candidate in candidates:
            if size - below < candidate < size + above:
                return math.copysign(candidate, stored)
    return float(f"{stored:.8e}")
