"""The readable conditions that the generated `explain` gives."""

import json
from collections.abc import Mapping

from treerules.core.conditions import Condition, Fallback, both
from treerules.core.rules import Block
from treerules.core.schema import Feature
from treerules.language.phrases import write_conditions

_Step = tuple[int, tuple[Condition, ...], bool]
"""The key of the step before, some conditions, and whether they hold."""


def paths(block: Block, schema: Mapping[str, Feature]) -> str:
    """JSON that maps a rule's id plus one to `[key before, *conditions]`. Inner keys are negative; 0 ends.

    Spelling out every path would take space quadratic in the depth.
    """
    steps: dict[int, _Step] = {}
    written: dict[int, list[int | str]] = {}

    def add(before: int, conditions: tuple[Condition, ...], holds: bool, key: int | None = None) -> int:
        key = -1 - len(steps) if key is None else key + 1
        if len(conditions) == 1:
            test, holds = conditions[0] if holds else conditions[0].negated(), True
            earlier, last, held = steps.get(before, (0, (), False))
            merges = held and len(last) == 1 and not isinstance(last[0], Fallback)
            if merges and not isinstance(test, Fallback) and last[0].feature == test.feature:  # type: ignore[union-attr]
                before, test = earlier, both(last[0], test)  # type: ignore[arg-type]
            conditions = (test,)
        steps[key] = before, conditions, holds
        return key

    reached = [0]  # per open list, the step that a row has taken when it comes to the next rule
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
    return json.dumps(written, ensure_ascii=False, separators=(",", ":"))
