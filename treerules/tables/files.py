"""Files as tables: whole, with the types they show, or in parts, with the types that rules expect."""

import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from treerules.core.errors import DataError
from treerules.core.progress import log
from treerules.core.schema import Feature
from treerules.core.table import Column, Integers, Table
from treerules.core.table_file import TableFile
from treerules.tables.columns import joined
from treerules.tables.delimited import CATEGORIES, NUMBERS, STRINGS, Delimited
from treerules.tables.frames import from_frame, marking_duplicates
from treerules.tables.limits import MAX_CELLS
from treerules.tables.names import positions
from treerules.tables.numbers import has_leading_zero, looks_numeric
from treerules.tables.sources import Source, opened
from treerules.tables.text_columns import Cells
from treerules.tables.words import Spellings

_PARQUET_CELLS_AT_ONCE = 1 << 20
_MOST_DOUBTS_TOLD = 3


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


def whole(form: TableFile, text: Sequence[str]) -> Table:
    with opened(form, twice=True) as source:
        if not source.parquet:
            return _whole_text(source, text)
        file = _parquet(source)
        check_size(file.metadata.num_rows, file.metadata.num_columns, source.title)
        stored = [name for name in file.schema_arrow.names if not re.fullmatch(r"__index_level_\d+__", name)]
        return from_frame(file.read(stored), None, title=source.title)


def check_size(rows: int, columns: int, title: str) -> None:
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"{title} is past the limit of {MAX_CELLS:,} cells in memory. Use a sample of its rows."
        )


def _parquet(source: Source) -> Any:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(source.content(), pre_buffer=False, buffer_size=1 << 20)


def _parquet_parts(
    source: Source, features: Sequence[Feature], names: Sequence[str], keep: Sequence[str]
) -> Iterator[Part]:
    file = _parquet(source)
    header = file.schema_arrow.names
    places = positions([feature.name for feature in features], header, source.title, names)
    kept = [header[place] for place in positions(keep, header, source.title)]
    wanted = list(dict.fromkeys([*(header[place] for place in places), *kept])) or header[:1]
    size = max(1024, _PARQUET_CELLS_AT_ONCE // max(len(wanted), 8))
    done, rows = 0, file.metadata.num_rows
    for batch in file.iter_batches(size, columns=wanted) if rows else [file.read(wanted)]:
        table = from_frame(batch, features, names, source.title, done + 1)
        yield Part(table, [batch.column(name) for name in kept])
        done += table.rows
        source.report(done / max(rows, 1))


def _text_parts(
    source: Source, features: Sequence[Feature], names: Sequence[str], keep: Sequence[str]
) -> Iterator[Part]:
    text, title = Delimited(source.content(), source.form, source.title), source.title
    spellings = {feature.name: Spellings(feature.levels or (), source.form.verbatim) for feature in features}
    try:
        places = positions([feature.name for feature in features], text.layout.header, title, names)
        kept = positions(keep, text.layout.header, title)
        types = {
            p: NUMBERS if f.kind.is_number else CATEGORIES for f, p in zip(features, places, strict=True)
        }
        for batch in text.batches(types | dict.fromkeys(kept, STRINGS)):
            columns = {}
            for feature, place in zip(features, places, strict=True):
                cells = Cells(batch.columns[place], batch.rows, feature.name, title, text.notation)
                columns[feature.name] = cells.as_kind(feature.kind, spellings[feature.name])
            yield Part(Table(columns, len(batch.rows), title), [batch.columns[place] for place in kept])
            source.report(None)
    finally:
        text.tell_encoding()
    for name, known in spellings.items():
        for word, near in list(known.doubts.items())[:_MOST_DOUBTS_TOLD]:
            meant = "a missing value, which is an empty cell" if near is None else repr(near)
            log.warning(
                f"{title}, column {name!r}: {word!r} is an unseen category, and is not read as {meant}."
            )


def _whole_text(source: Source, as_text: Sequence[str]) -> Table:
    text, title = Delimited(source.content(), source.form, source.title), source.title
    header = [name or f"Unnamed: {place}" for place, name in enumerate(text.layout.header)]
    try:
        forced = set(positions(as_text, header, title))
        # Holding numbers as text would take several times the memory, so guess from the first rows.
        numeric = {
            place
            for place, cells in enumerate(zip(*text.layout.sample, strict=True))
            if place not in forced
            and looks_numeric(next(filter(None, cells), ""))
            and not has_leading_zero(cells)
        }
        columns, texts, rows = _gathered(source, text, header, numeric, set(range(len(header))) - numeric)
    finally:
        text.tell_encoding()
    if misjudged := numeric - columns.keys():
        again = Delimited(source.content(), source.form, title, quiet=True)
        texts |= _gathered(source, again, header, set(), misjudged)[1]
    for place, values in texts.items():
        cells = Cells(values, rows, header[place], title, text.notation)
        columns[place] = cells.categories() if place in forced else cells.inferred()
    named = {
        name: columns[place]
        for place, name in enumerate(header)
        if text.layout.header[place] or not columns[place].missing.all()
    }
    return Table(marking_duplicates(named, header, title), len(rows), title)


def _gathered(
    source: Source, text: Delimited, header: list[str], numeric: set[int], others: set[int]
) -> tuple[dict[int, Column], dict[int, pa.Array], Integers]:
    """The `numeric` columns that are numbers throughout, the cells of the `others`, and row numbers."""
    numbers: dict[int, list[Column]] = {place: [] for place in numeric}
    texts: dict[int, list[pa.Array]] = {place: [] for place in others}
    rows, count = [], 0
    for batch in text.batches(dict.fromkeys(numeric, NUMBERS) | dict.fromkeys(others, CATEGORIES)):
        for place in list(numbers):
            try:
                cells = Cells(batch.columns[place], batch.rows, header[place], text.title, text.notation)
                numbers[place].append(cells.numbers())
            except DataError:
                del numbers[place]
        for place, gathered in texts.items():
            gathered.append(batch.columns[place])
        rows.append(batch.rows)
        count += len(batch.rows)
        check_size(count, len(header), text.title)
        source.report(None)
    return (
        {place: joined(numbers.pop(place)) for place in list(numbers)},
        {place: pa.chunked_array(texts.pop(place)).combine_chunks() for place in list(texts)},
        np.concatenate(rows),
    )
