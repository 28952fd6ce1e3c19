"""`diff`: where two models decide differently, whatever their text."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from treerules.audit.diff.regions import Region, differing_regions, has_shares
from treerules.audit.diff.result import Diff
from treerules.audit.diff.schemas import on_one_schema
from treerules.audit.diff.settings import changed_settings
from treerules.audit.models import Model
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import OptionError

if TYPE_CHECKING:
    from treerules.audit.diff.on_data import OnData
    from treerules.model.table import Table


def diff(
    old: Model,
    new: Model,
    data: Any = None,
    target: str | None = None,
    *,
    positive: Label | None = None,
    amount: str | None = None,
    write_rows: str | os.PathLike[str] | None = None,
    verbatim: bool = False,
) -> Diff:
    """Compare labels or predicted numbers. Each side is rules, a fitted model, or a file of either.

    Two single lists are proved alike, or every region in which they differ is given with an example row.
    Ensembles and blended trees are compared tree by tree: they are proved alike, or the rules whose scores
    differ are given, and rows that flip are searched for. The rest is tried on boundary rows, which is no
    proof. Two scorecards are compared rule by rule. Another threshold, boundary, calibration or weight,
    or another class for the threshold or the score, is always a difference.
    With `data`, the rows that move from each answer to each other are counted, and a fitted model answers
    for itself on them. `target`, `positive` and `amount` add their events and money, as in `evaluate`.
    `write_rows` names a CSV, TSV or Parquet file for those rows; `verbatim` is as for predictions.
    """
    before, after = on_one_schema(old.rules, new.rules)
    whole: dict[str, Any] = {
        "notes": tuple(dict.fromkeys(old.notes + new.notes)),
        "settings": changed_settings(before, after),
    }
    if data is None:
        options = {"target": target, "positive": positive, "amount": amount, "write-rows": write_rows}
        for name in (name for name, value in options.items() if value is not None):
            raise OptionError(f"--{name} is about the rows of a table. Give the table with --data.")
        return replace(_compared(before, after, *_regions(before, after), None), **whole)
    from treerules.audit.diff.moved_rows import write_moved
    from treerules.audit.diff.on_data import compare_on_data
    from treerules.audit.diff.swaps import stakes_of, swap_set

    stakes = stakes_of(old.rules, new.rules, target, positive, amount)
    output = None if write_rows is None else os.fspath(write_rows)
    regions, reason = _regions(before, after)  # first, so that one pass over the data can count their rows
    on_data = compare_on_data((old, new), before, after, data, stakes, regions, output)
    swaps = swap_set(before, after, stakes, on_data.cells, on_data.title)
    if on_data.doubt:
        found = _tried(before, after, on_data, on_data.doubt)
    else:
        found = _compared(before, after, on_data.regions, reason, on_data)
    if output is not None:
        write_moved(on_data.moved(), before, after, output, verbatim)
    rows, flipped = sum(swap.rows for swap in swaps), sum(swap.rows for swap in swaps if swap.moves)
    return replace(found, rows=rows, flipped=flipped, swaps=swaps, event=stakes.outcome.event, **whole)


def _regions(old: RuleSet, new: RuleSet) -> tuple[list[Region], str | None]:
    """Where two single lists differ, and why there may be more. Other models have no regions."""
    if reason := _obstacle(old) or _obstacle(new):
        return [], reason
    with bulk_allocation():
        return differing_regions(old, new)


def _compared(
    old: RuleSet, new: RuleSet, regions: list[Region], reason: str | None, on_data: "OnData | None"
) -> Diff:
    if old.terms and new.terms and repr(old.classes) == repr(new.classes):
        return _rule_by_rule(old, new, on_data)
    if reason and (_obstacle(old) or _obstacle(new)):
        return _tree_by_tree(old, new, on_data, reason)
    if reason and not regions:
        return _tried(old, new, on_data, reason)
    regions.sort(key=lambda region: (-(region.change.rows or 0), len(region.conditions)))
    return Diff(tuple(region.change for region in regions), reason is None, reason=reason)


def _tree_by_tree(old: RuleSet, new: RuleSet, on_data: "OnData | None", reason: str) -> Diff:
    from treerules.audit.diff.trees import are_comparable, compare_trees

    if not are_comparable(old, new):
        return _tried(old, new, on_data, reason)
    with bulk_allocation():
        proved, edits, rows = compare_trees(old, new)
    if proved and not changed_settings(old, new):
        return Diff((), True)
    reason = "the trees match, but their scores become labels in another way" if proved else reason
    return _searched(old, new, replace(_tried(old, new, on_data, reason), edits=tuple(edits)), rows)


def _rule_by_rule(old: RuleSet, new: RuleSet, on_data: "OnData | None") -> Diff:
    from treerules.audit.diff.scorecards import rule_edits

    edits, doubt = rule_edits(old, new)
    reason = "scorecards are only proved alike where their rules and settings match"
    if not edits and not changed_settings(old, new):
        if doubt is None:
            return Diff((), True)
        reason = doubt
    return _searched(old, new, replace(_tried(old, new, on_data, reason), rules=tuple(edits)), None)


def _searched(old: RuleSet, new: RuleSet, found: Diff, rows: "Table | None") -> Diff:
    """With a flip, if there is none yet and a search finds one from `rows`, or else from boundary rows."""
    from treerules.audit.diff.flips import flipping_rows
    from treerules.audit.diff.trials import Trial, boundary_rows

    if not found.changes and old.is_classifier and (found.rules or changed_settings(old, new)):
        rows = rows if rows and rows.rows else boundary_rows(old, new)
    if found.changes or not rows or not rows.rows:
        return found
    searched = Trial(old, new, flipping_rows(old, new, rows) if old.is_classifier else rows)
    changes, probes = tuple(searched.changes(counted=False)), found.probes + searched.table.rows
    return replace(found, changes=changes, probes=probes, probes_flipped=len(searched.flipped))


def _tried(old: RuleSet, new: RuleSet, on_data: "OnData | None", reason: str) -> Diff:
    from treerules.audit.diff.trials import Trial, boundary_rows

    probed = Trial(old, new, boundary_rows(old, new))
    changes = sorted(on_data.changes(), key=lambda change: -(change.rows or 0)) if on_data else []
    known = {(change.old, change.new) for change in changes}
    if old.is_classifier or not changes:
        changes += (change for change in probed.changes(False) if (change.old, change.new) not in known)
    return Diff(
        tuple(changes), False, probes=probed.table.rows, probes_flipped=len(probed.flipped), reason=reason
    )


def _obstacle(rules: RuleSet) -> str | None:
    """Why a row's answer is not that of one rule, if it is not."""
    if rules.terms:
        return "a scorecard is only proved alike with another"
    if len(rules.lists) > 1 or rules.tree_class:
        return "an ensemble is only proved alike where its trees match one by one"
    if rules.blend and has_shares(rules.lists[0]):
        return "a blended tree is only proved alike where its tests, shares and scores are the same"
    return None
