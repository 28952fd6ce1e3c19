"""Sending rows through a grown tree, to see what each node would get wrong."""

from typing import Any, NamedTuple

import numpy as np

from treerules.learn.kernels.layout import ABSOLUTE, EVERY_BRANCH, SQUARED
from treerules.model.table import Floats
from treerules.util.jit import kernel, step


class EncodedRows(NamedTuple):
    """Rows to send through a tree, encoded as its training data was."""

    matrix: Floats
    outcomes: Floats
    weights: Floats

    def take(self, indices: Any) -> "EncodedRows":
        return EncodedRows(*(part.take(indices, axis=0) for part in self))


@step
def branch_of(tree: Any, node: Any, row: Any) -> int:
    """The branch that a row takes at a node of a `NodeArrays`, by the first test whose value it has."""
    for index in range(node.first_test, node.first_test + node.tests):
        test = tree.tests[index]
        value = row[test.column]
        if value != value:
            continue
        if test.levels == 0:
            return test.low + (value > test.threshold) * (test.high - test.low)  # no branch to mispredict
        low, high = test.first_level, test.first_level + test.levels
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if tree.levels[middle, 0] <= value else (low, middle)
        return tree.levels[low, 1] if tree.levels[low, 0] == value else test.high
    return node.missing


@step
def visit(tree: Any, root: Any, row: Any, weight: float, visited: Any, weights: Any) -> int:
    """List the nodes that a row reaches from `root`, each with the weight that arrives. Returns how many."""
    visited[0], weights[0] = root, weight
    done, count = 0, 1
    while done < count:
        node = tree.nodes[visited[done]]
        if node.branches:
            branch = branch_of(tree, node, row)
            if branch != EVERY_BRANCH:
                visited[count], weights[count] = node.first_child + branch, weights[done]
                count += 1
            for child in range(node.first_child, node.first_child + node.branches * (branch == EVERY_BRANCH)):
                if tree.nodes[child].weight > 0:
                    visited[count] = child
                    weights[count] = weights[done] * tree.nodes[child].weight / node.weight
                    count += 1
        done += 1
    return count


@kernel
def route_rows(
    tree: Any, criterion: int, rows: EncodedRows, errors: Any, scores: Any, sums: Any, trail: Any
) -> None:
    """Add to `errors` each node's loss as a leaf, and to `sums` the `scores` of each row's leaves."""
    visited, shares = trail
    for row in range(len(rows.outcomes)):
        for reached in range(visit(tree, np.int64(0), rows.matrix[row], 1.0, visited, shares)):
            index = visited[reached]
            node = tree.nodes[index]
            miss = abs(rows.outcomes[row] - node.value)
            loss = miss * miss if criterion == SQUARED else miss if criterion == ABSOLUTE else min(miss, 1.0)
            errors[index] += shares[reached] * rows.weights[row] * loss
            for score in range(sums.shape[1] if node.branches == 0 else 0):
                sums[row, score] += shares[reached] * scores[index, score]


@kernel
def tally_rows(tree: Any, rows: EncodedRows, reached: Any, totals: Any, trail: Any) -> None:
    """Add up each node's rows, and its weight by class; for a number, its weight and total residual."""
    visited, shares = trail
    for row in range(len(rows.outcomes)):
        outcome = rows.outcomes[row]
        for position in range(visit(tree, np.int64(0), rows.matrix[row], 1.0, visited, shares)):
            index, weight = visited[position], shares[position] * rows.weights[row]
            reached[index] += shares[position]
            if tree.counts.shape[1]:
                totals[index, np.uint32(outcome)] += weight
            else:
                totals[index, 0] += weight
                totals[index, 1] += weight * (outcome - tree.nodes[index].value)
