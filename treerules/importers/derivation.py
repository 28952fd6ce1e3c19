"""`derive`: columns that were computed before the model, as expressions within its rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treerules.language.definitions import define
from treerules.model.derived import NOUNS, in_file_order, with_inputs
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.model.table import Column, Flags
from treerules.tables.date_columns import DateSearch
from treerules.tables.reading import read
from treerules.util.errors import DataError, OptionError, suggestion


def derived_features(derive: Mapping[str, str], data: Any) -> tuple[tuple[Feature, ...], Any]:
    """The features with the columns that they read; and the data, which as a frame gains those it lacks."""
    if data is None:
        return define(derive), None
    table = read(data, dates=DateSearch())
    named = derive if isinstance(derive, Mapping) else ()
    columns = [Feature(name, column.kind) for name, column in table.columns.items() if name not in named]
    features = with_inputs(named, define(derive, columns))
    computed = read(data, features).columns
    for feature in features:
        if feature.is_derived and feature.name in table.columns:
            _require_agreement(feature.name, table.columns[feature.name], computed[feature.name], derive)
    if isinstance(data, pd.DataFrame):
        data = data.assign(
            **{name: _as_array(computed[name]) for name in derive if name not in table.columns}
        )
    return features, data


def with_derived(rules: RuleSet, derived: Sequence[Feature], derive: Mapping[str, str]) -> RuleSet:
    """The same rules, reading the raw columns."""
    own = dict(rules.schema)
    needed = {feature.name for feature in with_inputs(own, derived)}
    for feature in derived:
        name, known = feature.name, own.get(feature.name)
        if name not in needed:
            if feature.is_derived:
                raise OptionError(
                    f"derive has {name!r}, which the model does not read.{suggestion(name, own)}"
                )
        elif known is None or known.kind is Kind.ANY:
            own[name] = feature
        elif known.kind.family is not feature.kind.family:
            raise OptionError(
                f"The model reads {name!r} as {NOUNS[known.kind.family]}, and in derive it holds "
                f"{NOUNS[feature.kind.family]}. Correct the formula, or give data to show the columns' types."
            )
        elif feature.is_derived:
            own[name] = replace(feature, kind=known.kind)
    columns = [feature for name, feature in own.items() if name not in derive]
    features = in_file_order([*columns, *(own[name] for name in derive)], ())
    return replace(rules, features=features)


def _as_array(column: Column) -> Any:
    if column.kind is Kind.TEXT:
        return np.array([*column.levels, np.nan], object)[column.values]
    return column.values == 1 if column.kind is Kind.BOOLEAN and not column.missing.any() else column.values


def _require_agreement(name: str, stored: Column, computed: Column, derive: Mapping[str, str]) -> None:
    wrong = _differing(stored, computed)
    if wrong.any():
        row = int(wrong.argmax())
        held, made = ("missing" if c.value(row) is None else repr(c.value(row)) for c in (stored, computed))
        raise DataError(
            f"Column {name!r} differs from `{derive[name]}` on {wrong.sum():,} of {len(wrong):,} rows. In "
            f"row {row + 1:,} it is {held}, and the formula gives {made}. Correct the formula, or compute "
            "the column as the rules do and fit again. In rules, division by zero is missing and Monday is 1."
        )


def _differing(stored: Column, computed: Column) -> Flags:
    if Kind.TEXT in (stored.kind, computed.kind):
        return np.array([stored.value(row) != computed.value(row) for row in range(len(stored.values))], bool)
    # A text file may round the last digit, and a table may hold float32.
    with np.errstate(over="ignore"):
        as_float32 = stored.values == computed.values.astype(np.float32)
    return ~(as_float32 | np.isclose(stored.values, computed.values, rtol=1e-12, atol=0, equal_nan=True))
