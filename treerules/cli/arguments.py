"""What happens to every command's arguments before it runs, and the options for reading a table."""

import os
from collections.abc import Callable
from functools import partial, wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer.models import ArgumentInfo, OptionInfo

from treerules.cli.guard import check_files
from treerules.cli.lists import Listed, has_column, is_one_pair
from treerules.cli.options import COLUMNS, DATABASE_URLS, Names, Word, flag, option
from treerules.cli.output import extension_of
from treerules.util.date_format import taking_date_format
from treerules.util.errors import OptionError
from treerules.util.files import STANDARD_STREAM
from treerules.util.remote_table import RemoteTable
from treerules.util.table_file import TableFile

if TYPE_CHECKING:
    from treerules.model.ruleset import RuleSet

_FILE_METAVARS = {"FILE", "TABLE"}
_OUTPUTS = ("output", "write_rows")
_SECOND_TABLES = ("baseline", "validation")  # these may be files beside data in a database
_TABLE_OPTIONS: dict[str, Any] = {
    "encoding": Annotated[Word, option("The table's encoding. By default it is detected.", "NAME")],
    "sep": Annotated[Word, option("The table's separator. By default it is detected.", "MARK")],
    "decimal": Annotated[Word, option("The table's decimal mark. By default it is detected.", "MARK")],
    "sheet": Annotated[Word, option("A workbook's sheet, by its name or its number from 1.", "NAME")],
    "date_format": Annotated[
        Names,
        option(
            "How dates are written, such as %d/%m/%Y or excel, in all columns or one.", "[COLUMN=]PATTERN"
        ),
    ],
    "names": Annotated[Names, option("The column names of a table without a header.", COLUMNS)],
    "missing_values": Annotated[
        Names, option("The cells that are missing. By default the table must show them.", "CELL,...")
    ],
    "number": Annotated[
        Names, option("Learn from these columns as numbers, though they look like codes.", COLUMNS)
    ],
    "read_verbatim": Annotated[
        bool | None,
        flag("--read-verbatim", "Read text exactly as it is spelt. Only an empty cell is missing."),
    ],
}
_DATABASE = Annotated[
    Word,
    option(
        f"Work in this database, where the data is a table's name or a query: {DATABASE_URLS}.",
        "URL",
    ),
]


def prepared(command: Callable[..., None]) -> Callable[..., None]:
    """The command with its files checked and its list options split. If it takes a table, it gains options.

    Its inputs are its arguments, and the options whose metavar names a file.
    """
    parameters = dict(signature(command).parameters)
    inputs, tables, lists = [], [], {}
    for name, parameter in parameters.items():
        kind, declared = get_args(parameter.annotation)
        if name not in _OUTPUTS and (
            isinstance(declared, ArgumentInfo) or declared.metavar in _FILE_METAVARS
        ):
            inputs.append(name)
        if declared.parser is TableFile:
            tables.append(name)
        if kind == Names and isinstance(declared, OptionInfo):
            lists[name] = "=" in (declared.metavar or "")
    takes_url = "database" in parameters  # it then has a use for the database without a table in it
    added = _TABLE_OPTIONS | ({} if takes_url else {"database": _DATABASE}) if tables else {}

    @wraps(command)
    def run(**arguments: Any) -> None:
        check_files(command.__name__, arguments, inputs)
        if "as_json" in arguments and extension_of(arguments["output"]) == ".json":
            arguments["as_json"] = True
        url = arguments.get("database")
        settings = {name: arguments.pop(name) for name in added}
        settings.pop("database", None)
        given = [name for name in tables if arguments[name]]
        if url and not (given or takes_url):
            raise OptionError("--database says where the data is. Name a table too, or drop it.")
        for name in given:
            table = arguments[name] = _configured(arguments[name], **settings)
            is_file = table.path == STANDARD_STREAM or os.path.exists(table.path)
            if url and (not is_file or (name not in _SECOND_TABLES and not takes_url)):
                arguments[name] = _in_database(url, table, settings)
        is_column = partial(has_column, arguments.get("data"))
        for name, takes_pairs in lists.items():
            if arguments[name] is not None:
                arguments[name] = Listed(arguments[name], is_one_pair if takes_pairs else is_column)
        command(**arguments)

    for name, annotation in added.items():
        parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    run.__signature__ = signature(command).replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def opened(model: str, data: Any, target: str | None, allow_pickle: bool) -> tuple["RuleSet", Any]:
    """The rules of a command's MODEL, and its table in a form that can still be read."""
    from treerules.api.models import open_rules

    return taking_date_format(open_rules)(model, data, target, allow_pickle)


def _in_database(url: str, table: TableFile, settings: dict[str, Any]) -> RemoteTable:
    from treerules.database.table import in_database

    for name, value in settings.items():
        if name != "date_format" and value is not None:
            raise OptionError(f"--{name.replace('_', '-')} is for files. Drop it, or --database.")
    found = in_database(url, str(table.path))
    found.date_format = table.date_format
    return found


def _configured(
    table: TableFile, number: Names, date_format: Names, read_verbatim: bool | None, **settings: Any
) -> TableFile:
    for name in ("names", "missing_values"):
        settings[name] = settings[name] and Listed(settings[name], lambda entry: False)
    # A pattern may hold a comma, so each entry is one. Without a column, its name is empty: ALL_COLUMNS.
    patterns = dict(entry.rpartition("=")[::2] for entry in date_format or ())
    table = table._replace(**settings, date_format=patterns or None, verbatim=bool(read_verbatim))
    return table._replace(number=Listed(number, partial(has_column, table))) if number else table
