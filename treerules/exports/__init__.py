"""The `to_*` functions. Each takes rules or a fitted foreign model, and loads only the back end it needs."""

from typing import Any

from treerules.core.ruleset import RuleSet


def as_rules(model: Any) -> RuleSet:
    if isinstance(model, RuleSet):
        return model
    from treerules.importers import convert

    return convert(model)
