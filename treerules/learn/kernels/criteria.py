"""Impurity. A split's gain is the purity of its parts less the purity of the whole."""

import math
from typing import Any

import numpy as np

from treerules.learn.kernels.layout import ENTROPY, GINI, ROW_BITS, TIE, Settings
from treerules.util.jit import step

_BITS = 1 / math.log(2)  # `log` is faster than `log2`


@step
def tie_margin(settings: Settings, node: Any) -> float:
    """Gains that differ by less than this are tied."""
    return TIE * (node.weight if settings.classes else node.loss)


@step
def x_log_x(x: float, table: Any) -> float:
    if len(table):
        return table[np.uint32(x)]
    return x * math.log(x) * _BITS if x > 0 else 0.0


@step
def clear(tally: Any) -> None:
    for index in range(len(tally)):
        tally[index] = 0.0


@step
def combine(result: Any, first: Any, factor: float, second: Any) -> None:
    for index in range(len(result)):
        result[index] = first[index] + factor * second[index]


@step
def add_entries(tally: Any, entries: Any, rows: Any, classes: int, centre: float) -> None:
    """Outcomes are summed about the node's centre, so that a large offset costs no precision."""
    total = moment = 0.0
    for entry in entries:
        outcome, weight = rows[entry & ROW_BITS, 0], rows[entry & ROW_BITS, 1]
        total += weight
        moment += weight * (outcome - centre)
        if classes > 2:
            tally[np.uint32(outcome + 1)] += weight
    tally[0] += total
    if classes <= 2:
        tally[-1] += moment
    if classes == 2:
        tally[1] += total - moment


@step
def purity(settings: Settings, tally: Any, table: Any) -> float:
    """The negated loss of a tally, less a term that cancels in every gain."""
    if tally[0] <= 0:
        return 0.0
    total = 0.0
    if settings.criterion == ENTROPY:
        for index in range(1, len(tally)):
            total += x_log_x(tally[index], table)
        return total - x_log_x(tally[0], table)
    for index in range(1, len(tally)):
        total += tally[index] * tally[index]
    return total / tally[0]


@step
def class_loss(settings: Settings, counts: Any, weight: float) -> float:
    loss = 0.0
    for count in counts:
        if settings.criterion == GINI:
            loss += count * (1 - count / weight)
        elif count > 0:
            loss += count * math.log2(weight / count)
    return loss


# For absolute error the rows lie in order of outcome, so a Fenwick tree over positions finds medians.
# Row 0 of `sums` holds the totals; the columns are weight and weighted outcome.


@step
def insert(sums: Any, index: int, weight: float, outcome: float) -> None:
    sums[0, 0] += weight
    sums[0, 1] += weight * outcome
    index += 1
    while index < len(sums):
        sums[index, 0] += weight
        sums[index, 1] += weight * outcome
        index += index & -index


@step
def load(sums: Any, entries: Any, rows: Any, node: Any) -> None:
    for index in range(len(sums)):
        sums[index, 0] = sums[index, 1] = 0.0
    for entry in entries:
        row = np.int64(entry & ROW_BITS)
        insert(sums, row - node.start, rows[row, 1], rows[row, 0] - node.value)


@step
def absolute_loss(sums: Any, rows: Any, node: Any) -> float:
    """The weighted distance of the inserted rows from their median."""
    stride = 1
    while 2 * stride < len(sums):
        stride *= 2
    index, weight_below, sum_below = 0, 0.0, 0.0
    while stride:
        if index + stride < len(sums) - 1 and weight_below + sums[index + stride, 0] < sums[0, 0] / 2:
            index += stride
            weight_below += sums[index, 0]
            sum_below += sums[index, 1]
        stride //= 2
    median = rows[node.start + index, 0] - node.value
    return sums[0, 1] - 2 * sum_below + median * (2 * weight_below - sums[0, 0])


@step
def median(entries: Any, rows: Any, weight: float) -> float:
    seen = 0.0
    for entry in entries:
        seen += rows[entry & ROW_BITS, 1]
        if seen >= weight / 2:
            return rows[entry & ROW_BITS, 0]
    return 0.0
