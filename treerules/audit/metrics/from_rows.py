"""Filling the totals from a table's rows, a part at a time."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from treerules.audit.metrics import formulas
from treerules.audit.metrics.groups import distinct_values
from treerules.audit.metrics.outcomes import usable
from treerules.audit.metrics.totals import Cells, Measures, Totals
from treerules.model.table import Floats, Integers, Table
from treerules.runtime.counting import Recount
from treerules.runtime.predict import Outputs, visits
from treerules.runtime.program import program
from treerules.tables.frames import with_absent_cells
from treerules.tables.reading import chunks, column_names
from treerules.tables.targets import true_outcomes

_UNSEEN_REMEMBERED = 1_000
_CELLS_AT_ONCE = 1 << 22  # rows times classes
_CELLS_WORTH_A_GRID = 4  # for each row


def fill_from_rows(
    totals: Totals, data: Any, count: Recount | None = None, leaves_only: bool = False
) -> None:
    question, reader = totals.question, _RowReader(totals)
    rules, target = question.rules, question.outcome.feature
    names = [
        *column_names(rules),
        *(f.name for f in question.features.values() if f.name not in rules.schema),
    ]
    for table in chunks(with_absent_cells(rules.notes, data), list(question.features.values()), names=names):
        totals.title = table.name
        for part in _slices(table, max(1, _CELLS_AT_ONCE // max(8, len(rules.classes)))):
            with np.errstate(all="ignore"):
                reader.add(part, leaves_only)
        if count:
            outcomes = true_outcomes(rules.target, table.columns[target.name]) if target else None
            count.add(table, np.zeros(table.rows) if outcomes is None else outcomes)


def _slices(table: Table, rows: int) -> Iterator[Table]:
    return (table.take(slice(start, start + rows)) for start in range(0, table.rows, rows))


class _RowReader:
    def __init__(self, totals: Totals) -> None:
        self.totals, self.question = totals, totals.question
        self.origin: float | None = None
        self.known = {f.name: set(f.levels) for f in self.question.rules.columns if f.levels is not None}

    def add(self, table: Table, leaves_only: bool) -> None:
        question, by = self.question, self.question.by
        groups = None
        if by is not None:
            values, codes = distinct_values(usable(table.columns[by], by, table.name), question.period)
            groups = self.totals.group_indices(values)[codes]
        truths, sums = question.outcome.truths(table), {}
        if question.amount is not None:
            sums["amount"] = amounts(table, question.amount)
        numbers = None
        if question.has_errors and question.outcome.feature:
            numbers = table.columns[question.outcome.feature.name].values
            if self.origin is None and (finite := np.isfinite(numbers)).any():
                self.origin = float(numbers[finite].mean())
        self._add_leaves(table, groups, truths, sums, numbers)
        if leaves_only:
            return
        if not question.by_leaf:
            self._add_answers(table, groups, truths, sums, numbers)
        self._add_gaps(table, groups)

    def _add_leaves(
        self, table: Table, groups: Integers | None, truths: Integers, sums: Measures, numbers: Floats | None
    ) -> None:
        """`sums` has each row's amount, if any, and `numbers` its true number."""
        question, rules = self.question, self.question.rules
        firsts, found = program(rules).first_leaves.tolist(), []
        origin = (self.origin or 0.0) if question.by_leaf else None
        for tree, rows, leaves, weights in visits(rules, table):
            at: Any = rows
            if not rules.blend and len(rows):
                at = slice(rows[0], rows[-1] + 1)
            own = {name: values[at] for name, values in sums.items()}
            if numbers is not None and question.judges_rules:
                own |= formulas.errors(numbers[at], question.leaf_values[leaves], origin)
            if rules.blend:
                own = {name: values * weights for name, values in own.items()} | {"rows": weights}
            cells = Cells(None if groups is None else groups[at], leaves, truths[at], own)
            found.append(self._aggregated(cells, firsts[tree], firsts[tree + 1]))
            if tree == len(rules.lists) - 1:  # for all trees at once, since each call costs time
                self.totals.add_leaves(_joined(found))
                found = []

    def _add_answers(
        self, table: Table, groups: Integers | None, truths: Integers, sums: Measures, numbers: Floats | None
    ) -> None:
        question, scores = self.question, None
        outputs = Outputs(question.rules, table)
        needs_scores = question.ranks or question.cuts is not None
        if question.rules.is_classifier:
            answers = outputs.classes() % (question.no_answer + 1)
            if question.has_loss or needs_scores:
                probabilities = outputs.probabilities()
                scores = probabilities[:, question.event] if needs_scores else None
            if question.has_loss:
                of_truth = probabilities[np.arange(table.rows), truths.clip(max=question.no_answer - 1)]
                sums = sums | {"loss": formulas.loss(np, of_truth)}
        else:
            scores = outputs.predictions()
            answers = np.isnan(scores).astype(np.intp)
            if numbers is not None:
                sums = sums | formulas.errors(numbers, scores, self.origin or 0.0)
        self.totals.add_answers(
            self._aggregated(Cells(groups, answers, truths, sums), 0, question.no_answer + 1)
        )
        if needs_scores and scores is not None:
            self.totals.add_scores(groups, scores, truths, None)

    def _aggregated(self, cells: Cells, first: int, end: int) -> Cells:
        """Equal rows as one cell, unless cells could outnumber rows. Keys lie from `first` to `end`."""
        groups, keys, truths, sums = cells
        truth_count = self.question.outcome.truth_count
        shape = (len(self.totals.groups) or 1, end - first, truth_count)
        if shape[0] * shape[1] * shape[2] > _CELLS_WORTH_A_GRID * len(keys):
            return cells._replace(sums={"rows": np.ones(len(keys))} | sums)
        indices = np.multiply(keys, truth_count, dtype=np.intp)
        indices += truths
        indices -= first * truth_count
        if groups is not None:
            indices += groups * (shape[1] * truth_count)
        grids = {name: np.bincount(indices, sums.get(name)) for name in {"rows": None} | sums}
        filled = np.flatnonzero(grids["rows"])
        groups_of, keys_of, truths_of = np.unravel_index(filled, shape)
        totals = {name: grid[filled].astype(float, copy=False) for name, grid in grids.items()}
        return Cells(None if groups is None else groups_of, keys_of + first, truths_of, totals)

    def _add_gaps(self, table: Table, groups: Integers | None) -> None:
        for index, feature in enumerate(self.question.watched):
            name = feature.name
            column, known = table.columns[name], self.known.get(name)
            flags = {"missing": column.missing}
            if known is not None and not known.issuperset(column.levels):
                is_new = np.array([*(level not in known for level in column.levels), False])
                flags["unseen"] = is_new[column.values]
                counts = np.bincount(column.values[flags["unseen"]])
                new = Counter({column.levels[at]: int(counts[at]) for at in np.flatnonzero(counts).tolist()})
                commonest = (self.totals.unseen[name] + new).most_common(_UNSEEN_REMEMBERED)
                self.totals.unseen[name] = Counter(dict(commonest))
            for kind, flagged in flags.items():
                counts = (
                    np.array([np.count_nonzero(flagged)]) if groups is None else np.bincount(groups[flagged])
                )
                at = np.arange(len(counts))
                self.totals.gaps.add(at, np.full(len(at), index), {kind: counts.astype(float)})


def amounts(table: Table, name: str) -> Floats:
    """A missing amount counts as nothing."""
    column = table.columns[name]
    return np.where(column.missing, 0.0, column.values)


def _joined(parts: list[Cells]) -> Cells:
    if len(parts) == 1:
        return parts[0]
    groups, keys, truths, sums = zip(*parts, strict=True)
    return Cells(
        None if groups[0] is None else np.concatenate(groups),
        np.concatenate(keys),
        np.concatenate(truths),
        {name: np.concatenate([own[name] for own in sums]) for name in sums[0]},
    )
