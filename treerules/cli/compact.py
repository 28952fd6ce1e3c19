"""The command that trades a model for one short list."""

from typing import Annotated, Any

import typer

import treerules
from treerules.cli import shared
from treerules.cli.shared import class_weights
from treerules.cli.table_options import TableAt
from treerules.util.errors import OptionError
from treerules.util.files import write


def compact(
    rules: shared.RulesPath,
    data: shared.DataPath,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Predict this column. By default, imitate the rules.")
    ] = None,
    max_rules: Annotated[
        int | None, typer.Option(help="At most this many rules, the default included.")
    ] = None,
    max_conditions: Annotated[int | None, typer.Option(help="At most this many conditions.")] = None,
    penalty: Annotated[
        float | None, typer.Option(help="Above 1 for a shorter list, below 1 for a longer.")
    ] = None,
    class_weight: shared.ClassWeights = None,
    curve: Annotated[
        bool, typer.Option("--curve", help="Write a CSV table of size against held-out scores, and no rules.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Another seed gives another list, about as good.")] = 0,
    to: shared.Format = None,
    output: shared.Output = None,
    dialect: shared.Dialect = None,
    table: shared.TableName = None,
    *,
    table_at: TableAt,
) -> None:
    """Trade any model for one short list of rules, guided by a table."""
    if curve and any(option is not None for option in (max_conditions, to, dialect, table)):
        raise OptionError(
            "--curve tries each size and writes CSV. Drop --max-conditions and the export options."
        )
    form = "text" if curve else shared.output_format(to, output)
    shared.check_export(form, dialect=dialect, table=table)
    arguments = treerules.load(rules), table_at(data), target
    options: dict[str, Any] = {
        "max_rules": max_rules,
        "penalty": penalty,
        "class_weight": class_weights(class_weight),
        "seed": seed,
    }
    if curve:
        scores = treerules.compact_curve(*arguments, **options)
        write(output, scores.to_csv(index=False, float_format="%.4g", lineterminator="\n"))
    else:
        short = treerules.compact(*arguments, max_conditions=max_conditions, **options)
        shared.write_rules(short, form, output, dialect=dialect, table=table)


COMMANDS = [compact]
