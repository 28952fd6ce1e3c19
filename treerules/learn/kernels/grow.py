"""The one grower: depth first, from a stack, in memory that Python provides."""

from typing import Any

import numpy as np

from treerules.learn.kernels import layout
from treerules.learn.kernels.criteria import class_loss, clear, tie_margin
from treerules.learn.kernels.divide import apply_test, move_rows, partition, settle_routes, weigh_branches
from treerules.learn.kernels.layout import TIE, Growth, Scratch, Settings, SortedSample
from treerules.learn.kernels.monotone import pass_bounds
from treerules.learn.kernels.random_cuts import draw, random_cut
from treerules.learn.kernels.search import choose_column, is_constant, search_column
from treerules.learn.kernels.surrogates import search_surrogate
from treerules.util.jit import kernel, step

# A large node is split one phase at a time, so that threads can share out its columns.
START, SEARCH, DIVIDE, PARTITION = 1, 2, 4, 8
WHOLE_TREE = SEARCH | DIVIDE | PARTITION
_CELLS_PER_CALL = 1 << 23  # Ctrl-C is seen only between calls


@kernel
def grow(
    settings: Settings,
    sample: SortedSample,
    growth: Growth,
    scratch: Scratch,
    phases: int,
    span: tuple[int, int],
    order_sums: Any,
    votes: Any,
    best_cuts: Any,
    random_cuts: Any,
) -> bool:
    """Run some phases on the top pending node, or all of them on one node after another for a while.

    `span` is the range of columns to search and partition.
    Returns False if it needs more room, and can then be called again. `order_sums` is scratch space for
    absolute error, and `votes` for surrogates. Of `best_cuts` and `random_cuts`, one is True and the other
    None. numba does not compile the code behind an argument that is None, which shortens a first run.
    """
    task, nodes = growth.task[0], growth.nodes
    if phases == START:
        _summarise(settings, sample, nodes[0], growth.counts[0])
        task.pending = _can_split(settings, nodes[0])
        return True
    cells = 0
    while task.pending and cells < _CELLS_PER_CALL:
        index = growth.pending[task.pending - 1]
        node = nodes[index]
        cells += (node.end - node.start) * (span[1] - span[0])
        if phases & SEARCH:  # not a step of its own, which would compile the whole search once more
            wanted, rival = _start_search(settings, growth, scratch, index, span), -np.inf
            for slot in range(span[0], span[1]):
                column = _next_column(settings, task, scratch.columns, slot)
                entries, found = sample.entries[column, node.start : node.end], growth.candidates[column]
                if is_constant(entries):
                    continue
                levels = growth.level_branches[sample.level_starts[column] : sample.level_starts[column + 1]]
                if best_cuts is not None:
                    search_column(settings, sample, scratch, node, entries, found, levels, order_sums, rival)
                    rival = max(rival, found.gain)
                if random_cuts is not None:
                    random_cut(settings, sample, scratch, node, entries, found, levels, task)
                wanted -= 1
                if wanted == 0 or _is_unbeatable(settings, node, rival):
                    break
        if phases & DIVIDE:
            if not _divide(settings, sample, growth, scratch, node, votes):
                node.branches = node.tests = 0
                return False
            for child in range(node.first_child, node.first_child + node.branches):
                _summarise(settings, sample, nodes[child], growth.counts[child])
            if settings.monotone and node.branches:
                pass_bounds(settings, growth, node)
        children = nodes[node.first_child : node.first_child + node.branches]
        growing = 0
        for branch in range(node.branches):
            growing += _can_split(settings, children[branch])
        if phases & PARTITION and growing:
            for column in range(span[0], span[1]):
                partition(sample, scratch, node, children, column)
        if phases != WHOLE_TREE:
            break
        # The last child is taken first: it lies at the end of the used memory, so spread rows have room.
        task.pending -= 1
        for branch in range(node.branches):
            if _can_split(settings, children[branch]):
                growth.pending[task.pending] = node.first_child + branch
                task.pending += 1
    return True


@step
def _can_split(settings: Settings, node: Any) -> bool:
    # `rows` counts a spread row by its share; tiny fractions of rows would otherwise be split without end.
    enough = node.rows > settings.min_split - 1 + TIE and node.end - node.start >= 2 * settings.min_leaf
    return enough and node.loss > 0 and node.depth < settings.max_depth


@step
def _is_unbeatable(settings: Settings, node: Any, gain: float) -> bool:
    """Whether a split leaves no loss, so that the later columns could only tie with it."""
    first_wins = not (settings.gain_ratio or settings.columns_sampled)
    return first_wins and gain >= node.loss - tie_margin(settings, node) / 2


