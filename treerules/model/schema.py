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

_FLOAT32_MAX = 3.4028234663852886e38
_FLOAT32 = struct.Struct("f")
_UINT32 = struct.Struct("I")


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
        return self in (Kind.NUMBER, Kind.FLOAT32, Kind.TRUNCATED)

    @property
    def is_temporal(self) -> bool:
        return self in (Kind.DATE, Kind.TIMESTAMP)

    @property
    def family(self) -> "Kind":
        """The kind that holds the same values, and rounds none of them."""
        return Kind.NUMBER if self.is_number else Kind.TIMESTAMP if self.is_temporal else self

    @property
    def has_cuts(self) -> bool:
        """Whether conditions on it are `Ranges`; they are `Levels` otherwise."""
        return self not in (Kind.TEXT, Kind.ANY)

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
            threshold = _to_float32(threshold)
        if threshold == -math.inf:
            return None
        if self is Kind.FLOAT32:
            return _last_rounding_to(_step_float32(threshold, up=False))
        return self.cut_at_most(math.nextafter(threshold, -math.inf))


BOOLEAN_CUT = 0.5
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
    """The text after `because`, which stands for it among a row's reasons."""

    @property
    def is_derived(self) -> bool:
        """Whether it is computed from other features, and so is no column of the table."""
        return self.expression is not None and self.expression.operator != "respell"

    @property
    def spellings(self) -> dict[str, str | None]:
        """Cells that it reads as another category, or with None as missing."""
        return dict(self.expression.detail) if self.expression and not self.is_derived else {}

    def respelt(self, spellings: Mapping[str, str | None]) -> "Feature":
        """A cell that is also one of the categories stays that category."""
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


def _step_float32(value: float, up: bool) -> float:
    if value == 0:
        return 2.0**-149 if up else -(2.0**-149)
    bits = _UINT32.unpack(_FLOAT32.pack(value))[0]
    return _FLOAT32.unpack(_UINT32.pack(bits + (1 if (value > 0) == up else -1)))[0]


def _last_rounding_to(single: float) -> float:
    if single == math.inf:
        return single
    overflow = _FLOAT32_MAX + 2.0**103  # from here on, rounding gives infinity
    if single == -math.inf:
        return -overflow
    middle = overflow if single == _FLOAT32_MAX else (single + _step_float32(single, up=True)) / 2
    return middle if _to_float32(middle) == single else math.nextafter(middle, -math.inf)


def shortest_between(low: float, high: float) -> float:
    """A number in [low, high): the middle, rounded to as few digits as keep it there."""
    middle = max(low, -sys.float_info.max) / 2 + min(high, sys.float_info.max) / 2
    return next(short_numbers(low, high, middle))


def short_numbers(low: float, high: float, near: float, both_ways: bool = False) -> Iterator[float]:
    """A finite number rounded to ever more digits, where that lies in [low, high); and at last `low`."""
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
