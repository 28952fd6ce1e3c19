"""A grown tree as arrays, which pruning edits before any rule is made."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.learn.kernels.layout import TIE
from treerules.learn.kernels.routes import Routes, try_rows
from treerules.model.table import Flags, Floats, Integers
from treerules.util.jit import interruptible


@dataclass(frozen=True)
class NodeArrays:
    nodes: NDArray[Any]
    """Those below a node that was made a leaf stay in place, unreached."""
    counts: Floats
    tests: NDArray[Any]
    levels: NDArray[np.int64]

    @property
    def routes(self) -> Routes:
        return Routes(self.nodes, self.tests, self.levels)

    def cut(self, leaves: Flags) -> "NodeArrays":
        """With the flagged nodes made leaves."""
        nodes = self.nodes.copy()
        nodes["branches"][leaves] = 0
        return replace(self, nodes=nodes)

    def family(self) -> tuple[Integers, Integers]:
        """Every parent and child, as two arrays of equal length."""
        branches = self.nodes["branches"]
        parents = np.repeat(np.arange(len(branches)), branches)
        branch = np.arange(len(parents)) - (np.cumsum(branches) - branches)[parents]
        return parents, self.nodes["first_child"][parents] + branch

    def over_children(self, values: Floats) -> Floats:
        parents, children = self.family()
        return np.bincount(parents, values[children], len(values)).astype(np.float64)

    def label(self, tie_order: tuple[int, ...]) -> None:
        """Set each node's value to its heaviest class. A node that no row reached takes its parent's."""
        values = self.nodes["value"]
        if tie_order:
            heaviest = self.counts >= self.counts.max(axis=1, keepdims=True) * (1 - TIE)
            values[:] = np.array(tie_order)[heaviest[:, tie_order].argmax(axis=1)]
        empty = self.nodes["weight"] == 0
        if empty.any():
            parents, children = self.family()
            parents, children = parents[empty[children]], children[empty[children]]
            values[children], self.counts[children] = values[parents], self.counts[parents]

    def try_rows(
        self, criterion: int, rows: "Rows", chosen: Integers, scores: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """What each node as a leaf loses on the chosen rows, and the `scores` of the leaves each reaches."""
        size = len(self.nodes)
        scores = np.empty((0, 0)) if scores is None else scores
        errors, answers = np.zeros(size), np.zeros((len(chosen), scores.shape[1]))
        visited, weights = np.empty(size, np.int64), np.empty(size)
        interruptible(
            try_rows,
            self.routes,
            criterion,
            rows.matrix,
            chosen,
            rows.outcomes,
            rows.weights,
            errors,
            scores,
            answers,
            visited,
            weights,
        )
        return errors, answers


@dataclass(frozen=True)
class Rows:
    """Rows to try a tree on, encoded as its training data was."""

    matrix: Floats
    outcomes: Floats
    weights: Floats
