"""The commands that learn from a table."""

from typing import Annotated, Any

import typer

import treerules as tr
from treerules.cli.shared import (
    AsJson,
    ClassWeights,
    DataPath,
    Dialect,
    Flat,
    Format,
    Output,
    TableName,
    check_export,
    class_weights,
    output_format,
    write_rules,
)
from treerules.cli.table_options import TableAt
from treerules.util.files import write
from treerules.util.progress import log


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


TargetName = Annotated[str, _option("The column to predict.", "--target", "-t", metavar="COL")]
Task = Annotated[str | None, _option("classification or regression. By default it is inferred.")]
Ignore = Annotated[list[str] | None, _option("Columns to leave out.", metavar="A,B,...")]
Features = Annotated[
    list[str] | None,
    _option("Use only these columns, identifiers too.", "--feature", metavar="A,B,..."),
]
Text = Annotated[list[str] | None, _option("Read these columns as categories.", metavar="A,B,...")]
Weight = Annotated[str | None, _option("The column of sample weights.", "--weight", metavar="COL")]


def fit(
    data: DataPath,
    target: TargetName,
    algorithm: Annotated[str | None, _option("cart (the default), id3, c45 or forest.")] = None,
    compact: Annotated[
        bool, _option("Learn one short first-match list and not a tree.", "--compact")
    ] = False,
    output: Output = None,
    to: Format = None,
    flat: Flat = None,
    dialect: Dialect = None,
    table: TableName = None,
    task: Task = None,
    ignore: Ignore = None,
    features: Features = None,
    text: Text = None,
    sample_weight: Weight = None,
    class_weight: ClassWeights = None,
    drop_incomplete: Annotated[
        bool, _option("Leave out rows with a missing value.", "--drop-incomplete")
    ] = False,
    criterion: Annotated[
        str | None, _option("gini, entropy, gain_ratio, squared_error or absolute_error.")
    ] = None,
    missing: Annotated[str | None, _option("side, branch, surrogate, common, blend or halt.")] = None,
    ties: Annotated[str | None, _option("Which class wins a tie: first_seen or sorted.")] = None,
    max_depth: Annotated[int | None, _option("The most tests on a path.")] = None,
    max_leaves: Annotated[int | None, _option("The most leaves; the best splits are kept.")] = None,
    min_leaf: Annotated[int | None, _option("The fewest rows in a leaf.")] = None,
    min_split: Annotated[int | None, _option("The fewest rows in a node that is split.")] = None,
    min_gain: Annotated[float | None, _option("The least fall in impurity that a split must bring.")] = None,
    min_weight: Annotated[float | None, _option("The least weight of two branches; 2 for c45.")] = None,
    threshold_penalty: Annotated[bool | None, _option("Charge for thresholds tried; on for c45.")] = None,
    subset_penalty: Annotated[
        bool | None, _option("Charge for many categories; on for cv and forests.")
    ] = None,
    prune: Annotated[
        str | None, _option("cv, none, alpha, pre, reduced_error, pessimistic or error_based.")
    ] = None,
    alpha: Annotated[float | None, _option("For --prune alpha: the cost of a leaf.")] = None,
    folds: Annotated[int | None, _option("For --prune cv: how many folds.")] = None,
    validation: Annotated[str | None, _option("For pre and reduced_error: a table.", metavar="DATA")] = None,
    holdout: Annotated[
        float | None, _option("For pre and reduced_error: the share of rows to hold out.")
    ] = None,
    confidence: Annotated[float | None, _option("For error_based: 0.25; lower prunes more.")] = None,
    subtree_raising: Annotated[bool | None, _option("For error_based; on by default.")] = None,
    n_trees: Annotated[int | None, _option("For a forest: how many trees; 100.")] = None,
    max_features: Annotated[str | None, _option("For a forest: a count, a share, sqrt, log2 or all.")] = None,
    bootstrap: Annotated[bool | None, _option("For a forest; on by default.")] = None,
    combine: Annotated[str | None, _option("For a forest: vote or mean.")] = None,
    n_jobs: Annotated[int | None, _option("For a forest: how many workers; all cores.")] = None,
    max_rules: Annotated[int | None, _option("For --compact: the most rules.")] = None,
    max_conditions: Annotated[int | None, _option("For --compact: the most conditions.")] = None,
    penalty: Annotated[float | None, _option("For --compact: 1; higher gives a shorter list.")] = None,
    seed: Annotated[int | None, _option("For folds and samples; 0.")] = None,
    *,
    table_at: TableAt,
) -> None:
    """Learn rules from a table.

    For example: treerules fit loans.csv --target status -o loans.rules
    """
    options = dict(locals())
    for name in ("data", "output", "to", "table_at"):
        del options[name]
    export = {name: options.pop(name) for name in ("flat", "dialect", "table")}
    form = output_format(to, output)
    check_export(form, **export)
    options |= {
        "ignore": ignore or (),
        "text": text or (),
        "class_weight": class_weights(class_weight),
        "max_features": _count_or_word(max_features),
        "validation": validation and table_at(validation),
    }
    rules = tr.fit(table_at(data), **options)
    write_rules(rules, form, output, **export)
    log.info(f"Learnt {rules.size}.")


def splits(
    data: DataPath,
    target: TargetName,
    where: Annotated[str | None, _option("Only the rows that meet a condition, as in 'age <= 30'.")] = None,
    algorithm: Annotated[str | None, _option("How columns split: id3 (the default), c45 or cart.")] = None,
    task: Task = None,
    ignore: Ignore = None,
    features: Features = None,
    text: Text = None,
    sample_weight: Weight = None,
    as_json: AsJson = False,
    output: Output = None,
    *,
    table_at: TableAt,
) -> None:
    """Show each column's gain, gain ratio, Gini and best threshold."""
    figures = tr.splits(
        table_at(data),
        target,
        where=where,
        algorithm=algorithm,
        task=task,
        ignore=ignore or (),
        features=features,
        text=text or (),
        sample_weight=sample_weight,
    )
    rows = figures.astype(object).where(figures.notna(), None).reset_index().to_dict("records")
    if as_json:
        from treerules.audit.grid import json_text

        write(output, json_text({**figures.attrs, "columns": rows}, 2) + "\n")
        return
    from treerules.learn.splits import describe

    write(output, describe(figures))


def _count_or_word(text: str | None) -> int | float | str | None:
    if text is None or not text.replace(".", "", 1).isdecimal():
        return text
    return float(text) if "." in text else int(text)


COMMANDS = [fit, splits]
