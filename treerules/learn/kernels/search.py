"""Each column's best split of a node, and the choice among them."""

import math
from typing import Any

import numpy as np

from treerules.learn.kernels import layout
from treerules.learn.kernels.best_cuts import cut_by_classes, cut_by_mean, cut_by_median
from treerules.learn.kernels.criteria import (
    absolute_loss,
    add_entries,
    clear,
    combine,
    load,
    purity,
    tie_margin,
    x_log_x,
)
from treerules.learn.kernels.layout import ABSENT, SEARCHED, TIE, TOTAL, Scratch, Settings, SortedSample
from treerules.learn.kernels.subsets import (
    ORDER,
    SIDES,
    STARTS,
    best_subset,
    line_up_by_median,
    pool_small_levels,
    tally_levels,
)
from treerules.util.jit import step

# The best subset of this many levels gains about as much by chance as the best threshold does.
FREE_LEVELS = 8

# Alternating labels make each best cut split off one row, which takes quadratic time. So a large node
# deeper than ordinary trees get must leave a share of its weight on each side, where a column allows that.
DEEP, LARGE, LEAST_SHARE = 200, 256, 1 / 8

_SURE_LOSS = 1000  # in margins of a tie, so that no run of near ties reaches from there to the winner


@step
def is_constant(entries: Any) -> bool:
    return (entries[0] ^ entries[-1]) <= layout.BELOW_RANK


@step
def count_present(entries: Any) -> int:
    present = len(entries)
    while present and entries[present - 1] >> layout.RANK_SHIFT == layout.MISSING_RANK:
        present -= 1
    return present


@step
def search_column(
    settings: Settings,
    sample: SortedSample,
    scratch: Scratch,
    node: Any,
    entries: Any,
    found: Any,
    level_branches: Any,
    order_sums: Any,
    rival: float,
) -> None:
    """Store the column's best split in `found`, and for a nominal column the branch of each level.

    `rival` is the highest gain of the columns before. A threshold that is sure to lose to it may go unfound.
    """
    rows, table, tallies = sample.rows, sample.x_log_x, scratch.tallies
    total, absent, whole = tallies[TOTAL], tallies[ABSENT], tallies[SEARCHED]
    tie, present = tie_margin(settings, node), count_present(entries)
    gaps = len(entries) - present
    nominal, multiway = len(level_branches) > 0, len(level_branches) > 0 and settings.multiway
    clear(absent)
    add_entries(absent, entries[present:], rows, settings.classes, node.value)
    # Rows with a missing value are scored only if the search chooses their side.
    with_missing = settings.missing == layout.BEST_SIDE and not multiway
    own_branch = gaps >= settings.min_leaf and settings.missing == layout.OWN_BRANCH
    searched = entries[: len(entries) if with_missing else present]
    combine(whole, total, 0.0 if with_missing else -1.0, absent)
    lightest = settings.min_weight
    if settings.threshold_penalty and not nominal:  # C4.5 asks more of a threshold in a large node
        lightest = max(lightest, min(25 * settings.unit, 0.1 * whole[0] / settings.classes))
    # Rows that were spread are only parts of rows, so a branch needs the weight of `min_leaf` rows too.
    leaf_weight = 0.0
    if settings.missing == layout.SPREAD and settings.min_leaf > 1 and node.rows < len(entries) * (1 - TIE):
        leaf_weight = settings.min_leaf * node.weight / node.rows * (1 - TIE)
    lightest = max(lightest * (1 - TIE), leaf_weight, 1e-13 * whole[0])

    gain, cut, low_weight, missing, count = -np.inf, 0, 0.0, -1, 0
    starts, sides = scratch.lists[STARTS], scratch.lists[SIDES]
    if nominal:
        count = tally_levels(searched, rows, scratch, settings.classes, node.value)
    if multiway:
        pool_small_levels(count, scratch, settings.min_leaf, leaf_weight)
        gain, missing = _multiway_gain(settings, count, gaps, table, scratch, lightest)
    elif nominal and order_sums is None:
        gain, low_weight = best_subset(settings, node, count, whole, table, scratch, lightest, tie)
    else:
        sequence, lookup = searched, (rows, sample.class_rows, table)
        if order_sums is not None and nominal:
            line_up_by_median(searched, rows, count, scratch)
            sequence = scratch.entries[: len(searched)]
        for missing_low in range(2 if gaps and with_missing and not nominal else 1):
            if missing_low:
                sequence = scratch.entries[: len(entries)]
                for index in range(gaps):
                    sequence[index] = entries[present + index]
                for index in range(present):
                    sequence[gaps + index] = entries[index]
            least, direction = lightest, found.direction
            adjusted = settings.gain_ratio or settings.threshold_penalty or own_branch
            floor = -np.inf if adjusted else rival - _SURE_LOSS * tie
            if node.depth >= DEEP and len(entries) > LARGE:
                least, floor = max(lightest, LEAST_SHARE * whole[0]), -np.inf
            while True:
                if order_sums is not None:
                    trial = cut_by_median(settings, sequence, rows, whole[0], order_sums, node, least)
                elif settings.classes == 0 or (settings.criterion == layout.GINI and settings.classes == 2):
                    trial = cut_by_mean(settings, sequence, lookup, whole, node, direction, least, tie, floor)
                else:
                    trial = cut_by_classes(
                        settings, sequence, lookup, whole, tallies, node, direction, least, tie, floor
                    )
                if trial[1] or least == lightest:
                    break
                least = lightest
            if trial[0] > gain + tie and trial[1] > missing_low * gaps:
                gain, cut, low_weight = trial[0], trial[1] - missing_low * gaps, trial[2]
                missing = 1 - missing_low if gaps and with_missing else -1
                if settings.threshold_penalty:
                    gain -= settings.unit * math.log2(trial[3])
        if settings.threshold_penalty and gain <= tie:
            gain = -np.inf
        passed = 0
        for level in scratch.lists[ORDER, :count]:
            sides[level] = passed >= cut
            passed += starts[level + 1] - starts[level]

    if settings.subset_penalty and count > FREE_LEVELS and not (multiway and settings.gain_ratio):
        chance = min(count, 2 * (count - FREE_LEVELS)) * _chance_gain(settings, node, total)
        gain -= 2 * chance if multiway else chance  # a branch for each level loses as much again on new rows
    if own_branch:
        large_enough = present >= settings.min_leaf and min(absent[0], whole[0]) >= lightest
        if gain == -np.inf and large_enough:  # split the present values from the missing ones
            gain, cut, low_weight = 0.0, present, whole[0]
            for level in range(count):
                sides[level] = 0
        if order_sums is None:
            apart = purity(settings, whole, table) + purity(settings, absent, table)
            gain += apart - purity(settings, total, table)
        else:
            sums = order_sums[0, : len(entries) + 1]
            gain += node.loss
            for part in (entries[:present], entries[present:]):
                load(sums, part, rows, node)
                gain -= absolute_loss(sums, rows, node)

    for level in range(count):
        code = entries[starts[level]] >> layout.RANK_SHIFT
        if code == layout.MISSING_RANK:
            missing = sides[level]
        else:
            level_branches[code] = sides[level]
    found.gain, found.cut, found.missing, found.low, found.high = gain, cut, missing, 0, 1
    if settings.gain_ratio and gain > -np.inf:
        pieces = x_log_x(total[0] - whole[0], table)
        for level in range(count if multiway else 2):
            piece = scratch.level_tallies[level, 0] if multiway else abs(level * whole[0] - low_weight)
            pieces += x_log_x(piece, table)
        found.information = x_log_x(total[0], table) - pieces


