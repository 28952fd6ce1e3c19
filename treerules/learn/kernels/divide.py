"""Carrying out a split: each row's branch, the children, and their stretches of every column."""

from typing import Any

import numpy as np

from treerules.learn.kernels import layout
from treerules.learn.kernels.bitmap import pack_flags, read_flag
from treerules.learn.kernels.criteria import clear
from treerules.learn.kernels.layout import CACHED_ROWS, ROW_BITS, Growth, Scratch, Settings, SortedSample
from treerules.learn.kernels.search import count_present, is_constant
from treerules.util.jit import step

_BLOCK = 1024


@step
def apply_test(
    sample: SortedSample, growth: Growth, node: Any, column: int, first_level: int
) -> tuple[int, int]:
    """Record a column's candidate as the node's next test, and route by it the rows that have no branch yet.

    Returns the highest branch it uses, and the branch of its commonest level.
    """
    found, test = growth.candidates[column], growth.tests[node.first_test + node.tests]
    entries = sample.entries[column, node.start : node.end]
    present = count_present(entries)
    level_branches = growth.level_branches[sample.level_starts[column] : sample.level_starts[column + 1]]
    node.tests += 1
    test.column, test.low, test.high = column, found.low, found.high
    test.first_level, test.levels = first_level, 0
    test.low_row = test.high_row = -1
    if len(level_branches) == 0:
        test.low_row = sample.origins[entries[found.cut - 1] & ROW_BITS]
        if found.cut < present:
            test.high_row = sample.origins[entries[found.cut] & ROW_BITS]
    highest, commonest, longest, start = 0, -1, 0, 0
    while start < present:
        end, branch = (found.cut, found.low) if start == 0 else (present, found.high)
        if len(level_branches):
            code, end = entries[start] >> layout.RANK_SHIFT, start + 1
            while end < present and entries[end] >> layout.RANK_SHIFT == code:
                end += 1
            branch = level_branches[code]
            growth.levels[first_level + test.levels, 0] = code
            growth.levels[first_level + test.levels, 1] = branch
            test.levels += 1
            if end - start > longest:
                longest, commonest = end - start, branch
        for entry in entries[start:end]:
            if node.tests == 1 or sample.branches[entry & ROW_BITS] < 0:
                sample.branches[entry & ROW_BITS] = branch
        highest, start = max(highest, branch), end
    for entry in entries[present : len(entries) if node.tests == 1 else 0]:
        sample.branches[entry & ROW_BITS] = layout.EVERY_BRANCH
    return highest, commonest


@step
def weigh_branches(sample: SortedSample, node: Any, weights: Any, sizes: Any) -> int:
    """Sum the weight and the rows routed to each branch. Returns the heaviest."""
    clear(weights)
    for branch in range(len(sizes)):
        sizes[branch] = 0
    branches, rows = sample.branches[node.start : node.end], sample.rows[node.start : node.end]
    for row in range(len(branches)):
        if branches[row] >= 0:
            weights[np.uint32(branches[row])] += rows[row, 1]
            sizes[np.uint32(branches[row])] += 1
    heaviest = 0
    for branch in range(len(weights)):
        if weights[branch] > weights[heaviest]:
            heaviest = branch
    return heaviest


@step
def settle_routes(
    settings: Settings, node: Any, test: Any, chosen: int, heaviest: int, commonest: int, unrouted: int
) -> None:
    """Decide where missing values and unlisted levels go, adding a branch for them where that is the rule.

    Under a `min_leaf`, no branch is added that would have fewer rows. Its values go with the heaviest.
    """
    if test.levels:
        test.high = heaviest
        if settings.multiway and settings.min_leaf == 1:
            test.high = node.branches
            node.branches += 1
    if settings.missing == layout.OWN_BRANCH and max(unrouted, 1) >= settings.min_leaf:
        node.missing = node.branches
        node.branches += 1
    elif settings.missing == layout.SPREAD:
        node.missing = layout.EVERY_BRANCH
    elif settings.missing == layout.COMMONEST and commonest >= 0 and not settings.surrogates:
        node.missing = commonest
    else:
        node.missing = chosen if chosen >= 0 else heaviest


