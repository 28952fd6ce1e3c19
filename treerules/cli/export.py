"""The command that writes rules in another form."""

from typing import Annotated, Any

import typer

import treerules
from treerules.cli.lists import among
from treerules.cli.shared import (
    Flat,
    Format,
    Output,
    RulesPath,
    output_format,
    write_rules,
)
from treerules.cli.table_options import TableAt
from treerules.util.errors import OptionError


def _option(metavar: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **settings)


SqlDialect = Annotated[
    str | None,
    _option(
        "ENGINE",
        "SQL: duckdb (the default), sqlite, postgres, mysql, clickhouse, spark, bigquery, snowflake "
        "or sqlserver.",
    ),
]
SqlTable = Annotated[
    str | None,
    _option("NAME", "SQL: the table to read, as NAME or SCHEMA.NAME. By default, data.", "--table"),
]
Renames = Annotated[
    list[str] | None,
    _option("FEATURE=COLUMN,...", "SQL: read features from columns of other names.", "--column"),
]
MaxBytes = Annotated[
    int | None, _option("N", "SQL: the longest statement your server takes, if not the default.", min=1)
]


def export(
    rules: RulesPath,
    to: Format = None,
    output: Output = None,
    flat: Flat = None,
    dialect: SqlDialect = None,
    table: SqlTable = None,
    source: Annotated[
        str | None, _option("SQL", "SQL: read this subquery or dbt ref(), written as given, not a table.")
    ] = None,
    columns: Renames = None,
    keep: Annotated[list[str] | None, _option("A,B,...", "SQL: columns to pass through.")] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="SQL: add a probability for each class.")
    ] = False,
    rule: Annotated[bool, typer.Option("--rule", help="SQL: add the id of the rule that fired.")] = False,
    view: Annotated[str | None, _option("NAME", "SQL: create a view of this name.")] = None,
    expression: Annotated[
        str | None,
        _option("OUTPUT", "SQL: write one bare expression: prediction, probability_CLASS or rule."),
    ] = None,
    max_bytes: MaxBytes = None,
    numpy: Annotated[bool, typer.Option("--numpy", help="Python: score whole batches with NumPy.")] = False,
    max_depth: Annotated[int | None, _option("N", "Pictures: draw this many levels.")] = None,
    tree: Annotated[int | None, _option("N", "Pictures: which tree of an ensemble to draw.")] = None,
    row: Annotated[int | None, _option("N", "Pictures: mark the path of this row of --data, from 1.")] = None,
    font: Annotated[str | None, _option("NAME", "Pictures: the font.")] = None,
    data: Annotated[
        str | None, _option("FILE", "Pictures and reports: a table to show the rules on.")
    ] = None,
    target: Annotated[str | None, _option("COLUMN", "Reports: the true answers in --data.")] = None,
    forbidden: Annotated[
        list[str] | None, _option("A,B,...", "Reports: columns that no rule may use.")
    ] = None,
    *,
    table_at: TableAt,
) -> None:
    """Write rules as SQL, Python, a picture, a report or text."""
    to = output_format(to, output)
    loaded = treerules.load(rules)
    write_rules(
        loaded,
        to,
        output,
        flat=flat,
        dialect=dialect,
        table=table,
        source=source,
        columns=renamed_columns(columns, list(loaded.schema)),
        keep=among(keep, loaded.schema) or None,
        probabilities=probabilities or None,
        rule=rule or None,
        view=view,
        expression=expression,
        max_bytes=max_bytes,
        numpy=numpy or None,
        max_depth=max_depth,
        tree=tree,
        row=row,
        font=font,
        data=None if data is None else table_at(data),
        target=target,
        forbidden=among(forbidden, loaded.schema) or None,
    )


def renamed_columns(pairs: list[str] | None, features: list[str]) -> dict[str, str] | None:
    """The mapping that `--column` options give. A feature's own name may hold an equals sign."""
    renames = {}
    for pair in pairs or ():
        if "=" not in pair:
            raise OptionError(f"--column {pair} names no column: write FEATURE=COLUMN.")
        fitting = (name for name in features if pair.startswith(f"{name}="))
        feature = max(fitting, key=len, default=pair.partition("=")[0])
        renames[feature] = pair[len(feature) + 1 :]
    return renames or None


COMMANDS = [export]
