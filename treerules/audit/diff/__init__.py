"""`diff`: where two models decide differently, whatever their text."""

from typing import Any

from treerules.audit.diff.regions import Region, differing_regions
from treerules.audit.diff.result import Change, Diff
from treerules.audit.diff.schemas import on_one_schema
from treerules.core.memory import bulk_allocation
from treerules.core.ruleset import RuleSet
from treerules.exports import as_rules
from treerules.language.phrases import write_conditions

__all__ = ["Change", "Diff", "diff"]


def diff(old: Any, new: Any, data: Any = None) -> Diff:
    """Compare labels or predicted numbers; ids, counts and probabilities play no part.

    Two single lists are proved alike, or every region in which they differ is given with an example row.
    Ensembles, blended trees and lists past the search's budget are tried on boundary rows, which is no
    proof. With `data`, the rows that flip are counted.
    """
    old, new = as_rules(old), as_rules(new)
    names = list(old.schema | new.schema)
    old, new = on_one_schema(old, new)
    trial = None
    if data is not None:
        from treerules.audit.diff.trials import Trial
        from treerules.tables.reading import read

        trial = Trial(old, new, read(data, old.features, names=names))
    counts: dict[str, Any] = {"rows": trial.table.rows, "flipped": len(trial.flipped)} if trial else {}
    reason = _obstacle(old) or _obstacle(new)
    if reason is None:
        with bulk_allocation():
            regions, complete = differing_regions(old, new)
        reason = None if complete else "the lists are too long or tangled to search in full"
        if regions or complete:
            regions = trial.counted(regions) if trial and regions else regions
            regions.sort(key=lambda region: (-(region.rows or 0), len(region.conditions)))
            return Diff(tuple(_change(old, region) for region in regions), complete, reason=reason, **counts)

    from treerules.audit.diff.trials import Trial, boundary_rows

    probed = Trial(old, new, boundary_rows(old, new))
    changes = sorted(trial.changes(counted=True), key=lambda change: -(change.rows or 0)) if trial else []
    known = {(change.old, change.new) for change in changes}
    if old.is_classifier or not changes:
        changes += (change for change in probed.changes(False) if (change.old, change.new) not in known)
    counts |= {"probes": probed.table.rows, "probes_flipped": len(probed.flipped)}
    return Diff(tuple(changes), False, reason=reason, **counts)


def _obstacle(rules: RuleSet) -> str | None:
    """Why a row's answer is not that of one rule, if it is not."""
    if len(rules.lists) > 1 or rules.feeds:
        return "an ensemble can only be tried on rows"
    if rules.blend and any(rule.share is not None for _, rule in rules.walk()):
        return "a blended tree can only be tried on rows"
    return None


def _change(rules: RuleSet, region: Region) -> Change:
    old_ids, new_ids = (tuple(sorted(set(ids))) for ids in zip(*region.pairs, strict=True))
    when = " and ".join(write_conditions(region.conditions, rules.schema))
    details = old_ids, new_ids, region.unless_earlier, region.named
    return Change(when, region.old, region.new, region.example, region.rows, *details)
