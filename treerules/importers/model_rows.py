"""Rows in the form that the source model takes them, so that it can be asked for its own answers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from treerules.importers.inputs import Input, RawColumn
from treerules.importers.probing.arrays import as_typed
from treerules.importers.steps import LARGEST_VALUE, Encode
from treerules.importers.tracing import TracedModel
from treerules.model.conditions import is_never
from treerules.model.derived import with_inputs
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Column, Flags, Table
from treerules.tables.columns import all_missing
from treerules.tables.frames import with_absent_cells
from treerules.tables.reading import read


def model_table(traced: TracedModel, data: Any, rules: RuleSet) -> Table:
    """The columns of the data that the model's trees or the rules read."""
    used = {raw.name for raw in traced.split_columns} | {feature.name for feature in rules.used_features}
    features = {raw.name: raw.feature for raw in traced.columns}
    derived = {feature.name: feature for feature in with_inputs(used, traced.derived)}
    needed = [feature for name, feature in features.items() if name in used and name not in derived]
    return read(with_absent_cells(rules.notes, data), [*needed, *derived.values()], names=list(features))


def accepted(traced: TracedModel, table: Table) -> tuple[Table, Flags]:
    """The model's columns, with each value that it refuses replaced; and which rows needed no change."""
    columns, intact = {}, np.ones(table.rows, bool)
    for raw in traced.columns:
        given = table.columns.get(raw.name)  # if no tree reads it, any value will do
        columns[raw.name], refused = _accepted(given or all_missing(raw.feature.kind, table.rows), raw)
        intact &= ~refused | (given is None)
    return Table(columns, table.rows, table.name), intact


def in_own_types(traced: TracedModel, data: Any) -> Any:
    """The model's columns of a frame or matrix, untouched. None if they must be rebuilt for the model."""
    if any(entry.steps for entry in traced.entries):
        return None
    names = [column.name for column in traced.columns]
    coded = {raw.name: raw.pandas_categories for raw in traced.columns if raw.pandas_categories is not None}
    if not isinstance(data, pd.DataFrame):
        if coded or not hasattr(data, "shape"):
            return None
        if hasattr(data, "select"):  # Polars and Arrow
            header = getattr(data, "column_names", data.columns)
            own = names if traced.own_names is None else list(traced.own_names)
            return data.select(names) if names == own and set(names) <= set(header) else None
        return data if data.shape[1:] == (len(names),) else None
    frame = data.set_axis([str(label) for label in data.columns], axis=1)
    if not set(names) <= set(frame.columns):
        return None
    # XGBoost raises on an unseen category, or takes it for another, so it must arrive as missing.
    if any(frame[n].dtype != "category" or not frame[n].cat.categories.isin(coded[n]).all() for n in coded):
        return None
    return frame[names].set_axis(range(len(names)) if traced.own_names is None else traced.own_names, axis=1)


def in_needed_types(traced: TracedModel, table: Table) -> Any:
    columns = (_as_given(table.columns[entry.column.name], entry) for entry in traced.entries)
    frame = pd.DataFrame(dict(enumerate(columns)))
    if traced.entries[0].sparse:
        from scipy.sparse import csr_matrix

        return csr_matrix(frame.to_numpy())
    return frame if traced.own_names is None else frame.set_axis(traced.own_names, axis=1)


def _accepted(column: Column, raw: RawColumn) -> tuple[Column, Flags]:
    if raw.kind is None:  # the model only asks whether it is missing
        refused = column.missing & raw.refused.missing
        return Column(Kind.TEXT, -(column.missing & ~refused).astype(np.int32), ("0",)), refused
    refuses: Callable[[Any], bool] = raw.untestable.holds
    if column.kind is Kind.TEXT:
        levels = tuple(dict.fromkeys([*column.levels, *raw.levels]))
        by_level = np.array([*map(refuses, levels), refuses(None)])
        refused = by_level[column.values]
        codes = np.where(refused, by_level.argmin(), column.values)
        return Column(Kind.TEXT, codes.astype(np.int32), levels), refused
    refused = np.abs(column.values) > LARGEST_VALUE
    if not is_never(raw.untestable):
        refused |= column.passes(raw.untestable)
    if raw.integers:
        refused |= ~(np.abs(column.values) < 2**53) | (column.values != np.trunc(column.values))
    if not refused.any():
        return Column(column.kind, column.values), refused
    candidates = (*raw.levels, 0.0, 1.0, *getattr(raw.untestable, "cuts", ()), LARGEST_VALUE)
    usual = next((value for value in candidates if not refuses(value)), 0.0)
    return Column(column.kind, np.where(refused, usual, column.values)), refused


def _as_given(column: Column, entry: Input) -> Any:
    """A column in the form that the model takes."""
    raw = entry.column
    if raw.integers and not entry.steps and raw.kind is not Kind.TEXT:
        return column.values.astype(np.int64)
    if raw.kind is None:
        return np.where(column.missing, math.nan, 0.0).astype(np.float32 if raw.float32 else np.float64)
    if raw.stored_as is not None and not entry.steps and raw.pandas_categories is None:
        is_text = column.kind is Kind.TEXT
        cells = np.array([*column.levels, math.nan], object)[column.values] if is_text else column.values
        return as_typed(cells, raw.stored_as)
    if not entry.steps and raw.pandas_categories is None and column.kind is not Kind.TEXT:
        values = column.values.astype(np.float32 if raw.float32 else np.float64)
        return values.astype(raw.arithmetic or values.dtype)
    cells = column.values.tolist()
    if column.kind is Kind.TEXT:
        cells = np.array([*column.levels, raw.blank], object)[column.values]
    if entry.steps:
        (dummy,) = entry.steps
        assert isinstance(dummy, Encode)
        return (
            np.where(column.missing, dummy.missing, [dummy.by_category.get(cell, 0.0) for cell in cells]) > 0
        )
    if raw.pandas_categories is None:
        return pd.Series(cells, dtype=object)
    codes = {category: code for code, category in enumerate(raw.pandas_categories)}
    return pd.Categorical.from_codes([codes.get(cell, -1) for cell in cells], raw.pandas_categories)
