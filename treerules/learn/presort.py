"""Training data as the grower reads it: every column as numbers, sorted once."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.learn.kernels.layout import (
    CLASS_SHIFT,
    MISSING_RANK,
    MOST_CLASSES_IN_ENTRY,
    RANK_SHIFT,
    ROW_BITS,
)
from treerules.learn.kernels.routes import EncodedRows
from treerules.learn.kernels.sorting import pack, rank
from treerules.learn.training import Training
from treerules.model.schema import Feature, Kind
from treerules.model.table import Column, Floats, Integers, Table
from treerules.util.errors import DataError
from treerules.util.jit import checkpoint, in_threads, worker_count
from treerules.util.limits import MAX_TRAINING_ROWS

CELLS_WORTH_A_THREAD = 50_000


class Encoding(NamedTuple):
    feature: Feature
    levels: tuple[Any, ...]
    """The value behind each code; empty where values stand for themselves."""
    nominal: bool

    def numbers(self, column: Column) -> Floats:
        """Values or codes, with NaN for missing and -1 for a level that training never saw."""
        if column.kind is Kind.TEXT:
            return column.recoded(
                {level: code for code, level in enumerate(self.levels)}, -1, np.nan, np.float64
            )
        if not self.levels:
            return column.values
        levels = np.array(self.levels)
        codes = np.searchsorted(levels, column.values).clip(max=len(levels) - 1)
        return np.where(levels[codes] == column.values, codes, np.where(column.missing, np.nan, -1))


class Presorted:
    def __init__(self, training: Training, is_ranked: bool = False) -> None:
        """Where every value `is_ranked` already, as a bin is, the kernels that rank need no compiling."""
        self.training, self.is_ranked = training, is_ranked
        self.rows = training.table.rows
        if self.rows > MAX_TRAINING_ROWS:
            raise DataError(f"Trees learn from at most {MAX_TRAINING_ROWS:,} rows. Use a sample.")
        self.outcomes = np.array(training.outcomes)
        self.has_labels = 0 < len(training.target.classes) <= MOST_CLASSES_IN_ENTRY
        self.labels = (self.outcomes * self.has_labels).astype(np.uint8)
        self.weights = np.array(training.row_weights)
        columns = list(training.table.columns.values())
        self.encodings = list(map(_encoding, training.features, columns))
        self.values = [
            encoding.numbers(column) for encoding, column in zip(self.encodings, columns, strict=True)
        ]
        self.level_counts = [len(encoding.levels) * encoding.nominal for encoding in self.encodings]

    @property
    def is_large(self) -> bool:
        return self.rows * len(self.values) > CELLS_WORTH_A_THREAD

    def sort(self, spare: int = 0) -> NDArray[np.uint64]:
        """Fresh entries for all rows, with `spare` unused ones after each column."""
        entries = np.empty((len(self.values), self.rows + spare), np.uint64)

        def sort_columns(unsorted: Iterator[int]) -> None:
            for column in unsorted:
                checkpoint()
                sorter = _sort_codes if self.is_ranked or self.encodings[column].nominal else _sort_numbers
                sorter(self.values[column], self.labels, entries[column, : self.rows])

        # The threads share one iterator: a job for each column costs about as much as a short sort.
        in_threads(sort_columns, [iter(range(len(self.values)))] * worker_count(), self.is_large)
        return entries

    @cached_property
    def entries(self) -> NDArray[np.uint64]:
        """The entries that folds and bootstrap samples are filtered from."""
        return self.sort()

    @cached_property
    def encoded(self) -> EncodedRows:
        return EncodedRows(_by_row(self.values), self.outcomes, self.weights)

    def encode(self, rows: Integers) -> EncodedRows:
        """Some rows alone, best given in rising order."""
        return EncodedRows(_by_row(self.values, rows), self.outcomes[rows], self.weights[rows])

    def matrix_of(self, table: Table) -> Floats:
        return _by_row([each.numbers(table.columns[each.feature.name]) for each in self.encodings])


def _encoding(feature: Feature, column: Column) -> Encoding:
    if column.kind is Kind.TEXT:
        return Encoding(feature, column.levels, bool(column.levels) and not column.ordered)
    if column.categorical and not column.ordered and column.kind is Kind.NUMBER:
        levels = tuple(np.unique(column.values[~column.missing]).tolist())
        return Encoding(feature, levels, bool(levels))
    return Encoding(feature, (), False)


def _by_row(columns: list[Floats], rows: Integers | None = None) -> Floats:
    matrix = np.empty((len(columns[0] if rows is None else rows), len(columns)))
    block = 4096  # a part small enough to be transposed within the cache
    for start in range(0, len(matrix), block):
        part = slice(start, start + block) if rows is None else rows[start : start + block]
        matrix[start : start + block] = np.array([values[part] for values in columns]).T
    return matrix


def _sort_codes(codes: Floats, labels: NDArray[np.uint8], entries: NDArray[np.uint64]) -> None:
    entries[:] = np.where(np.isnan(codes), float(MISSING_RANK), codes)
    entries <<= RANK_SHIFT
    entries |= np.arange(len(codes), dtype=np.uint64)
    entries.sort()
    entries |= labels[(entries & ROW_BITS).view(np.int64)].astype(np.uint64) << CLASS_SHIFT


def _sort_numbers(column: Floats, labels: NDArray[np.uint8], entries: NDArray[np.uint64]) -> None:
    """Sorting integers that carry their row is several times faster than an argsort."""
    values = np.ascontiguousarray(column).view()
    values.flags.writeable = False  # one array type for the kernels, whoever owns the memory
    row_bits = np.uint64((1 << len(values).bit_length()) - 1)
    pack(values.view(np.uint64), row_bits, entries)
    entries.sort()
    if not rank(values, row_bits, labels, entries):
        ranks = np.unique(values, return_inverse=True)[1]
        _sort_codes(np.where(np.isnan(values), np.nan, ranks), labels, entries)
