"""Typed dates and timestamps as the float64 microseconds of a column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.model.dates import DAY, END_OF_TIME, FIRST_INSTANT
from treerules.model.table import Floats

_EXACT = 2.0**53
_MICROSECONDS = np.dtype("M8[us]")


def from_datetime64(moments: NDArray[Any]) -> Floats:
    """Rounded down, with NaN for NaT. Far outside the years 1 to 9999 the result is infinite."""
    missing = np.isnat(moments)
    far: Any = False
    if np.datetime_data(moments.dtype)[0] not in ("us", "ns", "ps", "fs", "as", "generic"):
        far = (moments < np.array("-9999", moments.dtype)) | (moments > np.array("19999", moments.dtype))
        moments = np.where(far, np.zeros(1, moments.dtype), moments)  # they would overflow
    exact = moments.astype(_MICROSECONDS, copy=False).view(np.int64)
    values = exact.astype(np.float64)
    values[missing] = np.nan
    rounded = np.flatnonzero((np.abs(values) >= _EXACT) & (np.abs(values) <= END_OF_TIME))
    rounded = rounded[values[rounded].astype(np.int64) > exact[rounded]]
    values[rounded] = np.nextafter(values[rounded], -np.inf)
    values[far] = np.inf
    return values


def from_arrow_moments(moments: Any) -> Floats:
    """An Arrow array of dates or timestamps, which Arrow holds in UTC whatever their zone."""
    import pyarrow as pa

    from treerules.tables.arrow import from_numpy, to_numpy

    is_days = moments.type == pa.date32()
    ticks = moments.view(pa.int32() if is_days else pa.int64()).cast(pa.int64())
    ticks = ticks.fill_null(from_numpy(np.array(["NaT"], _MICROSECONDS).view(np.int64))[0])
    unit = "D" if is_days else getattr(moments.type, "unit", "ms")
    return from_datetime64(to_numpy(ticks).view(f"M8[{unit}]"))


def at_time(days: Floats, times: Floats) -> Floats:
    """Their sums, rounded down."""
    sums = days + times
    return np.where(sums - days > times, np.nextafter(sums, -np.inf), sums)


def out_of_range(values: Floats) -> NDArray[np.bool_]:
    return (values < FIRST_INSTANT) | (values >= END_OF_TIME)


def has_times(values: Floats) -> bool:
    """Whether any instant is not at midnight."""
    return any((np.floor(part / DAY) * DAY < part).any() for part in (values[:100], values))
