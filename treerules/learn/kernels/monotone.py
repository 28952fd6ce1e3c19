"""Monotone trees: each node has bounds on its mean, and a split is made only if its sides keep to them.

A split on a monotone column must also order its sides, and gives them the point between their means as a
bound. All that grows below one side then stays below all that grows below the other, however it is pruned.
No mean is ever clipped, so a rule's answer remains that of its own rows.
"""

import math
from typing import Any

from treerules.learn.kernels.layout import MISSING_RANK, RANK_SHIFT, TIE, Growth, Settings
from treerules.util.jit import step

_SHARE_MARGIN = 1e-5  # more than writing counts and probabilities to six digits can move a share


@step
def _margin(settings: Settings, node: Any) -> float:
    """How far the two sides keep from the point between them, so that no rounding can swap their order."""
    if settings.classes:
        return _SHARE_MARGIN
    return TIE * math.sqrt(node.loss / node.weight) + 1e-15 * abs(node.value)


@step
def within_bounds(node: Any, low: float, high: float) -> bool:
    return node.lower <= min(low, high) and max(low, high) <= node.upper


@step
def allows_cut(
    settings: Settings, node: Any, direction: int, means: tuple[float, float], entries: tuple[Any, Any]
) -> bool:
    """Whether a cut between two entries may leave these means, or shares of the second class."""
    # Missing values have no place in the column's order.
    is_free = direction == 0 or max(entries[0], entries[1]) >> RANK_SHIFT == MISSING_RANK
    in_order = is_free or direction * (means[1] - means[0]) > 4 * _margin(settings, node)
    return in_order and within_bounds(node, means[0], means[1])


@step
def pass_bounds(settings: Settings, growth: Growth, node: Any) -> None:
    """Give the two children of a node their bounds."""
    low, high = growth.nodes[node.first_child], growth.nodes[node.first_child + 1]
    low.lower = high.lower = node.lower
    low.upper = high.upper = node.upper
    test = growth.tests[node.first_test]
    direction = growth.candidates[test.column].direction if test.high_row >= 0 else 0
    middle, margin = (low.value + high.value) / 2, _margin(settings, node)
    if settings.classes:
        shares = growth.counts[node.first_child :, 1]
        middle = (shares[0] / low.weight + shares[1] / high.weight) / 2
    if direction > 0:
        low.upper, high.lower = middle - margin, middle + margin
    elif direction < 0:
        high.upper, low.lower = middle - margin, middle + margin
