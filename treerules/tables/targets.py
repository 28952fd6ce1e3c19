"""The target column of a table, read against existing rules."""

import numpy as np

from treerules.core.errors import OptionError
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Feature, Kind
from treerules.core.table import Column, Floats

UNKNOWN_CLASS = -1


def target_feature(rules: RuleSet, name: str | None = None) -> Feature:
    """The column that holds the true answers: `name`, or else the one the rules name."""
    name = rules.target.name if name is None else name
    if name is None:
        raise OptionError("These rules do not name their target. Say which column it is with --target.")
    if not rules.is_classifier:
        return Feature(name, Kind.NUMBER)
    if isinstance(rules.classes[0], str):
        return Feature(name, Kind.TEXT, tuple(map(str, rules.classes)))
    return Feature(name, Kind.BOOLEAN if isinstance(rules.classes[0], bool) else Kind.NUMBER)


def true_outcomes(rules: RuleSet, column: Column) -> Floats:
    """Regression values, or positions in `classes` with UNKNOWN_CLASS for other labels; NaN if missing."""
    if not rules.is_classifier:
        return column.values
    if column.kind is Kind.TEXT:
        positions = {str(label): index for index, label in enumerate(rules.classes)}
        return column.recoded(positions, UNKNOWN_CLASS, np.nan, np.float64)
    classes = np.array(rules.classes, np.float64)
    indices = np.searchsorted(classes, column.values).clip(max=len(classes) - 1)
    return np.where(
        classes[indices] == column.values, indices, np.where(column.missing, np.nan, UNKNOWN_CLASS)
    )
