"""Converted rules against the live model, on rows at the edges of its splits."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treerules.core import evaluate
from treerules.core.conditions import Simple
from treerules.core.errors import ConversionError
from treerules.core.lower import lower
from treerules.core.probes import probe_rows
from treerules.core.rules import Rule
from treerules.core.ruleset import Link, RuleSet
from treerules.core.schema import Kind, Label
from treerules.core.table import Column, Flags, Floats, Table
from treerules.core.tree import NO_NODE, Tree, extract
from treerules.importers.foreign import Answers, ForeignModel
from treerules.importers.inputs import Input, RawColumn
from treerules.importers.steps import Encode

# A library that changes its meaning does so in every tree, so the check need not grow with the model.
_MOST_TREES = 16
_MOST_SPLITS = 600
_MOST_ROWS = 4_000
_MOST_CELLS = 20_000_000
_LARGEST_VALUE = 1e30  # libraries refuse infinity, and what becomes infinite in float32


@dataclass
class SelfCheck:
    model: Any
    foreign: ForeignModel
    rules: RuleSet
    entries: list[Input]
    """The columns that the model is given."""
    names: Sequence[str] | None
    """What the model calls them."""
    labels: list[Label]
    """In the model's order."""

    def run(self, tests: list[Simple], sample: Table | None) -> None:
        """Raise unless both agree on the sample, and at the edges of some trees and of `tests`."""
        rows = min(_MOST_ROWS, _MOST_CELLS // max(self.foreign.width, len(self.entries)))
        probes = probe_rows(self._excerpt(tests), rows)
        self._compare(probes)
        if sample is not None and sample.rows:
            sample = sample.take(slice(rows))
            # The model wants the columns that the rules do not read too, and any value will do there.
            unread = probes.take(np.zeros(sample.rows, int))
            self._compare(Table(unread.columns | sample.columns, sample.rows))

    def _excerpt(self, tests: list[Simple]) -> RuleSet:
        rules = self.rules
        trees = _spread(rules.derived("walked trees", lambda: lower(rules)), _MOST_TREES)
        tops = [_top(tree, _MOST_SPLITS // len(trees)) for tree in trees]
        tops += map(_stump, _spread(tests, _MOST_SPLITS))
        return extract(tops, flat=False, target=replace(rules.target, classes=()), features=rules.features)

    def _compare(self, table: Table) -> None:
        columns = {one.column.name: one.column for one in self.entries}
        table = Table({name: _accepted(table, column) for name, column in columns.items()}, table.rows)
        frame = pd.DataFrame(
            dict(enumerate(_as_given(table.columns[one.column.name], one) for one in self.entries))
        )
        if self.names is not None:
            frame.columns = list(self.names)
        try:
            with warnings.catch_warnings(action="ignore"):
                answers = self.foreign.answers(self.model, frame)
        except Exception as error:
            raise ConversionError(
                f"The conversion cannot be checked, because the model fails on its test rows "
                f"({type(error).__name__}: {str(error).strip()[:200]}). If it was saved by another version "
                "of its library, install that version."
            ) from error
        for wrong, theirs, ours in self._differences(table, answers):
            if wrong.any():
                row = int(wrong.argmax())
                cells = {
                    feature.name: table.columns[feature.name].value(row)
                    for feature in self.rules.used_features[:20]
                }
                raise ConversionError(
                    f"The rules differ from the model ({self.foreign.title}) on {wrong.sum():,} of "
                    f"{table.rows:,} test rows, so it is refused. For {cells} the model gives "
                    f"{theirs[row]} and the rules {ours[row]}. This version of the library, or an option "
                    "of the model, has a meaning that treerules does not know."
                )

    def _differences(self, table: Table, answers: Answers) -> Iterator[tuple[Flags, Any, Any]]:
        """For each thing that the model gives: the rows that differ, its answers and ours."""
        rules = self.rules
        totals = evaluate.scores(rules, table)
        slack = self.foreign.tolerance * self._magnitude(table)
        if answers.values is not None:
            theirs = np.asarray(answers.values, np.float64).reshape(table.rows, -1)
            if rules.is_classifier:
                in_model_order = [rules.classes.index(label) for label in self.labels]
                ours = evaluate.as_probabilities(rules, totals)[:, in_model_order][:, -theirs.shape[1] :]
            else:
                ours = evaluate.linked(rules, totals)
            allowed = slack[:, None]
            if rules.link is not Link.IDENTITY:
                allowed = (2 * rules.scale * allowed + self.foreign.tolerance) * np.maximum(1, np.abs(ours))
            with np.errstate(all="ignore"):
                close = (np.abs(theirs - ours) <= allowed) | (theirs == ours.astype(np.float32))
            wrong = ~close.all(axis=1)
            yield wrong & (_lead(totals) > slack) if rules.link is Link.STEP else wrong, theirs, ours
        if answers.labels is not None:
            renamed = dict(zip(self.foreign.classes, self.labels, strict=True))
            said = np.array([renamed.get(label) for label in np.asarray(answers.labels).tolist()], object)
            predicted = evaluate.predictions(rules, table)
            yield (said != predicted) & (_lead(totals) > slack), said, predicted

    def _magnitude(self, table: Table) -> Floats:
        """For each row, the sum of the magnitudes of its terms."""
        rules = self.rules
        sizes = np.abs(evaluate.leaf_scores(rules)).max(axis=1)
        terms = sizes[evaluate.leaves_reached(rules, table)].sum(axis=1) / rules.divisor
        return terms + max(map(abs, rules.base), default=0.0)


def _lead(totals: Floats) -> Floats:
    """How far the winning class is ahead."""
    if totals.shape[1] == 1:
        return np.abs(totals[:, 0])
    ranked = np.sort(totals, axis=1)
    return ranked[:, -1] - ranked[:, -2]


def _spread(items: list[Any], most: int) -> list[Any]:
    """Up to so many, evenly spaced from the first to the last."""
    return [items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)]


def _top(tree: Tree, splits: int) -> Tree:
    """So many of the splits nearest the root."""
    top = Tree()
    queue = [(0, NO_NODE, True)]
    for node, parent, on_yes in queue:
        added = top.add(parent, on_yes)
        if tree.leaves[node] is None and len(queue) <= 2 * splits:
            top.tests[added] = tree.tests[node]
            queue += (tree.yes[node], added, True), (tree.no[node], added, False)
        else:
            top.leaves[added] = Rule((), 0.0)
    return top


def _stump(test: Simple) -> Tree:
    return Tree(
        [(test,), (), ()], [1, NO_NODE, NO_NODE], [2, NO_NODE, NO_NODE], [None, Rule((), 0.0), Rule((), 0.0)]
    )


def _accepted(table: Table, raw: RawColumn) -> Column:
    """A column in which any value that the model refuses has made way for one that it takes."""
    column = table.columns[raw.name]
    if raw.kind is None:
        return Column(Kind.TEXT, -(column.missing & (not raw.refused.missing)).astype(np.int32), ("0",))
    refuses: Callable[[Any], bool] = raw.refused.holds
    if column.kind is Kind.TEXT:
        levels = tuple(dict.fromkeys([*column.levels, *raw.levels]))
        refused = np.array([*map(refuses, levels), refuses(None)])
        taken = np.where(refused[column.values], refused.argmin(), column.values)
        return Column(Kind.TEXT, taken.astype(np.int32), levels)
    distinct, places = np.unique(column.values, return_inverse=True)
    bad = [abs(value) > _LARGEST_VALUE or refuses(value) for value in distinct.tolist()]
    usual = next((value for value in (*raw.levels, 0.0, 1.0) if not refuses(value)), 0.0)
    return Column(column.kind, np.where(bad, usual, distinct)[places])


def _as_given(column: Column, entry: Input) -> Any:
    """A column in the form that the model takes."""
    raw = entry.column
    if raw.kind is None:
        return np.where(column.missing, math.nan, 0.0)
    if not entry.steps and raw.pandas_categories is None and column.kind is not Kind.TEXT:
        return column.values.astype(np.float32 if raw.float32 else np.float64)
    cells = column.values.tolist()
    if column.kind is Kind.TEXT:
        cells = np.array([*column.levels, raw.blank], object)[column.values]
    if entry.steps:
        (dummy,) = entry.steps
        assert isinstance(dummy, Encode)
        return np.where(column.missing, dummy.missing, [dummy.numbers.get(cell, 0.0) for cell in cells])
    if raw.pandas_categories is None:
        return pd.Series(cells, dtype=object)
    codes = {category: code for code, category in enumerate(raw.pandas_categories)}
    return pd.Categorical.from_codes([codes.get(cell, -1) for cell in cells], raw.pandas_categories)
