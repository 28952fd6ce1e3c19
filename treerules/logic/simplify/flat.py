"""One list without shares, handed to the searches and taken back as rules."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from treerules.logic.boxes import BoxSpace
from treerules.logic.simplify.clauses import Clause, length
from treerules.logic.simplify.polish import polished
from treerules.logic.simplify.prune import pruned
from treerules.logic.simplify.reorder import reordered
from treerules.logic.simplify.support import Answers, origins
from treerules.model.conditions import Condition, narrowed
from treerules.model.rules import Block, Rule
from treerules.model.schema import Feature
from treerules.model.tree import Tree, nested_rules

_LEAST_GAIN = 0.02  # of a new order; without it a long list would be searched again for every stray condition


def searched(
    rules: Sequence[Rule], schema: Mapping[str, Feature], answers: Answers, effort: float
) -> list[Rule]:
    """Rules that give the same answers. A rule that opens a block is never moved or copied."""
    space = BoxSpace((test for rule in rules for test in rule.conditions), schema)
    rules = [rule for rule in rules if all(space.box(rule.conditions).values())]
    numbers: dict[Hashable, int] = {}
    keys = (
        place if isinstance(rule.outcome, Block) else answers.key(rule) for place, rule in enumerate(rules)
    )
    old = [
        Clause(space.box(rule.conditions), numbers.setdefault(key, len(numbers)))
        for rule, key in zip(rules, keys, strict=True)
    ]
    nests = any(isinstance(rule.outcome, Block) for rule in rules)
    new = polished(space, old if nests else _in_better_order(space, old, effort))
    sources = origins(space, old, new) if answers.figures and any(rule.support for rule in rules) else {}
    models = {outcome: rule for (_, outcome), rule in zip(old, rules, strict=True)}
    return [
        Rule(
            space.tests(box),
            models[outcome].outcome,
            answers.merged([rules[source] for source in sources[place]])
            if place in sources
            else answers.uncounted(models[outcome]),
        )
        for place, (box, outcome) in enumerate(new)
    ]


def _in_better_order(space: BoxSpace, clauses: list[Clause], effort: float) -> list[Clause]:
    found = reordered(space, clauses, effort)
    if found is None or len(found) > len(clauses):
        return clauses
    before, after = length(space, clauses), length(space, found)
    gains = after < before and before.conditions - after.conditions >= int(_LEAST_GAIN * before.conditions)
    return found if gains else clauses


def by_its_tree(
    block: Block, schema: Mapping[str, Feature], answers: Answers, lower_list: Callable[[Block], Tree]
) -> Block:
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
