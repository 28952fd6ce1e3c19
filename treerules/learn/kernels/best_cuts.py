"""The best cut through a sequence of entries, for each kind of criterion.

Cuts lie between different ranks and leave enough on each side. The first wins a tie. `lookup` is the
sample's `rows`, `class_rows` and `x_log_x`. A cut must gain more than `floor`, or no entries go low.
"""

import math
from typing import Any

import numpy as np

from treerules.learn.kernels import layout
from treerules.learn.kernels.criteria import (
    absolute_loss,
    clear,
    combine,
    insert,
    load,
    purity,
    tie_margin,
    x_log_x,
)
from treerules.learn.kernels.layout import BELOW_RANK, CLASS_SHIFT, RANK_SHIFT, ROW_BITS, TIE, Settings
from treerules.learn.kernels.monotone import allows_cut
from treerules.util.jit import step

_MOST_CLASSES_TO_SKIP = 4  # and so many counts fit one word in `_tally_classes`
_FEWEST_ROWS_TO_SKIP = 400
_BLOCK = 32
_SECOND_CLASS = np.uint64(1) << CLASS_SHIFT

Cut = tuple[float, int, float, int]
"""The gain, the entries and the weight that go low, and how many cuts were tried."""


@step
def _outcome_and_weight(entry: Any, rows: Any, class_rows: Any) -> tuple[float, float]:
    if len(class_rows):
        label = (entry & BELOW_RANK) >> CLASS_SHIFT
        return class_rows[label, 0], class_rows[label, 1]
    return rows[entry & ROW_BITS, 0], rows[entry & ROW_BITS, 1]


@step
def cut_by_mean(
    settings: Settings,
    entries: Any,
    lookup: Any,
    whole: Any,
    node: Any,
    direction: int,
    lightest: float,
    tie: float,
    floor: float,
) -> Cut:
    """Squared error, and so Gini on two classes, which is twice the squared error of 0 and 1."""
    (rows, class_rows, _), total = lookup, whole[0]
    mean = node.value + whole[-1] / total
    scale = total * (2.0 if settings.classes else 1.0)
    best, bar, best_index, best_weight = -np.inf, max(floor / scale, -1.0), 0, 0.0
    weight = excess = 0.0
    last = len(entries) - settings.min_leaf
    for first in range(0, last, _BLOCK):
        if len(class_rows) and first + _BLOCK <= last:
            # The block's class counts bound the excess within it. Most blocks cannot reach the bar.
            ones = _count_second_class(entries, first)
            zeros_weight, ones_weight = (_BLOCK - ones) * class_rows[0, 1], ones * class_rows[1, 1]
            rise, fall, after = (
                ones_weight * (1 - mean),
                zeros_weight * mean,
                weight + zeros_weight + ones_weight,
            )
            reach = max(excess + rise, fall - excess)
            if reach * reach < bar * min(weight * (total - weight), after * (total - after)):
                weight, excess = after, excess + rise - fall
                continue
        following = entries[np.uint64(first)]
        for index in range(first + 1, min(first + _BLOCK, last) + 1):
            entry, following = following, entries[np.uint64(index)]
            outcome, row_weight = _outcome_and_weight(entry, rows, class_rows)
            weight += row_weight
            excess += row_weight * (outcome - mean)
            spread = weight * (total - weight)
            # `bar` is the best gain so far, scaled so that the comparison needs no division.
            better = (excess * excess > bar * spread) & ((entry ^ following) > BELOW_RANK)
            if better and index >= settings.min_leaf and min(weight, total - weight) >= lightest:
                if settings.monotone:
                    means = mean + excess / weight, mean - excess / (total - weight)
                    if not allows_cut(settings, node, direction, means, (entry, following)):
                        continue
                best, best_index, best_weight = scale * excess * excess / spread, index, weight
                bar = (best + tie) / scale
    return best, best_index, best_weight, 0


@step
def _count_second_class(entries: Any, first: int) -> int:
    """In one block of entries of two classes. This loop is vectorised."""
    ones = np.uint64(0)
    for index in range(_BLOCK):
        ones += entries[np.uint64(first + index)] & _SECOND_CLASS
    return int(np.int64(ones >> CLASS_SHIFT))


