"""A grown tree as arrays, which pruning edits before any rule is made."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.learn.kernels.layout import TIE
from treerules.learn.kernels.routes import EncodedRows, route_rows
from treerules.model.table import Flags, Floats, Integers
from treerules.util.jit import interruptible


class NodeArrays(NamedTuple):
    nodes: NDArray[Any]
    """Pruning only makes a node a leaf; its descendants stay in the array, unreachable."""
    counts: Floats
    tests: NDArray[Any]
    levels: NDArray[np.int64]

    def scores(self) -> Floats:
        """For each node, the shares of the classes, or its value alone."""
        if not self.counts.shape[1]:
            return self.nodes["value"][:, None].copy()
        return self.counts / self.counts.sum(axis=1, keepdims=True)

    def cut(self, leaves: Flags) -> "NodeArrays":
        """With the flagged nodes made leaves."""
        nodes = self.nodes.copy()
        nodes["branches"][leaves] = 0
        return self._replace(nodes=nodes)

    def edges(self) -> tuple[Integers, Integers]:
        """Every parent and child, as two arrays of equal length."""
        branches = self.nodes["branches"]
        parents = np.repeat(np.arange(len(branches)), branches)
        branch = np.arange(len(parents)) - (np.cumsum(branches) - branches)[parents]
        return parents, self.nodes["first_child"][parents] + branch

    def sum_children(self, values: Floats) -> Floats:
        parents, children = self.edges()
        return np.bincount(parents, values[children], len(values)).astype(np.float64)

    def label(self, tie_order: tuple[int, ...]) -> None:
        """Set each node's value to its heaviest class. A node that no row reached takes its parent's."""
        values = self.nodes["value"]
        if tie_order:
            heaviest = self.counts >= self.counts.max(axis=1, keepdims=True) * (1 - TIE)
            values[:] = np.array(tie_order)[heaviest[:, tie_order].argmax(axis=1)]
        empty = self.nodes["weight"] == 0
        if empty.any():
            parents, children = self.edges()
            parents, children = parents[empty[children]], children[empty[children]]
            values[children], self.counts[children] = values[parents], self.counts[parents]

    def evaluate(
        self, criterion: int, rows: EncodedRows, scores: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Each node's loss on the rows if it were a leaf, and for each row the `scores` of its leaves."""
        size = len(self.nodes)
        scores = np.empty((0, 0)) if scores is None else scores
        errors, sums = np.zeros(size), np.zeros((len(rows.outcomes), scores.shape[1]))
        trail = np.empty(size, np.int64), np.empty(size)
        interruptible(route_rows, self, criterion, rows, errors, scores, sums, trail)
        return errors, sums
