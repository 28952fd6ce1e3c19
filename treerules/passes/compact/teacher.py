"""More to learn from than the table holds: rows made up between its rows, and a forest's answers."""

import math
from dataclasses import replace

import numpy as np

from treerules.core.schema import Kind
from treerules.core.table import Column, Floats, Integers, Table
from treerules.passes.compact.job import Job
from treerules.passes.compact.kernel import Array
from treerules.passes.compact.teacher_kernel import DEEPEST, vote

_TREES = 60
_FOLDS = 5
_SHRINK = 0.5
_TRIES = 2.0
_NEIGHBOURS = 10
_NEIGHBOUR_POOL = 4096
_STRAY_SHARE = 0.05
_OVERSHOOT = 0.25
MODE = 0


class Forest:
    """Extremely randomised trees on a job's rows. Each tree leaves out a fifth of them."""

    def __init__(self, job: Job, is_set: Array, rng: np.random.Generator) -> None:
        self.is_set, self.rng = is_set, rng
        outcomes, self.weights = job.training.outcomes, job.weights
        self.width = len(job.training.target.classes) or 1
        if job.training.target.classes:
            self.outputs, self.values = outcomes.astype(np.uint32), np.ones(len(outcomes))
        else:
            self.outputs, self.values = (
                np.zeros(len(outcomes), np.uint32),
                job.as_scores(outcomes)[:, 0].astype(np.float64),
            )
        self.weights = self.weights.copy()

    def _vote(self, codes: Array, taught: Array, asked: Array, votes: Array) -> None:
        tries = 1 + int(_TRIES * math.sqrt(len(codes)))
        vote(
            *(codes, self.is_set, self.outputs, self.values, self.weights, taught, asked, tries, _SHRINK),
            self.rng.integers(2**63, size=1, dtype=np.uint64),
            np.empty((DEEPEST + 2, 5), np.int64),
            np.zeros((DEEPEST + 1, self.width), np.float32),
            np.empty((2, self.width)),
            votes,
        )

    def answers(self, codes: Array) -> Array:
        """Class shares or values. The job's rows come first in `codes`; no tree answers for one it saw."""
        rows, everyone = len(self.outputs), codes.shape[1]
        votes = np.zeros((everyone, self.width), np.float32)
        for _ in range(_TREES // _FOLDS):
            folds = self.rng.permutation(rows) % _FOLDS
            for fold in range(_FOLDS):
                taught = np.flatnonzero(folds != fold) if rows > 1 else np.arange(1)
                asked = np.concatenate([np.flatnonzero(folds == fold), np.arange(rows, everyone)])
                self._vote(codes, taught.astype(np.uint32), asked.astype(np.uint32), votes)
        votes[:rows] *= _FOLDS
        return votes / _TREES

    def neighbours(self, codes: Array) -> Integers:
        """For each row, some that a tree parts from it late."""
        rows = codes.shape[1]
        found = np.empty((rows, _NEIGHBOURS), np.intp)
        for tree in range(_NEIGHBOURS):
            order = self.rng.permutation(rows).astype(np.uint32)
            self._vote(codes, order, order.copy(), np.zeros((rows, self.width), np.float32))
            steps = self.rng.integers(1, MODE + 1, rows) * self.rng.choice([-1, 1], rows)
            found[order, tree] = order[(np.arange(rows) + steps).clip(0, rows - 1)]
        return found


def neighbours(job: Job, codes: Array, is_set: Array, count: int, rng: np.random.Generator) -> Integers:
    """Rows that are close to each of the first `count`, above all in the columns that tell most."""
    rows = codes.shape[1]
    axes = []
    for column, unordered, weight in zip(codes, is_set, _relevance(job, codes, is_set), strict=True):
        if unordered:
            axes += [weight * (column == code) for code in np.unique(column)[:12]]
        else:
            axes.append(weight * (column - column.mean()) / (column.std() or 1))
    # Whole numbers, so that no distance depends on the order in which threads add it up.
    points = np.rint(16 * np.array(axes).T)
    wanted = min(_NEIGHBOURS, rows)
    found = []
    for start in range(0, count, 256):
        pool = rng.permutation(rows)[:_NEIGHBOUR_POOL]
        others = points[pool]
        distances = points[start : min(start + 256, count)] @ (-2 * others.T)
        distances += (others**2).sum(axis=1) + np.arange(len(pool)) / _NEIGHBOUR_POOL
        found.append(np.sort(pool[np.argpartition(distances, wanted - 1, axis=1)[:, :wanted]]))
    return np.concatenate(found)


def _relevance(job: Job, codes: Array, is_set: Array) -> Floats:
    """Up to 1, by how much of the target's variance each column explains on its own."""
    outcomes, rows = job.training.outcomes, codes.shape[1]
    if job.training.target.classes:
        outputs, values = outcomes.astype(np.intp), np.ones(rows)
    else:
        outputs, values = np.zeros(rows, np.intp), job.as_scores(outcomes)[:, 0].astype(np.float64)
    width = outputs.max() + 1
    unexplained = (np.bincount(outputs, values) ** 2).sum() / rows
    variance = ((values**2).sum() - unexplained) / rows
    explained = []
    for column, unordered in zip(codes.astype(np.intp), is_set, strict=True):
        groups = column if unordered else -(-column * 8 // max(column.max(), 1))
        sizes = np.bincount(groups)
        sums = np.bincount(groups * width + outputs, values, len(sizes) * width).reshape(-1, width)
        by_chance = variance * (np.count_nonzero(sizes) - 1)
        explained.append(max(((sums**2).sum(axis=1) / sizes.clip(1)).sum() - unexplained - by_chance, 0))
    return np.sqrt(np.array(explained) / (max(explained) or 1) + 0.02)


def with_made_up_rows(
    table: Table, near: Integers, count: int, rng: np.random.Generator
) -> tuple[Table, Integers]:
    """The table and then `count` crosses of a row with one `near` it; and the row that each came from."""
    parents = np.arange(count) % len(near)
    mates = near[parents, rng.integers(near.shape[1], size=count)]
    columns = {}
    for name, column in table.columns.items():
        partners = np.where(rng.random(count) < _STRAY_SHARE, rng.integers(table.rows, size=count), mates)
        made = _crossed(column, parents, partners, rng)
        columns[name] = replace(column, values=np.concatenate([column.values, made]))
    return Table(columns, table.rows + count, table.name), parents


def _crossed(column: Column, parents: Integers, partners: Integers, rng: np.random.Generator) -> Array:
    """One of two values or, for numbers, a value of the column that ranks about between them."""
    own, other = column.values[parents], column.values[partners]
    either = np.where(rng.random(len(own)) < 0.5, own, other)
    if column.kind is not Kind.NUMBER or column.missing.all():
        return either
    distinct, places, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[places]
    shares = rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, len(own))
    between = (ranks[parents] + shares * (ranks[partners] - ranks[parents])).astype(np.intp)
    ranked = np.repeat(distinct, counts)[: np.count_nonzero(~column.missing)]
    return np.where(np.isnan(own) | np.isnan(other), either, ranked.take(between, mode="clip"))
