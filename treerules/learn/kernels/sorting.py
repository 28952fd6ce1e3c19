"""Sorted entries: made once per column, then filtered for each fold or bootstrap sample."""

from typing import Any

import numpy as np

from treerules.learn.kernels.bitmap import pack_flags, read_flag
from treerules.learn.kernels.layout import CLASS_SHIFT, MISSING_RANK, RANK_SHIFT, ROW_BITS
from treerules.util.jit import kernel

_SIGN = np.uint64(1 << 63)
_ALL = np.uint64((1 << 64) - 1)
_INFINITY = np.uint64(0x7FF << 52)


@kernel
def pack(bits: Any, row_bits: Any, entries: Any) -> None:
    """Integers that sort as the floats do, NaN last, with their lowest bits given over to the row."""
    for row in range(len(bits)):
        magnitude = bits[row] & ~_SIGN
        key = _SIGN - magnitude if bits[row] >= _SIGN else _SIGN + magnitude
        entries[row] = ((_ALL if magnitude > _INFINITY else key) & ~row_bits) | np.uint64(row)


@kernel
def rank(values: Any, row_bits: Any, labels: Any, entries: Any) -> bool:
    """Turn sorted keys into entries. Values too close for their keys are put in order by insertion.

    Returns False, leaving the entries unusable, if too many are that close.
    """
    moves_left = 4 * len(entries)
    for start in range(1, len(entries)):
        index, moving = start, entries[start]
        while index and (entries[index - 1] ^ moving) <= row_bits:
            if not values[entries[index - 1] & row_bits] > values[moving & row_bits]:
                break
            entries[index - 1], entries[index] = moving, entries[index - 1]
            index, moves_left = index - 1, moves_left - 1
        if moves_left < 0:
            return False
    current, previous = np.uint64(0), entries[0]
    for index in range(len(entries)):
        entry = entries[index]
        if entry | row_bits == _ALL:
            current = MISSING_RANK
        elif (entry ^ previous) > row_bits or values[entry & row_bits] != values[previous & row_bits]:
            current += np.uint64(1)
        row = entry & row_bits
        entries[index], previous = (
            (current << RANK_SHIFT) | (np.uint64(labels[row]) << CLASS_SHIFT) | row,
            entry,
        )
    return True


@kernel
def select(entries: Any, chosen: Any, kept: Any) -> None:
    """Copy the entries of rows that are 1 in `chosen`, which is overwritten, and renumber those rows.

    `kept` needs one spare entry per column.
    """
    pack_flags(chosen, np.uint32(1))
    for column in range(len(entries)):
        target, filled = kept[column], np.uint64(0)
        for entry in entries[column]:
            flag, position = read_flag(chosen, entry & ROW_BITS)
            target[filled] = (entry & ~ROW_BITS) | position
            filled += flag
