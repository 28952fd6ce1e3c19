"""The evaluation kernel: blocks of rows step through each tree together, without branching."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from treerules.core.jit import kernel, step
from treerules.core.program import STOP, Steps

BLOCK_ROWS = 256
_BLOCK = np.uint64(BLOCK_ROWS)
_TWO = np.uint64(2)


def _load_float(context: Any, address: Any) -> Any:
    """The float64 at an address, so that any number of strided columns are read where they lie."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], target.get_value_type(types.float64).as_pointer())
        return builder.load(pointer, align=1)

    return types.float64(types.int64), generate


_load: Any = intrinsic(_load_float)


@step
def _advance(steps: Steps, block: Any, row: Any, at: Any) -> Any:
    passed = block[steps.slots[at] * _BLOCK + row] >= steps.thresholds[at]
    return steps.children[_TWO * at + np.uint64(passed)]


@step
def _descend(steps: Steps, block: Any, root: Any, count: int, lanes: Any) -> None:
    """Leave in `lanes[0]` the stop that each row reaches.

    Rows that have stopped step in place until enough of them have to make sifting them out pay.
    """
    reached, rows, places = lanes[0], lanes[1], lanes[2]
    walking = np.uint64(count)
    for lane in range(walking):
        rows[lane], places[lane] = lane, root
    while walking:
        moving = np.uint64(0)
        for lane in range(walking):
            at = _advance(steps, block, rows[lane], _advance(steps, block, rows[lane], places[lane]))
            places[lane] = at
            moving += np.uint64(steps.slots[at] != STOP)
        if 4 * moving < 3 * walking:
            for lane in range(walking):
                reached[rows[lane]] = places[lane]
            kept = np.uint64(0)
            for lane in range(walking if moving else moving):
                at = places[lane]
                rows[kept], places[kept] = rows[lane], at
                kept += np.uint64(steps.slots[at] != STOP)
            walking = kept


@step
def _blend(steps: Steps, block: Any, row: Any, at: Any, values: Any, trail: Any, partial: Any) -> None:
    """Leave in `partial[0]` the mix `w * yes + (1 - w) * no` of every fork below a step."""
    depth = 0
    while True:
        while steps.slots[at] != STOP:
            at = _advance(steps, block, row, at)
        stop = steps.stops[at]
        if stop < 0:
            trail[depth] = 2 * (-1 - stop)
            at = steps.forks[trail[depth]]
            depth += 1
            continue
        for score in range(values.shape[1]):
            partial[depth, score] = values[stop, score]
        while depth > 0 and trail[depth - 1] % 2 == 1:
            depth -= 1
            weight = steps.fork_weights[trail[depth] // 2]
            for score in range(values.shape[1]):
                partial[depth, score] = (
                    weight * partial[depth, score] + (1 - weight) * partial[depth + 1, score]
                )
        if depth == 0:
            return
        for score in range(values.shape[1]):
            partial[depth - 1, score] = partial[depth, score]
        trail[depth - 1] += 1
        at = steps.forks[trail[depth - 1]]


@kernel
def walk(
    steps: Steps,
    columns: Any,
    first_row: int,
    end_row: int,
    values: Any,
    feeds: Any,
    scores: Any,
    leaves: Any,
    block: Any,
    lanes: Any,
    trail: Any,
    partial: Any,
) -> None:
    """Add each tree's `values` to `scores`, and note its leaf in `leaves`, whichever of the two has rows.

    `columns` holds each feature's address and stride. The last four arguments are scratch space.
    """
    reached = lanes[0]
    for start in range(first_row, end_row, BLOCK_ROWS):
        count = min(BLOCK_ROWS, end_row - start)
        for feature in range(len(columns)):
            stride = columns[feature, 1]
            address = columns[feature, 0] + start * stride
            plain = block[(2 * feature + 1) * BLOCK_ROWS :]
            negated = block[(2 * feature + 2) * BLOCK_ROWS :]
            for row in range(count):
                value = _load(address + row * stride)
                plain[row], negated[row] = value, -value
        for tree in range(len(steps.roots)):
            _descend(steps, block, steps.roots[tree], count, lanes)
            if len(leaves):
                for row in range(count):
                    leaves[start + row, tree] = max(steps.stops[reached[row]], -1)
            if not len(scores):
                continue
            width, totals = np.uint64(values.shape[1]), scores[start:, feeds[tree] :]
            for row in range(np.uint64(count)):
                stop = steps.stops[reached[row]]
                if stop < 0:
                    _blend(steps, block, np.uint32(row), reached[row], values, trail, partial)
                    for score in range(width):
                        totals[row, score] += partial[0, score]
                elif width <= 2:  # a loop would cost more than the sums
                    totals[row, 0] += values[np.uint32(stop), 0]
                    if width == 2:
                        totals[row, 1] += values[np.uint32(stop), 1]
                else:
                    for score in range(width):
                        totals[row, score] += values[np.uint32(stop), score]
