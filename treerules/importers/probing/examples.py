"""Rows that a step accepts. For the steps of known libraries they are made up, and no data is needed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from treerules.importers.inputs import Input
from treerules.importers.probing.arrays import as_cells, as_typed
from treerules.importers.stages import package_of

_ROWS = 16
# Small and whole, so that any type holds them; then fractions, for a function such as arcsin.
_NUMBERS = [3, 7, 1, 2, 19, 100, 41, 5, 11, 13, 64, 29, 6], [0.5, 0.25]
_WITH_VARIABLES = ("discretisation", "encoding", "imputation", "outliers", "scaling", "transformation")


def labels_of(step: Any) -> list[Any]:
    """What a fitted step calls its inputs."""
    return list(getattr(step, "feature_names_in_", range(step.n_features_in_)))


def changed_columns(step: Any) -> set[Any] | None:
    """The labels of the inputs whose values a library's step reads. None if it takes data to tell."""
    package, name = package_of(step), type(step).__name__
    if not hasattr(step, "n_features_in_"):
        return None
    if package == "sklearn":
        function = getattr(step, "func", np.abs)
        is_numpy = isinstance(function, np.ufunc) or getattr(function, "__module__", None) == "numpy"
        holds_others = any(hasattr(value, "transform") for value in step.get_params(deep=False).values())
        return set(labels_of(step)) if is_numpy and not holds_others else None
    if package == "category_encoders" and hasattr(step, "cols"):
        return None if getattr(step, "composite_members_", None) else set(step.cols)
    if package == "feature_engine":
        module = type(step).__module__.split(".")[1]
        if module == "selection" or name == "AddMissingIndicator":
            return set()
        if module == "imputation" and getattr(step, "ignore_format", False):  # it may fill numbers with text
            return None
        if module in _WITH_VARIABLES or name == "MatchCategories":
            return set(step.variables_)
    return None


def made_up(step: Any, inputs: list[Input], changed: set[Any]) -> Iterator[Any]:
    """Tables for a library's step, of which it should accept one."""
    labels = labels_of(step)
    known = [_categories(step, label) if label in changed else [] for label in labels]
    # A wrong guess at an encoded column's type would tabulate the wrong values, and nothing would show it.
    encodes = "encod" in type(step).__module__
    for one, label, categories in zip(inputs, labels, known, strict=True):
        if encodes and label in changed and not categories and not one.is_encoded:
            return
    for numbers, most in ((_NUMBERS[0], _ROWS), (_NUMBERS[0], 1), (_NUMBERS[1], 1)):
        columns = []
        for index, (one, label, categories) in enumerate(zip(inputs, labels, known, strict=True)):
            values = one.finite_values() if label in changed else None
            if values is not None:
                values = [value for value in values if value is not None]
                values = [value for value in values if value in set(categories)] or values
            cells = as_cells(np.roll(np.array((values or categories)[:most] or numbers, object), index))
            dtype = np.dtype(one.dtype if one.dtype is not None and label in changed else np.float64)
            if categories and isinstance(categories[0], bool | np.bool_) and not values:
                dtype = np.dtype(bool)
            columns.append(as_typed(np.resize(cells, _ROWS), cells.dtype if cells.dtype == object else dtype))
        frame = pd.DataFrame(dict(enumerate(columns))).set_axis(labels, axis=1)
        if inputs[0].sparse:
            from scipy.sparse import csr_matrix

            yield csr_matrix(frame.to_numpy())
        else:
            yield frame if hasattr(step, "feature_names_in_") else np.column_stack(columns)


def _categories(step: Any, label: Any) -> list[Any]:
    """Some categories that an encoder or imputer knows in a column, which show what type the column has."""
    inner = getattr(step, "ordinal_encoder", None) or step
    for attribute in ("encoder_dict_", "category_dict_", "imputer_dict_", "mapping"):
        stored = getattr(inner, attribute, None)
        if isinstance(stored, list):
            stored = {entry["col"]: entry.get("mapping", ()) for entry in stored}
        if isinstance(stored, Mapping) and label in stored:
            found = stored[label]
            if attribute == "imputer_dict_":
                return [found, f"{found}~"] if isinstance(found, str) else []
            keys = found.index if isinstance(found, pd.Series | pd.DataFrame) else found
            present = [value for value in keys if not pd.isna(value)]
            return [value for value in present if isinstance(value, str) == isinstance(present[0], str)]
    return []
