"""Where between two training values a threshold goes."""

import math
import sys
from functools import cached_property

import numpy as np

from treerules.model.schema import short_numbers
from treerules.model.table import Flags, Floats


def rounded_to(values: Floats, decimals: Floats) -> Floats:
    """Each value to its own number of decimals, which may be negative. Not finite past float64's range."""
    with np.errstate(all="ignore"):
        power = 10.0 ** np.abs(decimals)
        if (decimals >= 0).all():
            return np.rint(values * power) / power
        return np.where(decimals >= 0, np.rint(values * power) / power, np.rint(values / power) * power)


def short_cuts(low: Floats, high: Floats) -> Floats:
    """The shortest number in the middle half of each gap, or `low` if that needs fewer decimals.

    So 5 parts 5 from 6, and 3.2 parts 3.2 from 3.3. No cut has more decimals than its two neighbours.
    """
    with np.errstate(all="ignore"):
        middle, gap = low / 2 + high / 2, high - low
        decimals = -np.floor(np.log10(gap / 2))  # enough for any gap of that width
        cuts, coarse = rounded_to(middle, decimals), rounded_to(middle, decimals - 1)
        adjacent = (rounded_to(low, decimals - 1) == low) & (rounded_to(high, decimals - 1) == high)
        cuts = np.where(
            np.abs(coarse - middle) <= gap / 4, coarse, np.where(adjacent & (decimals > 0), low, cuts)
        )
        # A cut on the data's own grid may be a value too, which must not rise past it as a float32.
        decimals -= adjacent
        on_grid = (rounded_to(low, decimals) == low) & (rounded_to(high, decimals) == high)
        for step in (1, -1) if on_grid.any() else ():
            other = rounded_to(cuts + step * 10.0**-decimals, decimals)
            better = (
                (_as_float32(cuts) > cuts) & (_as_float32(other) <= other) & (low <= other) & (other < high)
            )
            cuts = np.where(on_grid & better, other, cuts)
    outside = ~((low <= cuts) & (cuts < high))
    if outside.any():
        cuts[outside] = midpoints(low[outside], high[outside])
    return cuts


def midpoints(low: Floats, high: Floats, rounded: bool = True) -> Floats:
    """Rounded to a thousandth of the gap, which leaves a short midpoint exact: 0.3815."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        decimals = np.ceil(3 - np.log10(high - low)) if rounded else 14 - np.floor(np.log10(np.abs(middle)))
        short = rounded_to(middle, decimals)
    middle = np.where((low <= middle) & (middle < high), middle, low)
    return np.where((low <= short) & (short < high), short, middle)


def is_safe(thresholds: Floats, below: Floats, above: Floats) -> Flags:
    """Whether the values next to each threshold stay on their sides when they are stored as float32.

    18.1 is then 18.1000004, and so passes `x > 18.1`.
    """
    return (_as_float32(below) <= thresholds) & (thresholds < _as_float32(above))


def safe_midpoints(below: Floats, above: Floats) -> Floats:
    """NaN where float32 cannot tell the two values apart."""
    start, end = np.maximum(below, _as_float32(below)), np.minimum(above, _as_float32(above))
    return np.where(start < end, short_cuts(start, end), np.nan)


def any_crossed(thresholds: Floats, values: Floats) -> bool:
    """Whether rounding to float32 takes some value across some threshold. This needs no sort of the values.

    Only a value that rounds to the same float32 as the threshold can cross it, and a hash finds those.
    """
    thresholds, marked = np.sort(thresholds + 0.0), np.zeros(1 << 16, bool)
    marked[_hash(thresholds)] = True
    blocks = np.array_split(values, 1 + len(values) // len(marked))  # that fit the cache
    near = np.concatenate([block[marked.take(_hash(block))] for block in blocks])
    return bool((thresholds.searchsorted(near) != thresholds.searchsorted(_as_float32(near))).any())


def _hash(values: Floats) -> np.ndarray:
    return _as_float32(values).view(np.uint32) * np.uint32(0x9E3779B1) >> 16


class SortedColumn:
    """A column's training values in order, without the missing ones."""

    def __init__(self, values: Floats) -> None:
        values = np.sort(values)
        self.values = values[: values.searchsorted(np.nan)]

    def neighbours(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """The last value up to each threshold, and the first above it."""
        return self._around(self.values.searchsorted(thresholds, "right"))

    def made_safe(self, thresholds: Floats, low: Floats, high: Floats) -> Floats:
        """Each unsafe threshold moved to the nearest safe gap within `low <= threshold < high`.

        It stays where there is none, because float32 cannot tell `low` from `high`.
        """
        below, above = self.neighbours(thresholds)
        unsafe, single = ~is_safe(thresholds, below, above), _as_float32(below)
        for side in ("left", "right"):  # the right gap wins: it is most often the threshold's own
            below, above = self._around(np.searchsorted(self._singles, single, side))
            middle = safe_midpoints(below, above)
            thresholds = np.where(unsafe & (low <= middle) & (middle < high), middle, thresholds)
        return thresholds

    def roundest(self, low: float, high: float, near: float) -> float:
        """Of the numbers in [low, high) with the fewest digits, the nearest to `near`.

        If possible, it is one that no value of the column crosses when it is rounded to float32.
        """
        if not math.isfinite(near):
            near = low if math.isfinite(low) else max(high - max(1.0, abs(high)), -sys.float_info.max)
        near = self.made_safe(*np.array([[near], [low], [high]])).item()
        fitting = np.array(list(short_numbers(low, high, near, both_ways=True)))
        return float(fitting[is_safe(fitting, *self.neighbours(fitting)).argmax()])

    @cached_property
    def _singles(self) -> np.ndarray:
        return _as_float32(self.values)

    def _around(self, indices: np.ndarray) -> tuple[Floats, Floats]:
        return self.values.take(indices - 1, mode="clip"), self.values.take(indices, mode="clip")


def _as_float32(values: Floats) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
