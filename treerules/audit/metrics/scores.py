"""Ranking the scores of any number of rows in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treerules.audit.metrics.formulas import BAND_TOTALS, band_terms
from treerules.model.table import Flags, Floats, Integers

MOST_SCORES = 2_000_000
"""Up to this many distinct scores, in all groups together, are told apart."""
_FIRST_BITS_DROPPED, _MOST_BITS_DROPPED = 28, 52
_REDUCERS = {"SUM": np.add, "MIN": np.minimum, "MAX": np.maximum}


class Bands(NamedTuple):
    """Totals for each percentile of the score that has rows, in rising order."""

    band: Floats
    events: Floats
    others: Floats
    scores: Floats
    """The sum over the rows."""
    pairs: Floats
    """Of an event here and any other row, in which the event has the higher score. A tie counts half."""
    gap: Floats
    """The KS statistic within the band, times the number of all such pairs."""
    low: Floats
    high: Floats
    error: float = 0.0
    """If scores were rounded, the most by which that can move AUC or KS."""


class _Counts(NamedTuple):
    scores: Floats
    rows: Floats | None
    """None if each score stands for one row."""


class ScoreCounts:
    """For each group, the events and the other rows at each distinct score.

    Past `MOST_SCORES`, scores lose their last bits until they fit. Unlike quantiles taken on the way, that
    does as well on a table that is sorted by score.
    """

    def __init__(self) -> None:
        self._parts: dict[tuple[int, bool], list[_Counts]] = defaultdict(list)
        self._unmerged = self._dropped = 0

    def add(self, groups: Integers | None, scores: Floats, is_event: Flags, rows: Floats | None) -> None:
        for start in range(0, len(scores), MOST_SCORES):
            part = slice(start, start + MOST_SCORES)
            for key, at in _members(None if groups is None else groups[part], is_event[part]):
                self._parts[key].append(_Counts(scores[part][at], None if rows is None else rows[part][at]))
            self._unmerged += len(scores[part])
            if self._unmerged >= MOST_SCORES:
                self._merge()

    def bands(self, by_group: bool) -> dict[int | None, Bands]:
        """Those of all rows are under None."""
        self._merge()
        groups = {group for group, _ in self._parts}
        found: dict[int | None, Bands] = {g: self._bands([g]) for g in groups if by_group}
        return found | ({None: self._bands(sorted(groups))} if groups else {})

    def _merge(self) -> None:
        for parts in self._parts.values():
            parts[:] = [_merged(parts, self._dropped)]
        self._unmerged = 0
        while self._distinct() > MOST_SCORES and self._dropped < _MOST_BITS_DROPPED:
            self._dropped = max(_FIRST_BITS_DROPPED, self._dropped + 1)
            for parts in self._parts.values():
                parts[:] = [_merged(parts, self._dropped)]

    def _distinct(self) -> int:
        held = sum(len(parts[0].scores) for parts in self._parts.values())
        if not MOST_SCORES < held <= 2 * MOST_SCORES:
            return held
        return sum(len(self._scores([group])) for group in {group for group, _ in self._parts})

    def _of(self, groups: list[int], is_event: bool) -> list[_Counts]:
        return [part for group in groups for part in self._parts.get((group, is_event), ())]

    def _scores(self, groups: list[int]) -> Floats:
        every = np.concatenate([part.scores for part in self._of(groups, True) + self._of(groups, False)])
        every.sort()
        return every[_starts(every)]

    def _bands(self, groups: list[int]) -> Bands:
        scores = self._scores(groups)
        own = events, others = np.zeros(len(scores)), np.zeros(len(scores))
        for counts, is_event in (events, True), (others, False):
            for part in self._of(groups, is_event):
                counts[np.searchsorted(scores, part.scores)] += 1 if part.rows is None else part.rows
        total = events.sum(), others.sum()
        terms = band_terms(np, scores, own, (events.cumsum(), others.cumsum()), total)
        starts = _starts(terms["band"])
        totals = {name: _REDUCERS[how].reduceat(terms[name], starts) for name, how in BAND_TOTALS.items()}
        # Whatever the order within a rounded score, the ROC curve stays within that score's rectangle.
        error = max(events.max() / total[0], others.max() / total[1]) if self._dropped and all(total) else 0
        return Bands(terms["band"][starts], **totals, error=float(error))


def _members(groups: Integers | None, is_event: Flags) -> Iterator[tuple[tuple[int, bool], Integers]]:
    if groups is None:
        keys, members = [0, 1], [np.flatnonzero(~is_event), np.flatnonzero(is_event)]
    else:
        cells = (2 * groups + is_event).astype(np.uint16)
        sizes = np.bincount(cells)
        keys = list(range(len(sizes)))
        members = np.split(np.argsort(cells, kind="stable"), sizes.cumsum()[:-1])
    return (((key // 2, bool(key % 2)), at) for key, at in zip(keys, members, strict=True) if len(at))


def _starts(ordered: Floats) -> Integers:
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))


def _rounded(scores: Floats, bits: int) -> Floats:
    """To the middle of the numbers that differ only in their last bits."""
    if not bits:
        return scores
    middles = ((scores + 0.0).view(np.int64) >> bits << bits | 1 << bits - 1).view(np.float64)
    return np.where(np.isfinite(scores), middles, scores)


def _merged(parts: list[_Counts], bits: int) -> _Counts:
    counted = [_Counts(_rounded(part.scores, bits), part.rows) for part in parts if part.rows is not None]
    if single := [part.scores for part in parts if part.rows is None]:
        # Sorting bare numbers is many times faster than finding their order.
        scores = _rounded(np.concatenate(single), bits)
        scores.sort()
        starts = _starts(scores)
        counted.append(_Counts(scores[starts], np.diff(starts, append=len(scores)).astype(float)))
        if len(counted) == 1:
            return counted[0]
    scores, rows = (np.concatenate(column) for column in zip(*counted, strict=True))
    order = np.argsort(scores, kind="stable")
    starts = _starts(scores := scores[order])
    return _Counts(scores[starts], np.add.reduceat(rows[order], starts))
