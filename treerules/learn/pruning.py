"""Pruning: functions from a grown tree to a smaller one. Each works with any criterion."""

import heapq
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from treerules.learn.grower import Grower
from treerules.learn.kernels.error_based import Confidence, RowStack, prune_by_error
from treerules.learn.kernels.layout import GINI, TIE
from treerules.learn.kernels.routes import EncodedRows
from treerules.learn.kernels.weakest_link import weakest_links
from treerules.learn.node_arrays import NodeArrays
from treerules.model.table import Floats, Integers
from treerules.util.jit import in_threads, interruptible
from treerules.util.progress import progress

_CACHED_NODES = 20_000


def alpha_ranges(tree: NodeArrays) -> tuple[Floats, Floats]:
    """For each node, the alphas at which it becomes a leaf of the optimal subtree, and is removed."""
    size = len(tree.nodes)
    alphas, ceilings = np.empty(size), np.empty(size)
    weakest_links(tree.nodes, alphas, ceilings, np.empty((size, 2)), np.empty((size, 3), np.int64))
    return alphas, ceilings


def alpha_sequence(tree: NodeArrays) -> Floats:
    """The alphas at which the cheapest subtree shrinks, rising."""
    alphas, ceilings = alpha_ranges(tree)
    return np.unique(alphas[(tree.nodes["branches"] > 0) & (alphas < ceilings)])


def at_alpha(tree: NodeArrays, alpha: float) -> NodeArrays:
    """The smallest subtree that minimises loss + alpha * leaves."""
    return tree.cut(alpha_ranges(tree)[0] <= alpha + TIE * (alpha + 1e-3 * tree.nodes["loss"]))


def cross_validated(
    grower: Grower, grow: Callable[[Floats], NodeArrays], folds: int | None, seed: int
) -> NodeArrays:
    """The tree of the weakest-link sequence that errs least on held-out folds; the smaller wins a tie."""
    data = grower.data
    # Small tables need many folds to steady the choice; large ones need few.
    cells = data.rows * len(data.values)
    count = min(folds or (10 if cells <= 500_000 else 5 if cells <= 2_000_000 else 3), data.rows)
    dealt = data.deal(seed)
    assert len(data.entries)  # sorted here, before the threads need them

    with progress("Growing and cross-validating", count + 1) as advance:

        def run(held_out: Integers) -> Any:
            """The whole tree; or of a fold's tree, its share of the weight, alpha ranges and errors."""
            weights = data.weights.copy()
            weights[held_out] = 0
            tree = grow(weights)
            advance(1)
            if not len(held_out):
                return tree
            errors = tree.evaluate(grower.settings.criterion, _grouped(tree, data.encode(held_out)))[0]
            return weights.sum() / data.weights.sum(), alpha_ranges(tree), errors

        held = [np.sort(dealt[fold::count]) for fold in range(count if count > 1 else 0)]
        whole, *trials = in_threads(run, [dealt[:0], *held])
    steps = np.concatenate([[0.0], alpha_sequence(whole)])
    midway = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.finfo(float).max)
    changes = np.zeros(len(midway) + 1)
    for share, limits, errors in trials:
        first, end = (np.searchsorted(midway * share, limit) for limit in limits)
        changes += np.bincount(first, errors * (first < end), len(changes))
        changes -= np.bincount(end, errors * (first < end), len(changes))
    totals = np.cumsum(changes)[:-1]
    chosen = at_alpha(whole, steps[np.flatnonzero(totals <= totals.min() + TIE * totals.max())[-1]])
    return _without_redundant_splits(chosen) if grower.settings.classes else chosen


def _grouped(tree: NodeArrays, rows: EncodedRows) -> EncodedRows:
    """The rows sorted by the subtree they enter, so that each part of a large tree stays in the cache."""
    if len(tree.nodes) < _CACHED_NODES:
        return rows
    top = tree.cut(tree.nodes["rows"] < _CACHED_NODES)
    subtrees = top.evaluate(GINI, rows, np.arange(len(top.nodes), dtype=np.float64)[:, None])[1]
    return rows.take(subtrees[:, 0].argsort())


