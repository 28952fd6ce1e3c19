"""Splits of a nominal column: one branch per level, or two sets of levels."""

from typing import Any

import numpy as np

from treerules.learn.kernels.criteria import add_entries, clear, combine, median, purity
from treerules.learn.kernels.layout import BELOW_RANK, RANK_SHIFT, ROW_BITS, Scratch, Settings
from treerules.learn.kernels.monotone import within_bounds
from treerules.util.jit import step

# With two classes or a numeric target, the best subset is a cut through the levels in order of their
# mean. With more classes no such order exists: few levels are tried in every way, and many are
# ordered by the share of each of the heaviest classes in turn.
MOST_LEVELS_ENUMERATED = 12
MOST_ORDERS_TRIED = 8

# The rows of `Scratch.lists`.
STARTS, ORDER, SIDES = range(3)


@step
def tally_levels(entries: Any, rows: Any, scratch: Scratch, classes: int, centre: float) -> int:
    """Tally each run of one rank and note where it starts. Returns how many there are."""
    starts = scratch.lists[STARTS]
    count = start = 0
    while start < len(entries):
        end = start + 1
        last = entries[start] | BELOW_RANK
        while end + 16 < len(entries) and entries[end + 16] <= last:
            end += 16
        while end < len(entries) and entries[end] <= last:
            end += 1
        clear(scratch.level_tallies[count])
        add_entries(scratch.level_tallies[count], entries[start:end], rows, classes, centre)
        starts[count] = start
        count, start = count + 1, end
    starts[count] = start
    return count


@step
def best_subset(
    settings: Settings,
    node: Any,
    count: int,
    whole: Any,
    table: Any,
    scratch: Scratch,
    lightest: float,
    tie: float,
) -> tuple[float, float]:
    """The gain and the low side's weight. Each level's side is left in `SIDES`."""
    tallies, keys, low, high = scratch.level_tallies, scratch.keys, scratch.tallies[0], scratch.tallies[1]
    starts, order, sides = scratch.lists[STARTS], scratch.lists[ORDER], scratch.lists[SIDES]
    enumerated = settings.classes > 2 and count <= MOST_LEVELS_ENUMERATED
    untried = scratch.tallies[2]
    combine(untried, whole, 0.0, whole)
    best, best_weight = -np.inf, 0.0
    for _ in range(1 if enumerated or settings.classes <= 2 else min(settings.classes, MOST_ORDERS_TRIED)):
        slot = len(whole) - 1
        for other in range(1, len(whole) if settings.classes > 2 else 0):
            if untried[other] > untried[slot]:
                slot = other
        untried[slot] = -1.0
        for level in range(count):
            keys[level] = tallies[level, slot] / tallies[level, 0]
        sort_positions(order[:count], keys)
        clear(low)
        low_rows, best_move = 0, 0
        for move in range(1, 1 << (count - 1) if enumerated else count):
            index, sign = move - 1, 1
            if enumerated:  # a Gray code visits every subset by moving one level at a time
                index = 0
                while not (move >> index) & 1:
                    index += 1
                sign = -1 if (move >> (index + 1)) & 1 else 1
            level = order[index]
            combine(low, low, float(sign), tallies[level])
            low_rows += sign * (starts[level + 1] - starts[level])
            if min(low_rows, starts[count] - low_rows) >= settings.min_leaf:
                combine(high, whole, -1.0, low)
                score = purity(settings, low, table) + purity(settings, high, table)
                if score > best + tie and min(low[0], high[0]) >= lightest:
                    if settings.monotone and not within_bounds(
                        node, node.value + low[-1] / low[0], node.value + high[-1] / high[0]
                    ):
                        continue
                    best, best_weight, best_move = score, low[0], move
        for index in range(count if best_move else 0):
            goes_low = (
                ((best_move ^ (best_move >> 1)) >> index) & 1 if enumerated else np.int64(index < best_move)
            )
            sides[order[index]] = 1 - goes_low
    return best - purity(settings, whole, table), best_weight


@step
def pool_small_levels(count: int, scratch: Scratch, fewest: int, lightest: float) -> None:
    """Give each level a branch in `SIDES`, where those of too few rows or too little weight share one.

    If even that is too small they join the smallest other level. A branch's tally is left with one level.
    """
    tallies, starts, sides = scratch.level_tallies, scratch.lists[STARTS], scratch.lists[SIDES]
    host, smallest, rows, weight = -1, -1, 0, 0.0
    for level in range(count):
        size = starts[level + 1] - starts[level]
        sides[level] = size >= fewest and tallies[level, 0] >= lightest
        if not sides[level]:
            host, rows, weight = level, rows + size, weight + tallies[level, 0]
        elif smallest < 0 or tallies[level, 0] < tallies[smallest, 0]:
            smallest = level
    if smallest >= 0 and (rows < fewest or weight < lightest):
        host = smallest
    branches = 0
    for level in range(count):
        has_branch = sides[level] or level == host
        sides[level] = branches if has_branch else -1
        branches += 1 if has_branch else 0
    for level in range(count):
        if sides[level] < 0:
            sides[level] = sides[host]
            combine(tallies[host], tallies[host], 1.0, tallies[level])
            clear(tallies[level])


@step
def line_up_by_median(entries: Any, rows: Any, count: int, scratch: Scratch) -> None:
    """Copy the entries to the scratch space with their levels in order of median, to be cut like numbers."""
    starts, order = scratch.lists[STARTS], scratch.lists[ORDER]
    for level in range(count):
        scratch.keys[level] = median(
            entries[starts[level] : starts[level + 1]], rows, scratch.level_tallies[level, 0]
        )
    sort_positions(order[:count], scratch.keys)
    filled = 0
    for level in order[:count]:
        for entry in entries[starts[level] : starts[level + 1]]:
            scratch.entries[filled] = (np.uint64(level) << RANK_SHIFT) | (entry & ROW_BITS)
            filled += 1


@step
def sort_positions(order: Any, keys: Any) -> None:
    """Shell sort: NumPy's own would allocate, and takes seconds to compile."""
    for index in range(len(order)):
        order[index] = index
    gap = len(order)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for start in range(gap, len(order)):
            index, moving = start, order[start]
            while index >= gap and keys[order[index - gap]] > keys[moving]:
                order[index] = order[index - gap]
                index -= gap
            order[index] = moving
