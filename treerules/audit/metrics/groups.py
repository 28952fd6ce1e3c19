"""The values of `by`, which are the same whether a text file, a frame or an engine holds them."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from treerules.audit.metrics.formulas import period_number
from treerules.model.schema import Kind
from treerules.model.table import Column, Integers

PERIODS = ("day", "month", "quarter", "year")


def distinct_values(column: Column, period: str | None) -> tuple[list[Hashable], Integers]:
    """Those that occur, with None for missing, and each row's index among them."""
    if column.kind is Kind.TEXT:
        occurs = np.bincount(column.values + 1, minlength=1) > 0
        levels: list[Hashable] = [None, *column.levels]
        indices = occurs.cumsum() - 1
        return [levels[at] for at in np.flatnonzero(occurs).tolist()], indices[column.values + 1]
    numbers = column.values
    if column.kind.is_temporal:
        known = np.isfinite(numbers)
        days = np.where(known, numbers, 0).astype("datetime64[us]").astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        years, month = np.divmod(months.astype(np.int64), 12)
        number = period_number(np, period, years + 1970, month + 1, (days - months).astype(np.int64) + 1)
        numbers = np.where(known, number, np.nan)
    distinct = np.unique(numbers)
    values = [group_value(own, column.kind, period) for own in distinct.tolist()]
    return values, np.searchsorted(distinct, numbers)


def group_value(cell: Any, kind: Kind, period: str | None) -> Hashable:
    """A date is given as its `period_number`."""
    if cell is None or cell != cell:
        return None
    if kind is Kind.TEXT:
        return str(cell)
    if kind is Kind.BOOLEAN:
        return bool(cell)
    if not kind.is_temporal:
        return int(cell) if float(cell).is_integer() else float(cell)
    if period == "quarter":
        return f"{int(cell) // 10:04}-Q{int(cell) % 10}"
    digits = str(int(cell)).zfill({"year": 4, "month": 6}.get(period or "", 8))
    return "-".join(filter(None, (digits[:4], digits[4:6], digits[6:])))


def in_order(values: Iterable[Any], are_periods: bool) -> list[tuple[Any, Hashable]]:
    """Each value as it is shown, beside itself. A text file spells its numbers and flags as text."""
    given = list(values)
    shown = given
    with suppress(ValueError):
        typed = [_typed(value) if isinstance(value, str) else value for value in given]
        shown = typed if len(set(typed)) == len(given) and not are_periods else given
    pairs = zip(shown, given, strict=True)
    return sorted(pairs, key=lambda pair: (pair[0] is None, isinstance(pair[0], str), pair[0]))


def _typed(text: str) -> Hashable:
    if text.lower() in ("false", "true"):
        return text.lower() == "true"
    number = float(text)
    if number != number or text not in (repr(number), repr(number).removesuffix(".0")):  # such as 007
        raise ValueError(text)
    return group_value(number, Kind.NUMBER, None)
