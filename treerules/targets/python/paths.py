"""The readable conditions that the generated `explain` gives."""

from collections.abc import Mapping

from treerules.language.phrases import write_conditions
from treerules.model.conditions import Condition, Simple, both, narrowed
from treerules.model.rules import Block, Rule, RuleId
from treerules.model.schema import Feature
from treerules.model.tree import Tree
from treerules.targets.python.expressions import json_literal

_Step = tuple[RuleId, tuple[Condition, ...], bool]
"""The key of the step before, some conditions, and whether they hold."""


def sole_path(tree: Tree, rule: Rule) -> tuple[Condition, ...]:
    """The conditions that lead to a rule, such as a default; none if one conjunction cannot say it."""
    found = []
    pending: list[tuple[int, tuple[Condition, ...] | None]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        leaf, tests = tree.leaves[node], tree.tests[node]
        if leaf is not None:
            found += [path] * (leaf.id == rule.id)
            continue
        for child, test in ((tree.yes[node], tests[0]), (tree.no[node], tests[0].negated())):
            pending.append((child, None if path is None or len(tests) > 1 else narrowed(path, test)))
    return (found[0] or ()) if len(found) == 1 else ()


def paths(block: Block, schema: Mapping[str, Feature]) -> str:
    """JSON that maps "#" and a rule's id to `[key before, *conditions]`. Inner keys are negative; 0 ends.

    Spelling out every path would take space quadratic in the depth.
    """
    steps: dict[RuleId, _Step] = {}
    written: dict[RuleId, list[int | str]] = {}

    def add(
        before: RuleId, conditions: tuple[Condition, ...], holds: bool, rule: RuleId | None = None
    ) -> RuleId:
        key = -1 - len(steps) if rule is None else f"#{rule}"
        if len(conditions) == 1:
            test, holds = conditions[0] if holds else conditions[0].negated(), True
            earlier, last, held = steps.get(before, (0, (), False))
            known = last[0] if held and len(last) == 1 else None
            if isinstance(known, Simple) and isinstance(test, Simple) and known.feature == test.feature:
                before, test = earlier, both(known, test)
            conditions = (test,)
        steps[key] = before, conditions, holds
        return key

    reached: list[RuleId] = [0]  # per open list, the step that a row has taken when it comes to the next rule
    for depth, rule in block.walk():
        del reached[depth + 1 :]
        before = reached[depth]
        if rule.conditions:
            reached[depth] = add(before, rule.conditions, False)
        key = (
            add(before, rule.conditions, True, rule.id) if rule.conditions or rule.id is not None else before
        )
        if isinstance(rule.outcome, Block):
            reached.append(key)
            continue
        while key and key not in written:
            before, conditions, holds = steps[key]
            parts = write_conditions(conditions, schema)
            written[key] = [before, *(parts if holds else [f"not ({' and '.join(parts)})"])]
            key = before
    return json_literal(written)
