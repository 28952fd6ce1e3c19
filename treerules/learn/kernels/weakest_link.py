"""The alpha at which each node is cut off, for all of cost-complexity pruning in one pass."""

from typing import Any

import numpy as np

from treerules.util.jit import kernel, step

_NONE = -1


@kernel
def weakest_links(nodes: Any, alphas: Any, ceilings: Any, savings: Any, heaps: Any) -> None:
    """Node i is a leaf of the cheapest subtree for alphas[i] <= alpha < ceilings[i].

    Each subtree keeps a max-heap of its internal nodes by alpha. A node absorbs each descendant with a
    higher alpha than its own, since it is pruned before them. `savings` holds the loss that pruning a node
    adds and the leaves it removes; `heaps` holds a node's two children in the heap, and its subtree's top.
    """
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        alphas[index], heaps[index, 2] = -np.inf, _NONE
        if node.branches == 0:
            continue
        top: Any = np.int64(_NONE)  # typed, or numba would compile `_merge` again for the literal
        loss, leaves = node.loss, -1.0
        for child in range(node.first_child, node.first_child + node.branches):
            loss -= nodes[child].loss
            leaves += nodes[child].weight > 0
            top = _merge(top, heaps[child, 2], alphas, heaps)
        while top != _NONE and alphas[top] * leaves >= loss:
            loss, leaves = loss + savings[top, 0], leaves + savings[top, 1]
            top = _merge(heaps[top, 0], heaps[top, 1], alphas, heaps)
        alphas[index], savings[index, 0], savings[index, 1] = max(loss, 0.0) / leaves, loss, leaves
        heaps[index, 0], heaps[index, 1], heaps[index, 2] = top, _NONE, index
    ceilings[0] = np.inf
    for index in range(len(nodes)):
        for child in range(nodes[index].first_child, nodes[index].first_child + nodes[index].branches):
            ceilings[child] = min(ceilings[index], alphas[index])


@step
def _merge(first: int, second: int, alphas: Any, heaps: Any) -> int:
    """Join two skew heaps."""
    if first == _NONE or (second != _NONE and alphas[second] > alphas[first]):
        first, second = second, first
    top = first
    while second != _NONE:
        below = heaps[first, 1]
        if below == _NONE or alphas[second] > alphas[below]:
            below, second = second, below
        heaps[first, 0], heaps[first, 1] = below, heaps[first, 0]
        first = below
    return top
