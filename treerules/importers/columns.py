"""The columns that a model is given: their names, their types, and which are dummies of another."""

import math
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treerules.importers.inputs import Input, RawColumn
from treerules.importers.steps import Encode
from treerules.model.schema import Feature, Kind
from treerules.model.table import Table
from treerules.util.errors import ConversionError, OptionError, suggestion
from treerules.util.table_file import TableFile

_MISSING_SUFFIXES = ("nan", "<NA>")
_MOST_EXAMPLES = 2000


class DataSample(NamedTuple):
    """Rows of the user's table."""

    table: Table
    dtypes: dict[str, Any]
    """The NumPy type in which scikit-learn reads each column, where the table has types."""
    float32: Collection[str]
    """The columns that hold float32 values."""
    matrix: bool
    sparse: bool
    data: Any
    """As the user gave it."""


def first_rows(data: Any, count: int) -> Any:
    """Of a frame or a matrix. Any other table stays whole."""
    if hasattr(data, "tocsr"):
        data = data.tocsr()
    if hasattr(data, "iloc"):
        return data.iloc[:count]
    return data[:count] if hasattr(data, "shape") else data


def read_sample(data: Any, derived: Sequence[Feature] = ()) -> DataSample:
    from treerules.tables.reading import read

    sparse = hasattr(data, "tocsr")
    matrix = sparse or isinstance(data, np.ndarray)
    table = read(first_rows(data, 1) if sparse else data)
    if absent := [feature.name for feature in derived if feature.name not in table.columns]:
        computed = read(data, derived).columns
        table = replace(table, columns=table.columns | {name: computed[name] for name in absent})
    stored = dict.fromkeys(table.columns, data.dtype) if matrix else _stored_types(data)
    dtypes = {}
    for name, dtype in stored.items():
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            dtypes[name] = dtype
        elif name in table.columns and table.columns[name].kind is not Kind.TEXT:
            dtypes[name] = np.dtype(np.float64)  # even from the Float32 of Polars or of pandas
    spellings = ("float32", "Float32", "float", "float[pyarrow]")
    float32 = {name for name in stored if str(stored[name]) in spellings}
    return DataSample(table, dtypes, float32, matrix, sparse, data)


def example_rows(sample: DataSample, entries: list[Input], labels: Any) -> Any:
    """The first rows as the model is given them: a frame with these labels, or without any a matrix."""
    import pandas as pd

    data, names = first_rows(sample.data, _MOST_EXAMPLES), [one.column.name for one in entries]
    if sample.matrix:
        return data if labels is None or sample.sparse else pd.DataFrame(data, columns=labels)
    if isinstance(data, pd.DataFrame) and not any(one.steps for one in entries):
        frame = data.set_axis([str(label) for label in data.columns], axis=1)[names]
    else:
        table = sample.table.take(slice(_MOST_EXAMPLES))
        frame = pd.DataFrame(dict(enumerate(_example_cells(table, one) for one in entries)))
    return frame.to_numpy() if labels is None else frame.set_axis(labels, axis=1)


def _example_cells(table: Table, entry: Input) -> Any:
    column = table.columns[entry.column.name]
    cells: list[Any] = [column.value(row) for row in range(table.rows)]
    if entry.steps:
        return [entry.steps[0].value_of(cell) > 0 for cell in cells]  # type: ignore[union-attr]
    if column.kind is Kind.NUMBER:
        return column.values.astype(np.float32 if entry.column.float32 else np.float64)
    return [math.nan if cell is None else cell for cell in cells]


def _stored_types(data: Any) -> dict[str, Any]:
    path = data.path if isinstance(data, TableFile) else data
    if isinstance(path, str | os.PathLike):
        from pyarrow.parquet import read_schema

        with suppress(ValueError, OSError):  # no Parquet file, so it has no types
            if os.path.isfile(path := os.path.expanduser(path)):
                return _stored_types(read_schema(path).empty_table().to_pandas())
        return {}
    if hasattr(data, "column_names"):  # Arrow
        return dict(zip(data.column_names, data.schema.types, strict=True))
    if hasattr(data, "columns") and hasattr(data, "dtypes"):
        return dict(zip(map(str, data.columns), data.dtypes, strict=True))
    if isinstance(data, Mapping):
        return {str(name): cells.dtype for name, cells in data.items() if hasattr(cells, "dtype")}
    return {}


