"""The categories that some rules know."""

from dataclasses import replace

from treerules.model.conditions import Levels
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind


def with_known_levels(rules: RuleSet) -> dict[str, Feature]:
    """The needed features by name. One of text has every category that it declares or a condition names."""

    def make() -> dict[str, Feature]:
        levels = {f.name: set(f.levels or ()) for f in rules.needed_features if f.kind is Kind.TEXT}
        for test in rules.tests if levels else ():
            if isinstance(test, Levels) and test.values:
                levels[test.feature] |= test.values
        return {
            f.name: replace(f, levels=tuple(sorted(levels[f.name]))) if f.name in levels else f
            for f in rules.needed_features
        }

    return rules.cached("known levels", make)
