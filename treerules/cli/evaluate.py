"""The commands that show how rules behave: evaluate, explain and importances."""

from typing import Annotated, Any

import typer

import treerules
from treerules.cli.shared import (
    AsJson,
    DataPath,
    Output,
    RulesPath,
)
from treerules.cli.table_options import TableAt
from treerules.util.errors import OptionError
from treerules.util.files import STANDARD_STREAM, replacing, write
from treerules.util.progress import log

Target = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The true answers. By default, the column the rules name."),
]
_BAR_WIDTH = 30


def evaluate(
    rules: RulesPath,
    data: DataPath,
    target: Target = None,
    write_back: Annotated[
        bool, typer.Option("--write", help="Put this table's counts into RULES. Comments and layout stay.")
    ] = False,
    as_json: AsJson = False,
    output: Output = None,
    *,
    table_at: TableAt,
) -> None:
    """Measure rules on a table with true answers, overall and rule by rule."""
    if write_back and rules == STANDARD_STREAM:
        raise OptionError("--write changes the rule file, so give its name and not -.")
    table = table_at(data)
    found = treerules.evaluate(treerules.load(rules), table, target, recount=write_back)
    _show(found, as_json, output)
    if found.recounted is not None:
        write(rules, found.recounted)
        log.info(f"Wrote the counts of {found.table} into {rules}.")


def explain(
    rules: RulesPath,
    data: DataPath,
    row: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Explain this row, from 1, in full, with the smallest change to another outcome.",
        ),
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="For an ensemble: how many rules and features to name.")
    ] = 5,
    as_json: AsJson = False,
    output: Output = None,
    *,
    table_at: TableAt,
) -> None:
    """Say why each row gets its prediction. The row's own values stand in brackets."""
    loaded, table = treerules.load(rules), table_at(data)
    if row is not None:
        _show(treerules.explain(loaded, table, row=row, top=top), as_json, output)
        return
    from treerules.audit.explain.lines import explanation_bytes

    with replacing(output) as file:
        file.writelines(explanation_bytes(loaded, table, top, as_json))


def importances(
    rules: RulesPath,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="A table to count on, in place of the stored figures."),
    ] = None,
    target: Target = None,
    criterion: Annotated[str, typer.Option(metavar="NAME", help="gini or entropy.")] = "gini",
    as_json: AsJson = False,
    output: Output = None,
    *,
    table_at: TableAt,
) -> None:
    """Rank the features by their share of the decrease in impurity."""
    from treerules.audit.grid import grid, json_text
    from treerules.language.display import plain, share

    table = None if data is None else table_at(data)
    shares = treerules.importances(treerules.load(rules), table, target=target, criterion=criterion).to_dict()
    largest = max(shares.values(), default=0) or 1
    columns = [
        ("feature", "text", plain),
        ("importance", "number", lambda name: share(shares[name])),
        ("", "text", lambda name: "#" * round(_BAR_WIDTH * shares[name] / largest)),
    ]
    write(output, f"{json_text(shares, 2) if as_json else grid('Importances', list(shares), columns)}\n")


def _show(found: Any, as_json: bool, output: str | None) -> None:
    from treerules.audit.grid import json_text

    write(output, f"{json_text(found.to_dict(), 2) if as_json else found}\n")


COMMANDS = [evaluate, explain, importances]
