"""How far a table has moved from the rows that the rules were counted on, or from a baseline table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from treerules.audit.metrics.outcomes import Outcome
from treerules.audit.metrics.question import Question
from treerules.audit.metrics.ranking import deciles
from treerules.audit.metrics.result import ColumnDrift, Drift, Evaluation, Stability
from treerules.audit.metrics.totals import Cells, Totals
from treerules.language.display import plain, share
from treerules.model.table import Floats, Integers
from treerules.runtime.program import program

_LONGEST_COMPARED_BY_RULE, _RUNS = 50, 20
_ROWS_OF_AN_EMPTY_BIN = 0.5
_CHANCE = 0.01


class AlertLimits(NamedTuple):
    psi: float | None = None
    missing: float | None = None
    unseen: float | None = None


def baseline_question(question: Question) -> Question:
    """The same rules and score, with no outcomes, money or groups."""
    rules, event = question.rules, question.event
    if question.outcome.event is not None and rules.is_classifier:  # its answers are actions, with no score
        return Question(rules, Outcome(rules.target))
    return Question(
        rules, Outcome(rules.target), None if event is None else rules.classes[event], is_baseline=True
    )


def stored_totals(question: Question) -> Totals | None:
    """What the counts in the rules say of the rows that they came from, if every rule has one."""
    counts = [
        support and support.rows for block in question.rules.lists for support in block.answers.supports
    ]
    if None in counts or not any(counts):
        return None
    totals, rows = Totals(baseline_question(question)), np.array(counts, float)
    leaves = np.flatnonzero(rows)
    truths = np.full(len(leaves), totals.question.outcome.missing)
    totals.add_leaves(Cells(None, leaves, truths, {"rows": rows[leaves]}))
    totals.finish()
    return totals


class Baseline:
    """What drift is measured from.

    `title` is None for the stored counts. They say nothing of columns, nor of an ensemble's answers.
    """

    def __init__(self, totals: Totals, title: str | None) -> None:
        self.totals, self.title, self.rules = totals, title, totals.question.rules
        self.leaves = totals.leaves.get("rows", None)
        self.answers = totals.by_truth("rows", None).sum(axis=0)
        self.cuts: tuple[float, ...] | None = None
        self.bins: Floats | None = None
        if totals.bands:
            self.cuts, self.bins = deciles(totals.bands[None])
        self._firsts = program(self.rules).first_leaves
        self._trees = np.repeat(np.arange(len(self.rules.lists)), np.diff(self._firsts))

    def asked(self, question: Question) -> Question:
        return replace(question, cuts=self.cuts)

    def leaf_psi(self, leaves: Floats) -> Floats:
        return psi_terms(leaves, self.leaves, self._trees)

    def drift(self, totals: Totals, group: int | None) -> Drift:
        answers = totals.by_truth("rows", group).sum(axis=0)
        runs, trees = self._runs
        now, before = (
            np.bincount(runs, own).astype(float) for own in (totals.leaves.get("rows", group), self.leaves)
        )
        by_rule, worst = _largest(now, before, trees)
        bins = totals.bins.get("rows", group)
        has_answers = self.answers.any() and (self.rules.is_classifier or self.rules.answers_missing)
        return Drift(
            self.title,
            by_rule,
            worst + 1,
            _largest(bins, self.bins)[0] if self.bins is not None and bins.any() else None,
            _largest(answers, self.answers)[0] if has_answers else None,
            list(self._columns(totals, group, answers.sum())) if self.title else [],
        )

    def _columns(self, totals: Totals, group: int | None, rows: float) -> Iterator[ColumnDrift]:
        def split(own: Totals, group: int | None, rows: float) -> Floats:
            missing, unseen = own.gaps.get("missing", group), own.gaps.get("unseen", group)
            return np.column_stack([missing, unseen, rows - missing - unseen])

        now, before = split(totals, group, rows), split(self.totals, None, self.answers.sum())
        for feature, own, old in zip(totals.question.watched, now, before, strict=True):
            missing, unseen, _ = (old / old.sum()).tolist()
            yield ColumnDrift(feature.name, missing, unseen, _largest(own, old)[0].psi)

    @cached_property
    def _runs(self) -> tuple[Integers, Integers]:
        """The bin of each leaf, and the tree of each bin.

        Chance alone gives many small bins a large PSI, so a long list is taken in runs of neighbours.
        """
        trees, firsts = self._trees, self._firsts[:-1]
        before = self.leaves.cumsum() - self.leaves
        total = np.maximum(np.bincount(trees, self.leaves), _ROWS_OF_AN_EMPTY_BIN)[trees]
        run = np.floor(_RUNS * (before - before[firsts][trees] + self.leaves / 2) / total).clip(max=_RUNS - 1)
        starts = (np.diff(run, prepend=-1) != 0) | (np.diff(self._firsts) <= _LONGEST_COMPARED_BY_RULE)[trees]
        starts[firsts] = True
        return starts.cumsum() - 1, trees[starts]


def psi_terms(now: Floats, before: Floats, sets: Integers) -> Floats:
    """Each bin's part of the population stability index of its set of bins."""
    now_share, old_share = (
        np.where(own > 0, own, _ROWS_OF_AN_EMPTY_BIN) / np.maximum(np.bincount(sets, own), 1)[sets]
        for own in (now, before)
    )
    # In a small table, half a row may be more than the bin's share on the other side.
    now_share = np.where(now > 0, now_share, np.minimum(now_share, old_share))
    old_share = np.where(before > 0, old_share, np.minimum(old_share, now_share))
    return (now_share - old_share) * np.log(now_share / old_share)


def _largest(now: Floats, before: Floats, sets: Integers | None = None) -> tuple[Stability, int]:
    """The largest PSI of some sets of bins, and the index of that set."""
    sets = np.zeros(len(now), np.intp) if sets is None else sets
    found = np.bincount(sets, psi_terms(now, before, sets))
    worst = int(found.argmax())
    now, before = now[sets == worst], before[sets == worst]
    # Without drift, PSI is near chi-squared times 1/n + 1/m. This is Wilson and Hilferty's quantile of that.
    freedom = max(1, int(np.count_nonzero(now + before)) - 1)
    spread = 2 / (9 * freedom)
    quantile = freedom * (1 - spread + NormalDist().inv_cdf(1 - _CHANCE / len(found)) * spread**0.5) ** 3
    chance = quantile * (1 / max(now.sum(), 1) + 1 / max(before.sum(), 1))
    return Stability(float(found[worst]), float(chance)), worst


def alerts(found: Evaluation, limits: AlertLimits) -> Iterator[str]:
    if limits.psi is not None and (drift := found.drift):
        parts = {"the rules' shares": drift.rules, "the score": drift.score, "the answers": drift.answers}
        indices = {name: part.psi for name, part in parts.items() if part}
        indices |= {f"the missing and unseen values in {plain(own.name)}": own.psi for own in drift.columns}
        for name, psi in indices.items():
            if psi > limits.psi:
                yield f"The PSI of {name} is {psi:.3g}, past the limit of {limits.psi:g}."
    for column in found.columns:
        for kind, cells, limit in (
            ("missing", column.missing, limits.missing),
            ("unseen", column.unseen, limits.unseen),
        ):
            if cells and limit is not None and cells / found.rows > limit:
                rate, most = share(cells / found.rows), f"{100 * limit:g}%"
                yield f"{plain(column.name)} is {kind} in {rate} of the rows, past the limit of {most}."
