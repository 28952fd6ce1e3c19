"""scikit-learn's encoders, imputers, selectors and linear scalers, as steps on single columns.

They are read from their fitted attributes, which is many times faster than running them. Any other step
is left to `probing`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from treerules.importers.inputs import Input, UntypedScaler, plain_value
from treerules.importers.steps import Monotone, Replace, Value, encoding
from treerules.model.schema import Kind
from treerules.util.errors import ConversionError

_Operation = tuple[Any, Any]
"""A NumPy function of two arguments, and its second argument for each column."""


def _selected(selector: Any, inputs: list[Input]) -> list[Input]:
    if not selector.__sklearn_tags__().input_tags.allow_nan:
        for one in inputs:
            one.refuse_missing()
    return [one for one, kept in zip(inputs, selector.get_support(), strict=True) if kept]


def _one_hot(encoder: Any, inputs: list[Input]) -> Iterator[Input]:
    for index, one in enumerate(inputs):
        categories = _categories(encoder, index, one)
        groups, has_infrequent = _groups(encoder, index, one, categories)
        absorbs_unseen = has_infrequent and encoder.handle_unknown in ("infrequent_if_exist", "warn")
        dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[index]
        for group in groups:
            if dropped is not None and categories[dropped] in group:
                continue
            if absorbs_unseen and group is groups[-1]:
                step = encoding({frequent: 0.0 for (frequent,) in groups[:-1]}, 1.0)
            else:
                step = encoding(dict.fromkeys(group, 1.0), 0.0)
            yield replace(one.then(step), dtype=encoder.dtype).stored(encoder.sparse_output)


def _ordinal(encoder: Any, inputs: list[Input]) -> Iterator[Input]:
    unseen = math.nan if encoder.unknown_value is None else float(encoder.unknown_value)
    for index, one in enumerate(inputs):
        categories = _categories(encoder, index, one)
        leaves_missing = None in categories and one.column.blank is not None
        groups, _ = _groups(encoder, index, one, categories[:-1] if leaves_missing else categories)
        codes = {category: float(code) for code, group in enumerate(groups) for category in group}
        if leaves_missing:
            codes[None] = float(encoder.encoded_missing_value)
        yield replace(one.then(encoding(codes, unseen)), dtype=encoder.dtype)


def _target_encoded(encoder: Any, inputs: list[Input]) -> Iterator[Input]:
    means, encodings = np.ravel(encoder.target_mean_).tolist(), iter(encoder.encodings_)
    for index, one in enumerate(inputs):
        categories = _categories(encoder, index, one)
        for mean in means:
            numbers = dict(zip(categories, next(encodings).tolist(), strict=True))
            yield replace(one.then(encoding(numbers, mean)), dtype=np.float64)


def _categories(encoder: Any, index: int, one: Input) -> list[Value]:
    categories = one.record_categories(encoder.categories_[index])
    if getattr(encoder, "handle_unknown", None) == "error":
        one.then(encoding(dict.fromkeys(categories, 0.0), math.nan)).refuse_missing()
    return categories


def _groups(encoder: Any, index: int, one: Input, categories: list[Value]) -> tuple[list[list[Value]], bool]:
    """Each frequent category alone, then all the infrequent ones together; and whether there are any."""
    listed = encoder.infrequent_categories_[index] if hasattr(encoder, "infrequent_categories_") else None
    infrequent = dict.fromkeys(
        plain_value(value, one.column.name) for value in (() if listed is None else listed)
    )
    groups = [[category] for category in categories if category not in infrequent]
    return ([*groups, list(infrequent)] if infrequent else groups), bool(infrequent)


def _imputed(imputer: Any, inputs: list[Input]) -> Iterator[Input]:
    dtype = imputer._fit_dtype
    if dtype == np.float32 and any(one.dtype == np.float64 and not one.column.float32 for one in inputs):
        dtype = np.dtype(np.float64)  # it keeps the type of the data that it is given now
    elif dtype == np.float64 and all(one.dtype == np.float32 for one in inputs):
        dtype = np.dtype(np.float32)
    for one, statistic in zip(inputs, imputer.statistics_, strict=True):
        marker = _missing_marker(imputer, one)
        if imputer.strategy in ("mean", "median") or dtype.kind != "O":
            keeps_type = one.shows_column_type
            one = replace(one.as_number(), dtype=dtype)
            one.column.float32 |= dtype == np.float32 and keeps_type
        if statistic == statistic or imputer.keep_empty_features:  # it drops a column that was all missing
            fill = np.array([statistic]).astype(getattr(imputer, "_fill_dtype", imputer._fit_dtype))[0]
            fill = np.float32(fill) if dtype == np.float32 else fill
            yield one.then(Replace(marker, plain_value(fill, one.column.name)))
    if imputer.add_indicator:
        yield from _indicators(imputer.indicator_, inputs)


def _indicators(indicator: Any, inputs: list[Input]) -> Iterator[Input]:
    flagged = set(indicator.features_.tolist())
    for index, one in enumerate(inputs):
        marker = _missing_marker(indicator, one)
        if index in flagged:
            yield replace(one.then(encoding({marker: 1.0}, 0.0)), dtype=np.bool_)
        elif indicator.error_on_new:
            one.then(encoding({marker: math.nan}, 0.0)).refuse_missing()


def _indicators_alone(indicator: Any, inputs: list[Input]) -> Iterator[Input]:
    for one in inputs:
        marker = plain_value(indicator.missing_values, one.column.name)
        if marker is not None:
            one.record_kind(Kind.TEXT if isinstance(marker, str) else Kind.NUMBER)
    return _indicators(indicator, inputs)


def _missing_marker(imputer: Any, one: Input) -> Value:
    marker = plain_value(imputer.missing_values, one.column.name)
    if marker is not None:
        one.refuse_missing()
    elif imputer.missing_values is None and not one.steps:
        one.column.blank = None
    return marker


def _standardised(scaler: Any, inputs: list[Input]) -> list[Input]:
    from sklearn import __version__

    # Since 1.8 it rounds its mean and scale to the type of dense data.
    rounds = tuple(map(int, __version__.split(".")[:2])) >= (1, 8) and not inputs[0].sparse
    dtype = _arithmetic_type(inputs) if rounds else np.float64
    operations: list[_Operation] = [(np.subtract, scaler.mean_.astype(dtype))] if scaler.with_mean else []
    if scaler.with_std:
        operations.append(_division(scaler.scale_.astype(dtype), inputs))
    return scaled(
        inputs, operations, sums=None if scaler.mean_ is None else scaler.mean_ * scaler.n_samples_seen_
    )


def _robustly_scaled(scaler: Any, inputs: list[Input]) -> list[Input]:
    operations: list[_Operation] = [(np.subtract, scaler.center_)] if scaler.with_centering else []
    if scaler.with_scaling:
        operations.append(_division(scaler.scale_, inputs))
    return scaled(inputs, operations, scaler.center_)


def _min_max_scaled(scaler: Any, inputs: list[Input]) -> list[Input]:
    operations: list[_Operation] = [(np.multiply, scaler.scale_), (np.add, scaler.min_)]
    clipping = _clipping(*scaler.feature_range) if scaler.clip else []
    return scaled(inputs, operations + clipping, scaler.scale_)


def _max_abs_scaled(scaler: Any, inputs: list[Input]) -> list[Input]:
    clipping = _clipping(-1.0, 1.0) if getattr(scaler, "clip", False) else []
    return scaled(inputs, [_division(scaler.scale_, inputs), *clipping], scaler.scale_)


def _division(divisors: Any, inputs: list[Input]) -> _Operation:
    # A sparse matrix is multiplied by the reciprocal, which rounds differently.
    return (np.multiply, 1 / divisors) if inputs[0].sparse else (np.divide, divisors)


def _clipping(low: float, high: float) -> list[_Operation]:
    return [(np.maximum, float(low)), (np.minimum, float(high))]


def _arithmetic_type(inputs: list[Input], fitted: Any = None) -> Any:
    """A scaler computes in its input's type. Where that is unknown, a `fitted` array of it shows it."""
    assumed = np.float64 if fitted is None else fitted.dtype
    common = np.result_type(*{assumed if one.dtype is None else one.dtype for one in inputs})
    if common == np.float16:
        raise ConversionError("The pipeline scales float16 columns. Make them float32, and fit again.")
    return np.float32 if common == np.float32 else np.float64


