"""A bitmap with running counts, which renumbers rows in a sixteenth of the memory of a list of positions.

For every 32 rows it has one word of flags, then one word that counts the flags before them.
"""

from typing import Any

import numpy as np

from treerules.util.jit import step

_ONE, _BYTES = np.uint64(1), np.uint64(0x0101010101010101)
_PAIRS, _NIBBLES, _HALF_BYTES = (_BYTES * np.uint64(mask) for mask in (0x55, 0x33, 0x0F))


@step
def pack_flags(values: Any, least: Any) -> None:
    """Overwrite the start of `values`, two or more uint32, with the bitmap of those at least `least`."""
    count = np.uint64(0)
    for start in range(0, len(values), 32):
        block, flags = values[start : start + 32], 0
        for bit in range(len(block)):
            flags |= (block[bit] >= least) << bit
        values[start // 16], values[start // 16 + 1] = flags, count
        count += _count_bits(np.uint64(flags))


@step
def read_flag(bitmap: Any, row: Any) -> tuple[Any, Any]:
    """A row's flag, and how many earlier rows are flagged."""
    word, bit = (row >> np.uint64(5)) << _ONE, row & np.uint64(31)
    flags = np.uint64(bitmap[word])
    return (flags >> bit) & _ONE, bitmap[word + _ONE] + _count_bits(flags & ((_ONE << bit) - _ONE))


@step
def _count_bits(bits: Any) -> Any:
    """LLVM compiles this idiom to one instruction."""
    bits -= (bits >> _ONE) & _PAIRS
    bits = (bits & _NIBBLES) + ((bits >> np.uint64(2)) & _NIBBLES)
    return (((bits + (bits >> np.uint64(4))) & _HALF_BYTES) * _BYTES) >> np.uint64(56)
