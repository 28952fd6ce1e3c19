"""Which rows of a long table a search reads."""

import numpy as np

from treerules.learn.training import Training
from treerules.model.table import Floats, Integers


def emphasis(training: Training) -> Floats:
    """Each row's share: half by its weight, and half by how rare its class or how extreme its value is."""
    outcomes, weights, classes = training.outcomes, training.row_weights, len(training.target.classes)
    if classes > 2:
        labels = outcomes.astype(np.intp)
        unusual = 1 / np.bincount(labels, weights)[labels]
    elif classes:  # the same, in a form that also takes probabilities
        unusual = np.abs(outcomes - np.average(outcomes, weights=weights))
    else:
        unusual = np.abs(outcomes - np.median(outcomes)) / spread(outcomes)
    rarity = weights * (unusual if unusual.any() else 1)
    return (weights / weights.sum() + rarity / rarity.sum()) / 2


def drawn_rows(training: Training, count: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """Up to about `count` rows, drawn by their emphasis, and how many rows each stands for."""
    rows = training.table.rows
    if rows <= count:
        return np.arange(rows), np.ones(rows)
    chances = np.minimum(1, count * emphasis(training))
    drawn = np.flatnonzero(rng.random(rows) < chances)
    return drawn, 1 / chances[drawn]


def spread(values: Floats) -> float:
    """The mean distance from the median, or 1 if none. Unlike a variance, it cannot overflow."""
    return float((np.abs(values - np.median(values)) / len(values)).sum()) or 1.0