def scaled(
    inputs: list[Input], operations: list[_Operation], fitted: Any = None, sums: Any = None
) -> list[Input]:
    dtype = _arithmetic_type(inputs, fitted)
    assumed = fitted is None and _arithmetic_type(inputs, np.empty(0, np.float32)) is not dtype
    untyped = UntypedScaler([one.column for one in inputs if one.dtype is None], sums) if assumed else None

    def arithmetic(index: int) -> Monotone:
        def function(values: Any) -> Any:
            values = values.astype(dtype)
            for operation, operand in operations:
                operation(values, operand[index] if np.ndim(operand) else operand, out=values)
            return values

        return Monotone(function)

    for one in inputs:
        column = one.as_number().column
        if not one.is_encoded:
            column.float32 |= dtype is np.float32 and one.shows_column_type
            column.arithmetic = column.arithmetic or dtype
            column.untyped_scaler = column.untyped_scaler or untyped
    known = None if assumed else dtype
    return [replace(one.then(arithmetic(index)), dtype=known) for index, one in enumerate(inputs)]


TRANSFORMERS: dict[Any, Callable[[Any, list[Input]], Any]] = {
    "SelectorMixin": _selected,
    "OneHotEncoder": _one_hot,
    "OrdinalEncoder": _ordinal,
    "TargetEncoder": _target_encoded,
    "SimpleImputer": _imputed,
    "MissingIndicator": _indicators_alone,
    "StandardScaler": _standardised,
    "RobustScaler": _robustly_scaled,
    "MinMaxScaler": _min_max_scaled,
    "MaxAbsScaler": _max_abs_scaled,
}
