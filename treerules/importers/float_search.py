"""Exact searches among the floats, which go by rank: neighbouring floats have consecutive integers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.model.table import Floats, Integers

_FAR = 2.0**60
_ZERO_RANK = np.uint64(2**63)  # among unsigned ranks, which span all floats without overflow
_INFINITY_RANKS = {4: 0x7F80_0000, 8: 0x7FF0_0000_0000_0000}  # by the size of a float in bytes


def ranks_of(numbers: Floats, dtype: Any = np.float64) -> Integers:
    """Among the floats of this type, with zero at 0."""
    bits = np.abs(numbers).astype(dtype).view(f"i{np.dtype(dtype).itemsize}").astype(np.int64)
    return np.where(numbers < 0, -bits, bits)


def floats_at(ranks: Integers, dtype: Any = np.float64) -> Floats:
    """The inverse of `ranks_of`. A rank past either end gives an infinity."""
    size = np.dtype(dtype).itemsize
    bits = np.minimum(np.abs(ranks).view(np.uint64), _INFINITY_RANKS[size]).astype(f"u{size}", copy=False)
    return np.copysign(bits.view(dtype), ranks, dtype=np.float64)


def last_rounding_within(limits: Floats) -> Floats:
    """For each limit, the largest float64 that rounds to a float32 of at most that."""
    low = limits.astype(np.float32)
    low = np.where(low > limits, np.nextafter(low, np.float32(-np.inf)), low)
    ends = np.array([low, np.nextafter(low, np.float32(np.inf))], np.float64)
    middle = np.clip(ends, -(2.0**128), 2.0**128).sum(axis=0) / 2  # infinity is where the next float would be
    middle = np.where(middle.astype(np.float32) > low, np.nextafter(middle, -np.inf), middle)
    return np.where(limits == np.inf, np.inf, middle)


def last_input_within(function: Callable[[Floats], Any], limits: Floats) -> Floats:
    """For each limit, the largest float on which a rising function is at most that; NaN if there is none.

    Inverting a formula would be off by rounding, so this searches the floats themselves. It finds
    each answer's rank a few bits at a time: more with few limits, where NumPy's calls cost the most.
    """
    ranks, width = _brackets(function, limits)
    bits = 4 if len(limits) < 200 else 2 if len(limits) < 1000 else 1
    digits = np.arange(1, 2**bits, dtype=np.uint64)[:, None]
    for shift in range((width - 1) // bits * bits, -1, -bits):
        within = function(_at_unsigned(ranks + (digits << shift))) <= limits
        ranks += within.sum(axis=0, dtype=np.uint64) << shift
    found = _at_unsigned(ranks)
    return np.where(function(found) <= limits, found, math.nan)


def _brackets(function: Callable[[Floats], Any], limits: Floats) -> tuple[NDArray[np.uint64], int]:
    """A rank at or below each answer, and how many bits the rest takes: few, if the function is linear."""
    below, origin, above = function(np.array([-_FAR, 0.0, _FAR])).astype(np.float64)
    slope = (above - below) / (2 * _FAR)
    guesses, sizes = (limits - origin) / slope, (np.abs(limits) + abs(origin)) / slope
    for error in (2.0**-49, 2.0**-20):  # of arithmetic in float64, and in float32
        ends = np.array([guesses - error * sizes, guesses + error * sizes])
        within = function(ends) <= limits
        if within[0].all() and not within[1].any() and np.isfinite(ends).all():
            low, high = ranks_of(ends).view(np.uint64) ^ _ZERO_RANK
            if (width := int((high - low).max()).bit_length()) <= 48:
                return low, width
    return np.zeros(len(limits), np.uint64), 64


def _at_unsigned(ranks: NDArray[np.uint64]) -> Floats:
    return floats_at((ranks ^ _ZERO_RANK).view(np.int64))
