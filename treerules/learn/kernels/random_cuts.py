"""Splits drawn at random, as in extremely randomised trees (Geurts, Ernst and Wehenkel, 2006)."""

from typing import Any

import numpy as np

from treerules.learn.kernels.criteria import add_entries, clear, combine, purity
from treerules.learn.kernels.layout import MISSING_RANK, RANK_SHIFT, TOTAL, Scratch, Settings, SortedSample
from treerules.learn.kernels.search import count_present
from treerules.util.jit import step


@step
def draw(task: Any) -> int:
    """31 random bits."""
    task.random = task.random * 6364136223846793005 + 1442695040888963407
    return (task.random >> 33) & 0x7FFFFFFF


@step
def random_cut(
    settings: Settings,
    sample: SortedSample,
    scratch: Scratch,
    node: Any,
    entries: Any,
    found: Any,
    level_branches: Any,
    task: Any,
) -> None:
    """As `search_column`, for one binary split of a column that varies. Leaves may be of any size."""
    low, high, total = scratch.tallies[0], scratch.tallies[1], scratch.tallies[TOTAL]
    present = count_present(entries)
    first, last = np.int64(entries[0] >> RANK_SHIFT), np.int64(entries[present - 1] >> RANK_SHIFT)
    # An ordered column is cut after this rank. Missing values count as one more, above the others.
    rank = first + draw(task) % (last - first + (present < len(entries)))
    if len(level_branches):  # one level goes low, and half the time a random set of others with it
        rank = np.int64(entries[draw(task) % present] >> RANK_SHIFT)
    with_others = draw(task) & 1
    clear(low)
    start, found.cut, found.missing, found.low, found.high = 0, 0, -1, 0, 1
    while start < len(entries):
        code, end = np.int64(entries[start] >> RANK_SHIFT), start + 1
        through = code if len(level_branches) or code == MISSING_RANK else rank if code <= rank else last
        while end < len(entries) and np.int64(entries[end] >> RANK_SHIFT) <= through:
            end += 1
        goes_low = code == rank or (code < rank and len(level_branches) == 0)
        if code == MISSING_RANK:
            goes_low = found.cut < present and draw(task) & 1 == 1
            found.missing = 1 - goes_low
        else:
            if len(level_branches):
                spared = code == (first if rank == last else last)  # so that the high side is not empty
                goes_low |= draw(task) & with_others == 1 and not spared
                level_branches[code] = 1 - goes_low
            found.cut += goes_low * (end - start)
        if goes_low:
            add_entries(low, entries[start:end], sample.rows, settings.classes, node.value)
        start = end
    combine(high, total, -1.0, low)
    table = sample.x_log_x
    found.gain = purity(settings, low, table) + purity(settings, high, table) - purity(settings, total, table)
