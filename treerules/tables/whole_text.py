"""A whole text file as a table, with the types that its columns show."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, islice, repeat

import numpy as np
import pyarrow as pa

from treerules.model.schema import Kind
from treerules.model.table import Column, Integers, Table
from treerules.tables.arrow import CATEGORIES, STRINGS
from treerules.tables.columns import joined
from treerules.tables.date_columns import (
    DateSearch,
    searched,
    spread_sample,
)
from treerules.tables.delimited import Delimited
from treerules.tables.distinct_cells import DistinctCells
from treerules.tables.frames import marking_duplicates
from treerules.tables.inference import WholeColumn, with_missing
from treerules.tables.layout import unnamed
from treerules.tables.limits import check_size
from treerules.tables.names import marked
from treerules.tables.number_reader import NumberReader
from treerules.tables.sources import Source
from treerules.util.cell_conventions import MISSING_WORDS
from treerules.util.errors import DataError, OptionError
from treerules.util.progress import warn

_FEWEST_CELLS_OF_AN_IDENTIFIER = 250
_UNDATED = (Kind.NUMBER, Kind.BOOLEAN)
# Words that are missing among text if a numeric column uses them. The rest are too often categories.
_MISSING_WORDS_OF_A_FILE = set(MISSING_WORDS) - {"none", "-", "--", "."}


def whole_text(
    source: Source, as_text: Sequence[str], as_numbers: Sequence[str], search: DateSearch | None
) -> Table:
    text, title = Delimited(source.content(), source.form, source.title), source.title
    header = text.layout.header
    try:
        forced_text = marked(as_text, header, title)
        forced_numbers = marked(as_numbers, header, title)
        for index in forced_text & forced_numbers:
            raise OptionError(f"Column {header[index]!r} cannot be both --text and --number. Drop one.")
        required, skipped = searched(search, text.date_patterns, header, title) if search else ((), ())
        dates = {at: text.date_column(at) for at in range(len(header)) if search and at not in skipped}
        heads = {at: list(islice(filter(None, text.first_cells[at]), 3)) for at in dates}
        dated = {at for at in dates if dates[at].may_be_dates(heads[at], at in required)}
        forced_text |= text.layout.nominal - forced_numbers
        # Numbers held as text take several times the memory. A wrong guess costs only a second pass.
        readers = map(NumberReader, header, repeat(title), repeat(text.notation), text.first_cells)
        worded = forced_text | dated
        numeric = {at: reader for at, reader in enumerate(readers) if reader.plain and at not in worded}
        columns, texts, rows = _gathered(source, text, numeric, range(len(header)) - numeric.keys())
    finally:
        text.tell_encoding()
    if misjudged := numeric.keys() - columns.keys():
        texts |= _gathered(source, _again(source), {}, misjudged)[1]
    for index in sorted(texts):
        cells = texts.pop(index)
        column = WholeColumn(cells, rows, header[index], title, text.notation)
        read = column.as_text if index in forced_text else column.inferred
        if index in dates and (index in dated or dates[index].may_be_dates(spread_sample(cells))):
            read = partial(dates[index].inferred, cells, rows, read, index in required)
        columns[index] = column.as_numbers() if index in forced_numbers else read()
    if text.notation.finds_missing and (words := _missing_words(source, columns)):
        warn(
            f"{title}: {' and '.join(sorted(words))} is missing among its numbers, and so among its text too."
        )
        columns = {index: with_missing(column, words) for index, column in columns.items()}
    named = {
        name: columns[index]
        for index, name in enumerate(header)
        if name != unnamed(index) or not columns[index].missing.all()
    }
    return Table(marking_duplicates(named, header, title), len(rows), title)


def _again(source: Source) -> Delimited:
    return Delimited(source.content(), source.form, source.title, quiet=True)


def _missing_words(source: Source, columns: dict[int, Column]) -> set[str]:
    """The categories, such as NA, that the file also writes for a missing number."""
    gapped = [at for at, column in columns.items() if column.kind in _UNDATED and column.missing.any()]
    levels = (level for column in columns.values() for level in column.levels) if gapped else ()
    suspects = {level for level in levels if len(level) < 5 and level.lower() in _MISSING_WORDS_OF_A_FILE}
    found: set[str] = set()
    for batch in _again(source).batches(dict.fromkeys(gapped, CATEGORIES)) if suspects else ():
        for cells in map(DistinctCells, batch.columns.values()):
            found |= suspects.intersection(compress(cells.texts, ~cells.is_bare_na))
        if found == suspects:
            break
    return found


def _gathered(
    source: Source, text: Delimited, readers: dict[int, NumberReader], others: set[int]
) -> tuple[dict[int, Column], dict[int, pa.Array], Integers]:
    """The `readers`' columns that are plain numbers throughout, the cells of `others`, and row numbers."""
    scanned: dict[int, list[Callable[[], Column]]] = {index: [] for index in readers}
    texts: dict[int, list[pa.Array]] = {index: [] for index in others}
    types = {index: readers[index].arrow_type for index in readers}
    types |= {index: STRINGS if _are_distinct(text.first_cells[index]) else CATEGORIES for index in others}
    rows, count = [], 0
    for batch in text.batches(types, empty_rows=False):
        for index in list(scanned):
            try:
                scanned[index].append(readers[index].scan(batch.columns[index], batch.rows))
            except DataError:
                readers[index].plain = False
            if not readers[index].plain:
                del scanned[index]
        for index, gathered in texts.items():
            gathered.append(batch.columns[index])
        rows.append(batch.rows)
        count += len(batch.rows)
        check_size(count, len(text.layout.header), text.title)
        source.report(None)
    numbers = {}
    for index in list(scanned):
        with suppress(DataError):  # the second pass finds it again, and keeps it as the column's problem
            readers[index].finish()
            numbers[index] = joined([column() for column in scanned.pop(index)])
    cells = {index: _as_categories(texts.pop(index)) for index in list(texts)}
    return numbers, cells, np.concatenate(rows)


def _are_distinct(first_cells: Sequence[str]) -> bool:
    """Finding the distinct cells of each block would then be work done twice."""
    present = list(filter(None, first_cells))
    return len(set(present)) == len(present) > _FEWEST_CELLS_OF_AN_IDENTIFIER


def _as_categories(batches: list[pa.Array]) -> pa.Array:
    cells = pa.chunked_array(batches)
    if cells.type == CATEGORIES:
        return cells.combine_chunks()
    chunks = cells.dictionary_encode().chunks or [batches[0].dictionary_encode()]  # they share one dictionary
    indices = pa.concat_arrays([chunk.indices for chunk in chunks])
    return pa.DictionaryArray.from_arrays(indices, chunks[0].dictionary, safe=False)
