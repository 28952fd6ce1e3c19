"""Two models over one schema, although their files may declare a column differently."""

from dataclasses import replace

from treerules.model.conditions import Levels, Simple, Surrogates, on_feature, simple_parts
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.util.errors import RuleError


def on_one_schema(old: RuleSet, new: RuleSet) -> tuple[RuleSet, RuleSet]:
    """Both with the features that either reads, each of a kind whose values both accept."""
    features = {feature.name: feature for feature in old.used_features}
    for feature in new.used_features:
        features[feature.name] = _shared(features.get(feature.name, feature), feature)
    return _with(old, features), _with(new, features)


def _shared(old: Feature, new: Feature) -> Feature:
    kinds = {old.kind, new.kind} - {Kind.ANY} or {Kind.ANY}
    if len(kinds) > 1 and Kind.TEXT in kinds:
        raise RuleError(
            f"Column {old.name!r} is {old.kind} in the old rules and {new.kind} in the new, so no row fits "
            "both. Give it one type in both files, or compare what `treerules predict` writes for each."
        )
    # Cuts are exact whatever the rounding, so a plain number can spell those of both.
    kind = kinds.pop() if len(kinds) == 1 else Kind.BOOLEAN if Kind.BOOLEAN in kinds else Kind.NUMBER
    return Feature(
        old.name, kind, old.levels or new.levels, old.expression if old.expression == new.expression else None
    )


def _with(rules: RuleSet, features: dict[str, Feature]) -> RuleSet:
    # Where the two read a column's spellings differently, each one's reading goes into its tests.
    own = {f.name: f.spellings for f in rules.used_features if f.expression != features[f.name].expression}
    surrogates = (test for test in rules.conditions() if isinstance(test, Surrogates))
    for name in own if rules.blend else own.keys() & {test.feature for test in simple_parts(surrogates)}:
        if None in own[name].values():
            raise RuleError(
                f"The two files read different cells of {name!r} as missing, which changes where blends and "
                "surrogates apply. Give the feature the same `reading` in both."
            )

    def simple(test: Simple) -> Simple:
        feature = features[test.feature]
        if isinstance(test, Levels) and test.feature in own:
            listed = (cell for cell, meant in own[test.feature].items() if test.holds(meant) != test.excluded)
            return test._replace(values=test.values.difference(own[test.feature]).union(listed))
        return on_feature(test, feature)

    lists = rules.lists
    if own or any(feature.kind is not features[feature.name].kind for feature in rules.used_features):
        lists = tuple(block.with_tests(simple) for block in lists)
    return replace(rules, features=tuple(features.values()), lists=lists)
