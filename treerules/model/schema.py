"""Features, the target, and how a feature's value is rounded before it is compared."""

import math
import struct
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from treerules.model.dates import DAY, END_OF_TIME
from treerules.model.expressions import Expression, call, input_named
from treerules.util.errors import OptionError, suggestion

Label = str | int | bool

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # the lowest number that rounds to infinity
_FLOAT32 = struct.Struct("f")


class Kind(StrEnum):
    NUMBER = "number"
    FLOAT32 = "float32"  # a number; it and its thresholds are rounded to float32
    TRUNCATED = "truncated"  # a number whose fraction is dropped, as LightGBM does to category codes
    BOOLEAN = "boolean"  # held as 0 and 1, and cut at BOOLEAN_CUT
    DATE = "date"  # an instant, as `dates.py` holds it, whose time of day is dropped
    TIMESTAMP = "timestamp"  # an instant, to the microsecond
    TEXT = "text"
    ANY = "any"  # only ever tested for being missing

    @property
    def is_number(self) -> bool:
        return self in _NUMBERS

    @property
    def is_temporal(self) -> bool:
        return self in _TICKS

    @property
    def family(self) -> "Kind":
        """The kind that holds the same values, and rounds none of them."""
        return Kind.NUMBER if self.is_number else Kind.TIMESTAMP if self.is_temporal else self

    @property
    def has_cuts(self) -> bool:
        """Whether conditions on it are `Ranges`; they are `Levels` otherwise."""
        return self not in _UNORDERED

    def rounded(self, value: float) -> float:
        """The value as it is compared."""
        if self is Kind.FLOAT32:
            return _to_float32(value)
        if self is Kind.TRUNCATED and math.isfinite(value):
            return float(math.trunc(value))
        if self in _TICKS and math.isfinite(value):
            return value // _TICKS[self] * _TICKS[self]
        return value

    def cut_at_most(self, threshold: float) -> float:
        """The largest float64 input for which `x <= threshold` holds."""
        if self is Kind.FLOAT32:
            return _last_rounding_to(_to_float32(threshold))
        if self is Kind.TRUNCATED and abs(threshold) < 2**53:
            whole = float(math.floor(threshold))
            return math.nextafter(whole + 1, -math.inf) if whole >= 0 else whole
        if self in _TICKS and math.isfinite(threshold):
            following = self.rounded(threshold) + _TICKS[self]
            last = max(threshold + 0.0, math.nextafter(following, -math.inf))
            return last if following < END_OF_TIME else math.inf
        return threshold + 0.0  # never negative zero

    def cut_below(self, threshold: float) -> float | None:
        """The largest float64 input for which `x < threshold` holds; None if there is none."""
        if self is Kind.FLOAT32:
            lowest = -_last_rounding_to(-_to_float32(threshold))  # rounding is symmetric about zero
            return None if lowest == -math.inf else math.nextafter(lowest, -math.inf)
        return None if threshold == -math.inf else self.cut_at_most(math.nextafter(threshold, -math.inf))


BOOLEAN_CUT = 0.5
_NUMBERS = {Kind.NUMBER, Kind.FLOAT32, Kind.TRUNCATED}
_UNORDERED = {Kind.TEXT, Kind.ANY}
_TICKS = {Kind.DATE: DAY, Kind.TIMESTAMP: 1.0}


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    kind: Kind
    levels: tuple[str, ...] | None = None
    """The categories seen in training, where known. They inform audits and never change a decision."""
    expression: Expression | None = None
    """How it is computed; None if it is simply the column of its name."""
    inline: bool = False
    """Whether its expression stands in the conditions, with no `let`. Its name is then that expression."""
    whole: bool = False
    """Whether it held only whole numbers. Its conditions then show whole bounds, and decide as before."""
    reason: str | None = None
    """The text after `because`. A row's reasons give it in place of the feature's name."""

    @property
    def is_derived(self) -> bool:
        """Whether it is computed from other features, and so is no column of the table."""
        return self.expression is not None and self.expression.operator != "respell"

    @property
    def spellings(self) -> dict[str, str | None]:
        """Cells that it reads as another category, or with None as missing."""
        return dict(self.expression.detail) if self.expression and not self.is_derived else {}

    def respelt(self, spellings: Mapping[str, str | None]) -> "Feature":
        """The feature with these `spellings`, less any cell that is itself one of its categories."""
        if self.is_derived or not (spellings or self.expression):
            return self
        pairs = tuple((cell, spellings[cell]) for cell in sorted(spellings.keys() - set(self.levels or ())))
        return replace(
            self, expression=call("respell", input_named(self.name), detail=pairs) if pairs else None
        )


@dataclass(frozen=True, slots=True)
class Target:
    name: str | None
    classes: tuple[Label, ...] = ()
    """Sorted; empty for regression."""

    def __eq__(self, other: object) -> bool:
        # Python holds True equal to 1, but they are different labels in every export.
        return isinstance(other, Target) and self._key() == other._key()

    def index_of(self, label: object) -> int:
        """The index of a class that a user names. The command line knows labels only as text."""
        indices: dict[object, int] = {str(own).lower(): index for index, own in enumerate(self.classes)}
        indices |= {own: index for index, own in enumerate(self.classes)}
        index = indices.get(label, indices.get(str(label).lower()))
        if index is None:
            raise OptionError(f"There is no class {label!r}.{suggestion(label, self.classes)}")
        return index

    def _key(self) -> tuple[object, ...]:
        return self.name, self.classes, [isinstance(label, bool) for label in self.classes]


def _to_float32(value: float) -> float:
    try:
        return _FLOAT32.unpack(_FLOAT32.pack(value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)


def _last_rounding_to(single: float) -> float:
    """The largest float64 that rounds to a float32. A tie rounds to the one whose last bit is zero."""
    if math.isinf(single):
        return single if single > 0 else -_FLOAT32_OVERFLOW
    gap = max(math.ulp(math.nextafter(single, math.inf)) * 2.0**29, 2.0**-149)  # to the next float32 above
    middle = single + gap / 2
    return math.nextafter(middle, -math.inf) if single / gap % 2 else middle


def shortest_between(low: float, high: float) -> float:
    """A number in [low, high): the middle, rounded to as few digits as keep it there."""
    middle = max(low, -sys.float_info.max) / 2 + min(high, sys.float_info.max) / 2
    return next(short_numbers(low, high, middle))


def short_numbers(low: float, high: float, near: float, both_ways: bool = False) -> Iterator[float]:
    """Numbers in [low, high), the shortest first: zero, `near` rounded to ever more digits, and `low`."""
    if low <= 0 < high:
        yield 0.0
    for decimals in range(17):
        digits, _, exponent = f"{near:.{decimals}e}".replace(".", "").partition("e")
        whole, power = int(digits), int(exponent) - decimals
        nearest = float(f"{whole}e{power}")
        if abs(whole) == 10**decimals and abs(nearest) > abs(near):  # the number below 10 is 9, and not 0
            whole, power = 10 * whole, power - 1
        other = float(f"{whole + (nearest < near) - (nearest > near)}e{power}")
        rounded = (nearest, other) if both_ways else (nearest,)
        yield from (number + 0.0 for number in rounded if low <= number < high)
    yield low
