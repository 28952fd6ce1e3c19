"""Options that take several values: `--keep a,b` and `--keep a --keep b` mean the same everywhere.

Declare such an option as `list[str] | None`. The command then receives a `Listed`, or None if it was
not given. A metavar with an equals sign says that each value is a pair.
"""

import csv
import io
import logging
import os
import warnings
from collections.abc import Callable, Container
from functools import wraps
from inspect import signature
from typing import Any, get_args

from typer.models import OptionInfo

from treerules.model.schema import Feature, Kind
from treerules.util.errors import DataError, OptionError
from treerules.util.files import STANDARD_STREAM
from treerules.util.table_file import TableFile


class Listed(list[str]):
    """The values of an option's entries, each split as a line of CSV unless `is_whole` says it is one."""

    def __init__(self, entries: list[str], is_whole: Callable[[str], bool]) -> None:
        self.entries, self.is_whole = entries, is_whole
        for entry in entries:
            values = _split(entry)
            self.extend([entry] if values != [entry] and is_whole(entry) else values)


def among(values: list[str] | None, known: Container[str]) -> list[str] | None:
    """An option's values, where an entry that is a known name stays whole, commas and all."""
    if not isinstance(values, Listed):
        return values
    return Listed(values.entries, lambda entry: entry in known or values.is_whole(entry))


def with_lists(command: Callable[..., None]) -> Callable[..., None]:
    """The command with its list options split. An entry that names a column of its `data` stays whole."""
    options = {}
    for name, parameter in signature(command).parameters.items():
        kind, *details = get_args(parameter.annotation) or [None]
        if kind == list[str] | None and details and isinstance(details[0], OptionInfo):
            options[name] = "=" in (details[0].metavar or "")

    @wraps(command)
    def run(**arguments: Any) -> None:
        def is_column(entry: str) -> bool:
            path = arguments.get("data")
            table_at = arguments.get("table_at", TableFile)
            return path is not None and has_column(table_at(path), entry)

        for name, pairs in options.items():
            if arguments[name] is not None:
                arguments[name] = Listed(arguments[name], _is_one_pair if pairs else is_column)
        command(**arguments)

    return run


def _split(entry: str) -> list[str]:
    if entry and not entry.startswith('"') and not {",", "\n"} & set(entry):
        return [entry]
    try:
        return [value for line in csv.reader(io.StringIO(entry), skipinitialspace=True) for value in line]
    except csv.Error:
        raise OptionError(f"Cannot read the list {entry[:60]!r}. Quote its values as in CSV.") from None


def _is_one_pair(entry: str) -> bool:
    return not all("=" in value for value in _split(entry))


def has_column(table: TableFile, name: str) -> bool:
    if table.path == STANDARD_STREAM or not os.path.isfile(table.path):  # a stream can be read only once
        return False
    from treerules.tables.reading import chunks

    # The command itself reads the table next, and makes the remarks then.
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            next(chunks(table, [Feature(name, Kind.ANY)]))
    except DataError:
        return False
    finally:
        logging.disable(logging.NOTSET)
    return True
