"""The command that shortens rules and changes no decision."""

from typing import Annotated

import typer

import treerules
from treerules.cli import shared
from treerules.cli.table_options import TableAt


def simplify(
    rules: shared.RulesPath,
    data: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Recount each rule's rows and classes on this table.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The table's target, if the rules name another.")
    ] = None,
    keep: Annotated[
        str, typer.Option(metavar="WHAT", help="decisions, or probabilities to keep those of every row too.")
    ] = "decisions",
    to: shared.Format = None,
    output: shared.Output = None,
    dialect: shared.Dialect = None,
    table: shared.TableName = None,
    *,
    table_at: TableAt,
) -> None:
    """Shorten rules without changing the decision for any possible row."""
    form = shared.output_format(to, output)
    shared.check_export(form, dialect=dialect, table=table)
    source = None if data is None else table_at(data)
    short = treerules.simplify(treerules.load(rules), source, target=target, keep=keep)
    shared.write_rules(short, form, output, dialect=dialect, table=table)


COMMANDS = [simplify]
