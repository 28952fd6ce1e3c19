"""Frames and arrays as typed columns. Their values are taken as they are, never tidied."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from treerules.core.errors import DataError, suggestion
from treerules.core.schema import Feature, Kind
from treerules.core.table import Column, Table

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIMES = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}


def from_frame(data: Any, features: Sequence[Feature] | None, names: Sequence[str], title: str) -> Table:
    if isinstance(data, Table):
        sources: dict[str, Any] = data.columns
        rows, title = data.rows, data.name
    else:
        frame = _frame(data, names)
        sources, rows = {str(name): series for name, series in frame.items()}, len(frame)
    columns = {}
    for name, kind in (
        [(f.name, f.kind) for f in features] if features is not None else [(n, None) for n in sources]
    ):
        if name not in sources:
            raise DataError(f"{title} has no column {name!r}.{suggestion(name, sources)}")
        column = sources[name] if isinstance(sources[name], Column) else to_column(sources[name])
        columns[name] = column if kind is None else _as_kind(column, kind, name)
    return Table(columns, rows, title)


def to_column(values: Any) -> Column:
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels, codes = to_column(series.cat.categories.to_series()), series.cat.codes.to_numpy()
        if levels.kind is Kind.TEXT:
            return Column(
                Kind.TEXT,
                np.append(levels.values, np.int32(-1))[codes],
                levels.levels,
                bool(series.cat.ordered),
            )
        return Column(
            levels.kind,
            np.append(levels.values, np.nan)[codes],
            ordered=bool(series.cat.ordered),
            categorical=True,
        )
    inferred = types.infer_dtype(series, skipna=True)
    if inferred == "string":
        codes, uniques = pd.factorize(series)
        return Column(Kind.TEXT, codes.astype(np.int32), tuple(uniques))
    if inferred == "boolean" or inferred in _NUMBERS:
        numbers = (
            series.to_numpy() if series.dtype == np.float64 else series.to_numpy(np.float64, na_value=np.nan)
        )
        return Column(Kind.BOOLEAN if inferred == "boolean" else Kind.NUMBER, numbers)
    reason = "it holds dates or times" if inferred in _TIMES else f"it holds {inferred} values"
    return Column(Kind.NUMBER, np.where(series.isna(), np.nan, 0.0), unusable=reason)


def _frame(data: Any, names: Sequence[str]) -> pd.DataFrame:
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data, columns=list(names) or [f"x{i}" for i in range(data.shape[1])], copy=False)
    return data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)


def _as_kind(column: Column, kind: Kind, name: str) -> Column:
    if kind is Kind.ANY or (not column.unusable and kind.has_cuts == column.kind.has_cuts):
        return column
    if column.missing.all():
        rows = len(column.values)
        return (
            Column(Kind.NUMBER, np.full(rows, np.nan))
            if kind.has_cuts
            else Column(kind, np.full(rows, -1, np.int32))
        )
    raise DataError(f"The rules expect {kind} in column {name!r}.")