def column_names(
    own: Sequence[str] | None,
    width: int,
    given: Sequence[str] | None,
    sample: DataSample | None,
    target: str | None,
) -> list[str]:
    """The user's names, else the model's, else the sample's, else x0, x1 and so on."""
    in_sample = [name for name in (sample.table.columns if sample else ()) if name != target]
    if given is not None:
        if len(given) != width:
            raise OptionError(f"The model reads {width} columns, but features names {len(given)}.")
        names = list(map(str, given))
    elif own is not None:
        if len(own) != width or not all(isinstance(name, str) for name in own):
            raise ConversionError("The model's column names do not fit its columns.")
        # LightGBM saves a name with underscores for its spaces.
        spelt = {name.replace(" ", "_"): name for name in in_sample} | {name: name for name in in_sample}
        names = [spelt.get(name, str(name)) for name in own]
    elif sample is None or (len(in_sample) != width and "x0" in in_sample):  # named as the rules name them
        names = [f"x{index}" for index in range(width)]
    elif len(in_sample) == width:
        names = in_sample
    else:
        raise OptionError(
            f"The model reads {width} unnamed columns, and {sample.table.name} has {len(in_sample)}. "
            "Name the model's columns with features, or the target column with target."
        )
    for name, times in Counter(names).items():
        if times > 1:
            raise OptionError(f"{times} columns are named {name!r}. Give distinct names as features.")
    return names


def entry_inputs(
    names: list[str], dummies: Sequence[str], sample: DataSample | None, float32: Collection[str] = ()
) -> list[Input]:
    """One input for each column that the model is given. Those in `float32` are taken to have that type."""
    inputs = {}
    for original, suffixes in _dummy_suffixes(names, dummies, sample).items():
        column = _raw_column(original, sample, original)
        column.kind = Kind.TEXT if column.sample_kind is Kind.TEXT else _kind_spelt(suffixes)
        for suffix in suffixes:
            inputs[f"{original}_{suffix}"] = Input(column, (_dummy(column, suffix),), np.bool_)
    for index, name in enumerate(names):
        if name not in inputs:
            # A matrix's columns go by position, whatever the model calls them.
            key = f"x{index}" if sample and sample.matrix and name not in sample.table.columns else name
            column = _raw_column(name, sample, key)
            column.float32 |= name in float32
            dtype = np.dtype(np.float32) if name in float32 else sample.dtypes.get(key) if sample else None
            inputs[name] = Input(column, (), dtype).stored(sparse=bool(sample and sample.sparse))
    return [inputs[name] for name in names]


def _raw_column(name: str, sample: DataSample | None, key: str) -> RawColumn:
    if sample is None:
        return RawColumn(name)
    cells = sample.table.columns.get(key)
    usable = cells is not None and not cells.unusable and not cells.missing.all()
    return RawColumn(
        name, sample=cells if usable else None, in_matrix=sample.matrix, float32=key in sample.float32
    )


def _dummy_suffixes(
    names: list[str], dummies: Sequence[str], sample: DataSample | None
) -> dict[str, list[str]]:
    indices: dict[str, list[int]] = {original: [] for original in dummies}
    for index, name in enumerate(names):
        owners = [original for original in dummies if name.startswith(f"{original}_")]
        if owners and not (sample and name in sample.table.columns and max(owners) in sample.table.columns):
            indices[max(owners)].append(index)
    for original, found in indices.items():
        if not found or original in names:
            stems = {name.rpartition("_")[0] for name in names} - {original}
            raise OptionError(
                f"The model has no dummy columns in place of {original!r}, named {original}_<category>."
                + suggestion(original, stems)
            )
        # get_dummies puts a column's dummies side by side, usually sorted, and after all plain columns.
        first, rest = (
            names[found[0]],
            [names[i] for i in found[1:] if not names[i].endswith(_MISSING_SUFFIXES)],
        )
        stands_out = (
            len(rest) > 1
            and rest == sorted(rest)
            and first > rest[0]
            and not _is_number(first[len(original) + 1 :])
        )
        if sample is None and (found[-1] - found[0] >= len(found) or stands_out):
            raise not_a_dummy(names[found[0]], original)
    return {
        original: [names[index][len(original) + 1 :] for index in found]
        for original, found in indices.items()
    }


def not_a_dummy(name: str, original: str) -> OptionError:
    return OptionError(
        f"{name!r} is named like a dummy of {original!r}, but may be a column of its own. "
        "Give some rows from before get_dummies as data (--data), which tell the two apart."
    )


def _kind_spelt(suffixes: list[str]) -> Kind:
    present = set(suffixes) - set(_MISSING_SUFFIXES)
    if present <= {"True", "False"}:
        return Kind.BOOLEAN
    return Kind.NUMBER if all(map(_is_number, present)) else Kind.TEXT


def _is_number(text: str) -> bool:
    """Whether Python would print a number so: 7 and 7.0, but not 007."""
    try:
        return math.isfinite(float(text)) and repr(float(text)) in (text, f"{text}.0")
    except ValueError:
        return False


def _dummy(column: RawColumn, suffix: str) -> Encode:
    if suffix in _MISSING_SUFFIXES:
        return Encode({}, 0.0, 1.0)
    if column.kind is Kind.TEXT:
        return Encode({suffix: 1.0}, 0.0, 0.0)
    return Encode({float(suffix == "True" if suffix.isalpha() else suffix): 1.0}, 0.0, 0.0)
