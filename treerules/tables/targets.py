"""The target column of a table, read against existing rules."""

import numpy as np

from treerules.model.schema import Feature, Kind, Target
from treerules.model.table import Column, Floats
from treerules.util.errors import OptionError

UNKNOWN_CLASS = -1


def target_feature(target: Target, name: str | None = None) -> Feature:
    """The column that holds the true answers: `name`, or else the one the rules name."""
    name = target.name if name is None else name
    if name is None:
        raise OptionError("These rules do not name their target. Say which column it is with --target.")
    if not target.classes:
        return Feature(name, Kind.NUMBER)
    if isinstance(target.classes[0], str):
        # Unless NA is a class it means missing, even in a file that does not show so.
        return Feature(name, Kind.TEXT, tuple(map(str, target.classes))).respelt({"NA": None})
    return Feature(name, Kind.BOOLEAN if isinstance(target.classes[0], bool) else Kind.NUMBER)


def true_outcomes(target: Target, column: Column) -> Floats:
    """Regression values, or indices into `classes` with UNKNOWN_CLASS for other labels; NaN if missing."""
    if not target.classes:
        return column.values
    if column.kind is Kind.TEXT:
        codes = {str(label): index for index, label in enumerate(target.classes)}
        return column.recoded(codes, UNKNOWN_CLASS, np.nan, np.float64)
    classes = np.array(target.classes, np.float64)
    indices = np.searchsorted(classes, column.values).clip(max=len(classes) - 1)
    return np.where(
        classes[indices] == column.values, indices, np.where(column.missing, np.nan, UNKNOWN_CLASS)
    )
