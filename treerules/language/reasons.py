"""The options `reasons` and `toward`, as a plan whose texts are in the words of the rule language."""

from collections.abc import Sequence
from typing import Any

from treerules.compile.reasons import MOST_REASONS, ReasonPlan, reason_plan
from treerules.language.phrases import write_conditions
from treerules.model.conditions import Condition
from treerules.model.ruleset import RuleSet
from treerules.util.errors import OptionError


def planned_reasons(rules: RuleSet, reasons: int | None, toward: Any) -> ReasonPlan | None:
    def describe(conditions: Sequence[Condition]) -> str:
        return " and ".join(write_conditions(conditions, rules.schema))

    if reasons is None:
        if toward is not None:
            raise OptionError("toward says which way the reasons point. Give their number too, with reasons.")
        return None
    if not 1 <= reasons <= MOST_REASONS:
        raise OptionError(f"reasons cannot be {reasons}: use 1 to {MOST_REASONS}.")
    plan = rules.cached(f"reasons {toward!r}", lambda: reason_plan(rules, reasons, toward, describe))
    return plan._replace(wanted=reasons)
