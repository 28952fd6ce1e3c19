"""Fewer rules and conditions, and the same decision on every possible row."""

from collections.abc import Callable, Hashable, Sequence

from treerules.logic.boxes import BoxSpace, is_policy, leaf_paths, measured
from treerules.logic.reach import RULES_AT_ONCE
from treerules.logic.simplify.clauses import Clause, Length, Merging, name_of, origins
from treerules.logic.simplify.partition import pieces_of
from treerules.logic.simplify.polish import Polisher
from treerules.logic.simplify.prune import pruned, trimmed
from treerules.logic.simplify.reorder import reordered
from treerules.logic.space import Box
from treerules.model.conditions import Condition, Simple
from treerules.model.ordered_rules import ordered_rules
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.tree import Tree, nested_rules
from treerules.model.wording import is_handwritten

_MOST_LEAVES_TO_UNNEST = 64


class _Words:
    """The conditions as they were written, to stand for equal ones in new rules."""

    def __init__(self, space: BoxSpace, clauses: list[Clause], rules: Sequence[Rule]) -> None:
        self.space = space
        self.written: dict[Hashable, Condition] = {}
        for (box, outcome), rule in zip(clauses, rules, strict=True):
            for test in rule.conditions:
                for key in self._keys(box, outcome, space.box([test])):
                    self.written.setdefault(key, test)

    def tests(self, box: Box, outcome: int) -> tuple[Condition, ...]:
        return self.space.tests(box, filter(None, map(self.written.get, self._keys(box, outcome, box))))

    @staticmethod
    def _keys(box: Box, outcome: int, sides: Box) -> list[Hashable]:
        """The words of the same rule come first, then those of a rule with its answer, then any."""
        owners = (outcome, frozenset(box.items())), outcome, None
        return [(owner, side) for owner in owners for side in sides.items()]


class Shortener:
    def __init__(self, rules: RuleSet, keep_probabilities: bool, lower_list: Callable[[Block], Tree]) -> None:
        self.schema, self.list_count, self.lower_list = rules.schema, len(rules.lists), lower_list
        self.is_policy = is_policy(rules.lists, rules.schema)
        self.has_names = rules.has_names
        self.is_handwritten = rules.has_names or bool(rules.reasons) or is_handwritten(rules.conditions())
        """Whether the rules hold anything that a tree cannot."""
        has_counts = rules.is_classifier and rules.combine is Combine.FIRST
        self.labels_only = has_counts and not keep_probabilities
        self.merging = Merging(probabilities=has_counts and keep_probabilities)

    def shortest(self, block: Block) -> Block:
        """Rounds go on until one gains nothing, so simplifying the result again leaves it as it is."""
        best, length = block, self._length(block)
        while True:
            before = best
            for step in (self._pruned, self._trimmed, self._searched, self._unnested):
                found = step(best)
                shorter = length if found is best else self._length(found)
                if shorter < length and shorter.rules <= length.rules:
                    best, length = found, shorter
            if best is before:
                return block if best is block else self._numbered(best)

    def _numbered(self, block: Block) -> Block:
        if not self.has_names:
            return block.numbered()
        return block.with_leaves(lambda rule: rule._replace(id=name_of(rule))).numbered(keep=True)

    def _trimmed(self, block: Block) -> Block:
        return trimmed(block, self.schema) if self.is_policy else block

    def _length(self, block: Block) -> Length:
        rules = [rule for _, rule in block.walk()]
        parts = [measured(test, self.schema) for rule in rules for test in rule.conditions]
        blocks = sum(isinstance(rule.outcome, Block) for rule in rules)
        return Length(sum(part[0] for part in parts), len(rules) - blocks, blocks + sum(p[1] for p in parts))

    def _pruned(self, block: Block) -> Block:
        if block.is_flat and len(block.rules) > RULES_AT_ONCE and not self.is_handwritten:
            block = self._smaller_branches_first(block)
        return pruned(block, self.schema, self.merging, search=self.is_policy or not block.is_flat)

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
                rules = self._searched_flat(rules)
            if any(a is not b for a, b in zip(rules, inner.rules, strict=False)):
                new[id(inner)] = Block(rules)
        return new.get(id(block), block)

    def _worth_searching(self, block: Block) -> bool:
        """A chain of single tests, as in a tree, gains only where an answer or a feature comes twice."""
        if block.blends or len(block.rules) > RULES_AT_ONCE:
            return False
        if any(len(rule.conditions) > 1 for rule in block.rules) or (
            self.list_count == 1 and len(block.rules) > 2
        ):
            return True
        leaves = [rule for rule in block.rules[:-1] if not isinstance(rule.outcome, Block)]
        kinds = {(self.merging.key(rule), getattr(rule.conditions[0], "feature", None)) for rule in leaves}
        return len(kinds) < len(leaves)

    def _unnested(self, block: Block) -> Block:
        small = (
            self.list_count == 1 and not block.is_flat and len(block.answers.ids) <= _MOST_LEAVES_TO_UNNEST
        )
        if not small or any(rule.share is not None for _, rule in block.walk()):
            return block
        return Block(self._searched_flat(list(leaf_paths(block))))

    def _searched_flat(self, rules: Sequence[Rule]) -> list[Rule]:
        """Rules that give the same answers. A rule that opens a block is never moved or copied."""
        space = BoxSpace((test for rule in rules for test in rule.conditions), self.schema)
        rules = [rule for rule in rules if all(space.box(rule.conditions).values())]
        numbers: dict[Hashable, int] = {}
        old, examples, found = [], {}, []
        for index, rule in enumerate(rules):
            key = index if isinstance(rule.outcome, Block) else self.merging.key(rule)
            old.append(Clause(space.box(rule.conditions), numbers.setdefault(key, len(numbers))))
            examples[numbers[key]] = rule
        # Another order may cut a rule in two, and two rules cannot share a name.
        may_move = Block(rules).is_flat and not self.has_names
        pieces = pieces_of(space, old)
        moved = reordered(space, old, pieces, 1 / self.list_count) if may_move else old
        new = Polisher(space, moved, pieces if moved is old else pieces_of(space, moved)).run()
        words = _Words(space, old, rules) if self.is_handwritten else None
        counted = not self.labels_only and any(rule.support for rule in rules)
        sources = origins(space, old, new) if counted else {}
        for index, (box, outcome) in enumerate(new):
            taken = [rules[source] for source in sources.get(index, ())]
            support = self.merging.merged(taken) if taken else self.merging.uncounted(examples[outcome])
            tests, like = words.tests(box, outcome) if words else space.tests(box), examples[outcome]
            found.append(Rule(tests, like.outcome, support, name_of(like), reason=like.reason))
        return found

    def _smaller_branches_first(self, block: Block) -> Block:
        """For a tree's list that is too long to search. The larger branch then need not repeat each test."""
        tree = self.lower_list(block)
        is_plain = all(len(test) < 2 and all(isinstance(own, Simple) for own in test) for test in tree.tests)
        if tree.shares or not is_plain or len(tree) >= 2 * len(block.rules):
            return block
        return ordered_rules(self.lower_list(pruned(nested_rules(tree), self.schema, self.merging)))
