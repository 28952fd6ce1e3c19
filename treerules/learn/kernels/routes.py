"""Sending rows through a grown tree, to see what each node would get wrong."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.learn.kernels.layout import ABSOLUTE, EVERY_BRANCH, SQUARED
from treerules.util.jit import kernel, step


class Routes(NamedTuple):
    nodes: NDArray[Any]
    tests: NDArray[Any]
    levels: NDArray[np.int64]


@step
def branch_of(routes: Routes, node: Any, row: Any) -> int:
    for place in range(node.first_test, node.first_test + node.tests):
        test = routes.tests[place]
        value = row[test.column]
        if value != value:
            continue
        if test.levels == 0:
            return test.low + (value > test.threshold) * (test.high - test.low)  # no branch to mispredict
        low, high = test.first_level, test.first_level + test.levels
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if routes.levels[middle, 0] <= value else (low, middle)
        return routes.levels[low, 1] if routes.levels[low, 0] == value else test.high
    return node.missing


@step
def visit(routes: Routes, root: Any, row: Any, weight: float, visited: Any, weights: Any) -> int:
    """List the nodes that a row reaches from `root`, each with the weight that arrives. Returns how many."""
    visited[0], weights[0] = root, weight
    done, count = 0, 1
    while done < count:
        node = routes.nodes[visited[done]]
        if node.branches:
            branch = branch_of(routes, node, row)
            if branch != EVERY_BRANCH:
                visited[count], weights[count] = node.first_child + branch, weights[done]
                count += 1
            for child in range(node.first_child, node.first_child + node.branches * (branch == EVERY_BRANCH)):
                if routes.nodes[child].weight > 0:
                    visited[count], weights[count] = (
                        child,
                        weights[done] * routes.nodes[child].weight / node.weight,
                    )
                    count += 1
        done += 1
    return count


@kernel
def try_rows(
    routes: Routes,
    criterion: int,
    matrix: Any,
    chosen: Any,
    outcomes: Any,
    row_weights: Any,
    errors: Any,
    scores: Any,
    answers: Any,
    visited: Any,
    weights: Any,
) -> None:
    """Add to `errors` what each node as a leaf loses on the chosen rows; to `answers`, their scores."""
    for place in range(len(chosen)):
        row = chosen[place]
        for step_taken in range(visit(routes, np.int64(0), matrix[row], 1.0, visited, weights)):
            index = visited[step_taken]
            node = routes.nodes[index]
            miss = abs(outcomes[row] - node.value)
            loss = miss * miss if criterion == SQUARED else miss if criterion == ABSOLUTE else min(miss, 1.0)
            errors[index] += weights[step_taken] * row_weights[row] * loss
            for score in range(answers.shape[1] if node.branches == 0 else 0):
                answers[place, score] += weights[step_taken] * scores[index, score]
