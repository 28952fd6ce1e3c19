"""The command that converts a saved model."""

import re
from typing import Annotated, Any

import typer

import treerules
from treerules.cli import shared
from treerules.cli.table_options import TableAt
from treerules.util.progress import log


def convert(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="An XGBoost or LightGBM model file, a skops file or a pickle, or - for standard input.",
        ),
    ],
    output: shared.Output = None,
    to: shared.Format = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name of what the model predicts.")
    ] = None,
    features: Annotated[
        list[str] | None, typer.Option(metavar="A,B,...", help="Names for the model's columns, in its order.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option(metavar="A,B,...", help="Names for the model's classes, in its order.")
    ] = None,
    dummies: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="The columns that pandas.get_dummies replaced."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="Some rows, for names and types that the model does not store."),
    ] = None,
    missing: Annotated[
        float | None,
        typer.Option(metavar="NUMBER", help="For XGBoost: what stood for a missing value in training."),
    ] = None,
    allow_pickle: shared.AllowPickle = False,
    flat: shared.Flat = None,
    dialect: shared.Dialect = None,
    table: shared.TableName = None,
    *,
    table_at: TableAt,
) -> None:
    """Convert a scikit-learn, XGBoost or LightGBM model to rules."""
    to = shared.output_format(to, output)
    options: dict[str, Any] = {"flat": flat, "dialect": dialect, "table": table}
    shared.check_export(to, **options)
    rules = treerules.convert(
        model,
        features=features,
        classes=None if classes is None else _labels(classes),
        target=target,
        dummies=dummies or (),
        data=None if data is None else table_at(data),
        missing=missing,
        allow_pickle=allow_pickle,
    )
    shared.write_rules(rules, to, output, **options)
    if output is not None:
        log.info("\n".join(rules.notes))


def _labels(names: list[str]) -> list[Any]:
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return list(map(int, names))
    if {name.lower() for name in names} == {"true", "false"}:
        return [name.lower() == "true" for name in names]
    return names


COMMANDS = [convert]
