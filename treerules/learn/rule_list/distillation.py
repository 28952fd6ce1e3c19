"""Distillation: synthetic rows between the table's own, and a forest that answers for them."""

from dataclasses import replace

import numpy as np

from treerules.learn.binning import Binning, encoded
from treerules.learn.problem import Problem
from treerules.learn.teacher import Teacher
from treerules.model.schema import Kind
from treerules.model.table import Column, Floats, Integers, Table
from treerules.util.jit import Array

_FINEST_SPLIT = 2e-4  # the least share of the rows that a node must hold to be split
_SKEW_ROWS, _COARSEST_SPLIT = 20, 0.01
_NOISE_ROWS = 30  # how many more rows a node needs to be split, if the target is pure noise
_MOST_NOISE = 0.9
_NEIGHBOUR_TREES = 5
_NEIGHBOUR_STEPS = (-3, -2, -1, 1, 2, 3)  # from a row, in the order of a tree's leaves
_ALIGNED_SHARE = 0.9  # of a synthetic row's numbers are interpolated alike, which keeps their correlation
_STRAY_SHARE = 0.05  # of the cells are crossed with a random row, not with the neighbour
_OVERSHOOT = 0.6  # how far past two values their cross may lie, as a share of their distance


def teacher_for(
    problem: Problem, columns: list[Binning], skew: float, rng: np.random.Generator
) -> tuple[Teacher, float]:
    """The teacher and, in regression, the share of the target's variance that it cannot explain.

    The greater that noise, or the `skew` of the class weights, the more rows a leaf needs.
    """
    training, rows = problem.training, problem.training.table.rows
    values = None if problem.classes else problem.as_scores(training.outcomes)[:, 0].astype(float)
    min_split = 2 + int(_FINEST_SPLIT * rows + min(_SKEW_ROWS * skew, _COARSEST_SPLIT * rows))
    teacher = Teacher(training, columns, encoded(training.table, columns), min_split, values)
    if values is None or problem.imitates:
        return teacher, 0.0
    # The product of two trees' errors leaves out their own variance, as a large forest would.
    first, second = (teacher.answers(1, rng)[:, 0] - values for _ in range(2))
    total = problem.weights @ (values - np.average(values, weights=problem.weights)) ** 2
    noise = float(np.clip(problem.weights @ (first * second) / (total or 1), 0, _MOST_NOISE))
    grower = teacher.grower
    grower.settings = grower.settings._replace(min_split=min_split + int(_NOISE_ROWS * noise**2))
    return teacher, noise


def with_synthetic_rows(
    table: Table, teacher: Teacher, count: int, rng: np.random.Generator
) -> tuple[Table, Integers]:
    """The table followed by `count` crosses of a row with a neighbour, and the row that each came from."""
    leaf_orders = teacher.leaf_orders(_NEIGHBOUR_TREES, rng)
    parents, trees = np.arange(count) % table.rows, rng.integers(len(leaf_orders), size=count)
    positions = leaf_orders.argsort(axis=1)[trees, parents] + rng.choice(_NEIGHBOUR_STEPS, count)
    neighbours = leaf_orders[trees, positions.clip(0, table.rows - 1)]
    along = rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, count)
    columns = {}
    for name, column in table.columns.items():
        strays = rng.random(count) < _STRAY_SHARE
        partners = np.where(strays, rng.integers(table.rows, size=count), neighbours)
        aligned = (rng.random(count) < _ALIGNED_SHARE) & (column.kind is Kind.NUMBER)
        shares = np.where(aligned, along, rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, count))
        crosses = _crossed(column, parents, partners, shares)
        columns[name] = replace(column, values=np.concatenate([column.values, crosses]))
    return Table(columns, table.rows + count, table.name), parents


def _crossed(column: Column, parents: Integers, partners: Integers, shares: Floats) -> Array:
    """One of two values or, for numbers, a value of the column that ranks about between them."""
    own, other = column.values[parents], column.values[partners]
    either = np.where(shares < 0.5, own, other)
    if column.kind is not Kind.NUMBER or column.missing.all():
        return either
    distinct, inverse, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[inverse]
    between = (ranks[parents] + shares * (ranks[partners] - ranks[parents])).astype(np.intp)
    ranked = np.repeat(distinct, counts)[: np.count_nonzero(~column.missing)]
    return np.where(np.isnan(own) | np.isnan(other), either, ranked.take(between, mode="clip"))
