"""How a row may be changed: which columns, in which direction, and to how many decimals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Floats, Table
from treerules.util.errors import OptionError, suggestion

Vary = Mapping[str, int] | Sequence[str] | None

_ROWS_SAMPLED = 10_000
_MOST_DECIMALS = 6
_DECIMALS_OF_A_FLOAT = 2


class Freedom(NamedTuple):
    directions: Mapping[str, int] | None = None
    """The columns that may change: 1 only up, -1 only down, 0 either way. None frees them all."""
    decimals: Mapping[str, int] = {}
    """Of each column of numbers that has a precision."""


UNLIMITED = Freedom()


def directions_of(rules: RuleSet, vary: Vary) -> dict[str, int] | None:
    if vary is None:
        return None
    directions = dict(vary) if isinstance(vary, Mapping) else dict.fromkeys(vary, 0)
    for name, direction in directions.items():
        if name not in rules.schema:
            raise OptionError(f"The rules have no column {name!r} to vary.{suggestion(name, rules.schema)}")
        if rules.schema[name].is_derived:
            raise OptionError(f"{name!r} is computed. Vary the columns that it is computed from.")
        if direction not in (1, -1, 0):
            raise OptionError(f"{name!r} varies by 1 (up), -1 (down) or 0 (either way), not {direction!r}.")
        if direction and rules.schema[name].kind in (Kind.TEXT, Kind.ANY):
            raise OptionError(f"{name!r} has no order, so it cannot go up or down. Give it no direction.")
    return directions


def decimals_of(rules: RuleSet, table: Table, typed: Mapping[str, Any] | None = None) -> dict[str, int]:
    """`typed` is a lone row as the user gave it, in which 1.0 does not show that a column is whole."""
    found = {}
    for feature in (feature for feature in rules.columns if feature.kind.is_number):
        decimals = _decimals(table.columns[feature.name].values[:_ROWS_SAMPLED])
        if feature.whole or feature.kind is Kind.TRUNCATED:
            found[feature.name] = decimals or 0
        elif decimals is not None:
            is_float = typed is not None and isinstance(typed.get(feature.name), float | np.floating)
            found[feature.name] = max(decimals, _DECIMALS_OF_A_FLOAT * is_float)
    return found


@np.errstate(all="ignore")
def _decimals(values: Floats) -> int | None:
    values = values[np.isfinite(values)]
    for decimals in range(_MOST_DECIMALS + 1 if len(values) else 0):
        rounded = values.round(decimals)
        if ((rounded == values) | (rounded.astype(np.float32) == values)).all():
            return decimals
    return None


def numbers_around(value: float, decimals: int) -> Iterator[float]:
    """The nearest numbers of so many decimals, on both sides. A float too large to have them has none."""
    if abs(value) * 10**decimals < 2**52:
        middle = math.floor(value * 10**decimals)
        yield from (whole / 10**decimals for whole in range(middle - 1, middle + 3))
