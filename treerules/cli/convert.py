"""The command that converts a saved model."""

import re
from typing import Annotated, Any

import treerules
from treerules.cli import options as opt
from treerules.cli import pairs
from treerules.cli.options import COLUMNS, Names, Number, Word, argument, flag, option
from treerules.cli.output import exporter, output_format
from treerules.util.errors import OptionError
from treerules.util.files import display_name, read_text
from treerules.util.progress import log


def convert(
    model: Annotated[
        str,
        argument(
            "An XGBoost, LightGBM or CatBoost model file, a skops file, a pickle, a .sql file that holds "
            "a CASE, or - for standard input.",
            "MODEL",
        ),
    ],
    output: opt.Output = None,
    to: opt.Format = None,
    target: opt.Target = None,
    features: Annotated[Names, option("Names for the model's columns, in its order.", COLUMNS)] = None,
    classes: Annotated[Names, option("Names for the model's classes, in its order.", "CLASS,...")] = None,
    dummies: Annotated[Names, option("The columns that pandas.get_dummies replaced.", COLUMNS)] = None,
    derive: opt.Derive = None,
    data: opt.Data = None,
    missing: Annotated[
        Number, option("For XGBoost: what stood for a missing value in training.", "NUMBER")
    ] = None,
    threshold: opt.Threshold = None,
    positive: opt.Positive = None,
    allow_pickle: opt.AllowPickle = False,
    from_dialect: Annotated[Word, option("For SQL: the dialect that it is written in.", "ENGINE")] = None,
    column: Annotated[Word, option("For SQL: the output to read, if several hold a CASE.", "NAME")] = None,
    match_case: Annotated[bool, flag("--match-case", "For SQL: read every LIKE as exact in case.")] = False,
    flat: opt.Flat = None,
    dialect: opt.Dialect = None,
    table: opt.TableName = None,
) -> None:
    """Convert a scikit-learn, XGBoost, LightGBM or CatBoost model, or a CASE in SQL, to rules.

    Some rows in --data supply the names and types that the model does not store, and the conversion is
    checked on them. --derive gives the formula of a column that was computed before the model.
    """
    is_sql = bool(from_dialect or column or match_case or model.lower().endswith(".sql"))
    if is_sql and dialect and not from_dialect and output_format(to, output) != "sql":
        from_dialect, dialect = dialect, None  # no SQL is written, so it is that of the input
    export = exporter(to, output, flat=flat, dialect=dialect, table=table)
    if is_sql:
        if any(value is not None for value in (features, classes, dummies, derive, missing)):
            raise OptionError("SQL takes none of a fitted model's options but --target and --data.")
        text, name = read_text(model), display_name(model)
        rules = treerules.from_sql(
            text, from_dialect, column=column, data=data, target=target, match_case=match_case, name=name
        )
        if (threshold, positive) != (None, None):
            rules = treerules.convert(rules, threshold=threshold, positive=positive)
        export(rules)
        return
    rules = treerules.convert(
        model,
        features=features,
        classes=None if classes is None else _labels(classes),
        target=target,
        dummies=dummies or (),
        derive=pairs.definitions(derive),
        data=data,
        missing=missing,
        threshold=threshold,
        positive=positive,
        allow_pickle=allow_pickle,
    )
    export(rules)
    if output is not None:
        log.info("\n".join(rules.notes))


def _labels(names: list[str]) -> list[Any]:
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return list(map(int, names))
    if {name.lower() for name in names} == {"true", "false"}:
        return [name.lower() == "true" for name in names]
    return names
