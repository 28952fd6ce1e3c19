"""`simplify`: shorter rules, and what becomes of their support."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from treerules.compile.lower import lower_list
from treerules.logic.simplify.scorecard import shortest_scorecard
from treerules.logic.simplify.shortener import Shortener
from treerules.model.conditions import AnyOf, Condition
from treerules.model.derived import with_inputs
from treerules.model.rules import Support, total_support
from treerules.model.ruleset import RuleSet
from treerules.model.wording import wording_of
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import DataError, OptionError, choose
from treerules.util.progress import log, progress

KEEP = ("decisions", "probabilities")
LABELS_ONLY = "Simplified without data: the rules carry labels only, and no class counts."


def simplify(
    rules: RuleSet, data: Any = None, target: str | None = None, *, keep: str = "decisions"
) -> RuleSet:
    """Shorter rules that decide alike on every possible row, missing and unseen values included.

    Merging rules of one label mixes their class counts. So the counts are recounted on `data` if it is
    given, and else dropped. With `keep="probabilities"` only rules of equal probabilities merge, and every
    row keeps its own. Regression values and the scores of ensembles and blended trees never change,
    nor do the name and the reason of the rule that takes a row.
    """
    choice = choose("keep", keep, KEEP)
    if data is not None and choice == "probabilities":
        raise OptionError("Probabilities can be kept or recounted on data, not both. Drop one of the two.")
    if data is None and target is not None:
        raise OptionError("A target names a column of the data. Give the data too, or drop the target.")
    if data is not None:
        from treerules.runtime.counting import recount
        from treerules.tables.reading import read_labelled

        table, outcomes = read_labelled(rules, data, target)
        usable = int((outcomes >= 0 if rules.is_classifier else outcomes == outcomes).sum())
        if not usable:
            raise DataError(f"No row of {table.name} has a target that the rules know. Check the column.")
        if usable < table.rows:
            log.warning(f"Rows left out for a missing or unknown target: {table.rows - usable:,}.")
    shortener = Shortener(rules, choice == "probabilities", lower_list)
    result = shortest_scorecard(rules) if rules.terms else _shortest_lists(rules, shortener)
    result = result if result is rules else _without_unused_lets(result)
    log.info(f"Before: {rules.size}. After: {result.size}.")
    notes = tuple(note for note in rules.notes if note != LABELS_ONLY)
    if result is not rules and shortener.labels_only and any(rule.support for _, rule in rules.walk()):
        # Without data the counts go. With it, a rule that no row reaches keeps those of its label.
        by_label: dict[Any, list[Support | None]] = {}
        for rule in rules.lists[0].leaves():
            by_label.setdefault(rule.outcome, []).append(rule.support)
        counts = {} if data is None else {label: total_support(own) for label, own in by_label.items()}
        block = result.lists[0].with_leaves(lambda rule: rule._replace(support=counts.get(rule.outcome)))
        result = replace(result, lists=(block,), notes=(*notes, LABELS_ONLY))
        if data is None:
            log.info("The rules now carry labels only. Give data to recount probabilities, or keep them.")
    return result if data is None else recount(replace(result, notes=notes), table, outcomes)


def _without_unused_lets(rules: RuleSet) -> RuleSet:
    if not any(feature.is_derived for feature in rules.features):
        return rules

    def mentioned(conditions: Iterable[Condition]) -> Iterator[str]:
        """A condition's own words may name a `let` that it does not test, such as a constant."""
        for condition in conditions:
            if wording := wording_of(condition, rules.schema):
                yield from (feature.name for feature in wording.features)
            elif isinstance(condition, AnyOf):
                yield from mentioned(part for option in condition.options for part in option)

    names = [*(feature.name for feature in rules.used_features), *mentioned(rules.conditions())]
    needed = {feature.name for feature in with_inputs(names, rules.features)}
    return replace(rules, features=tuple(f for f in rules.features if f.name in needed or not f.is_derived))


def _shortest_lists(rules: RuleSet, shortener: Shortener) -> RuleSet:
    lists = []
    with bulk_allocation(), progress("Simplifying", len(rules.lists) if rules.lists[1:] else None) as advance:
        for block in rules.lists:
            lists.append(shortener.shortest(block))
            advance(1)
    changed = any(new is not old for new, old in zip(lists, rules.lists, strict=True))
    return replace(rules, lists=tuple(lists)) if changed else rules
