"""Converted rules against the live model, on rows at the edges of its splits and on the user's rows."""

from typing import Any

import numpy as np

from treerules.importers.columns import first_rows
from treerules.importers.model_rows import accepted, model_table
from treerules.importers.native import NativeAnswers, answers_on
from treerules.importers.tracing import TracedModel
from treerules.logic.probes import probe_rows
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.table import Flags, Table
from treerules.model.tree import NO_NODE, Tree, nested_rules
from treerules.runtime.reference import Expected, expected_answers
from treerules.tables.columns import joined
from treerules.util.errors import ConversionError

# A library that changes its meaning does so in every tree, so the check need not grow with the model.
_MOST_TREES = 16
_MOST_SPLITS = 200
_MOST_INPUTS = 600
_MOST_ROWS = 4_000
_MOST_CELLS = 20_000_000


def check_conversion(traced: TracedModel, trees: list[Tree], rules: RuleSet, data: Any) -> None:
    """Raise unless the written rules and the model agree. `trees` only show where the splits lie."""
    most_rows = min(_MOST_ROWS, _MOST_CELLS // max(traced.foreign.width, len(traced.entries)))
    probes, _ = accepted(traced, probe_rows(rules, most_rows, lists=_lists_to_probe(traced, trees)))
    batches = [(probes, probes)]
    if data is not None:
        data = first_rows(data, most_rows)
        table = model_table(traced, data, rules).take(slice(most_rows))
        batches += [(table, data if hasattr(data, "shape") else table)] if table.rows else []
    natives = [answers_on(traced, as_given, rules) for _, as_given in batches]
    if natives[0] is None:
        return
    # The reader's time goes by the rules that it visits, and hardly by the rows, so it reads all at once.
    whole = _stacked([table for table, _ in batches], rules)
    expected, start = expected_answers(rules, whole), 0
    for (table, _), native in zip(batches, natives, strict=True):
        rows, start = slice(start, start + table.rows), start + table.rows
        own = Expected._make(None if part is None else part[rows] for part in expected)
        if native and (wrong := native.differing(rules, own)).any():
            raise _refusal(traced, rules, table, native, own, wrong)


def _lists_to_probe(traced: TracedModel, trees: list[Tree]) -> list[Block]:
    """The tops of some trees, and a split on each input that those leave out."""
    trees = _spread(trees, _MOST_TREES)
    tops = [_top(tree, _MOST_SPLITS // len(trees)) for tree in trees]
    covered = {test for top in tops for test in top.conditions}
    others = [
        next(iter(tests.values())) for tests in traced.folded.values() if covered.isdisjoint(tests.values())
    ]
    return tops + [Block([Rule((test,), 0.0), Rule((), 0.0)]) for test in _spread(others, _MOST_INPUTS)]


def _stacked(tables: list[Table], rules: RuleSet) -> Table:
    """The rows of all the tables in turn, in the columns that the rules read."""
    columns = {own.name: joined([table.columns[own.name] for table in tables]) for own in rules.used_features}
    return Table(columns, sum(table.rows for table in tables))


def _refusal(
    traced: TracedModel, rules: RuleSet, table: Table, native: NativeAnswers, expected: Expected, wrong: Flags
) -> ConversionError:
    row = int(wrong.argmax())
    cells = {feature.name: table.columns[feature.name].value(row) for feature in rules.used_features[:20]}
    theirs, ours = (
        f"{side.predictions[row]}" + ("" if side.probabilities is None else f" {side.probabilities[row]}")
        for side in (native, expected)
    )
    return ConversionError(
        f"The rules differ from the model ({traced.foreign.title}) on {wrong.sum():,} of "
        f"{table.rows:,} test rows, so it is refused. For {cells} the model gives {theirs} and the "
        f"rules {ours}. This version of the library, or an option of the model, has a meaning that "
        "treerules does not know."
    )


def _spread(items: list[Any], most: int) -> list[Any]:
    """Up to so many, evenly spaced from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)]


def _top(tree: Tree, splits: int) -> Block:
    """The splits nearest the root, as rules to draw test rows from."""
    top = Tree()
    queue = [(0, NO_NODE, True)]
    for node, parent, on_yes in queue:
        added = top.add(parent, on_yes)
        if tree.tests[node] and len(queue) <= 2 * splits:
            top.tests[added] = tree.tests[node]
            queue += (tree.yes[node], added, True), (tree.no[node], added, False)
        else:
            top.set_leaf(added, Rule((), 0.0))
    return nested_rules(top)
