"""`simplify`: fewer rules and conditions, and the same decision on every possible row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from treerules.core.boxes import leaf_paths, measured
from treerules.core.errors import DataError, OptionError, choose
from treerules.core.memory import bulk_allocation
from treerules.core.progress import log, progress
from treerules.core.reach import RULES_AT_ONCE
from treerules.core.rules import Block, Support, pooled
from treerules.core.ruleset import Combine, RuleSet
from treerules.exports import as_rules
from treerules.passes.simplify.clauses import Length
from treerules.passes.simplify.figures import Answers
from treerules.passes.simplify.flat import by_its_tree, searched
from treerules.passes.simplify.prune import pruned

KEEP = ("decisions", "probabilities")
LABELS_ONLY = "Simplified without data: the rules carry labels only, and no class counts."
_MOST_LEAVES_TO_UNNEST = 64


def simplify(rules: Any, data: Any = None, *, target: str | None = None, keep: str = "decisions") -> RuleSet:
    """Shorter rules that decide alike on every possible row, missing and unseen values included.

    Merging rules of one label mixes their class counts. So the counts are recounted on `data` if it is
    given, and else dropped. With `keep="probabilities"` only rules of equal probabilities merge, and every
    row keeps its own. Regression values and the scores of ensembles and blended trees never change.
    """
    rules, choice = as_rules(rules, data, target), choose("keep", keep, KEEP)
    if data is not None and choice == "probabilities":
        raise OptionError("Probabilities can be kept or recounted on data, not both. Drop one of the two.")
    if data is None and target is not None:
        raise OptionError("A target names a column of the data. Give the data too, or drop the target.")
    if data is not None:
        from treerules.passes.recount import recount
        from treerules.tables.reading import read_labelled

        table, outcomes = read_labelled(rules, data, target)
        usable = int((outcomes >= 0 if rules.is_classifier else outcomes == outcomes).sum())
        if not usable:
            raise DataError(f"No row of {table.name} has a target that the rules know. Check the column.")
        if usable < table.rows:
            log.warning(f"Rows left out for a missing or unknown target: {table.rows - usable:,}.")
    counted = rules.is_classifier and rules.combine is Combine.FIRST
    labels_only = counted and choice == "decisions"
    shortener = _Shortener(rules, Answers(counted and not labels_only, figures=not labels_only))
    lists = []
    with bulk_allocation(), progress("Simplifying", len(rules.lists) if rules.lists[1:] else None) as advance:
        for block in rules.lists:
            lists.append(shortener.shortest(block))
            advance(1)
    changed = any(new is not old for new, old in zip(lists, rules.lists, strict=True))
    result = replace(rules, lists=tuple(lists)) if changed else rules
    log.info(f"Before: {rules.size}. After: {result.size}.")
    notes = tuple(note for note in rules.notes if note != LABELS_ONLY)
    if data is not None:
        if changed and labels_only:
            result = _with_counts_by_label(result, rules)
        return recount(replace(result, notes=notes), table, outcomes)
    if changed and labels_only and any(rule.support for _, rule in rules.walk()):
        log.info("The rules now carry labels only. Give data to recount their probabilities, or keep them.")
        bare = Block.from_walk((depth, rule._replace(support=None)) for depth, rule in result.walk())
        return replace(result, lists=(bare,), notes=(*notes, LABELS_ONLY))
    return result


def _with_counts_by_label(short: RuleSet, original: RuleSet) -> RuleSet:
    """Each rule with the counts of all the original's rules of its label, to keep if no row reaches it."""
    alike: dict[Any, list[Support | None]] = {}
    for rule in original.lists[0].leaves():
        alike.setdefault(rule.outcome, []).append(rule.support)
    counts = {label: pooled(supports) for label, supports in alike.items()}
    walk = (
        (depth, rule if isinstance(rule.outcome, Block) else rule._replace(support=counts[rule.outcome]))
        for depth, rule in short.walk()
    )
    return replace(short, lists=(Block.from_walk(walk),))


class _Shortener:
    def __init__(self, rules: RuleSet, answers: Answers) -> None:
        self.schema, self.answers = rules.schema, answers
        self.alone = len(rules.lists) == 1
        self.effort = 1 / len(rules.lists)

    def shortest(self, block: Block) -> Block:
        """Rounds go on until one gains nothing, so simplifying the result again leaves it as it is."""
        best, length = block, self._length(block)
        while True:
            before = best
            for step in (self._pruned, self._searched, self._unnested):
                found = step(best)
                shorter = length if found is best else self._length(found)
                if shorter < length and shorter.rules <= length.rules:
                    best, length = found, shorter
            if best is before:
                return block if best is block else best.numbered()

    def _length(self, block: Block) -> Length:
        rules = [rule for _, rule in block.walk()]
        parts = [measured(test, self.schema) for rule in rules for test in rule.conditions]
        blocks = sum(isinstance(rule.outcome, Block) for rule in rules)
        return Length(sum(part[0] for part in parts), len(rules) - blocks, blocks + sum(p[1] for p in parts))

    def _pruned(self, block: Block) -> Block:
        if _is_flat(block) and len(block.rules) > RULES_AT_ONCE:
            block = by_its_tree(block, self.schema, self.answers)
        return pruned(block, self.schema, self.answers, search=not _is_flat(block))

    def _searched(self, block: Block) -> Block:
        """Each list searched on its own, the inner ones first."""
        lists = [block, *(rule.outcome for _, rule in block.walk() if isinstance(rule.outcome, Block))]
        new: dict[int, Block] = {}
        for inner in reversed(lists):
            rules = [
                rule._replace(outcome=new[id(rule.outcome)]) if id(rule.outcome) in new else rule
                for rule in inner.rules
            ]
            if self._worth_searching(inner):
                rules = searched(rules, self.schema, self.answers, self.effort)
            if any(a is not b for a, b in zip(rules, inner.rules, strict=False)):
                new[id(inner)] = Block(rules)
        return new.get(id(block), block)

    def _worth_searching(self, block: Block) -> bool:
        """A chain of single tests, as in a tree, gains only where an answer or a feature comes twice."""
        if block.blends or len(block.rules) > RULES_AT_ONCE:
            return False
        if any(len(rule.conditions) > 1 for rule in block.rules) or (self.alone and len(block.rules) > 2):
            return True
        alike = list(self._kinds(block))
        return len(set(alike)) < len(alike)

    def _kinds(self, block: Block) -> Iterator[Any]:
        for rule in block.rules[:-1]:
            if not isinstance(rule.outcome, Block):
                yield self.answers.key(rule), getattr(rule.conditions[0], "feature", None)

    def _unnested(self, block: Block) -> Block:
        if not self.alone or _is_flat(block) or sum(1 for _ in block.leaves()) > _MOST_LEAVES_TO_UNNEST:
            return block
        if any(rule.share is not None for _, rule in block.walk()):
            return block
        return Block(searched(list(leaf_paths(block)), self.schema, self.answers, self.effort))


def _is_flat(block: Block) -> bool:
    return not block.blends and not any(isinstance(rule.outcome, Block) for rule in block.rules)
