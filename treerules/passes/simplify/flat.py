"""One list without shares, handed to the searches and taken back as rules."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from treerules.core.boxes import BoxSpace
from treerules.core.conditions import Condition, narrowed
from treerules.core.lower import lower_list
from treerules.core.rules import Block, Rule
from treerules.core.schema import Feature
from treerules.core.tree import nested_rules
from treerules.passes.simplify.clauses import Clause, length
from treerules.passes.simplify.figures import Answers
from treerules.passes.simplify.polish import polished
from treerules.passes.simplify.prune import pruned
from treerules.passes.simplify.reorder import reordered

_LEAST_GAIN = 0.02  # of a new order; without it a long list would be searched again for every stray condition


def searched(
    rules: Sequence[Rule], schema: Mapping[str, Feature], answers: Answers, effort: float
) -> list[Rule]:
    """Rules that give the same answers. A rule that opens a block is never moved or copied."""
    space = BoxSpace((test for rule in rules for test in rule.conditions), schema)
    numbers: dict[Hashable, int] = {}
    sources: dict[int, list[Rule]] = {}
    clauses = []
    for place, rule in enumerate(rules):
        box = space.box(rule.conditions)
        if all(box.values()):
            key = place if isinstance(rule.outcome, Block) else answers.key(rule)
            clauses.append(Clause(box, numbers.setdefault(key, len(numbers))))
            sources.setdefault(numbers[key], []).append(rule)
    if not any(isinstance(rule.outcome, Block) for rule in rules):
        before, found = length(space, clauses), reordered(space, clauses, effort)
        if found is not None and len(found) <= len(clauses):
            after = length(space, found)
            if after < before and before.conditions - after.conditions >= int(
                _LEAST_GAIN * before.conditions
            ):
                clauses = found
    clauses = polished(space, clauses)
    uses = Counter(outcome for _, outcome in clauses)
    return [
        Rule(
            space.tests(box),
            sources[outcome][0].outcome,
            answers.merged(sources[outcome])
            if uses[outcome] == 1
            else answers.uncounted(sources[outcome][0]),
        )
        for box, outcome in clauses
    ]


def by_its_tree(block: Block, schema: Mapping[str, Feature], answers: Answers) -> Block:
    """For a list too long to search: if it is a tree's, the smaller branch of each test goes first.

    The rules of the other branch then need not repeat the test.
    """
    tree = lower_list(block)
    if any(len(test) > 1 for test in tree.tests) or len(tree) >= 2 * len(block.rules):
        return block
    tree = lower_list(pruned(nested_rules(tree), schema, answers))
    sizes = [1] * len(tree)
    for node in reversed(range(len(tree))):
        if tree.tests[node]:
            sizes[node] = sizes[tree.yes[node]] + sizes[tree.no[node]]
    rules = []
    pending: list[tuple[int, tuple[Condition, ...] | None]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        if path is not None and not tree.tests[node]:
            rules.append(tree.leaf(node)._replace(conditions=path))
        elif path is not None:
            (test,), first, second = tree.tests[node], tree.yes[node], tree.no[node]
            if sizes[first] > sizes[second]:
                test, first, second = test.negated(), second, first
            pending += (second, path), (first, narrowed(path, test))
    return Block(rules)
