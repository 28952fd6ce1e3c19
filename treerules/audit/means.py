"""The average answer at every node of an outline."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treerules.core.outline import Outline
from treerules.core.rules import Rule
from treerules.core.table import Floats, Integers


class NodeMeans(NamedTuple):
    masses: Floats
    """The training weight that reached each node. A rule without figures counts as one."""
    means: Floats
    parents: Integers


def node_means(shape: Outline, answer: Callable[[Rule], tuple[float, ...]]) -> NodeMeans:
    nodes = shape.nodes
    leaves = [node.leaf for node in nodes if node.leaf]
    at_leaf = np.array([node.leaf is not None for node in nodes])
    answers = np.array([answer(leaf) for leaf in leaves])
    parents, depths = np.array([node.parent for node in nodes]), [0]
    for node in nodes[1:]:
        depths.append(depths[node.parent] + 1)

    # Each row holds a node's weighted answers and then its weight, and is added to its parent's.
    sums = np.zeros((len(nodes), answers.shape[1] + 1))
    weights = np.array([_mass(leaf) for leaf in leaves])[:, None]
    sums[at_leaf] = np.hstack([weights * answers, weights])
    levels = np.split(np.argsort(depths), np.bincount(depths).cumsum()[:-1])
    for level in reversed(levels[1:]):
        np.add.at(sums, parents[level], sums[level])
    masses = sums[:, -1]
    means = sums[:, :-1] / np.where(masses > 0, masses, 1)[:, None]
    for level in levels[1:]:
        empty = level[masses[level] == 0]
        means[empty] = means[parents[empty]]
    means[at_leaf] = answers
    return NodeMeans(masses, means, parents)


def _mass(leaf: Rule) -> float:
    mass = leaf.support.mass if leaf.support else None
    return 1.0 if mass is None else mass
