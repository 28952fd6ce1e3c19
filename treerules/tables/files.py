"""Files as tables: whole, with the types they show, or in parts, with the types that rules expect."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from treerules.model.schema import Feature, Kind
from treerules.model.table import Column, Table
from treerules.tables.arrow import STRINGS, scalar
from treerules.tables.column_readers import BooleanReader, ColumnReader, PresenceReader, TextReader
from treerules.tables.columns import to_column
from treerules.tables.date_columns import (
    DateColumn,
    DateSearch,
    as_cells,
    check_names,
    with_dates,
)
from treerules.tables.date_reader import DateReader
from treerules.tables.delimited import Delimited
from treerules.tables.frames import from_frame
from treerules.tables.limits import MAX_UNDECIDED_BYTES, check_size
from treerules.tables.names import positions
from treerules.tables.number_reader import NumberReader
from treerules.tables.sources import Source, opened
from treerules.tables.whole_text import whole_text
from treerules.util.date_format import date_patterns, dates_written_as
from treerules.util.errors import OptionError
from treerules.util.table_file import TableFile

_PARQUET_CELLS_AT_ONCE = 1 << 20


class Part(NamedTuple):
    table: Table
    kept: list[pa.Array]
    """Further columns, exactly as the file has them."""


def parts(
    form: TableFile, features: Sequence[Feature], names: Sequence[str] = (), keep: Sequence[str] = ()
) -> Generator[Part, None, None]:
    """There is at least one part, if only an empty one."""
    with opened(form) as source:
        yield from (_parquet_parts if source.parquet else _text_parts)(source, features, names, keep)


def whole(form: TableFile, text: Sequence[str], number: Sequence[str], dates: DateSearch | None) -> Table:
    with opened(form, twice=True) as source:
        if not source.parquet:
            return whole_text(source, text, number, dates)
        file = _parquet(source)
        check_size(file.metadata.num_rows, file.metadata.num_columns, source.title)
        stored = [name for name in file.schema_arrow.names if not re.fullmatch(r"__index_level_\d+__", name)]
        table = from_frame(file.read(stored), None, title=source.title)
        return with_dates(table, dates, date_patterns(form.date_format)) if dates else table


def _parquet(source: Source) -> Any:
    from pyarrow.parquet import ParquetFile

    if source.form.names is not None or source.form.missing_values is not None:
        raise OptionError(
            f"{source.title} is Parquet, which has its own names and missing values. "
            "Drop --names and --missing-values."
        )
    return ParquetFile(source.content(), pre_buffer=False, buffer_size=1 << 20)


def _parquet_parts(
    source: Source, features: Sequence[Feature], names: Sequence[str], keep: Sequence[str]
) -> Iterator[Part]:
    file = _parquet(source)
    header = file.schema_arrow.names
    indices = positions([feature.name for feature in features], header, source.title, names)
    kept = [header[index] for index in positions(keep, header, source.title)]
    wanted = list(dict.fromkeys([*(header[index] for index in indices), *kept])) or header[:1]
    size = max(1024, _PARQUET_CELLS_AT_ONCE // max(len(wanted), 8))
    done, rows = 0, file.metadata.num_rows
    check_names(date_patterns(source.form.date_format), header, source.title)
    readers = {
        feature.name: _settled_reader(source, file, header[index], size)
        for index, feature in zip(indices, features, strict=True)
        if feature.kind.is_temporal
    }
    for batch in file.iter_batches(size, columns=wanted) if rows else [file.read(wanted)]:
        with dates_written_as(source.form.date_format):
            table = from_frame(batch, features, names, source.title, done + 1, date_readers=readers)
        yield Part(table, [batch.column(name) for name in kept])
        done += table.rows
        source.report(done / max(rows, 1))


def _settled_reader(source: Source, file: Any, name: str, size: int) -> DateReader:
    """One that has seen as much of a Parquet column as it takes to know the order of day and month."""
    reader, done = DateColumn(name, source.title, date_patterns(source.form.date_format)).reader(), 0
    for batch in file.iter_batches(size, columns=[name]):
        column = to_column(batch.column(0))
        if reader.has_order or column.kind is not Kind.TEXT:
            break
        reader.scan(as_cells(column), np.arange(len(batch)) + done + 1)
        done += len(batch)
    return reader


def _text_parts(
    source: Source, features: Sequence[Feature], names: Sequence[str], keep: Sequence[str]
) -> Iterator[Part]:
    text, title = Delimited(source.content(), source.form, source.title), source.title
    waiting: list[tuple[list[Callable[[], Column]], int, list[pa.Array]]] = []
    waiting_bytes = 0

    def released() -> Iterator[Part]:
        while waiting:
            scanned, rows, copied = waiting.pop(0)
            columns = {feature.name: column() for feature, column in zip(features, scanned, strict=True)}
            yield Part(Table(columns, rows, title), copied)

    try:
        indices = positions([feature.name for feature in features], text.layout.header, title, names)
        kept = positions(keep, text.layout.header, title)
        check_names(text.date_patterns, text.layout.header, title)
        readers = [
            (index, _reader(text, index, feature)) for index, feature in zip(indices, features, strict=True)
        ]
        types = {index: reader.arrow_type for index, reader in readers}
        categories = {level.strip() for feature in features for level in feature.levels or ()}
        # The last batch always waits, so that a short file gives its error before any of its rows.
        for batch in text.batches(types | dict.fromkeys(kept, STRINGS), categories):
            if waiting_bytes > MAX_UNDECIDED_BYTES or not any(reader.undecided for _, reader in readers):
                yield from released()
                waiting_bytes = 0
            scanned = [reader.scan(batch.columns[index], batch.rows) for index, reader in readers]
            copied = [batch.columns[index].fill_null(scalar("NA")) for index in kept]
            waiting.append((scanned, len(batch.rows), copied))
            waiting_bytes += batch.size
            source.report(None)
    finally:
        text.tell_encoding()
    for _, reader in readers:
        reader.finish()
    yield from released()


def _reader(text: Delimited, index: int, feature: Feature) -> ColumnReader:
    column = feature.name, text.title, text.notation
    if feature.kind.is_number:
        return NumberReader(*column, text.first_cells[index])
    if feature.kind.is_temporal:
        return text.date_column(index).reader(feature.kind)
    if feature.kind is Kind.TEXT:
        return TextReader(*column, feature.levels or ())
    return BooleanReader(*column) if feature.kind is Kind.BOOLEAN else PresenceReader(*column)