@step
def cut_by_classes(
    settings: Settings,
    entries: Any,
    lookup: Any,
    whole: Any,
    tallies: Any,
    node: Any,
    direction: int,
    lightest: float,
    tie: float,
    floor: float,
) -> Cut:
    rows, class_rows, table = lookup
    low, high, terms = tallies[0], tallies[1], tallies[2]
    total, entropy = whole[0], settings.criterion == layout.ENTROPY
    # With few distinct values, scoring each cut afresh costs less than updating the score for each row.
    ranks = abs(np.int64(entries[-1] >> RANK_SHIFT) - np.int64(entries[0] >> RANK_SHIFT))
    few_values = ranks * len(whole) < len(entries)
    # The same holds in a large node, where a bound on the entropy lets the search skip most cuts.
    fewest = _FEWEST_ROWS_TO_SKIP * (40 if len(table) else 1)  # a table makes each cut cheap
    skips = entropy and len(whole) <= 1 + _MOST_CLASSES_TO_SKIP and len(entries) >= fewest
    afresh, hopeless_until = few_values or skips, 0.0
    clear(low)
    low_sum = high_sum = 0.0
    for label in range(1, len(whole)):
        terms[label] = x_log_x(whole[label], table) if entropy else whole[label] * whole[label]
        high_sum += terms[label]
    before = purity(settings, whole, table)
    best, best_index, best_weight, tried = before + floor, 0, 0.0, 0
    weight, heaviest = 0.0, 0.0
    for label in range(len(class_rows)):
        heaviest = max(heaviest, class_rows[label, 1])
    index, last = 0, len(entries) - settings.min_leaf
    while index < last:
        index += 1
        entry, following = entries[np.uint64(index - 1)], entries[np.uint64(index)]
        outcome, row_weight = _outcome_and_weight(entry, rows, class_rows)
        slot = np.uint32(outcome + 1)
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
        too_small = index < settings.min_leaf or min(weight, total - weight) < lightest
        if (entry ^ following) <= BELOW_RANK or too_small:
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
            if settings.monotone:
                shares = low[-1] / weight, (whole[-1] - low[-1]) / (total - weight)
                if not allows_cut(settings, node, direction, shares, (entry, following)):
                    continue
            best, best_index, best_weight = score, index, weight
        elif skips:
            hopeless_until = weight + _weight_to_catch_up(low, high, best - score)
            if heaviest:
                skipped = int(min((min(hopeless_until, total - lightest) - weight) / heaviest, 0xFFFF))
                end = min(index + max(skipped, 0), last)
                tried += _tally_classes(entries[index : end + 1], class_rows, low)
                index, weight = end, low[0]
    return best - before, best_index, best_weight, tried


@step
def _tally_classes(entries: Any, class_rows: Any, tally: Any) -> int:
    """Add all entries but the last to a tally, and count the cuts between them. This loop is vectorised."""
    counts = cuts = np.uint64(0)  # 16 bits for each class
    for index in range(len(entries) - 1):
        counts += np.uint64(1) << ((entries[index] & BELOW_RANK) >> CLASS_SHIFT << np.uint64(4))
        cuts += np.uint64((entries[index] ^ entries[index + 1]) > BELOW_RANK)
    for label in range(len(class_rows)):
        weight = ((np.int64(counts) >> 16 * label) & 0xFFFF) * class_rows[label, 1]
        tally[0] += weight
        tally[1 + label] += weight
    return int(np.int64(cuts))


@step
def _weight_to_catch_up(low: Any, high: Any, deficit: float) -> float:
    """Less than this weight, moved to the low side, cannot raise the entropy score by `deficit`.

    Moving a class raises it at the rate log2(its share of the low side / its share of the high side).
    """
    rarest = lighter = min(low[0], high[0])
    for slot in range(1, len(low)):
        if high[slot] > 0:
            rarest = min(rarest, max(low[slot], deficit), high[slot])
    # The rate is bounded up to a horizon. A farther one gives a looser bound, and this balances the two.
    horizon = min(lighter / 32, math.sqrt(rarest * max(deficit, 0.0)) / 2)
    steepest = 1 + TIE
    for slot in range(1, len(low)):
        if high[slot] > horizon:
            most = (low[slot] + horizon) / (low[0] + horizon)
            least = (high[slot] - horizon) / (high[0] - horizon)
            steepest = max(steepest, most / least)
        elif high[slot] > 0:
            return 0.0
    return min(horizon, deficit * math.log(2) / (steepest - 1))


@step
def cut_by_median(
    settings: Settings, entries: Any, rows: Any, total: float, order_sums: Any, node: Any, lightest: float
) -> Cut:
    low, high = order_sums[0, : node.end - node.start + 1], order_sums[1, : node.end - node.start + 1]
    load(low, entries[:0], rows, node)
    load(high, entries, rows, node)
    before = absolute_loss(high, rows, node)
    best, best_index, best_weight = -np.inf, 0, 0.0
    for index in range(1, len(entries) - settings.min_leaf + 1):
        row = np.int64(entries[index - 1] & ROW_BITS)
        insert(low, row - node.start, rows[row, 1], rows[row, 0] - node.value)
        insert(high, row - node.start, -rows[row, 1], rows[row, 0] - node.value)
        weight = low[0, 0]
        between_ranks = (entries[index - 1] ^ entries[index]) > BELOW_RANK
        if between_ranks and index >= settings.min_leaf and min(weight, total - weight) >= lightest:
            gain = before - absolute_loss(low, rows, node) - absolute_loss(high, rows, node)
            if gain > best + tie_margin(settings, node):
                best, best_index, best_weight = gain, index, weight
    return best, best_index, best_weight, 0
