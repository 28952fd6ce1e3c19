"""One column of a frame as a typed column. Its values are taken as they are, never tidied."""

import datetime
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.model.dates import DAY, FIRST_INSTANT, to_instant
from treerules.model.schema import Kind
from treerules.model.table import Column, Flags, Floats
from treerules.tables.date_text import dates_for_numbers, looks_like_date
from treerules.tables.instants import from_arrow_moments, from_datetime64, out_of_range
from treerules.util.errors import DataError

_HOLDS_DATES = "it holds dates"
_HOLDS_TIMES = "it holds times of day, durations or periods"
_SORTS: dict[str, Any] = {
    "text": str,
    "boolean": (bool, np.bool_),
    "date": (datetime.date, np.datetime64),
    "time": (datetime.time, datetime.timedelta, np.timedelta64),
    "number": (Real, Decimal),
}
_SORTS_WITH_NAN = ("number", "date", "time")
_EXPECTED = {Kind.TEXT: "text", Kind.BOOLEAN: "true or false", Kind.DATE: "a date", Kind.TIMESTAMP: "a date"}
_SORTS_BY_NAME = {"NoneType": None, "NAType": None, "NaTType": None, "Interval": "text"}
_FEWEST_CELLS_FOR_ARROW = 5000


def to_column(values: Any) -> Column:
    """A list, or a one-dimensional NumPy, pandas, Polars or Arrow array."""
    if isinstance(values, Column):
        return values
    if type(values) is np.ndarray:
        return _from_numpy(values)
    library = type(values).__module__.partition(".")[0]
    if isinstance(values, np.ma.MaskedArray):
        return _from_objects(values.tolist())
    if library == "pyarrow":
        return _from_arrow(values)
    if library == "polars":
        return _from_polars(values)
    if hasattr(values, "isna"):
        return _from_pandas(getattr(values, "array", values))
    return _from_numpy(np.asarray(values)) if hasattr(values, "__array__") else _from_objects(list(values))


def as_kind(column: Column, kind: Kind, name: str, title: str, first_row: int = 1) -> Column:
    """The column as a feature of that kind needs it."""
    if column.kind.is_temporal and not column.problem:
        if kind.is_temporal:
            return replace(column, kind=kind)
        column = _unusable(column.missing, _HOLDS_DATES)
    usable = kind.has_cuts == column.kind.has_cuts and not (
        kind.is_temporal or column.unusable or column.problem
    )
    if kind is Kind.ANY or (usable and (kind is not Kind.BOOLEAN or column.kind is kind)):
        return column
    wrong = ~column.missing & ((column.values != 0) & (column.values != 1) if usable else True)
    if usable and not wrong.any():
        return replace(column, kind=Kind.BOOLEAN)
    if not wrong.any():
        return all_missing(kind, len(wrong))
    expected, row = _EXPECTED.get(kind, "a number"), int(wrong.argmax())
    cell, cure = column.value(row), ""
    if kind.is_number and (column.unusable == _HOLDS_DATES or looks_like_date(str(cell))):
        cure = dates_for_numbers(name)
    elif kind.is_temporal and column.kind is Kind.NUMBER and not column.unusable:
        cure = 'If the numbers stand for dates, give date_format, such as "excel" or "%Y%m%d".'
    if column.problem or column.unusable:
        reason = column.problem or f"{column.unusable}. {cure}".strip()
        raise DataError(f"{title}, column {name!r}: the rules expect {expected}, but {reason}")
    raise DataError(
        f"{title}, row {first_row + row:,}, column {name!r}: the rules expect {expected}, "
        f"not {cell!r}. {cure or 'Convert the column to that type.'}"
    )


def all_missing(kind: Kind, rows: int) -> Column:
    if kind is Kind.TEXT:
        return Column(kind, np.full(rows, -1, np.int32))
    return Column(kind if kind.is_temporal else Kind.NUMBER, np.full(rows, np.nan))


