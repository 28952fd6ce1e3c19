"""C4.5's pruning: replace a subtree by a leaf, or by its largest branch, where that should err no more."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.learn.kernels.criteria import class_loss, clear
from treerules.learn.kernels.layout import EVERY_BRANCH, Settings
from treerules.learn.kernels.routes import Routes, branch_of, visit
from treerules.model.table import Floats
from treerules.util.jit import kernel, step

_SLACK = 0.1  # errors by which the smaller tree may be worse, as in C4.5


class Confidence(NamedTuple):
    factor: float
    deviations: float
    """The normal quantile of 1 - factor."""
    unit: float


class Lists(NamedTuple):
    """The rows at each node on the current path and at their children, as a stack."""

    rows: NDArray[np.int64]
    shares: Floats
    branches: NDArray[np.int64]


@step
def _expected_errors(counts: Any, confidence: Confidence) -> float:
    """The upper confidence limit on a leaf's errors."""
    total = most = 0.0
    for count in counts:
        total, most = total + count / confidence.unit, max(most, count / confidence.unit)
    if total <= 0:
        return 0.0
    errors = total - most
    limit = total
    if max(errors, 1.0) + 0.5 < total:
        rate, square = (max(errors, 1.0) + 0.5) / total, confidence.deviations**2
        margin = math.sqrt(square * (rate * (1 - rate) + square / (4 * total)) / total)
        limit = total * (rate + square / (2 * total) + margin) / (1 + square / total)
    if errors >= 1:
        return limit
    # The normal approximation fails below one error: interpolate from the exact limit for none.
    with_none = total * (1 - confidence.factor ** (1 / total))
    return with_none + errors * (max(limit, 1.0) - with_none)


@kernel
def prune_by_error(
    settings: Settings,
    routes: Routes,
    counts: Any,
    confidence: Confidence,
    raising: bool,
    matrix: Any,
    outcomes: Any,
    row_weights: Any,
    lists: Lists,
    path: Any,
    expected: Any,
    trial: Any,
    visited: Any,
    weights: Any,
) -> bool:
    """Prune the nodes in place, recounting where rows move. Returns False if the lists are too short.

    Each row of `path` is a node, how many of its children are done (-1 on arrival), and the lists' top.
    """
    nodes = routes.nodes
    nodes[0].start, nodes[0].end = 0, len(outcomes)
    path[0, 0], path[0, 1], path[0, 2] = 0, -1, len(outcomes)
    depth = 0
    while depth >= 0:
        index, done = path[depth, 0], path[depth, 1]
        node = nodes[index]
        if done < 0:
            _recount(settings, node, counts[index], lists, outcomes, row_weights)
            if node.weight == 0:
                node.branches = 0
            path[depth, 1], path[depth, 2] = (
                0,
                _distribute(routes, node, matrix, lists, row_weights, path[depth, 2], weights),
            )
            if path[depth, 2] < 0:
                return False
        elif done < node.branches:
            path[depth, 1] += 1
            depth += 1
            path[depth, 0], path[depth, 1], path[depth, 2] = node.first_child + done, -1, path[depth - 1, 2]
        else:
            as_leaf = _expected_errors(counts[index], confidence)
            as_tree, as_branch, largest = 0.0, np.inf, node.first_child
            for child in range(node.first_child, node.first_child + node.branches):
                as_tree += expected[child]
                if nodes[child].weight > nodes[largest].weight:
                    largest = child
            if raising and node.branches and nodes[largest].branches:
                _gather(routes, node, largest, matrix, outcomes, row_weights, lists, trial, visited, weights)
                as_branch = expected[largest] + _added_errors(
                    nodes, largest, counts, trial, confidence, visited
                )
            if node.branches == 0 or as_leaf <= min(as_tree, as_branch) + _SLACK:
                node.branches, expected[index] = 0, as_leaf
            elif as_branch <= as_tree + _SLACK:
                path[depth, 1], path[depth, 2] = -1, nodes[node.first_child].start
                raised = nodes[largest]
                node.first_child, node.branches, node.missing = (
                    raised.first_child,
                    raised.branches,
                    raised.missing,
                )
                node.first_test, node.tests = raised.first_test, raised.tests
                continue
            else:
                expected[index] = as_tree
            depth -= 1
    return True


