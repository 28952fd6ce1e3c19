"""A randomised tree that answers for some rows while it grows on others, and so is never stored."""

from typing import Any

import numpy as np

from treerules.learn.rule_list.random import uniform
from treerules.learn.rule_list.state import Array
from treerules.util.jit import kernel, step

DEEPEST = 60


@step
def _partition(rows: Array, start: int, end: int, codes: Array, mask: int) -> int:
    middle = start
    for place in range(start, end):
        row = rows[place]
        rows[place] = rows[middle]
        rows[middle] = row
        middle += mask >> codes[row] & 1
    return middle


@kernel
def vote(
    codes: Array,  # [column, row]
    is_set: Array,
    outputs: Array,  # [row]: its class, or 0 in regression
    values: Array,  # [row]: 1, or its value in regression
    weights: Array,
    taught: Array,  # the rows to grow on
    asked: Array,  # the rows to answer for
    tries: int,
    shrink: float,
    random: Array,
    stack: Array,  # [node]: its stretch of `taught`, its stretch of `asked`, its depth
    estimates: Array,  # [depth, output]
    sums: Array,  # [the node or its left side, output]
    votes: Array,  # [row, output], added to
) -> None:
    width, pending = votes.shape[1], 1
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], stack[0, 4] = 0, len(taught), 0, len(asked), 1
    while pending:
        pending -= 1
        start, end, first, last = stack[pending, 0], stack[pending, 1], stack[pending, 2], stack[pending, 3]
        depth, total, pure = stack[pending, 4], 0.0, True
        for output in range(width):
            sums[0, output] = 0
        for place in range(start, end):
            row = taught[place]
            total += weights[row]
            sums[0, outputs[row]] += weights[row] * values[row]
            pure &= outputs[row] == outputs[taught[start]] and values[row] == values[taught[start]]
        pull = shrink * total / (end - start) * (depth > 1)
        for output in range(width):
            estimates[depth, output] = (sums[0, output] + pull * estimates[depth - 1, output]) / (
                total + pull
            )

        best, best_column, best_mask, tried = -1.0, -1, 0, 0
        for _ in range(0 if pure or first == last or depth == DEEPEST else 8 * tries):
            # A test that parts two of the node's rows, drawn at random.
            column = int(uniform(random) * len(codes))
            one = np.int64(codes[column, taught[start + int(uniform(random) * (end - start))]])
            other = np.int64(codes[column, taught[start + int(uniform(random) * (end - start))]])
            if one == other:
                continue
            low, high = min(one, other), max(one, other)
            mask: Any = (2 << (low + int(uniform(random) * (high - low)))) - 1
            if is_set[column]:
                mask = (np.int64(random[0] >> np.uint64(1)) * (uniform(random) < 0.5) | 1 << one) & ~(
                    1 << other
                )
            elif low and uniform(random) < 0.5:
                mask ^= 1
            left, score = 0.0, 0.0
            for output in range(width):
                sums[1, output] = 0
            for place in range(start, end):
                row = taught[place]
                weight = weights[row] * (mask >> codes[column, row] & 1)
                left += weight
                sums[1, outputs[row]] += weight * values[row]
            for output in range(width):
                inside, outside = sums[1, output], sums[0, output] - sums[1, output]
                score += inside * inside / left + outside * outside / (total - left)
            if score > best:
                best, best_column, best_mask = score, column, mask
            tried += 1
            if tried == tries:
                break

        if best_column < 0:
            for place in range(first, last):
                for output in range(width):
                    votes[asked[place], output] += estimates[depth, output]
            continue
        middle = _partition(taught, start, end, codes[best_column], best_mask)
        between = _partition(asked, first, last, codes[best_column], best_mask)
        stack[pending, 1], stack[pending, 3], stack[pending, 4] = middle, between, depth + 1
        pending += 1
        stack[pending, 0], stack[pending, 1], stack[pending, 2] = middle, end, between
        stack[pending, 3], stack[pending, 4] = last, depth + 1
        pending += 1
