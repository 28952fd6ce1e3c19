"""Names for the hashes under which CatBoost stores categories.

Candidates come from the user's data, the pipeline and the file. A candidate proves itself by its hash, so
a wrong one does no harm, and a category that no candidate names is noticed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from treerules.importers.catboost.hashing import category_hash, combination_keys
from treerules.importers.catboost.splits import CounterTable, ModelSplits, OneHot
from treerules.importers.inputs import Input
from treerules.importers.steps import Encode, Rename, Replace
from treerules.model.schema import Kind
from treerules.model.table import Integers
from treerules.util.errors import ConversionError

MAX_COMBINATIONS = 5_000_000
SIMPLER_COUNTERS = "Fit it with max_ctr_complexity=1, which combines no columns"

Hashes = Mapping[int, Sequence[int]]
"""By column: the hash of each category, in the order of their codes."""


def coded(model: ModelSplits, inputs: list[Input]) -> dict[int, Input]:
    """Each categorical input as codes. The code after the last stands for every other category."""
    hash_of = cache(_hash)
    given = {column: _given(inputs[column]) for column in model.categorical}
    guessed = {column: _guessed(inputs[column], model, given[column]) for column in model.categorical}
    candidates = {column: given[column] + guessed[column] for column in given}
    unproven = {column for column in guessed if guessed[column]}
    one_hot = {split for split in model.by_index.values() if isinstance(split, OneHot)}

    def keep(column: int, proven: Iterable[Any]) -> None:
        candidates[column] = list(dict.fromkeys([*given[column], *proven]))
        unproven.remove(column)

    for column in unproven.difference(*(table.columns for table in model.tables)):
        keep(column, (name for name in guessed[column] if OneHot(column, hash_of(name)) in one_hot))
    for table in sorted(model.tables, key=lambda table: (len(table.columns), len(table.bits))):
        if unproven.intersection(table.columns):
            hashes = {column: list(map(hash_of, candidates[column])) for column in table.columns}
            cells, _ = named_cells(table, hashes, inputs)
            for column, codes in zip(table.columns, cells.T, strict=False):
                if column in unproven:
                    keep(column, [candidates[column][code] for code in np.unique(codes)])
    return {column: _encoded(inputs[column], names) for column, names in candidates.items()}


def hashes_of(one: Input) -> list[int]:
    """Those of the categories of an input that `coded` gave."""
    codes = one.steps[-1]
    assert isinstance(codes, Encode)
    return list(map(_hash, codes.by_category))


def named_cells(table: CounterTable, hashes: Hashes, inputs: list[Input]) -> tuple[Integers, Integers]:
    """The combinations of codes and bits that the table holds, as rows; and the index of each one's key."""
    parts = [hashes[column] for column in table.columns] + [(0, 1)] * len(table.bits)
    if (size := math.prod(map(len, parts))) > MAX_COMBINATIONS:
        columns = listed_columns([*table.columns, *(bit.column for bit in table.bits)], inputs)
        raise ConversionError(
            f"The CatBoost model combines {columns} in {size:,} ways, and more than {MAX_COMBINATIONS:,} "
            f"are unsupported. {SIMPLER_COUNTERS}."
        )
    keys = combination_keys(parts)
    # Nearly all combinations of wide columns are absent, and their top bits show that without a search.
    shift = np.uint64(64 - min(len(table.keys).bit_length() + 5, 26))
    occupied = np.zeros(2 ** (64 - int(shift)), bool)
    occupied[table.keys >> shift] = True
    cells = np.argwhere(occupied[keys >> shift])
    keys = keys[tuple(cells.T)]
    indices = np.minimum(np.searchsorted(table.keys, keys), len(table.keys) - 1)
    found = table.keys[indices] == keys
    return cells[found], indices[found]


def unnamed(columns: Sequence[int], inputs: list[Input]) -> ConversionError:
    """The model treats a category of one of these columns specially, and nothing gave its name."""
    without_data = [column for column in columns if inputs[column].column.sample is None]
    if without_data:
        return ConversionError(
            f"CatBoost stores the categories of {listed_columns(without_data, inputs)} as hashes. "
            "Give the training rows as data (--data), which supply their names."
        )
    numbers = any(inputs[column].column.sample_kind is not Kind.TEXT for column in columns)
    return ConversionError(
        f"The CatBoost model knows a category of {listed_columns(columns, inputs, 'or')} that the data "
        "lacks, and stores only its hash, so the rules would be wrong for it. Give as data rows that hold "
        "every category from training, as the model got them: with the same word in place of a missing value"
        + (", and as text if it was text, in a frame or a Parquet file." if numbers else ".")
    )


def listed_columns(columns: Iterable[int], inputs: list[Input], word: str = "and") -> str:
    return f" {word} ".join(dict.fromkeys(repr(inputs[column].column.name) for column in columns))


def _hash(category: Any) -> int:
    """CatBoost takes text, integers and booleans, and hashes True as 1."""
    return category_hash(category if isinstance(category, str) else str(int(category)))


def _given(one: Input) -> list[Any]:
    """What the data's values become on the way to the model, and whatever else the steps can give."""
    cells, values = one.column.sample, one.finite_values()
    if values is None:
        values = [] if cells is None else sorted(cells.levels)
        if cells is not None and cells.kind is not Kind.TEXT:
            with np.errstate(all="ignore"):
                values = one.forward(np.unique(cells.values)).tolist()
        for step in one.steps:
            values += [step.new] if isinstance(step, Replace) else []
            values += [*step.names.values()] if isinstance(step, Rename) else []
    return list(dict.fromkeys(filter(_can_be_category, values)))


def _guessed(one: Input, model: ModelSplits, given: list[Any]) -> list[Any]:
    """Names that may belong to the column: those in the file, and cells that the table reader tidied."""
    if not one.is_raw:
        return []
    cells, known = one.column.sample, set(given)
    names: list[Any] = [*sorted(model.stored_categories), *(cells.spellings if cells else ())]
    if cells is not None and cells.kind is not Kind.TEXT:
        names = [float(name) for name in names if _spells_integer(name)]
    return [name for name in dict.fromkeys(names) if name not in known]


def _encoded(one: Input, names: list[Any]) -> Input:
    is_untyped = one.column.sample is None and one.column.kind is None and not one.steps
    if is_untyped and all(map(_spells_integer, names)):
        names = list(map(float, names))
    codes = {name: float(code) for code, name in enumerate(one.record_categories(names))}
    one.refuse_missing()
    one.column.integers |= one.is_raw
    return one.then(Encode(codes, len(codes), len(codes)))


def _can_be_category(value: Any) -> bool:
    return isinstance(value, str) or (value is not None and abs(value) < 2**53 and value % 1 == 0)


def _spells_integer(name: str) -> bool:
    return name.removeprefix("-").isdecimal() and len(name) < 16 and str(int(name)) == name
