"""Where between two training values a threshold goes."""

import numpy as np

from treerules.core.table import Floats


def midpoints(low: Floats, high: Floats, rounded: bool = True) -> Floats:
    """Rounded to a thousandth of the gap, which leaves a short midpoint exact: 0.3815."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        decimals = np.ceil(3 - np.log10(high - low)) if rounded else 14 - np.floor(np.log10(np.abs(middle)))
        power = 10.0 ** np.abs(decimals)
        short = np.where(decimals >= 0, np.rint(middle * power) / power, np.rint(middle / power) * power)
    middle = np.where((low <= middle) & (middle < high), middle, low)
    return np.where((low <= short) & (short < high), short, middle)


class SortedColumn:
    """A column's training values. Stored as float32, 18.1 is 18.1000004, and so passes `x > 18.1`."""

    def __init__(self, values: Floats) -> None:
        """The values must be in order, with any missing ones last."""
        self.values = values[: np.searchsorted(values, np.nan)]
        with np.errstate(over="ignore"):
            self.singles = self.values.astype(np.float32)

    def last_up_to(self, thresholds: Floats) -> Floats:
        return self.values[self._index_above(thresholds) - 1]

    def is_safe(self, thresholds: Floats) -> np.ndarray:
        """Whether every value stays on its side of a threshold when it is rounded to float32."""
        above = self._index_above(thresholds)
        return (self.singles[above - 1] <= thresholds) & (thresholds < self.singles[above])

    def made_safe(self, thresholds: Floats, low: Floats, high: Floats) -> Floats:
        """Each unsafe threshold moved to the nearest safe gap within `low <= threshold < high`.

        It stays where there is none, because float32 cannot tell `low` from `high`.
        """
        unsafe = np.flatnonzero(~self.is_safe(thresholds))
        if not len(unsafe):
            return thresholds
        values, singles, moved = self.values, self.singles, thresholds.copy()
        single = singles[self._index_above(thresholds[unsafe]) - 1]
        for side in ("left", "right"):  # the right gap wins: it is most often the threshold's own
            above = np.searchsorted(singles, single, side).clip(1, len(values) - 1)
            below = above - 1
            fits = (low[unsafe] <= values[below]) & (values[above] <= high[unsafe])
            start, end = np.maximum(values[below], singles[below]), np.minimum(values[above], singles[above])
            middle = midpoints(values[below], values[above])
            middle = np.where((start <= middle) & (middle < end), middle, midpoints(start, end))
            fits &= start < end
            moved[unsafe[fits]] = middle[fits]
        return moved

    def _index_above(self, thresholds: Floats) -> np.ndarray:
        return np.searchsorted(self.values, thresholds, "right").clip(1, len(self.values) - 1)
