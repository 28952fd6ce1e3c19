"""Columns cut into a few dozen bins, so that a condition is a mask in one machine word."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treerules.learn.sampling import emphasis
from treerules.learn.training import Training
from treerules.model.conditions import Ranges, Simple, one_of
from treerules.model.schema import BOOLEAN_CUT, Feature, Kind
from treerules.model.table import Floats, Table
from treerules.util.jit import Array

_MOST_CUTS = 60
_MOST_LEVELS = 60
_MOST_NAMED_LEVELS = 10 * _MOST_LEVELS


class Binning(NamedTuple):
    """Bin 0 is missing. Numbers follow in order; or the named categories, then all the others."""

    feature: Feature
    cuts: Floats | None = None
    levels: tuple[Any, ...] = ()
    is_complete: bool = False
    """Whether the table has no category but `levels`."""

    @property
    def bins(self) -> int:
        return 2 + len(self.levels if self.cuts is None else self.cuts)

    def codes(self, table: Table) -> Array:
        column = table.columns.get(self.feature.name)
        if column is None:
            return np.zeros(table.rows, np.uint8)
        if self.cuts is not None:
            codes = np.searchsorted(self.cuts, column.values) + 1
        elif column.kind is Kind.TEXT:
            named = {level: code for code, level in enumerate(self.levels, 1)}
            return column.recoded(named, self.bins - 1, 0, np.uint8)
        else:
            indices = pd.Index(self.levels, dtype=float).get_indexer(pd.Index(np.trunc(column.values)))
            codes = np.where(indices < 0, self.bins - 1, indices + 1)
        return np.where(column.missing, 0, codes).astype(np.uint8)

    def condition(self, mask: int) -> Simple:
        missing, *passes = (bool(mask >> code & 1) for code in range(self.bins))
        if self.cuts is not None:
            return Ranges(self.feature.name, passes[0], tuple(self.cuts[np.diff(passes)].tolist()), missing)
        if self.is_complete and 0 < 2 * sum(passes[:-1]) <= len(self.levels):
            passes[-1] = False  # `= "b"` is plainer than `!= "a"`
        named = one_of(self.feature, compress(self.levels, np.not_equal(passes, passes[-1])))
        return (named.negated() if passes[-1] else named).or_missing(missing)


def binnings(training: Training, features: Sequence[Feature]) -> list[Binning]:
    """Bins of about equal emphasis. A column of many categories is spread over several binnings."""
    found, row_weights = [], emphasis(training)
    for feature in features:
        column = training.table.columns[feature.name]
        present = ~column.missing
        values, weights = column.values[present], row_weights[present]
        if feature.kind is Kind.ANY:
            found.append(Binning(feature))
        elif feature.kind is Kind.BOOLEAN:
            found.append(Binning(feature, np.array([BOOLEAN_CUT])))
        elif feature.kind is Kind.NUMBER:
            found.append(Binning(feature, _cuts(values, weights)))
        else:
            distinct, indices = np.unique(np.trunc(values), return_inverse=True)
            common = distinct[np.argsort(-np.bincount(indices, weights), kind="stable")][:_MOST_NAMED_LEVELS]
            levels = [column.levels[int(code)] for code in common] if column.levels else common.tolist()
            starts = range(0, max(len(levels), 1), _MOST_LEVELS)
            is_complete = len(column.levels) == len(levels) <= _MOST_LEVELS
            found += [
                Binning(feature, None, tuple(levels[start : start + _MOST_LEVELS]), is_complete)
                for start in starts
            ]
    # A model without conditions reads no column; the search still needs one, so it gets an empty one.
    return found or [Binning(Feature("", Kind.ANY))]


def encoded(table: Table, columns: Sequence[Binning]) -> Array:
    """The bin of every cell, as columns by rows."""
    return np.array([binning.codes(table) for binning in columns])


def described(columns: Sequence[Binning], monotone: Mapping[str, int]) -> tuple[Array, Array, Array]:
    """For a kernel: each column's number of bins, whether those have no order, and its monotone direction."""
    return (
        np.array([binning.bins for binning in columns], np.int64),
        np.array([binning.cuts is None for binning in columns]),
        np.array([monotone.get(binning.feature.name, 0) for binning in columns], np.int64),
    )


def _cuts(values: Floats, weights: Floats) -> Floats:
    distinct, indices = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_CUTS + 1:
        return distinct[:-1]
    # A value that fills many bins' worth of rows should not use up their cuts.
    mass = np.bincount(indices, weights)
    running = np.cumsum(np.minimum(mass, mass.sum() / _MOST_CUTS))
    marks = np.searchsorted(running, np.arange(1, _MOST_CUTS + 1) * running[-1] / (_MOST_CUTS + 1))
    return distinct[np.unique(marks.clip(max=len(distinct) - 2))]
