"""The command that runs exports and compares them with the rules."""

from typing import Annotated

import typer

import treerules
from treerules.cli.export import MaxBytes, Renames, renamed_columns
from treerules.cli.shared import AllowPickle, AsJson
from treerules.cli.table_options import TableAt
from treerules.util.errors import OptionError
from treerules.util.files import write


def verify(
    rules: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A rule file or model file, or - for rules on standard input."),
    ],
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...", help="Run these exported .sql, .py or .rules files, not fresh exports."
        ),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also run on the rows of this table.")
    ] = None,
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="TREERULES_DATABASE",
            help="Check this engine: postgresql://, mysql://, sqlite://, duckdb:// or chdb://.",
        ),
    ] = None,
    dialect: Annotated[
        str | None,
        typer.Option(metavar="ENGINE", help="The engine that a .sql file is for, if it does not say."),
    ] = None,
    columns: Renames = None,
    expression: Annotated[
        str, typer.Option(metavar="OUTPUT", help="What a .sql file gives, if it is a bare expression.")
    ] = "prediction",
    max_rows: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Make at most this many rows.")
    ] = None,
    max_bytes: MaxBytes = None,
    allow_pickle: AllowPickle = False,
    as_json: AsJson = False,
    *,
    table_at: TableAt,
) -> None:
    """Run the exports on rows made to break them, and report any that disagree.

    By default: Python, SQLite, and DuckDB if it is installed. Exits with 1 on a mismatch.
    """
    from treerules.api.models import open_models
    from treerules.audit.grid import json_text

    if any("://" in (value or "") for value in (rules, data, dialect, *(files or ()))):
        # Any other message would repeat the URL, password and all.
        raise OptionError("A database URL goes after --database.")
    (model,), table = open_models([rules], None if data is None else table_at(data), allow_pickle)
    result = treerules.verify(
        model,
        table,
        database=database,
        dialect=dialect,
        files=files or (),
        columns=renamed_columns(columns, list(model.rules.schema)),
        expression=expression,
        max_rows=max_rows,
        max_bytes=max_bytes,
    )
    write(None, f"{json_text(result.to_dict(), 2) if as_json else result}\n")
    if not result.ok:
        raise typer.Exit(1)


COMMANDS = [verify]
