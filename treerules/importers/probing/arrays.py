"""Columns as plain arrays: floats for numbers and objects for anything else, with NaN for missing in both."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treerules.model.table import Flags

Cells = NDArray[Any]


def cells_of(column: Any) -> Cells:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.array(column, np.float64)
    cells = np.array(pd.Series(column).astype(object), object)
    cells[pd.isna(cells)] = math.nan
    return cells.astype(np.float64) if all(isinstance(cell, Real | np.bool_) for cell in cells) else cells


def as_cells(values: Iterable[Any]) -> Cells:
    values = list(values)
    if set(map(type, values)) <= {float, np.float64, type(None)}:
        return np.array(values, np.float64)
    return cells_of(pd.Series(values, dtype=object))


def values_of(cells: Cells) -> list[Any]:
    """As Python's own values, with None for missing."""
    if cells.dtype == np.float64:
        return np.where(np.isnan(cells), np.array(None), cells).tolist()
    return [
        None if cell != cell else float(cell) if isinstance(cell, Real | np.bool_) else cell
        for cell in cells.tolist()
    ]


def same(a: Cells, b: Cells) -> Flags:
    return (a == b) | ((a != a) & (b != b))


def as_typed(cells: Cells, dtype: Any) -> Any:
    """The cells in a NumPy or pandas type, or in what pandas uses when that type cannot hold them."""
    if isinstance(dtype, np.dtype) and dtype.kind == "f":
        return cells.astype(dtype)
    missing = cells != cells
    if isinstance(dtype, pd.CategoricalDtype):
        categories = pd.unique(np.array([*dtype.categories, *cells[~missing]], object))
        return pd.Series(pd.Categorical(cells, list(categories), dtype.ordered))
    if dtype.kind == "b" and missing.any():
        flags = pd.Series(cells == 1, dtype=object).mask(missing)
        return flags if isinstance(dtype, np.dtype) else flags.astype(dtype)
    if isinstance(dtype, np.dtype) and dtype.kind in "iu" and (missing.any() or (cells % 1).any()):
        dtype = np.dtype(np.float64)
    return pd.Series(cells, dtype=cells.dtype).astype(dtype)


def columns_of(rows: Any) -> list[Any]:
    """Of whatever a step takes or gives."""
    if isinstance(rows, pd.DataFrame) and not _are_one_float(rows.dtypes):
        return [column for _, column in rows.items()]
    if isinstance(rows, pd.Series):
        return [rows]
    matrix = rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)
    return list(matrix.reshape(len(matrix), math.prod(matrix.shape[1:])).T)


def shaped_like(rows: Any, columns: list[Any]) -> Any:
    """Some columns in the same kind of container as `rows`."""
    if isinstance(rows, pd.Series):
        return pd.Series(columns[0], name=rows.name)
    if isinstance(rows, pd.DataFrame) and not _are_one_float(column.dtype for column in columns):
        return pd.DataFrame(dict(enumerate(columns))).set_axis(rows.columns, axis=1)
    matrix = np.array(list(map(np.asarray, columns))).T
    if isinstance(rows, pd.DataFrame):
        return pd.DataFrame(matrix, columns=rows.columns)
    if hasattr(rows, "toarray"):
        return type(rows)(matrix)
    return (matrix.astype(object) if rows.dtype == object else matrix).reshape(-1, *rows.shape[1:])


def _are_one_float(dtypes: Iterable[Any]) -> bool:
    """Such a frame is one matrix, which is far quicker to make and to read than its columns are."""
    return set(dtypes) in ({np.dtype(np.float64)}, {np.dtype(np.float32)})
