"""Fewer rules and conditions, and the same decision on every possible row."""

from collections.abc import Callable, Iterator
from typing import Any

from treerules.logic.boxes import leaf_paths, measured
from treerules.logic.reach import RULES_AT_ONCE
from treerules.logic.simplify.clauses import Length
from treerules.logic.simplify.flat import by_its_tree, searched
from treerules.logic.simplify.prune import pruned
from treerules.logic.simplify.support import Answers
from treerules.model.rules import Block
from treerules.model.ruleset import RuleSet
from treerules.model.tree import Tree

_MOST_LEAVES_TO_UNNEST = 64


class Shortener:
    def __init__(self, rules: RuleSet, answers: Answers, lower_list: Callable[[Block], Tree]) -> None:
        self.lower_list = lower_list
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
        if block.is_flat and len(block.rules) > RULES_AT_ONCE:
            block = by_its_tree(block, self.schema, self.answers, self.lower_list)
        return pruned(block, self.schema, self.answers, search=not block.is_flat)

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
        if not self.alone or block.is_flat or sum(1 for _ in block.leaves()) > _MOST_LEAVES_TO_UNNEST:
            return block
        if any(rule.share is not None for _, rule in block.walk()):
            return block
        return Block(searched(list(leaf_paths(block)), self.schema, self.answers, self.effort))
