"""Reading any table as typed columns, whole or a part at a time."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from treerules.model.known_levels import with_known_levels
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.model.table import Floats, Table
from treerules.tables.columns import joined
from treerules.tables.date_columns import DateSearch, with_dates
from treerules.tables.frames import from_frame, with_absent_cells
from treerules.tables.limits import check_size
from treerules.tables.names import positions
from treerules.tables.targets import target_feature, true_outcomes
from treerules.util.date_format import date_patterns
from treerules.util.errors import OptionError
from treerules.util.remote_table import RemoteTable
from treerules.util.table_file import TableFile, listed

if TYPE_CHECKING:
    from treerules.tables.files import Part


def read(
    data: Any,
    features: Sequence[Feature] | None = None,
    *,
    names: Sequence[str] = (),
    text: Sequence[str] = (),
    number: Sequence[str] = (),
    dates: DateSearch | None = None,
    as_stored: bool = False,
) -> Table:
    """A path, frame, mapping, array, list of records or Table as typed columns.

    With `features`, exactly those columns come back, each checked against its kind. Without, all do, and
    one that cannot be trusted has a `problem`, to be raised if the column is needed.
    `names` names the columns of an array, which otherwise are x0, x1 and so on.
    `text` and `number` name columns of a text file that have that type whatever they look like.
    Without `features`, text that spells dates stays text unless `dates` is given.
    With `as_stored`, a frame's numbers may keep any of `STORED_TYPES`, for the evaluator alone.
    """
    form, text, number = _table_file(data), listed(text), listed(number)
    dates = dates and dates._replace(skipped=[*dates.skipped, *text, *number])
    if isinstance(data, RemoteTable):
        from treerules.tables import remote

        if features is not None:
            return _joined(chunks(data, features, names=names), len(features))
        table = remote.whole(data)
        table = with_dates(table, dates, date_patterns(data.date_format)) if dates else table
        return _with_types_checked(table, text, number)
    if form is None:
        table = from_frame(data, features and columns_of(features), names, as_stored=as_stored).with_features(
            features or ()
        )
        table = with_dates(table, dates, date_patterns()) if dates else table
        return _with_types_checked(table, text, number)
    from treerules.tables import files

    if features is None:
        number += listed(form.number)
        return _with_types_checked(files.whole(form, text, number, dates), text, number)
    return _joined(chunks(form, features, names=names), len(features))


def _joined(pieces: Generator[Table, None, None], width: int) -> Table:
    tables, rows = [], 0
    with closing(pieces):
        for table in pieces:
            tables.append(table)
            rows += table.rows
            check_size(rows, width, table.name)
    columns = {
        name: joined([table.columns.pop(name) for table in tables]) for name in list(tables[0].columns)
    }
    return Table(columns, rows, tables[0].name)


def chunks(
    data: Any, features: Sequence[Feature], *, names: Sequence[str] = ()
) -> Generator[Table, None, None]:
    """The rows of `read` in order, a part at a time, so that a file of any length takes constant memory.

    There is at least one part, if only an empty one. Progress through a file is reported here.
    """
    source = data if isinstance(data, RemoteTable) else _table_file(data)
    if source is None:
        yield from_frame(data, columns_of(features), names).with_features(features)
    else:
        with closing(parts(source, columns_of(features), names)) as found:
            yield from (part.table.with_features(features) for part in found)


def parts(
    source: TableFile | RemoteTable,
    features: Sequence[Feature],
    names: Sequence[str],
    keep: Sequence[str] = (),
) -> "Generator[Part, None, None]":
    """The columns of a file or of a table in a database, beside some to `keep` as they are stored."""
    from treerules.tables import files, remote

    if isinstance(source, RemoteTable):
        return remote.parts(source, features, names, keep)
    return files.parts(source, features, names, keep)


def read_for(rules: RuleSet, data: Any, as_stored: bool = False) -> Table:
    """The columns that the rules read."""
    data = with_absent_cells(rules.notes, data)
    return read(data, needed_features(rules), names=column_names(rules), as_stored=as_stored)


def chunks_for(rules: RuleSet, data: Any) -> Iterator[Table]:
    """The rows of `read_for` in order, a part at a time."""
    return chunks(with_absent_cells(rules.notes, data), needed_features(rules), names=column_names(rules))


def read_labelled(rules: RuleSet, data: Any, target: str | None = None) -> tuple[Table, Floats]:
    """The columns that the rules read, and the target's values as `true_outcomes` gives them."""
    wanted, data = target_feature(rules.target, target), with_absent_cells(rules.notes, data)
    table = read(data, [*needed_features(rules), wanted], names=[*column_names(rules), wanted.name])
    return table, true_outcomes(rules.target, table.columns[wanted.name])


def labelled_chunks(rules: RuleSet, data: Any, target: str | None = None) -> Iterator[tuple[Table, Floats]]:
    """The rows of `read_labelled` in order, a part at a time."""
    wanted, data = target_feature(rules.target, target), with_absent_cells(rules.notes, data)
    for table in chunks(data, [*needed_features(rules), wanted], names=[*column_names(rules), wanted.name]):
        yield table, true_outcomes(rules.target, table.columns[wanted.name])


def needed_features(rules: RuleSet) -> tuple[Feature, ...]:
    """The features in use and their inputs, those of text with all the categories that the rules know."""
    return tuple(with_known_levels(rules).values())


def columns_of(features: Sequence[Feature]) -> list[Feature]:
    return [feature for feature in features if not feature.is_derived]


def column_names(rules: RuleSet) -> list[str]:
    """Those of an array's columns, in order."""
    return rules.cached("column names", lambda: [feature.name for feature in columns_of(rules.features)])


def _with_types_checked(table: Table, text: Sequence[str], number: Sequence[str]) -> Table:
    header = list(table.columns)
    for names, is_text, kind in ((text, True, "text"), (number, False, "numbers")):
        for name in (header[index] for index in positions(names, header, table.name)):
            column = table.columns[name]
            if ((column.kind is Kind.TEXT) != is_text or column.kind.is_temporal) and not column.problem:
                raise OptionError(
                    f"Column {name!r} has a type of its own in this table. Convert it to {kind} there."
                )
    return table


def _table_file(data: Any) -> TableFile | None:
    if isinstance(data, TableFile):
        return data
    return TableFile(data) if isinstance(data, str | os.PathLike) else None
