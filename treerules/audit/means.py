"""The average answer at every node of an outline, as arrays."""

from collections.abc import Callable

import numpy as np

from treerules.compile.outline import Outline
from treerules.compile.totals import node_totals
from treerules.model.rules import Rule
from treerules.model.table import Floats, Integers


def node_means(
    shape: Outline, answer: Callable[[Rule], tuple[float, ...]]
) -> tuple[Floats, Floats, Integers]:
    """Each node's training weight, mean answer and parent. A node of no rows has its parent's mean."""
    totals = node_totals(shape, answer)
    means: list[tuple[float, ...]] = []
    for node, total in zip(shape.nodes, totals, strict=True):
        means.append(total.answer or (means[node.parent] if means else (0.0,) * len(totals[-1].answer)))
    parents = [node.parent for node in shape.nodes]
    return np.array([total.mass for total in totals]), np.array(means), np.array(parents)
