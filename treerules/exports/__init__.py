"""The `to_*` functions. Each takes rules or a fitted foreign model, and loads only the back end it needs."""

from dataclasses import replace
from typing import Any

from treerules.core.ruleset import RuleSet


def as_rules(model: Any, data: Any = None, target: Any = None) -> RuleSet:
    """The rules of any model. A foreign one is converted for the types of `data`, and checked on its rows.

    `target` may name a column of `data` that holds the true answers, and so is none of the model's.
    """
    if isinstance(model, RuleSet):
        return model
    from treerules.importers.conversion import convert
    from treerules.importers.pipelines import rules_of

    if not isinstance(target, str) or rules_of(model) is not None:
        return convert(model, data=data)
    rules = convert(model, data=data, target=target)
    # The same rules, and so the same hash, as the functions without a target give.
    return replace(rules, target=replace(rules.target, name=None))