@step
def _chance_gain(settings: Settings, node: Any, total: Any) -> float:
    """What each further level is expected to add to the gain of a column that is only noise."""
    if settings.criterion == layout.ENTROPY:
        return node.weight / node.rows / (2 * math.log(2))
    classes = 0
    for slot in range(1, 1 + settings.classes):
        classes += total[slot] > 0
    return node.loss / node.rows / max(classes - 1, 1)


@step
def _multiway_gain(
    settings: Settings, count: int, gaps: int, table: Any, scratch: Scratch, lightest: float
) -> tuple[float, int]:
    """The gain of one branch per level, and the branch that missing values join best if they may choose."""
    tallies, joined = scratch.tallies, scratch.tallies[0]
    chooses = gaps > 0 and settings.missing == layout.BEST_SIDE
    score, large_enough, best_change, missing = 0.0, 0, -np.inf, -1
    for level in range(count):
        tally = scratch.level_tallies[level]
        if tally[0] == 0:  # pooled with another
            continue
        alone = purity(settings, tally, table)
        score += alone
        large_enough += tally[0] >= lightest
        if chooses:
            combine(joined, tally, 1.0, tallies[ABSENT])
            change = purity(settings, joined, table) - alone
            if change > best_change:
                best_change, missing = change, scratch.lists[SIDES, level]
    if large_enough < 2:
        return -np.inf, -1
    before = purity(settings, tallies[TOTAL if chooses else SEARCHED], table)
    return score + (best_change if chooses else 0.0) - before, missing


@step
def choose_column(settings: Settings, node: Any, candidates: Any) -> int:
    """The highest gain, or the highest gain ratio among gains of at least the average; -1 for no split."""
    tie = tie_margin(settings, node)
    floor = settings.min_gain * node.weight - tie
    if settings.gain_ratio:
        gains, valid = 0.0, 0
        for found in candidates:
            if found.gain > -np.inf:
                gains, valid = gains + found.gain, valid + 1
        floor = max(floor, tie, gains / max(valid, 1) - tie)
    best, chosen = -np.inf, -1
    for column in range(len(candidates)):
        found = candidates[column]
        if found.gain >= floor:
            score = node.weight * found.gain / found.information if settings.gain_ratio else found.gain
            if score > best + tie:
                best, chosen = score, column
    return chosen
