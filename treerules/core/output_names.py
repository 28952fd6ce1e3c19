"""The names of the output columns, which SQL, `predict` and `verify` share."""

from treerules.core.ruleset import RuleSet


def probability_names(rules: RuleSet) -> list[str]:
    return [f"probability_{str(c).lower() if isinstance(c, bool) else c}" for c in rules.classes]


def rule_names(rules: RuleSet) -> list[str]:
    return ["rule"] if len(rules.lists) == 1 else [f"rule_{place + 1}" for place in range(len(rules.lists))]


def output_names(rules: RuleSet, probabilities: bool, rule: bool) -> list[str]:
    return [
        "prediction",
        *(probability_names(rules) if probabilities else ()),
        *(rule_names(rules) if rule else ()),
    ]
