"""Writing out the rows whose answer changes, with all their columns."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from treerules.model.ruleset import RuleSet
from treerules.model.table import Integers
from treerules.tables.header import is_stream
from treerules.tables.output import check_extension, write_tables
from treerules.tables.reading import column_names, read
from treerules.util.errors import OptionError
from treerules.util.files import STANDARD_STREAM
from treerules.util.table_file import TableFile

Moved = Iterable[tuple[pa.Table, list[Any], list[Any]]]
"""Parts of the rows that move, each with their old and their new answers."""
_NAMES = ("old_prediction", "new_prediction")
_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


def check_output(data: Any, output: str) -> None:
    check_extension(output, "Rows")
    path = data.path if isinstance(data, TableFile) else data
    if output == STANDARD_STREAM:
        raise OptionError("The differences go to standard output, so give --write-rows a file's name.")
    if isinstance(path, str | os.PathLike):
        if is_stream(path):
            raise OptionError("--write-rows reads the table twice, so give it as a file and not a pipe.")
        with suppress(OSError):
            if os.path.samefile(os.path.expanduser(path), os.path.expanduser(output)):
                raise OptionError(f"Writing to {output} would destroy the data. Choose another file.")


def write_moved(moved: Moved, old: RuleSet, new: RuleSet, output: str, verbatim: bool) -> None:
    def tables() -> Iterator[pa.Table]:
        for rows, *answers in moved:
            for name, rules, own in zip(_NAMES, (old, new), answers, strict=True):
                while name in rows.column_names:
                    name += "_"
                kind = _TYPES[type(rules.classes[0])] if rules.is_classifier else pa.float64()
                rows = rows.append_column(
                    name, pa.array([cell if cell == cell else None for cell in own], kind)
                )
            yield rows

    write_tables(output, tables(), verbatim)


def taken_rows(data: Any, rows: Integers, rules: RuleSet) -> pa.Table:
    """Some rows of a table in memory, with all its columns."""
    with suppress(pa.ArrowException, TypeError, ValueError):
        if hasattr(data, "iloc"):
            return pa.Table.from_pandas(data.iloc[rows], preserve_index=any(data.index.names))
        return pa.table(data).take(rows)
    table = read(data, names=column_names(rules))
    return pa.table({name: [column.value(row) for row in rows] for name, column in table.columns.items()})