def joined(parts: Sequence[Column]) -> Column:
    """Consecutive parts of one column."""
    if len(parts) == 1:
        return parts[0]
    if any(part.kind.has_cuts != parts[0].kind.has_cuts for part in parts):  # only tested for missing
        return Column(Kind.NUMBER, np.where(np.concatenate([part.missing for part in parts]), np.nan, 0.0))
    if parts[0].kind is not Kind.TEXT:
        return replace(parts[0], values=np.concatenate([part.values for part in parts]))
    codes: dict[str, int] = {}
    merged = [[codes.setdefault(level, len(codes)) for level in part.levels] + [-1] for part in parts]
    values = np.concatenate(
        [np.array(new, np.int32).take(part.values) for new, part in zip(merged, parts, strict=True)]
    )
    spellings = {cell: level for part in parts for cell, level in part.spellings.items() if cell not in codes}
    return replace(parts[0], values=values, levels=tuple(codes), spellings=spellings)


def from_codes(codes: NDArray[Any], texts: Sequence[str | None]) -> Column:
    """Text from indices into `texts`, where None is missing and the same text may stand twice."""
    levels: dict[str, int] = {}
    merged = [-1 if text is None else levels.setdefault(text, len(levels)) for text in texts]
    return Column(Kind.TEXT, np.array([*merged, -1], np.int32).take(codes), tuple(levels))


def _from_numpy(values: NDArray[Any]) -> Column:
    code = values.dtype.kind
    if code in "fiub":
        return Column(Kind.BOOLEAN if code == "b" else Kind.NUMBER, values.astype(np.float64, copy=False))
    if code == "M":
        return _dates(from_datetime64(values))
    if code == "m":
        return _unusable(np.isnat(values), _HOLDS_TIMES)
    return _from_objects(values.tolist())


def _from_pandas(values: Any) -> Column:
    pandas, dtype = sys.modules["pandas"], values.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return _categories(values.codes, to_column(values.categories), bool(values.ordered))
    if isinstance(values, pandas.arrays.ArrowExtensionArray):
        return _from_arrow(values.__arrow_array__())
    if dtype.kind == "M":
        return _from_numpy(np.asarray(values.tz_convert(None) if getattr(dtype, "tz", None) else values))
    if dtype.kind == "m" or isinstance(dtype, pandas.PeriodDtype):
        return _unusable(values.isna(), _HOLDS_TIMES)
    if hasattr(values, "__arrow_array__") and dtype.kind in "fiub":  # nullable
        kind = Kind.BOOLEAN if dtype.kind == "b" else Kind.NUMBER
        return Column(kind, values.to_numpy(np.float64, na_value=np.nan))
    return _from_numpy(np.asarray(values))


def _from_polars(values: Any) -> Column:
    if values.dtype.is_object():
        return _from_objects(values.to_list())
    # Arrow has no 128-bit integers, alone or nested.
    if values.dtype.is_nested():
        return _unusable(values.is_null().to_numpy(), f"it holds {values.dtype} values")
    return _from_arrow((values.cast(float) if values.dtype.is_integer() else values).to_arrow())


def _from_arrow(values: Any) -> Column:
    import pyarrow as pa

    from treerules.tables.arrow import from_numpy, in_one_piece, to_numpy

    types, given = pa.types, values.type
    if given in (pa.string(), pa.large_string(), pa.string_view()):
        values = (values.cast(pa.large_string()) if given == pa.string_view() else values).dictionary_encode()
    values = in_one_piece(values)
    if types.is_dictionary(values.type):
        codes = values.indices.cast(pa.int32()).fill_null(from_numpy(np.array([-1], np.int32))[0])
        if types.is_dictionary(given):
            return _categories(to_numpy(codes), _from_arrow(values.dictionary), given.ordered)
        return Column(Kind.TEXT, to_numpy(codes), tuple(values.dictionary.to_pylist()))
    if types.is_date(given) or types.is_timestamp(given):
        return _dates(from_arrow_moments(values))
    if types.is_decimal(given):
        values = values.cast(pa.string())  # Arrow rounds text correctly, and decimals not always
    elif types.is_temporal(given) or not (types.is_primitive(given) or types.is_null(given)):
        reason = _HOLDS_TIMES if types.is_temporal(given) else f"it holds {given} values"
        return _unusable(to_numpy(values.is_null()), reason)
    kind = Kind.BOOLEAN if types.is_boolean(given) else Kind.NUMBER
    return Column(kind, to_numpy(values.cast(pa.float64(), safe=False)))


