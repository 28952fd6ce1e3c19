"""The `to_*` functions. Each takes rules or a fitted foreign model, and loads only the back end it needs."""

from typing import Any

from treerules.core.ruleset import RuleSet


def as_rules(model: Any, data: Any = None) -> RuleSet:
    """The rules of any model. A foreign one is converted for the types of `data`, and checked on its rows."""
    if isinstance(model, RuleSet):
        return model
    from treerules.importers.conversion import convert

    return convert(model, data=data)
