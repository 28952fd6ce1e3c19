"""The memory that the grower works in.

Each column holds one entry per row, sorted once. From the highest bit down, an entry has the value's
rank, the row's class if there are few, and the row's position. A node owns the same stretch of every
column, and of the rows. Splitting it partitions each stretch stably, so nothing is sorted again, and
renumbers the rows, so that a small node reads only a small, cached part of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.model.table import Floats

CLASS_SHIFT, RANK_SHIFT = np.uint64(30), np.uint64(34)
ROW_BITS = MISSING_RANK = np.uint64((1 << 30) - 1)
BELOW_RANK = np.uint64((1 << 34) - 1)
MOST_CLASSES_IN_ENTRY = 16

CACHED_ROWS = 1 << 17
"""Past this many rows, reading a few bytes for each in random order outgrows a core's own cache."""

GINI, ENTROPY, SQUARED, ABSOLUTE = range(4)

# What training does with a row that lacks the value being tested.
BEST_SIDE, OWN_BRANCH, COMMONEST, SPREAD = range(4)
EVERY_BRANCH = -1

TIE = 1e-9
"""Scores closer than this, relative to the node, are tied."""

NODE = np.dtype(
    [
        ("first_child", np.int64),  # children are consecutive, and come after their parent
        ("branches", np.int64),  # zero at a leaf
        ("first_test", np.int64),  # the split, then its surrogates
        ("tests", np.int64),
        ("missing", np.int64),  # the branch of a row that lacks every tested value, or EVERY_BRANCH
        ("depth", np.int64),
        ("start", np.int64),
        ("end", np.int64),
        ("rows", np.float64),
        ("weight", np.float64),
        ("loss", np.float64),  # weight times impurity
        ("value", np.float64),  # the mean or median; after labelling, the index of the class
        ("lower", np.float64),  # in a monotone tree, the bounds on the means below
        ("upper", np.float64),
    ]
)

TEST = np.dtype(
    [
        ("column", np.int64),
        ("low_row", np.int64),  # for an ordered column, the training rows on either side of the cut
        ("high_row", np.int64),
        ("threshold", np.float64),
        ("low", np.int64),  # the branch up to the threshold
        ("high", np.int64),  # the branch above it, or of any level that is not listed
        ("first_level", np.int64),  # for a nominal column, its (code, branch) pairs, by rising code
        ("levels", np.int64),
    ]
)

CANDIDATE = np.dtype(
    [
        ("gain", np.float64),  # the fall in loss; minus infinity if the column cannot split the node
        ("information", np.float64),  # weight times the entropy of the branch sizes
        ("cut", np.int64),  # how many entries of an ordered column go low
        ("missing", np.int64),  # the branch that the search chose for missing values, or -1
        ("low", np.int64),
        ("high", np.int64),
        ("direction", np.int64),  # set once: 1 if the mean may only rise with the column, -1 if only fall
    ]
)

TASK = np.dtype([(name, np.int64) for name in ("nodes", "tests", "levels", "pending", "room", "random")])


class Settings(NamedTuple):
    criterion: int
    classes: int
    multiway: bool = False
    gain_ratio: bool = False
    threshold_penalty: bool = False
    subset_penalty: bool = False
    missing: int = BEST_SIDE
    surrogates: int = 0
    max_depth: int = 1 << 40
    min_split: int = 2
    min_leaf: int = 1
    min_weight: float = 0.0
    """The weight that at least two branches must have."""
    unit: float = 1.0
    """The weight of an average row."""
    min_gain: float = 0.0
    columns_sampled: int = 0
    """How many columns each node tries; zero for all."""
    monotone: bool = False
    random_cuts: bool = False
    """Whether each sampled column offers one random split, and not its best."""


class SortedSample(NamedTuple):
    """Training rows, laid out for growing. Threads may share it, each in its own stretch."""

    entries: NDArray[np.uint64]
    """Columns by positions."""
    rows: Floats
    """For each position, the outcome and the weight."""
    origins: NDArray[np.int32]
    """For each position, its row in the training table."""
    branches: NDArray[np.int32]
    moved: NDArray[np.uint32]
    """While a node is split: each position's branch, and its next position or a bitmap of its side."""
    class_rows: Floats
    """The outcome and weight of each class, if entries hold the class and it settles the weight; else empty.

    The threshold search then reads nothing at random, which on a large table would miss the cache.
    """
    full_weights: Floats
    """By origin, a row's weight before it was spread over branches."""
    level_starts: NDArray[np.int64]
    """Where each column's levels begin in `Growth.level_branches`; an ordered column has none."""
    x_log_x: Floats
    """A look-up table, or empty if some weight may be a fraction."""


class Growth(NamedTuple):
    """One tree as it grows."""

    task: NDArray[Any]
    """One record: how much of each array is in use, the positions needed, and the random state."""
    nodes: NDArray[Any]
    counts: Floats
    tests: NDArray[Any]
    levels: NDArray[np.int64]
    pending: NDArray[np.int64]
    candidates: NDArray[Any]
    level_branches: NDArray[np.int64]


# The rows of `Scratch.tallies`; the first three belong to whichever search is running.
TOTAL, ABSENT, SEARCHED = range(3, 6)


class Scratch(NamedTuple):
    """One thread's working space."""

    entries: NDArray[np.uint64]
    rows: Floats
    tallies: Floats
    """A tally is a total weight, then the weight of each class or the weighted sum of the outcomes."""
    level_tallies: Floats
    keys: Floats
    lists: NDArray[np.int64]
    """Three lists, each long enough for a column's levels or a node's branches."""
    columns: NDArray[np.int64]
