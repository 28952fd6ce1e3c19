"""More to learn from than the table holds: rows made up between its rows, and a forest's answers."""

import math
from dataclasses import replace

import numpy as np

from treerules.learn.rule_list.job import Job
from treerules.learn.rule_list.state import Array
from treerules.learn.rule_list.teacher_kernel import DEEPEST, vote
from treerules.model.schema import Kind
from treerules.model.table import Column, Floats, Integers, Table
from treerules.util.jit import checkpoint

_TREES = 60
_FOLDS = 5
_SHRINK = 0.5  # how many rows' worth a node's answer leans on its parent's
_TRIES = 2.0  # tests drawn at a node, times the root of the number of columns
_REGRESSION_TRIES = 5.0
_NOISE_SHRINK = 30.0  # added to _SHRINK for a value that is pure noise
_MOST_NOISE = 0.9
_IN_STEP = 0.9  # of a made-up row's numbers lie equally far along, so related columns stay related
_NEIGHBOURS = 10
_FARTHEST_STEP = 3  # to a neighbour, along a tree's leaves
_STRAY_SHARE = 0.05  # of the cells that are crossed with any row at all
_OVERSHOOT = 0.6  # how far past two values their cross may lie, as a share of their distance


class Forest:
    """Extremely randomised trees on a job's rows."""

    def __init__(self, job: Job, is_set: Array, rng: np.random.Generator) -> None:
        self.is_set, self.rng, self.weights = is_set, rng, job.weights / job.weights.mean()
        outcomes, classes = job.training.outcomes, len(job.training.target.classes)
        self.width = classes or 1
        self.outputs = outcomes.astype(np.uint32) if classes else np.zeros(len(outcomes), np.uint32)
        self.values = np.ones(len(outcomes), np.float32) if classes else job.as_scores(outcomes).ravel()
        self.tries = _TRIES if classes else _REGRESSION_TRIES
        self.shrink = _SHRINK

    def _vote(self, codes: Array, taught: Array, asked: Array, votes: Array) -> None:
        """Grow one tree, add its answers to `votes`, and leave `taught` in the order of its leaves."""
        vote(
            codes=codes,
            is_set=self.is_set,
            outputs=self.outputs,
            values=self.values,
            weights=self.weights,
            taught=taught,
            asked=asked,
            tries=1 + int(self.tries * math.sqrt(len(codes))),
            shrink=self.shrink,
            random=self.rng.integers(2**63, size=1, dtype=np.uint64),
            stack=np.empty((DEEPEST + 2, 5), np.int64),
            estimates=np.zeros((DEEPEST + 1, self.width), np.float32),
            sums=np.empty((2, self.width)),
            votes=votes,
        )

    def answers(self, codes: Array, trees: int = _TREES) -> Array:
        """Class shares or values. The job's rows come first in `codes`; no tree answers for one it saw."""
        rows, everyone = len(self.outputs), codes.shape[1]
        votes = np.zeros((everyone, self.width), np.float32)
        for _ in range(trees // _FOLDS):
            folds = self.rng.permutation(rows) % _FOLDS
            for fold in range(_FOLDS):
                taught = np.flatnonzero(folds != fold) if rows > 1 else np.arange(1)
                asked = np.concatenate([np.flatnonzero(folds == fold), np.arange(rows, everyone)])
                checkpoint()
                self._vote(codes, taught.astype(np.uint32), asked.astype(np.uint32), votes)
        votes[:rows] *= _FOLDS
        return votes / trees

    def allow_for_noise(self, codes: Array) -> float:
        """The share of a value's variance that trees cannot explain. Later trees are smoother by it."""
        errors = self.answers(codes, _TREES // 3)[:, 0] - self.values
        around_mean = self.values - np.average(self.values, weights=self.weights)
        noise = min(
            float((self.weights * errors**2).sum() / ((self.weights * around_mean**2).sum() or 1)),
            _MOST_NOISE,
        )
        self.shrink += _NOISE_SHRINK * noise**2
        return noise

    def neighbours(self, codes: Array) -> Integers:
        """For each row, some that a tree parts from it late: rows alike in the columns that matter."""
        rows = codes.shape[1]
        found = np.empty((rows, _NEIGHBOURS), np.intp)
        for tree in range(_NEIGHBOURS):
            order = self.rng.permutation(rows).astype(np.uint32)
            self._vote(codes, order, order.copy(), np.zeros((rows, self.width), np.float32))
            steps = self.rng.integers(1, _FARTHEST_STEP + 1, rows) * self.rng.choice([-1, 1], rows)
            found[order, tree] = order[(np.arange(rows) + steps).clip(0, rows - 1)]
        return found


def with_made_up_rows(
    table: Table, near: Integers, count: int, rng: np.random.Generator
) -> tuple[Table, Integers]:
    """The table and then `count` crosses of a row with one `near` it; and the row that each came from."""
    parents = np.arange(count) % len(near)
    mates = near[parents, rng.integers(near.shape[1], size=count)]
    along = rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, count)
    columns = {}
    for name, column in table.columns.items():
        partners = np.where(rng.random(count) < _STRAY_SHARE, rng.integers(table.rows, size=count), mates)
        in_step = (rng.random(count) < _IN_STEP) & (column.kind is Kind.NUMBER)
        shares = np.where(in_step, along, rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, count))
        made = _crossed(column, parents, partners, shares)
        columns[name] = replace(column, values=np.concatenate([column.values, made]))
    return Table(columns, table.rows + count, table.name), parents


def _crossed(column: Column, parents: Integers, partners: Integers, shares: Floats) -> Array:
    """One of two values or, for numbers, a value of the column that ranks about between them."""
    own, other = column.values[parents], column.values[partners]
    either = np.where(shares < 0.5, own, other)
    if column.kind is not Kind.NUMBER or column.missing.all():
        return either
    distinct, places, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[places]
    between = (ranks[parents] + shares * (ranks[partners] - ranks[parents])).astype(np.intp)
    ranked = np.repeat(distinct, counts)[: np.count_nonzero(~column.missing)]
    return np.where(np.isnan(own) | np.isnan(other), either, ranked.take(between, mode="clip"))