@step
def _summarise(settings: Settings, sample: SortedSample, node: Any, counts: Any) -> None:
    rows, origins = sample.rows[node.start : node.end], sample.origins[node.start : node.end]
    clear(counts)
    node.branches = node.tests = node.first_child = 0
    node.rows, node.weight, node.loss, node.value = len(rows), 0.0, 0.0, 0.0
    if len(rows) == 0:
        return
    weight = offset = 0.0
    varies = False
    for row in range(len(rows)):
        weight += rows[row, 1]
        offset += rows[row, 1] * (rows[row, 0] - rows[0, 0])
        varies |= rows[row, 0] != rows[0, 0]
        if settings.classes:
            counts[np.uint32(rows[row, 0])] += rows[row, 1]
    node.weight = weight
    if settings.missing == layout.SPREAD:
        node.rows = 0.0
        for row in range(len(rows)):
            node.rows += rows[row, 1] / sample.full_weights[origins[row]]
    if settings.classes:
        node.loss = class_loss(settings, counts, weight) if varies else 0.0
        return
    centre = rows[0, 0] + offset / weight
    if settings.criterion == layout.ABSOLUTE:
        row, seen = 0, rows[0, 1]
        while seen < weight / 2 * (1 - TIE):
            row += 1
            seen += rows[row, 1]
        centre = rows[row, 0] if seen > weight / 2 * (1 + TIE) else (rows[row, 0] + rows[row + 1, 0]) / 2
    loss = 0.0
    for row in range(len(rows)):
        distance = abs(rows[row, 0] - centre)
        loss += rows[row, 1] * (distance if settings.criterion == layout.ABSOLUTE else distance * distance)
    node.value, node.loss = centre, loss


@step
def _start_search(settings: Settings, growth: Growth, scratch: Scratch, index: int, span: Any) -> int:
    """Reset the node's tally and the candidates. Returns how many varying columns to try."""
    total = scratch.tallies[layout.TOTAL]
    total[0], total[1] = growth.nodes[index].weight, 0.0
    for label in range(settings.classes):
        total[1 + label] = growth.counts[index, label]
    for column in range(span[0], span[1]):
        growth.candidates[column].gain = -np.inf
        scratch.columns[column] = column
    return settings.columns_sampled or len(scratch.columns)


@step
def _next_column(settings: Settings, task: Any, columns: Any, slot: int) -> int:
    """In order or, where columns are sampled, by one step of a Fisher-Yates shuffle."""
    if settings.columns_sampled:
        drawn = slot + draw(task) % (len(columns) - slot)
        columns[slot], columns[drawn] = columns[drawn], columns[slot]
    return columns[slot]


@step
def _divide(
    settings: Settings, sample: SortedSample, growth: Growth, scratch: Scratch, node: Any, votes: Any
) -> bool:
    task, size = growth.task[0], node.end - node.start
    column = choose_column(settings, node, growth.candidates)
    if column < 0:
        return True
    most_levels = min(size, len(scratch.keys)) + 2
    if (
        task.nodes + most_levels > len(growth.nodes)
        or task.tests + settings.surrogates >= len(growth.tests)
        or task.levels + most_levels * (settings.surrogates + 1) > len(growth.levels)
    ):
        return False
    node.first_test, node.tests = task.tests, 0
    test, chosen = growth.tests[task.tests], growth.candidates[column].missing
    highest, commonest = apply_test(sample, growth, node, column, task.levels)
    node.branches = max(highest, chosen) + 1
    weights, sizes = scratch.keys[: node.branches + 2], scratch.lists[1, : node.branches + 2]
    heaviest = weigh_branches(sample, node, weights, sizes)
    levels = task.levels + test.levels
    if votes is not None:
        levels = _add_surrogates(settings, sample, growth, node, heaviest, levels, votes)
        weigh_branches(sample, node, weights, sizes)

    unrouted = size
    for branch in range(node.branches):
        unrouted -= sizes[branch]
    settle_routes(settings, node, test, chosen, heaviest, commonest, unrouted)
    children, end = growth.nodes[task.nodes : task.nodes + node.branches], node.start
    for branch in range(node.branches):
        joined = node.missing == branch or (node.missing == layout.EVERY_BRANCH and sizes[branch] > 0)
        child = children[branch]
        child.start, child.end, child.depth = end, end + sizes[branch] + joined * unrouted, node.depth + 1
        end = child.end
    task.room = end
    if end > len(sample.rows):
        return False
    move_rows(sample, scratch, node, children, weights, scratch.lists[0])
    node.first_child = task.nodes
    task.nodes, task.tests, task.levels = task.nodes + node.branches, task.tests + node.tests, levels
    return True


@step
def _add_surrogates(
    settings: Settings,
    sample: SortedSample,
    growth: Growth,
    node: Any,
    heaviest: int,
    levels: int,
    votes: Any,
) -> int:
    """Record the best surrogates as further tests. Returns how many entries of `growth.levels` are used."""
    column = growth.tests[node.first_test].column
    for other in range(len(growth.candidates)):
        search_surrogate(sample, growth, node, other, heaviest, votes)
    for _ in range(settings.surrogates):
        growth.candidates[column].gain = -np.inf
        for other in range(len(growth.candidates)):
            if growth.candidates[other].gain > growth.candidates[column].gain:
                column = other
        if growth.candidates[column].gain == -np.inf:
            break
        apply_test(sample, growth, node, column, levels)
        levels += growth.tests[node.first_test + node.tests - 1].levels
    return levels
