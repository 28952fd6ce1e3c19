"""The columns that a model is given: their names, their types, and which are dummies of another."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treerules.core.errors import ConversionError, OptionError, suggestion
from treerules.core.schema import Kind
from treerules.core.table import Table
from treerules.importers.inputs import Input, RawColumn
from treerules.importers.steps import Encode

_MISSING_SUFFIXES = ("nan", "<NA>")


class Sample(NamedTuple):
    """Rows of the user's table."""

    table: Table
    dtypes: dict[str, Any]
    """NumPy types, where the table has them."""


def read_sample(data: Any) -> Sample:
    from treerules.tables.reading import read

    table = read(data)
    if isinstance(data, np.ndarray):
        stored = [data.dtype] * len(table.columns)
    else:
        stored = list(getattr(data, "dtypes", ()))
    # Polars and pandas' nullable columns spell the type Float32.
    types = (np.dtype(np.float32) if str(dtype) == "Float32" else dtype for dtype in stored)
    dtypes = zip(table.columns, types, strict=False)
    return Sample(
        table, {name: dtype for name, dtype in dtypes if isinstance(dtype, np.dtype) and dtype.kind in "biuf"}
    )


def column_names(
    own: Sequence[str] | None,
    width: int,
    given: Sequence[str] | None,
    sample: Sample | None,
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
    elif sample is None:
        names = [f"x{place}" for place in range(width)]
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


def entry_inputs(names: list[str], dummies: Sequence[str], sample: Sample | None) -> list[Input]:
    """One input for each column that the model is given."""
    inputs = {}
    for original, suffixes in _dummy_suffixes(names, dummies, sample).items():
        column = _raw_column(original, sample)
        column.kind = Kind.TEXT if column.shown is Kind.TEXT else _kind_spelt(suffixes)
        for suffix in suffixes:
            inputs[f"{original}_{suffix}"] = Input(column, (_dummy(column, suffix),), np.bool_)
    dtypes = sample.dtypes if sample else {}
    return [inputs.get(name) or Input(_raw_column(name, sample), (), dtypes.get(name)) for name in names]


def _raw_column(name: str, sample: Sample | None) -> RawColumn:
    shown = sample.table.columns.get(name) if sample else None
    if shown is None or shown.unusable or shown.missing.all():
        return RawColumn(name)
    return RawColumn(
        name, shown=shown.kind, declared_categorical=shown.kind is Kind.TEXT or shown.categorical
    )


def _dummy_suffixes(names: list[str], dummies: Sequence[str], sample: Sample | None) -> dict[str, list[str]]:
    places: dict[str, list[int]] = {original: [] for original in dummies}
    for place, name in enumerate(names):
        owners = [original for original in dummies if name.startswith(f"{original}_")]
        if owners and not (sample and name in sample.table.columns and max(owners) in sample.table.columns):
            places[max(owners)].append(place)
    for original, found in places.items():
        if not found or original in names:
            stems = {name.rpartition("_")[0] for name in names} - {original}
            raise OptionError(
                f"The model has no dummy columns in place of {original!r}, named {original}_<category>."
                + suggestion(original, stems)
            )
        if sample is None and found[-1] - found[0] >= len(found):
            raise not_a_dummy(names[found[0]], original)
    return {
        original: [names[place][len(original) + 1 :] for place in found] for original, found in places.items()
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
