"""What cross-validation needs of a tree's nodes beyond their errors: how well they tell the risk."""

import math
from typing import Any

from treerules.util.jit import kernel, step

_LEAST_SHARE = 1e-15  # of a class that a fold's tree never saw


@kernel
def score_risks(tree: Any, unseen: Any, least_gain: float, prior: float, shares: Any, scores: Any) -> None:
    """Fill the two rows of `scores` with each node's entropy, and its log loss on the `unseen` class weights.

    A node's probabilities are drawn towards its parent's, which weigh as `prior`, so a small pure leaf is
    not certain. Nodes below one that has less entropy than `least_gain` are passed over.
    """
    nodes = tree.nodes
    for label in range(shares.shape[1]):
        shares[0, label] = tree.counts[0, label] / nodes[0].weight
    for index in range(len(nodes)):
        if index == 0:
            _score(tree, unseen, index, index, prior, shares, scores)
        if scores[0, index] > least_gain:
            for child in range(nodes[index].first_child, nodes[index].first_child + nodes[index].branches):
                _score(tree, unseen, child, index, prior, shares, scores)


@step
def _score(tree: Any, unseen: Any, index: int, parent: int, prior: float, shares: Any, scores: Any) -> None:
    weight = tree.nodes[index].weight
    for label in range(shares.shape[1]):
        count = tree.counts[index, label] if weight > 0 else 0.0
        shares[index, label] = (count + prior * shares[parent, label]) / (weight + prior)
        if count > 0:
            scores[0, index] += count * math.log(weight / count)
        if unseen[index, label] > 0:
            scores[1, index] -= unseen[index, label] * math.log(max(shares[index, label], _LEAST_SHARE))


@kernel
def find_leaves(nodes: Any, for_answers: Any, for_risks: Any, leaves: Any) -> None:
    """Flag the leaves of the subtree that keeps the splits flagged in `for_answers` or `for_risks`.

    A split of `for_answers` is first unflagged if all the leaves below it give the node's own answer.
    """
    for index in range(len(nodes) - 1, -1, -1):
        node, busy = nodes[index], False
        for child in range(node.first_child, node.first_child + node.branches * for_answers[index]):
            busy |= for_answers[child] or nodes[child].value != node.value
        for_answers[index] = busy
    leaves[0] = True
    for index in range(len(nodes)):
        if leaves[index] and (for_answers[index] or for_risks[index]):
            leaves[index] = False
            for child in range(nodes[index].first_child, nodes[index].first_child + nodes[index].branches):
                leaves[child] = True
