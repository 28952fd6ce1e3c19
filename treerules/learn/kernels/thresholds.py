"""The best cut through a sequence of entries."""

import math
from typing import Any

import numpy as np

from treerules.learn.kernels.criteria import absolute_loss, clear, combine, insert, load, purity, x_log_x
from treerules.learn.kernels.layout import ENTROPY, GINI, RANK_SHIFT, ROW_BITS, SQUARED, TIE, Settings
from treerules.util.jit import step

_MOST_CLASSES_TO_LEAP = 4
_FEWEST_ROWS_TO_LEAP = 400

Cut = tuple[float, int, float, int]
"""The gain, the entries and the weight that go low, and how many cuts were tried."""


@step
def best_cut(
    settings: Settings,
    entries: Any,
    lookup: Any,
    whole: Any,
    tallies: Any,
    node: Any,
    lightest: float,
    tie: float,
    order_sums: Any,
) -> Cut:
    """Cuts lie between different ranks and leave enough on each side. The first wins a tie.

    `lookup` is the rows' outcomes and weights, the labels that index them if any, and the x log x table.
    """
    if order_sums is not None:
        return _by_median(settings, entries, lookup[0], whole[0], order_sums, node, lightest, tie)
    if settings.criterion == SQUARED or (settings.criterion == GINI and settings.classes == 2):
        return _by_mean(settings, entries, lookup, whole, node.value, lightest, tie)
    return _by_classes(settings, entries, lookup, whole, tallies, lightest, tie)


@step
def _by_mean(
    settings: Settings, entries: Any, lookup: Any, whole: Any, centre: float, lightest: float, tie: float
) -> Cut:
    """Squared error, and so Gini on two classes, which is twice the squared error of 0 and 1."""
    (rows, labels, _), total = lookup, whole[0]
    mean = centre + whole[-1] / total
    scale = total * (2.0 if settings.classes else 1.0)
    best, bar, best_place, best_weight = -np.inf, -1.0, 0, 0.0
    weight = excess = 0.0
    following = entries[0]
    for place in range(1, len(entries) - settings.min_leaf + 1):
        entry, following = following, entries[np.uint64(place)]
        row = np.uint64(labels[entry & ROW_BITS]) if len(labels) else entry & ROW_BITS
        row_weight = rows[row, 1]
        weight += row_weight
        excess += row_weight * (rows[row, 0] - mean)
        spread = weight * (total - weight)
        # Seldom true, and tested without a division.
        better = (excess * excess > bar * spread) & ((entry ^ following) > ROW_BITS)
        if better and place >= settings.min_leaf and min(weight, total - weight) >= lightest:
            best, best_place, best_weight = scale * excess * excess / spread, place, weight
            bar = (best + tie) / scale
    return best, best_place, best_weight, 0


@step
def _by_classes(
    settings: Settings, entries: Any, lookup: Any, whole: Any, tallies: Any, lightest: float, tie: float
) -> Cut:
    rows, labels, table = lookup
    low, high, terms = tallies[0], tallies[1], tallies[2]
    total, entropy = whole[0], settings.criterion == ENTROPY
    # With few distinct values, scoring each cut afresh costs less than updating the score for each row.
    ranks = abs(np.int64(entries[-1] >> RANK_SHIFT) - np.int64(entries[0] >> RANK_SHIFT))
    few_values = ranks * len(whole) < len(entries)
    # The same holds in a large node, where a bound on the entropy lets the search skip most cuts.
    fewest = _FEWEST_ROWS_TO_LEAP * (10 if len(table) else 1)
    leaps = entropy and len(whole) <= 1 + _MOST_CLASSES_TO_LEAP and len(entries) >= fewest
    afresh, hopeless_until = few_values or leaps, 0.0
    clear(low)
    low_sum = high_sum = 0.0
    for label in range(1, len(whole)):
        terms[label] = x_log_x(whole[label], table) if entropy else whole[label] * whole[label]
        high_sum += terms[label]
    best, best_place, best_weight, tried = -np.inf, 0, 0.0, 0
    weight = 0.0
    following = entries[0]
    for place in range(1, len(entries) - settings.min_leaf + 1):
        entry, following = following, entries[np.uint64(place)]
        row = np.uint64(labels[entry & ROW_BITS]) if len(labels) else entry & ROW_BITS
        slot, row_weight = np.uint32(rows[row, 0] + 1), rows[row, 1]
        weight += row_weight
        count = low[slot] + row_weight
        low[slot] = count
        if afresh:
            pass
        elif entropy:
            term = x_log_x(count, table) + x_log_x(whole[slot] - count, table)
            high_sum += term - terms[slot]
            terms[slot] = term
        else:
            low_sum += row_weight * (2 * count - row_weight)
            high_sum -= row_weight * (2 * (whole[slot] - count) + row_weight)
        if (
            (entry ^ following) <= ROW_BITS
            or place < settings.min_leaf
            or min(weight, total - weight) < lightest
        ):
            continue
        tried += 1
        if weight < hopeless_until:
            continue
        if afresh:
            low[0] = weight
            combine(high, whole, -1.0, low)
            score = purity(settings, low, table) + purity(settings, high, table)
        elif entropy:
            score = high_sum - (x_log_x(weight, table) + x_log_x(total - weight, table))
        else:
            score = low_sum / weight + high_sum / (total - weight)
        if score > best + tie:
            best, best_place, best_weight = score, place, weight
        elif leaps:
            hopeless_until = weight + _weight_to_catch_up(low, high, best - score)
    return best - purity(settings, whole, table), best_place, best_weight, tried


@step
def _weight_to_catch_up(low: Any, high: Any, deficit: float) -> float:
    """Less than this weight, moved to the low side, cannot raise the entropy score by `deficit`.

    Moving a class raises it at the rate log2(its share of the low side / its share of the high side).
    """
    horizon = min(low[0], high[0]) / 32
    steepest = 1 + TIE
    for slot in range(1, len(low)):
        if high[slot] > horizon:
            most, least = (
                (low[slot] + horizon) / (low[0] + horizon),
                (high[slot] - horizon) / (high[0] - horizon),
            )
            steepest = max(steepest, most / least)
        elif high[slot] > 0:
            return 0.0
    return min(horizon, deficit * math.log(2) / (steepest - 1))


@step
def _by_median(
    settings: Settings,
    entries: Any,
    rows: Any,
    total: float,
    order_sums: Any,
    node: Any,
    lightest: float,
    tie: float,
) -> Cut:
    low, high = order_sums[0, : node.end - node.start + 1], order_sums[1, : node.end - node.start + 1]
    load(low, entries[:0], rows, node)
    load(high, entries, rows, node)
    before = absolute_loss(high, rows, node)
    best, best_place, best_weight = -np.inf, 0, 0.0
    for place in range(1, len(entries) - settings.min_leaf + 1):
        row = np.int64(entries[place - 1] & ROW_BITS)
        insert(low, row - node.start, rows[row, 1], rows[row, 0] - node.value)
        insert(high, row - node.start, -rows[row, 1], rows[row, 0] - node.value)
        weight = low[0, 0]
        between_ranks = (entries[place - 1] ^ entries[place]) > ROW_BITS
        if between_ranks and place >= settings.min_leaf and min(weight, total - weight) >= lightest:
            gain = before - absolute_loss(low, rows, node) - absolute_loss(high, rows, node)
            if gain > best + tie:
                best, best_place, best_weight = gain, place, weight
    return best, best_place, best_weight, 0
