"""Which column each of a LightGBM model's lists of pandas categories belongs to.

LightGBM saves the lists in column order, but not their columns. Usually those are the columns that it
split as categories. They are not where a category was ordered, or `categorical_feature` was given.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from treerules.importers.inputs import Input
from treerules.model.schema import Kind
from treerules.util.errors import ConversionError


def training_values(seen: str) -> list[float]:
    """A column's entry in `feature_infos`: `[low:high]`, `code:code:...`, or `none` if it was constant."""
    return [] if seen == "none" else list(map(float, seen.strip("[]").split(":")))


def category_columns(lists: list[Any], seen: list[str], tail: str, inputs: list[Input]) -> tuple[int, ...]:
    if not lists:
        return ()
    shown = {index for index, one in enumerate(inputs) if not one.steps and one.column.declared_categorical}
    if len(shown) == len(lists):
        return tuple(sorted(shown))
    parameter = re.search(r"^\[categorical_feature: ([0-9,]+)\]", tail, re.MULTILINE)
    categorical = {index for index, values in enumerate(seen) if values[0] not in "[n"}
    categorical.update(map(int, parameter[1].split(",")) if parameter else ())

    def fits(column: int, number: int) -> bool:
        return _could_be_codes(seen[column], len(lists[number])) and _may_hold(inputs[column], lists[number])

    def fills(column: int, number: int) -> bool:
        return max(training_values(seen[column]), default=None) == len(lists[number]) - 1

    usual = len(categorical) <= len(lists) and _matches(seen, len(lists), shown | categorical, fits)

    def rivals_usual(column: int, number: int) -> bool:
        """Text in the wrong column fails on any table, but numbers would be misread in silence."""
        assert usual
        own = usual[0][number]
        numbers = not any(isinstance(category, str) for category in lists[number])
        return column == own or (
            numbers and fits(column, number) and (fills(column, number) or not fills(own, number))
        )

    matches = usual or _matches(seen, len(lists), shown, fits)
    if usual and len(usual) == 1:
        matches = _matches(seen, len(lists), shown, rivals_usual)
    if len(matches) != 1:
        raise ConversionError(
            "The LightGBM model does not say which columns its category names belong to, and its splits do "
            "not settle it. Give some of the training rows as data (--data)."
        )
    return matches[0]


def _matches(
    seen: list[str], lists: int, required: set[int], fits: Callable[[int, int], bool]
) -> list[tuple[int, ...]]:
    """Up to two ways to give each list a column, which differ on a column that trees can read."""
    # By the number of lists placed so far, then by what the placing means for the trees.
    matches: dict[int, dict[tuple[int, ...], tuple[int, ...]]] = {0: {(): ()}}
    for index, values in enumerate(seen):
        following = {} if index in required else {placed: dict(found) for placed, found in matches.items()}
        for placed, found in matches.items():
            if placed < lists and fits(index, placed):
                longer = following.setdefault(placed + 1, {})
                for effect, columns in found.items():
                    if len(longer) < 2:
                        longer[effect if values == "none" else (*effect, index, placed)] = (*columns, index)
        matches = following
    return list(matches.get(lists, {}).values())


def _could_be_codes(seen: str, categories: int) -> bool:
    lowest = 0 if seen[0] == "[" else -1
    return all(value.is_integer() and lowest <= value < categories for value in training_values(seen))


def _may_hold(one: Input, categories: list[Any]) -> bool:
    """False if the sample of data has numbers in the column, and most are none of these categories."""
    cells = one.column.sample
    if one.steps or cells is None or cells.kind is Kind.TEXT or any(isinstance(c, str) for c in categories):
        return True
    return bool(np.isin(cells.values[~cells.missing], categories).mean() > 0.5)