@step
def _recount(
    settings: Settings, node: Any, counts: Any, lists: Lists, outcomes: Any, row_weights: Any
) -> None:
    clear(counts)
    rows = weight = 0.0
    for place in range(node.start, node.end):
        row, share = lists.rows[place], lists.shares[place]
        counts[np.int64(outcomes[row])] += share * row_weights[row]
        rows, weight = rows + share, weight + share * row_weights[row]
    node.rows, node.weight, node.loss = rows, weight, class_loss(settings, counts, weight) if weight else 0.0


@step
def _distribute(
    routes: Routes, node: Any, matrix: Any, lists: Lists, row_weights: Any, top: int, known: Any
) -> int:
    """List each child's rows above `top`. Returns the new top, or -1 if there is no room."""
    if node.branches == 0:
        return top
    children = routes.nodes[node.first_child : node.first_child + node.branches]
    for branch in range(node.branches):
        children[branch].end, known[branch] = 0, 0.0
    spread, all_known = 0, 0.0
    for place in range(node.start, node.end):
        branch = lists.branches[place] = branch_of(routes, node, matrix[lists.rows[place]])
        if branch == EVERY_BRANCH:
            spread += 1
        else:
            weight = lists.shares[place] * row_weights[lists.rows[place]]
            children[branch].end += 1
            known[branch] += weight
            all_known += weight
    for branch in range(node.branches):
        child = children[branch]
        size = child.end + spread if child.end else 0
        child.start = child.end = top
        top += size
    if top > len(lists.rows):
        return -1
    for place in range(node.start, node.end):
        taken = lists.branches[place]
        for branch in range(max(taken, 0), node.branches if taken == EVERY_BRANCH else taken + 1):
            if known[branch] > 0:
                child = children[branch]
                lists.rows[child.end] = lists.rows[place]
                lists.shares[child.end] = lists.shares[place] * (
                    1.0 if taken >= 0 else known[branch] / all_known
                )
                child.end += 1
    return top


@step
def _gather(
    routes: Routes,
    node: Any,
    largest: int,
    matrix: Any,
    outcomes: Any,
    row_weights: Any,
    lists: Lists,
    trial: Any,
    visited: Any,
    weights: Any,
) -> None:
    """Add to `trial` what the largest child's subtree would receive from the rest of the node."""
    elsewhere = 1 - routes.nodes[largest].weight / node.weight
    for place in range(node.start, node.end):
        branch, row = lists.branches[place], lists.rows[place]
        if branch != largest - node.first_child:
            weight = lists.shares[place] * row_weights[row] * (elsewhere if branch == EVERY_BRANCH else 1.0)
            for reached in range(visit(routes, largest, matrix[row], weight, visited, weights)):
                trial[visited[reached], np.int64(outcomes[row])] += weights[reached]


@step
def _added_errors(
    nodes: Any, root: int, counts: Any, trial: Any, confidence: Confidence, pending: Any
) -> float:
    """What the rows in `trial` add to the errors expected below `root`. Clears `trial` as it goes."""
    added, waiting, pending[0] = 0.0, 1, root
    while waiting:
        waiting -= 1
        index = pending[waiting]
        node, arrived = nodes[index], 0.0
        for label in range(counts.shape[1]):
            arrived += trial[index, label]
            trial[index, label] += counts[index, label]
        if arrived > 0 and node.branches == 0:
            added += _expected_errors(trial[index], confidence) - _expected_errors(counts[index], confidence)
        for child in range(node.first_child, node.first_child + node.branches * (arrived > 0)):
            pending[waiting] = child
            waiting += 1
        clear(trial[index])
    return added
