"""Where between two training values a threshold goes."""

from functools import cached_property

import numpy as np

from treerules.model.table import Flags, Floats


def midpoints(low: Floats, high: Floats, rounded: bool = True) -> Floats:
    """Rounded to a thousandth of the gap, which leaves a short midpoint exact: 0.3815."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        decimals = np.ceil(3 - np.log10(high - low)) if rounded else 14 - np.floor(np.log10(np.abs(middle)))
        power = 10.0 ** np.abs(decimals)
        short = np.where(decimals >= 0, np.rint(middle * power) / power, np.rint(middle / power) * power)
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
    middle = midpoints(below, above)
    outside = (middle < start) | (middle >= end)
    if outside.any():
        middle[outside] = np.where(start < end, midpoints(start, end), np.nan)[outside]
    return middle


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
    """A column's training values in order, with any missing ones last."""

    def __init__(self, values: Floats) -> None:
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

    @cached_property
    def _singles(self) -> np.ndarray:
        return _as_float32(self.values)

    def _around(self, indices: np.ndarray) -> tuple[Floats, Floats]:
        return self.values.take(indices - 1, mode="clip"), self.values.take(indices, mode="clip")


def _as_float32(values: Floats) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
