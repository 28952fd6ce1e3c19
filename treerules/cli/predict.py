"""The command that scores a table."""

import sys
from contextlib import nullcontext
from typing import Annotated

import typer

import treerules
from treerules.cli.shared import DataPath, Output, RulesPath
from treerules.cli.table_options import TableAt
from treerules.util.files import STANDARD_STREAM
from treerules.util.progress import display


def predict(
    rules: RulesPath,
    data: DataPath,
    output: Output = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="A,B,...", help="Copy these columns to the output.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a probability_<class> column for each class.")
    ] = False,
    rule: Annotated[bool, typer.Option("--rule", help="Add the id of the rule that fired.")] = False,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Put no apostrophe before text that looks like a formula.")
    ] = False,
    *,
    table_at: TableAt,
) -> None:
    """Write a prediction for each row of a table: as CSV, or with -o also as .tsv or .parquet."""
    from treerules.runtime.scoring import predict_file

    if output in (None, STANDARD_STREAM) and sys.stdout.isatty():  # a bar would be drawn over the rows
        display.set(lambda description, total: nullcontext(lambda amount: None))
    predict_file(
        treerules.load(rules),
        table_at(data),
        output,
        keep=keep or (),
        probabilities=probabilities,
        rule=rule,
        verbatim=verbatim,
    )


COMMANDS = [predict]