def _without_redundant_splits(tree: NodeArrays) -> NodeArrays:
    """Prune each subtree whose nodes all have one label, since it changes no prediction."""
    labels, uniform = tree.nodes["value"], tree.nodes["branches"] == 0
    parents, children = tree.edges()
    while True:
        differs = ~uniform[children] | (labels[children] != labels[parents])
        mixed = np.bincount(parents, differs, len(uniform)) > 0
        if (uniform != mixed).all():
            return tree.cut(uniform)
        uniform = ~mixed


def before_splitting(tree: NodeArrays, errors: Floats) -> NodeArrays:
    """Keep a split only if its children, as leaves, err less on the validation rows than it does."""
    return tree.cut(tree.sum_children(errors) >= errors * (1 - TIE))


def reduced_error(tree: NodeArrays, errors: Floats) -> NodeArrays:
    """From the leaves up, cut a subtree if a leaf errs less on the validation rows."""
    best, leaves = errors.tolist(), np.zeros(len(errors), bool)
    for node, children in reversed(_splits(tree)):
        below = sum(best[children])
        leaves[node] = best[node] < below * (1 - TIE)
        best[node] = min(best[node], below)
    return tree.cut(leaves)


def pessimistic(tree: NodeArrays, unit: float) -> NodeArrays:
    """Quinlan's 1987 rule: with half an error added per leaf, a subtree must win by a standard error."""
    rows = tree.nodes["weight"] / unit
    as_leaf = np.where(rows > 0, rows - tree.counts.max(axis=1) / unit + 0.5, 0)
    totals = as_leaf.tolist()
    for node, children in reversed(_splits(tree)):
        totals[node] = sum(totals[children])
    as_tree = np.array(totals)
    deviation = np.sqrt(as_tree * np.maximum(rows - as_tree, 0) / np.maximum(rows, TIE))
    return tree.cut(as_leaf <= as_tree + deviation)


def error_based(tree: NodeArrays, grower: Grower, order: Any, factor: float, raising: bool) -> NodeArrays:
    """C4.5's pruning. With the rows in the `order` of their leaves, each node reads one stretch of memory."""
    rows, size = grower.data.encoded.take(order), len(tree.nodes)
    confidence = Confidence(float(factor), -NormalDist().inv_cdf(factor), grower.settings.unit, raising)
    room = 32 * len(order)  # reserved, but only touched as far as the tree needs
    while True:
        pruned = tree._replace(nodes=tree.nodes.copy(), counts=tree.counts.copy())
        stack = RowStack(np.empty(room, np.int64), np.empty(room), np.empty(room, np.int64))
        stack.rows[: len(order)], stack.shares[: len(order)] = np.arange(len(order)), 1
        per_node = np.empty((size, 3), np.int64), np.empty(size), np.zeros_like(tree.counts)
        scratch = *per_node, np.empty(size, np.int64), np.empty(size)
        if interruptible(prune_by_error, grower.settings, pruned, confidence, rows, stack, scratch):
            pruned.label(grower.tie_order)
            return pruned
        room *= 2


def best_first(tree: NodeArrays, max_leaves: int) -> NodeArrays:
    """The subtree that best-first growth gives: split the leaf with the most gain, up to `max_leaves`."""
    nodes = tree.nodes
    gains, sizes = nodes["loss"] - tree.sum_children(nodes["loss"]), nodes["branches"]
    leaves, count, frontier = np.ones(len(nodes), bool), 1, [(0.0, 0)]
    while frontier:
        _, node = heapq.heappop(frontier)
        if sizes[node] and count + sizes[node] - 1 <= max_leaves:
            leaves[node], count = False, count + sizes[node] - 1
            for child in range(nodes["first_child"][node], nodes["first_child"][node] + sizes[node]):
                heapq.heappush(frontier, (-gains[child], child))
    return tree.cut(leaves)


def _splits(tree: NodeArrays) -> list[tuple[int, slice]]:
    """Each inner node with its children, parents first."""
    inner = np.flatnonzero(tree.nodes["branches"])
    spans = tree.nodes[["first_child", "branches"]][inner].tolist()
    return [
        (node, slice(first, first + count))
        for node, (first, count) in zip(inner.tolist(), spans, strict=True)
    ]
