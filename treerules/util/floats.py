"""A search over all floats."""

import math
import struct
from bisect import bisect_left
from collections.abc import Callable

_RANKS = 0x7E00_0000_0000_0000  # as far as 8e298, which every engine can read


def lowest_float(passes: Callable[[float], bool]) -> float:
    """The lowest float within ±8e298 that passes a test, which all higher ones must pass too."""
    if passes(0.0):
        return _ranked(-bisect_left(range(1, _RANKS), True, key=lambda rank: not passes(_ranked(-rank))))
    return _ranked(bisect_left(range(_RANKS), True, key=lambda rank: passes(_ranked(rank))))


def _ranked(rank: int) -> float:
    """The float that is so many steps from zero."""
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)
