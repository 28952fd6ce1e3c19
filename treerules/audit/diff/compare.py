"""`diff`: where two models decide differently, whatever their text."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from treerules.audit.diff.regions import differing_regions, has_shares
from treerules.audit.diff.result import Diff, Setting
from treerules.audit.diff.schemas import on_one_schema
from treerules.audit.diff.stages import stage_settings
from treerules.audit.models import Model
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import OptionError

if TYPE_CHECKING:
    from treerules.audit.diff.on_data import DataTrial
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
        "settings": _settings(before, after),
    }
    if data is None:
        options = {"target": target, "positive": positive, "amount": amount, "write-rows": write_rows}
        for name in (name for name, value in options.items() if value is not None):
            raise OptionError(f"--{name} is about the rows of a table. Give the table with --data.")
        return replace(_compared(before, after, None), **whole)
    from treerules.audit.diff.on_data import tried_on
    from treerules.audit.diff.swaps import stakes_of, swap_set

    stakes = stakes_of(old.rules, new.rules, target, positive, amount)
    output = None if write_rows is None else os.fspath(write_rows)
    tried = tried_on((old, new), before, after, data, stakes, output)
    swaps = swap_set(before, after, stakes, tried.cells, tried.title)
    if tried.doubt:
        found = _tried(before, after, tried.trial, tried.doubt)
    else:
        found = _compared(before, after, tried.trial)
    if output is not None:
        from treerules.audit.diff.moved_rows import write_moved

        write_moved(tried.moved(), before, after, output, verbatim)
    rows, flipped = sum(swap.rows for swap in swaps), sum(swap.rows for swap in swaps if swap.moves)
    return replace(found, rows=rows, flipped=flipped, swaps=swaps, event=stakes.outcome.event, **whole)


def _compared(old: RuleSet, new: RuleSet, trial: "DataTrial | None") -> Diff:
    if old.terms and new.terms and repr(old.classes) == repr(new.classes):
        return _rule_by_rule(old, new, trial)
    if reason := _obstacle(old) or _obstacle(new):
        return _tree_by_tree(old, new, trial, reason)
    with bulk_allocation():
        regions, reason = differing_regions(old, new)
    if reason and not regions:
        return _tried(old, new, trial, reason)
    regions = trial.counted(regions) if trial and regions else regions
    regions.sort(key=lambda region: (-(region.change.rows or 0), len(region.conditions)))
    return Diff(tuple(region.change for region in regions), reason is None, reason=reason)


def _tree_by_tree(old: RuleSet, new: RuleSet, trial: "DataTrial | None", reason: str) -> Diff:
    from treerules.audit.diff.trees import are_comparable, compare_trees

    if not are_comparable(old, new):
        return _tried(old, new, trial, reason)
    with bulk_allocation():
        proved, edits, rows = compare_trees(old, new)
    if proved and not _settings(old, new):
        return Diff((), True)
    reason = "the trees match, but their scores become labels in another way" if proved else reason
    return _searched(old, new, replace(_tried(old, new, trial, reason), edits=tuple(edits)), rows)


def _rule_by_rule(old: RuleSet, new: RuleSet, trial: "DataTrial | None") -> Diff:
    from treerules.audit.diff.scorecards import rule_edits

    edits, doubt = rule_edits(old, new)
    reason = "scorecards are only proved alike where their rules and settings match"
    if not edits and not _settings(old, new):
        if doubt is None:
            return Diff((), True)
        reason = doubt
    return _searched(old, new, replace(_tried(old, new, trial, reason), rules=tuple(edits)), None)


def _searched(old: RuleSet, new: RuleSet, found: Diff, rows: "Table | None") -> Diff:
    """With a flip, if there is none yet and a search finds one from `rows`, or else from boundary rows."""
    from treerules.audit.diff.flips import flipping_rows
    from treerules.audit.diff.trials import Trial, boundary_rows

    if not found.changes and old.is_classifier and (found.rules or _settings(old, new)):
        rows = rows if rows and rows.rows else boundary_rows(old, new)
    if found.changes or not rows or not rows.rows:
        return found
    searched = Trial(old, new, flipping_rows(old, new, rows) if old.is_classifier else rows)
    changes, probes = tuple(searched.changes(counted=False)), found.probes + searched.table.rows
    return replace(found, changes=changes, probes=probes, probes_flipped=len(searched.flipped))


def _settings(old: RuleSet, new: RuleSet) -> tuple[Setting, ...]:
    """Those that bear on the answers, and that both models have."""
    cut = any(rules.threshold is not None or rules.calibration for rules in (old, new))
    scorecards = bool(old.terms and new.terms)

    def stated(rules: RuleSet) -> dict[str, Any]:
        found: dict[str, Any] = {"threshold": rules.threshold}
        if rules.threshold is not None:
            found["positive class"] = rules.positive
        if rules.score_count < len(rules.classes):
            found["score class"] = rules.classes[rules.score_class]
        # Without a threshold, labels are decided before the link.
        if (cut and rules.combine is not Combine.FIRST) or (scorecards and not rules.is_classifier):
            found["link"] = rules.link + f" scale {rules.scale!r}" * (rules.scale != 1)
        found |= stage_settings(rules)
        return found | ({"base": sum(rules.base, 0.0)} if scorecards else {})

    before, after = stated(old), stated(new)
    return tuple(
        Setting(name, was, after[name]) for name, was in before.items() if after.get(name, was) != was
    )


def _tried(old: RuleSet, new: RuleSet, trial: "DataTrial | None", reason: str) -> Diff:
    from treerules.audit.diff.trials import Trial, boundary_rows

    probed = Trial(old, new, boundary_rows(old, new))
    changes = sorted(trial.changes(counted=True), key=lambda change: -(change.rows or 0)) if trial else []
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
