"""Surrogate tests: how well another column predicts the branch that a split chose."""

from typing import Any

import numpy as np

from treerules.learn.kernels.criteria import clear
from treerules.learn.kernels.layout import BELOW_RANK, RANK_SHIFT, ROW_BITS, TIE, Growth, SortedSample
from treerules.learn.kernels.search import count_present, is_constant
from treerules.util.jit import step


@step
def search_surrogate(
    sample: SortedSample, growth: Growth, node: Any, column: int, heaviest: int, votes: Any
) -> None:
    """Make the column's candidate its best imitation of the split.

    Its gain is the weight on which it agrees with the split, less that of the heaviest branch.
    """
    found, entries = growth.candidates[column], sample.entries[column, node.start : node.end]
    found.gain = -np.inf
    if is_constant(entries):
        return
    entries = entries[: count_present(entries)]
    level_branches = growth.level_branches[sample.level_starts[column] : sample.level_starts[column + 1]]
    low, whole = votes[0, : node.branches], votes[1, : node.branches]
    clear(low)
    clear(whole)
    for entry in entries:
        if sample.branches[entry & ROW_BITS] >= 0:
            whole[sample.branches[entry & ROW_BITS]] += sample.rows[entry & ROW_BITS, 1]
    agreed = 0.0
    for index in range(len(entries)):
        row = entries[index] & ROW_BITS
        if sample.branches[row] >= 0:
            low[sample.branches[row]] += sample.rows[row, 1]
        if index + 1 < len(entries) and (entries[index] ^ entries[index + 1]) <= BELOW_RANK:
            continue
        below = above = heaviest
        for branch in range(node.branches):
            if low[branch] > low[below]:
                below = branch
            if whole[branch] - low[branch] > whole[above] - low[above]:
                above = branch
        if len(level_branches):
            level_branches[entries[index] >> RANK_SHIFT] = below
            agreed += low[below]
            found.high = heaviest
            clear(low)
        elif below != above and index + 1 < len(entries) and low[below] + whole[above] - low[above] > agreed:
            agreed = low[below] + whole[above] - low[above]
            found.cut, found.low, found.high = index + 1, below, above
    if agreed > whole[heaviest] + TIE * node.weight:
        found.gain = agreed - whole[heaviest]
