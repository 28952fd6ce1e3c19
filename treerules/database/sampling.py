"""Drawing a sample in the engine: a scan that counts the classes, and one that keeps a share of each."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treerules.database.table import DatabaseTable
from treerules.model.table import Floats, Table
from treerules.tables.arrow import in_one_piece, to_numpy
from treerules.tables.remote import as_table, stacked

_STRATUM, _DRAW = "treerules_stratum", "treerules_draw"
_SHARE_FOR_RARE_CLASSES = 0.2
# Steps of the golden ratio round a circle spread evenly over any stretch of rows, and over any period.
_CIRCLE, _STEP = 2**31 - 1, 1327217884
_RANDOM = {
    "spark": "rand({seed})",
    "mysql": "RAND({seed})",
    "clickhouse": "cityHash64(rowNumberInAllBlocks(), {seed}) / 18446744073709551616e0",
    "snowflake": "UNIFORM(0::FLOAT, 1::FLOAT, RANDOM({seed}))",
    "bigquery": "RAND()",
    "sqlserver": "RAND(CHECKSUM(NEWID()))",
}
"""Other engines number their rows, as they have no seeded function that leaves the session as it is.
A hash of a row's values would not do: it takes all the copies of a row, or none."""


class Drawn(NamedTuple):
    rows: Table
    weights: Floats | None
    """What each row stands for, with a mean of 1; None if all classes were drawn alike."""


def census(table: DatabaseTable, stratum: str, most: int | None = None) -> dict[object, int]:
    """The rows for each value of some SQL, of which NULL is None. `most` limits the values."""
    values = f"SELECT {stratum} AS s FROM {table.source}"
    found = table.fetch(table.limited(f"SELECT s, {table.count} FROM ({values}) AS strata GROUP BY s", most))
    return dict(zip(found.column(0).to_pylist(), map(int, found.column(1).to_pylist()), strict=True))


def rates(sizes: Floats, rows: int) -> Floats:
    """The chance of each class's rows. All have the same, but for classes that would be left too few."""
    least = np.minimum(sizes, _SHARE_FOR_RARE_CLASSES * rows / len(sizes))
    is_rare = np.zeros(len(sizes), bool)
    while True:
        common = (rows - least[is_rare].sum()) / sizes[~is_rare].sum()
        if not (too_few := ~is_rare & (common * sizes < least)).any():
            return np.where(is_rare, least / np.maximum(sizes, 1), common)
        is_rare |= too_few


def draw(
    table: DatabaseTable, columns: Sequence[str], stratum: str, sizes: Floats, rows: int, seed: int
) -> Drawn:
    """About `rows` rows. `stratum` is SQL for an index into `sizes`; rows without one are left out."""
    chances, number = rates(sizes, rows), table.dialect.number
    is_even = not np.ptp(chances)
    chance = number(float(chances.min()))
    if not is_even:
        rare = np.flatnonzero(chances > chances.min()).tolist()
        arms = " ".join(f"WHEN {index} THEN {number(float(chances[index]))}" for index in rare)
        chance = f"CASE {stratum} {arms} ELSE {chance} END"
    listed, start = ", ".join(map(table.quoted, columns)), random.Random(seed).randrange(_CIRCLE)
    source, uniform = table.source, _RANDOM.get(table.dialect_name, "").format(seed=start)
    if not uniform:
        source = f"(SELECT *, row_number() OVER () AS {_DRAW} FROM {source}) AS numbered"
        uniform = f"({_DRAW} % {_CIRCLE} * {_STEP} + {start}) % {_CIRCLE} / {number(float(_CIRCLE))}"
    is_drawn = f"{uniform} < {chance} AND {stratum} >= 0"
    sql = f"SELECT {listed}, {stratum} AS {_STRATUM} FROM {source} WHERE {is_drawn}"
    batches = list(table.engine.in_order(sql))
    strata = to_numpy(in_one_piece(stacked([b.select([_STRATUM]) for b in batches])[0]).cast(pa.int32()))
    weights = None
    if not is_even:
        drawn = np.bincount(strata, minlength=len(sizes))
        weights = (sizes / np.maximum(drawn, 1) * (drawn.sum() / sizes.sum()))[strata]
    return Drawn(as_table(batches, columns, table.title), weights)