@step
def move_rows(
    sample: SortedSample, scratch: Scratch, node: Any, children: Any, weights: Any, cursors: Any
) -> None:
    """Regroup the node's rows by child. A row spread over all of them goes last in each, at a share."""
    size, saved = node.end - node.start, scratch.rows
    rows, origins = sample.rows[node.start : node.end], sample.origins[node.start : node.end]
    branches, moved = sample.branches[node.start : node.end], sample.moved[node.start : node.end]
    for row in range(size):
        saved[row, 0], saved[row, 1], saved[row, 2] = rows[row, 0], rows[row, 1], origins[row]
    known = 0.0
    for branch in range(len(children)):
        known += weights[branch]
        cursors[branch] = children[branch].start
    spread = 0
    for row in range(size):
        if branches[row] < 0:
            branches[row] = node.missing
        if branches[row] >= 0:
            index = np.uint32(cursors[np.uint32(branches[row])])
            cursors[np.uint32(branches[row])] += 1
            moved[row] = index
            sample.rows[index, 0], sample.rows[index, 1] = saved[row, 0], saved[row, 1]
            sample.origins[index] = saved[row, 2]
            continue
        spread += 1
        moved[row] = spread
        for branch in range(len(children)):
            if weights[branch] > 0:
                last = children[branch].end - spread
                sample.rows[last, 0], sample.origins[last] = saved[row, 0], saved[row, 2]
                sample.rows[last, 1] = saved[row, 1] * weights[branch] / known
    if size > CACHED_ROWS and children[1].end == node.end == children[-1].end:
        pack_flags(moved, np.uint32(children[0].end))


@step
def partition(sample: SortedSample, scratch: Scratch, node: Any, children: Any, column: int) -> None:
    """Divide one column's stretch among the children, keeping its order."""
    entries, spare, moved = sample.entries[column], scratch.entries, sample.moved
    own = entries[node.start : node.end]
    if is_constant(own):  # and so in every descendant, which then reads only the rank
        stretches, blank = entries[node.start : children[-1].end], own[0] | ROW_BITS
        for index in range(len(stretches)):
            stretches[index] = blank
        return
    if children[1].end == node.end == children[-1].end:
        start, middle, bitmap = np.uint64(node.start), np.uint64(children[0].end), moved[node.start :]
        low = high = np.uint64(0)
        if len(own) <= CACHED_ROWS:
            for index in range(len(own)):
                entry = (own[index] & ~ROW_BITS) | moved[own[index] & ROW_BITS]
                low, high = _deal(entry, middle, own, low, spare, high)
        else:
            for first in range(0, len(own), _BLOCK):
                block = own[first : first + _BLOCK]
                # In a loop of their own, many reads of the bitmap can wait for the cache at once.
                for index in range(len(block)):
                    row = block[index] & ROW_BITS
                    goes_high, highs = read_flag(bitmap, row - start)
                    block[index] += goes_high * (middle + highs + highs - row) - highs
                for index in range(len(block)):
                    low, high = _deal(block[index], middle, own, low, spare, high)
        rest = own[low:]
        for index in range(len(rest)):
            rest[index] = spare[index]
        return
    cursors = scratch.lists[0]
    for branch in range(len(children)):
        cursors[branch] = children[branch].start
    for index in range(len(own)):
        spare[index] = own[index]
    for entry in spare[: len(own)]:
        branch, position = sample.branches[entry & ROW_BITS], moved[entry & ROW_BITS]
        if branch >= 0:
            entries[np.uint64(cursors[np.uint32(branch)])] = (entry & ~ROW_BITS) | position
            cursors[np.uint32(branch)] += 1
            continue
        for branch in range(len(children)):
            if children[branch].end > children[branch].start:
                entries[cursors[branch]] = (entry & ~ROW_BITS) | np.uint64(children[branch].end - position)
                cursors[branch] += 1


@step
def _deal(entry: Any, middle: Any, lows: Any, low: Any, highs: Any, high: Any) -> tuple[Any, Any]:
    """Writing to both sides and advancing one avoids a branch that cannot be predicted."""
    lows[low] = highs[high] = entry
    return low + np.uint64(entry & ROW_BITS < middle), high + np.uint64(entry & ROW_BITS >= middle)
