"""The average answer at every node of an outline, as arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treerules.compile.outline import Outline
from treerules.compile.totals import node_totals
from treerules.model.rules import Rule
from treerules.model.table import Floats, Integers


class NodeMeans(NamedTuple):
    masses: Floats
    """A rule without support counts as one."""
    means: Floats
    """A node that no training row reached has its parent's."""
    parents: Integers


def node_means(shape: Outline, answer: Callable[[Rule], tuple[float, ...]]) -> NodeMeans:
    totals = node_totals(shape, answer)
    means: list[tuple[float, ...]] = []
    for node, total in zip(shape.nodes, totals, strict=True):
        means.append(total.answer or (means[node.parent] if means else (0.0,) * len(totals[-1].answer)))
    parents = [node.parent for node in shape.nodes]
    return NodeMeans(np.array([total.mass for total in totals]), np.array(means), np.array(parents))
