"""Marking the features that hold whole numbers in the data, so that their rules show whole bounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from treerules.importers.columns import first_rows
from treerules.importers.model_rows import model_table
from treerules.importers.tracing import TracedModel
from treerules.model.conditions import Ranges
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Floats
from treerules.model.whole_bounds import as_shown

_MOST_ROWS = 100_000


def with_whole_features(traced: TracedModel, rules: RuleSet, data: Any) -> RuleSet:
    """A feature is marked only if that changes how some test on it is shown."""
    columns = model_table(traced, first_rows(data, _MOST_ROWS), rules).columns
    whole = {
        feature.name: replace(feature, whole=True)
        for feature in rules.used_features
        if feature.kind in (Kind.NUMBER, Kind.FLOAT32) and not feature.is_derived
        if _are_whole(columns[feature.name].values)
    }
    tests = (test for test in rules.tests if isinstance(test, Ranges) and test.feature in whole)
    marked = {test.feature for test in tests if as_shown(test, whole[test.feature]) != test}
    if not marked:
        return rules
    return replace(rules, features=tuple(whole[f.name] if f.name in marked else f for f in rules.features))


def _are_whole(values: Floats) -> bool:
    present = values[~np.isnan(values)]
    return len(present) > 0 and bool((present == np.floor(present)).all())
