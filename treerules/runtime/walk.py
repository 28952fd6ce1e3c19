"""The walk: many pairs of a row and a tree step from root to leaf together, without branching."""

from typing import Any

import numpy as np

from treerules.runtime.loading import BLOCK_ROWS, load_column
from treerules.runtime.program import STOP, Steps
from treerules.util.jit import step, unrolled_kernel

_TWO = np.uint64(2)


@step
def _advance(steps: Steps, block: Any, stride: Any, row: Any, at: Any) -> Any:
    test = steps.table[at]
    return test.children[np.uint64(block[test.slot * stride + row] >= test.threshold)]


@step
def _descend(steps: Steps, block: Any, stride: Any, roots: Any, count: int, scratch: Any) -> None:
    """Leave in `scratch[0]`, at `tree * stride + row`, the step at which each row stops in each tree.

    Lanes that have stopped step in place until enough of them have to make sifting them out pay.
    """
    reached, pairs, current = scratch[0], scratch[1], scratch[2]
    walking, row_bits = np.uint64(0), stride - np.uint64(1)
    for tree in range(np.uint64(len(roots))):
        for row in range(np.uint64(count)):
            pairs[walking + row], current[walking + row] = tree * stride + row, roots[tree]
        walking += np.uint64(count)
    while walking:
        moving = np.uint64(0)
        for lane in range(walking):
            row = pairs[lane] & row_bits
            at = _advance(steps, block, stride, row, _advance(steps, block, stride, row, current[lane]))
            current[lane] = at
            moving += np.uint64(steps.table[at].slot != STOP)
        if 4 * moving < 3 * walking:
            for lane in range(walking):
                reached[pairs[lane]] = current[lane]
            kept = np.uint64(0)
            for lane in range(walking if moving else moving):
                at = current[lane]
                pairs[kept], current[kept] = pairs[lane], at
                kept += np.uint64(steps.table[at].slot != STOP)
            walking = kept


@step
def _blend(
    steps: Steps, block: Any, stride: Any, row: Any, at: Any, values: Any, trail: Any, mixed: Any, used: int
) -> int:
    """Follow both sides of every fork below a step, and leave `w * yes + (1 - w) * no` in `trail[0, 2:]`.

    Each leaf met takes the next row of `mixed`, while there is room. Returns the rows of it now used.
    A row of `trail` is a depth: the side of a fork taken there, the weight of the way there, and scores.
    """
    depth, width = 0, values.shape[1]
    trail[0, 1] = 1.0
    while True:
        while steps.table[at].slot != STOP:
            at = _advance(steps, block, stride, row, at)
        stop = steps.table[at].stop
        if stop < 0:
            side = 2 * (-1 - stop)
        else:
            if used < len(mixed):
                mixed[used, 1], mixed[used, 2] = stop, trail[depth, 1]
            used += 1
            for score in range(width):
                trail[depth, 2 + score] = values[stop, score]
            while depth > 0 and int(trail[depth - 1, 0]) % 2 == 1:
                depth -= 1
                weight = steps.fork_weights[int(trail[depth, 0]) // 2]
                for score in range(2, 2 + width):
                    trail[depth, score] = (
                        weight * trail[depth, score] + (1 - weight) * trail[depth + 1, score]
                    )
            if depth == 0:
                return used
            depth -= 1
            for score in range(2, 2 + width):
                trail[depth, score] = trail[depth + 1, score]
            side = int(trail[depth, 0]) + 1
        weight = steps.fork_weights[side // 2]
        trail[depth, 0], trail[depth + 1, 1] = side, trail[depth, 1] * (1 - weight if side % 2 else weight)
        at, depth = steps.forks[side], depth + 1


@unrolled_kernel
def walk(
    steps: Steps,
    columns: Any,
    first_row: int,
    end_row: int,
    values: Any,
    offsets: Any,
    sums: Any,
    leaves: Any,
    mixed: Any,
    block: Any,
    lanes: Any,
    trail: Any,
) -> int:
    """Add each tree's `values` to `sums`, and note its leaf in `leaves`, whichever of the two has rows.

    Each leaf of a blended row goes in `mixed` as `(row, leaf, weight)`. Returns how many there are.
    The last three arguments are scratch space. `block` holds a power of two of rows for each slot, and
    the fewer they are, the more trees are walked at once.
    """
    span, used, width = len(block) // (2 * len(columns) + 1), 0, np.uint64(values.shape[1])
    stride, together = np.uint64(span), BLOCK_ROWS // span
    for start in range(first_row, end_row, span):
        count = min(span, end_row - start)
        for feature in range(len(columns)):
            plain, negated = block[(2 * feature + 1) * span :], block[(2 * feature + 2) * span :]
            load_column(columns, feature, start, count, plain)
            for index in range(count):
                negated[index] = -plain[index]
        for tree in range(len(steps.roots)):
            within = tree & (together - 1)
            if within == 0:
                _descend(steps, block, stride, steps.roots[tree : tree + together], count, lanes)
            reached, totals = lanes[0, within * span :], sums[start:, offsets[tree] :]
            if len(leaves):
                for index in range(count):
                    leaves[start + index, tree] = max(steps.table[reached[index]].stop, -1)
            for row in range(np.uint64(count if len(sums) or len(mixed) else 0)):
                stop = steps.table[reached[row]].stop
                if stop < 0:
                    before = used
                    used = _blend(steps, block, stride, row, reached[row], values, trail, mixed, used)
                    for index in range(before, min(used, len(mixed))):
                        mixed[index, 0] = start + row
                    for score in range(width):
                        totals[row, score] += trail[0, _TWO + score]
                elif 0 < width <= 2:  # a loop would cost more than the sums
                    totals[row, 0] += values[np.uint32(stop), 0]
                    if width == 2:
                        totals[row, 1] += values[np.uint32(stop), 1]
                else:
                    for score in range(width):
                        totals[row, score] += values[np.uint32(stop), score]
    return used
