"""A table in a database as typed columns. As in a frame, its values are taken as they are."""

from collections.abc import Generator, Sequence
from contextlib import closing

import pyarrow as pa

from treerules.model.schema import Feature
from treerules.model.table import Table
from treerules.tables.date_columns import DateColumn, check_names
from treerules.tables.files import Part
from treerules.tables.frames import from_frame
from treerules.tables.limits import check_size
from treerules.tables.names import positions
from treerules.util.date_format import date_patterns, dates_written_as
from treerules.util.remote_table import RemoteTable


def parts(
    source: RemoteTable, features: Sequence[Feature], names: Sequence[str] = (), keep: Sequence[str] = ()
) -> Generator[Part, None, None]:
    """Only the columns that are asked for leave the engine. There is at least one part."""
    header, title, patterns = source.header, source.title, date_patterns(source.date_format)
    read = [header[index] for index in positions([f.name for f in features], header, title, names)]
    kept = [header[index] for index in positions(keep, header, title)]
    check_names(patterns, header, title)
    # One reader for all parts, so that none reads day and month in another order.
    readers = {f.name: DateColumn(f.name, title, patterns).reader() for f in features if f.kind.is_temporal}
    done = 0
    with closing(source.batches(list(dict.fromkeys([*read, *kept])) or header[:1])) as batches:
        for batch in batches:
            with dates_written_as(patterns):
                table = from_frame(batch, features, names, title, done + 1, date_readers=readers)
            yield Part(table, [batch.column(name).combine_chunks() for name in kept])
            done += table.rows


def whole(source: RemoteTable, columns: Sequence[str] | None = None) -> Table:
    columns, batches, rows = columns or source.header, [], 0
    with closing(source.batches(columns)) as found:
        for batch in found:
            batches.append(batch)
            rows += batch.num_rows
            check_size(rows, len(columns), source.title)
    return as_table(batches, columns, source.title)


def as_table(batches: list[pa.Table], columns: Sequence[str], title: str) -> Table:
    """The first columns of some batches. It empties the list, so that the rows are not held twice."""
    whole = stacked(batches)
    batches.clear()
    table = from_frame(whole.select(range(len(columns))), None, title=title)
    del whole
    pa.default_memory_pool().release_unused()
    return table


def stacked(batches: Sequence[pa.Table]) -> pa.Table:
    """Where an engine has no types, a column may be numbers in one batch and text in the next."""
    if all(batch.schema == batches[0].schema for batch in batches):
        return pa.concat_tables(batches)
    columns = []
    for pieces in zip(*(batch.columns for batch in batches), strict=True):
        types = {piece.type for piece in pieces} - {pa.null()} or {pa.null()}
        are_numbers = all(
            pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in types
        )
        common = types.pop() if len(types) == 1 else pa.float64() if are_numbers else pa.string()
        columns.append(
            pa.chunked_array([piece.cast(common, safe=False).combine_chunks() for piece in pieces])
        )
    return pa.Table.from_arrays(columns, batches[0].column_names)
