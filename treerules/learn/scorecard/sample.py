"""The rows that a search reads, in bins."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treerules.learn.binning import Binning, binnings, described, encoded
from treerules.learn.sampling import drawn_rows
from treerules.learn.scorecard.kernel import BinnedColumns
from treerules.learn.scorecard.points import Response
from treerules.learn.training import Training
from treerules.model.conditions import Ranges, Simple
from treerules.model.schema import Feature, Kind
from treerules.model.table import Integers, Table
from treerules.util.jit import Array

_MOST_ROWS = 40_000
_MIN_LEVEL = 10
_NARROW = 32  # with more bins than this, a bin may hold several values
_CODES = range(7, 32)  # how many whole numbers a column of codes may have

BinTest = tuple[int, int]
"""A binned column, and the mask of its bins that pass."""
Term = tuple[BinTest, ...]


@dataclass(frozen=True)
class BinnedSample:
    columns: list[Binning]
    bins: BinnedColumns
    response: Response
    counts: Array
    """How many of the table's rows each stands for."""
    min_leaf: float

    @property
    def min_level(self) -> float:
        return float(min(_MIN_LEVEL, max(1, len(self.counts) // 20)))

    def take(self, rows: Integers) -> "BinnedSample":
        bins = self.bins._replace(codes=self.bins.codes.take(rows, axis=1))
        min_leaf = max(1.0, self.min_leaf * len(rows) / len(self.counts))
        return replace(
            self, bins=bins, response=self.response.take(rows), counts=self.counts[rows], min_leaf=min_leaf
        )

    def with_edges(self, tests: Iterable[Simple], table: Table) -> "BinnedSample":
        """With the threshold of each test in place of the next edge of a bin."""
        columns, codes = list(self.columns), self.bins.codes.copy()
        binned = {
            column.feature.name: i
            for i, column in enumerate(columns)
            if column.cuts is not None and column.bins > _NARROW
        }
        for test in tests:
            if isinstance(test, Ranges) and len(test.cuts) == 1 and test.feature in binned:
                index = binned[test.feature]
                cuts = np.array(columns[index].cuts)
                cuts[min(int(np.searchsorted(cuts, test.cuts[0])), len(cuts) - 1)] = test.cuts[0]
                columns[index] = columns[index]._replace(cuts=cuts)
                codes[index] = columns[index].codes(table)
        return replace(self, columns=columns, bins=self.bins._replace(codes=codes))

    def members(self, term: Term) -> Array:
        flags = np.ones(len(self.counts), np.uint8)
        for column, mask in term:
            passes = mask >> np.arange(self.columns[column].bins) & 1
            flags &= passes.astype(np.uint8).take(self.bins.codes[column])
        return flags

    def sign(self, term: Term) -> int:
        """The sign that monotone columns prescribe for a term's points; 0 if it is free."""
        for column, mask in term:
            rise = (mask >> self.columns[column].bins - 1 & 1) - (mask >> 1 & 1)
            if sign := rise * int(self.bins.directions[column]):
                return sign
        return 0

    def signs(self, terms: list[Term]) -> Array:
        """For the base, then each term."""
        return np.array([0, *map(self.sign, terms)])

    def opposite(self, test: BinTest) -> BinTest:
        column, mask = test
        none_missing = bool(self.bins.codes[column].min())
        return column, ~mask & (1 << self.columns[column].bins) - 1 - none_missing

    def choices(self, test: BinTest) -> float:
        """The logarithm of the number of category sets of a test's size."""
        return math.log(math.comb(len(self.columns[test[0]].levels), self.listed(test)))

    def listed(self, test: BinTest) -> int:
        """How many categories a test's condition names."""
        column, mask = test
        levels = len(self.columns[column].levels)
        passing = (mask >> 1 & (1 << levels) - 1).bit_count()
        is_negated = mask >> 1 + levels & 1 and not (
            self.columns[column].is_complete and 2 * passing <= levels
        )
        return levels - passing if is_negated else passing

    def half(self, column: int) -> BinTest:
        """A column up to its median, or its commonest category."""
        sizes = np.bincount(self.bins.codes[column], minlength=self.columns[column].bins)[1:]
        if self.bins.is_set[column]:
            return column, 2 << int(sizes.argmax())
        return column, (4 << int(np.abs(sizes.cumsum() - sizes.sum() / 2).argmin())) - 2


def sampled(
    training: Training,
    features: Sequence[Feature],
    response: Response,
    monotone: Mapping[str, int],
    min_leaf: int,
    seed: int,
) -> tuple[BinnedSample, Training]:
    """All rows, or of a long table some, among which rare events and heavy rows are the likeliest."""
    rows, counts = drawn_rows(training, _MOST_ROWS, np.random.default_rng(seed))
    if training.table.rows > _MOST_ROWS:
        response = response.take(rows)
        weights = response.weights * counts
        response = response._replace(weights=weights / weights.mean())
        training = replace(training.take(rows), weights=response.weights)
    columns = binnings(training, features)
    free = [
        column
        for column in columns
        if column.feature.kind is Kind.NUMBER and column.feature.name not in monotone
    ]
    columns += filter(None, (_as_codes(column, training.table, response) for column in free))
    bins = BinnedColumns(encoded(training.table, columns), *described(columns, monotone))
    return BinnedSample(columns, bins, response, counts.astype(np.float32), float(min_leaf)), training


def _as_codes(binning: Binning, table: Table, response: Response) -> Binning | None:
    """A few whole numbers as categories too, if the outcome jumps about among them, as it may by month."""
    column = table.columns[binning.feature.name]
    if binning.bins - 1 not in _CODES:
        return None
    values, groups, rows = np.unique(column.values[~column.missing], return_inverse=True, return_counts=True)
    if len(values) not in _CODES or (values != np.rint(values)).any() or np.abs(values).max() >= 2**24:
        return None
    outcomes, weights = response.outcomes[~column.missing], response.weights[~column.missing]
    mass = np.bincount(groups, weights)
    means = np.bincount(groups, weights * outcomes) / mass
    common = rows >= _MIN_LEVEL
    if common.sum() < _CODES.start:
        return None
    # Thresholds serve any effect that rises or falls in turn, so only what zigzags counts.
    noise = np.bincount(groups, (weights * (outcomes - np.average(outcomes, weights=weights))) ** 2).sum()
    steps = np.diff(means[common])
    errors = np.sqrt(noise / mass.sum() * (1 / mass[common][1:] + 1 / mass[common][:-1]))
    turns = np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > 2.5 * errors])))
    return Binning(binning.feature, None, tuple(values.tolist()), True) if turns >= 2 else None