def _categories(codes: NDArray[Any], categories: Column, ordered: bool) -> Column:
    missing = np.int32(-1) if categories.kind is Kind.TEXT else np.nan
    values = np.append(categories.values, missing).take(codes)
    return replace(categories, values=values, ordered=ordered, categorical=categories.kind is not Kind.TEXT)


def _from_objects(cells: list[Any]) -> Column:
    if len(cells) >= _FEWEST_CELLS_FOR_ARROW and (text := _arrow_text(cells)) is not None:
        return _from_arrow(text)
    types = set(map(type, cells))
    if datetime.date in types and types <= {datetime.date, type(None)}:
        days = np.array([np.nan if cell is None else cell.toordinal() - 1 for cell in cells])
        return _dates(days * DAY + FIRST_INSTANT)
    if types <= {float, int, type(None)}:
        return _numbers(cells, Kind.NUMBER)
    by_type = {kind: _sort(kind) for kind in types}
    sorts = [None if by_type[type(c)] in _SORTS_WITH_NAN and c != c else by_type[type(c)] for c in cells]
    found = [sort for sort in dict.fromkeys(sorts) if sort]
    present = [cell if sort else None for cell, sort in zip(cells, sorts, strict=True)]
    if found == ["text"]:
        return from_codes(np.arange(len(cells)), [None if cell is None else _text(cell) for cell in present])
    if set(found) <= {"number", "boolean"}:
        return _numbers(present, Kind.BOOLEAN if found == ["boolean"] else Kind.NUMBER)
    if found == ["date"]:
        return _dates(np.array(list(map(_instant, present))))
    missing = np.array([sort is None for sort in sorts])
    if len(found) == 1:
        return _unusable(missing, _HOLDS_TIMES if found == ["time"] else f"it holds {found[0]} values")
    examples = (f"{cells[row]!r:.40} in row {row + 1:,}" for row in map(sorts.index, found))
    problem = f"it mixes types: {' and '.join(examples)}. Convert it to one type."
    return replace(_unusable(missing, "it mixes types"), problem=problem)


def _dates(values: Floats) -> Column:
    if out_of_range(values).any():
        return _unusable(np.isnan(values), "it holds a date outside the years 1 to 9999")
    return Column(Kind.TIMESTAMP, values)


def _instant(cell: Any) -> float:
    if cell is None:
        return np.nan
    if hasattr(cell, "to_datetime64") or isinstance(cell, np.datetime64):  # pandas' too has any year
        return float(from_datetime64(np.array([getattr(cell, "asm8", cell)]))[0])
    is_moment = isinstance(cell, datetime.datetime)
    return to_instant(cell if is_moment else datetime.datetime(cell.year, cell.month, cell.day))


def _numbers(cells: list[Any], kind: Kind) -> Column:
    try:
        return Column(kind, np.array(cells, np.float64))
    except OverflowError:
        return _unusable(
            np.array([cell is None for cell in cells]), "it holds a number too large for a float"
        )


def _text(cell: Any) -> str:
    """The value of a string, even in an enum, or the label of an interval from `pandas.cut`."""
    return str.__str__(cell) if isinstance(cell, str) else str(cell)


def _arrow_text(cells: list[Any]) -> Any:
    """The cells as Arrow strings, if that is what they are; Arrow finds the distinct ones faster."""
    if not any(isinstance(cell, str) for cell in cells[:_FEWEST_CELLS_FOR_ARROW]):
        return None
    import pyarrow as pa

    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return None
    return array if pa.types.is_string(array.type) else None


def _sort(kind: type) -> str | None:
    """The sort of value that a type holds; None for missing."""
    sort = next((name for name, bases in _SORTS.items() if issubclass(kind, bases)), kind.__name__)
    return _SORTS_BY_NAME.get(kind.__name__, sort)


def _unusable(missing: Flags, reason: str) -> Column:
    return Column(Kind.NUMBER, np.where(missing, np.nan, 0.0), unusable=reason)
