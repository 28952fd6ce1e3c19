"""The commands that learn from a table."""

from typing import Annotated

import treerules
from treerules.cli import options as opt
from treerules.cli import pairs
from treerules.cli.options import COLUMNS, Count, Names, Number, TablePath, Word, flag, option, table_option
from treerules.cli.output import exporter, records, show
from treerules.util.files import write
from treerules.util.progress import log

Task = Annotated[Word, option("classification or regression. By default it is inferred.", "NAME")]
Ignore = Annotated[Names, option("Leave these columns out.", COLUMNS)]
Features = Annotated[
    Names, option("Use only these columns, even identifiers.", COLUMNS, "--features", "--feature")
]
Categories = Annotated[Names, option("Read these columns as categories.", COLUMNS)]
CutDates = Annotated[Names, option("Allow cuts on these dates themselves, not only on their parts.", COLUMNS)]
SampleWeight = Annotated[
    Word, option("The column of the rows' weights.", "COLUMN", "--sample-weight", "--weight")
]
DropIncomplete = Annotated[bool, flag("--drop-incomplete", "Leave out rows with a missing value.")]
Switch = bool | None


def fit(
    data: opt.DataPath,
    target: opt.RequiredTarget,
    algorithm: Annotated[Word, option("cart (the default), id3, c45, forest or scorecard.", "NAME")] = None,
    compact: Annotated[bool, flag("--compact", "Learn one short first-match list and not a tree.")] = False,
    standalone: Annotated[
        Switch, option("Write rules that each hold alone, in any order. On for id3 and c45.")
    ] = None,
    output: opt.Output = None,
    to: opt.Format = None,
    flat: opt.Flat = None,
    dialect: opt.Dialect = None,
    table: opt.TableName = None,
    task: Task = None,
    ignore: Ignore = None,
    features: Features = None,
    text: Categories = None,
    derive: opt.Derive = None,
    cut_dates: CutDates = None,
    sample_weight: SampleWeight = None,
    class_weight: opt.ClassWeight = None,
    positive: opt.Positive = None,
    threshold: opt.Threshold = None,
    flag_at_most: opt.FlagAtMost = None,
    monotone: opt.Monotone = None,
    first: opt.First = None,
    drop_incomplete: DropIncomplete = False,
    criterion: Annotated[
        Word, option("The impurity: gini, entropy, gain_ratio, squared_error or absolute_error.", "NAME")
    ] = None,
    missing: Annotated[
        Word, option("Where a missing value goes: side, branch, surrogate, common, blend or halt.", "NAME")
    ] = None,
    ties: Annotated[Word, option("Which class wins a tie: first_seen or sorted.", "NAME")] = None,
    max_depth: Annotated[Count, option("The most tests on a path.", "N")] = None,
    max_leaves: Annotated[Count, option("The most leaves; the best splits are kept.", "N")] = None,
    min_leaf: opt.MinLeaf = None,
    min_split: Annotated[Count, option("The fewest rows in a node that is split.", "N")] = None,
    min_gain: Annotated[
        Number, option("The least fall in impurity that a split must bring.", "NUMBER")
    ] = None,
    min_weight: Annotated[
        Number, option("Two branches of a split must have this weight. For c45, 2.", "NUMBER")
    ] = None,
    threshold_penalty: Annotated[
        Switch, option("Mark down a column for the thresholds tried. On for c45.")
    ] = None,
    subset_penalty: Annotated[
        Switch, option("Mark down a column of many categories. On for --prune cv and forests.")
    ] = None,
    prune: Annotated[
        Word, option("How to prune: cv, none, alpha, pre, reduced_error, pessimistic or error_based.", "NAME")
    ] = None,
    alpha: Annotated[Number, option("For --prune alpha: the cost of a leaf.", "NUMBER")] = None,
    folds: Annotated[Count, option("For --prune cv: how many folds.", "N")] = None,
    validation: Annotated[
        TablePath, table_option("For --prune pre and reduced_error: the table to prune on.")
    ] = None,
    holdout: Annotated[
        Number, option("For --prune pre and reduced_error: the share of rows to hold out.", "SHARE")
    ] = None,
    confidence: Annotated[
        Number, option("For --prune error_based: lower prunes more. By default, 0.25.", "NUMBER")
    ] = None,
    subtree_raising: Annotated[
        Switch, option("For --prune error_based: let a branch replace its parent. On by default.")
    ] = None,
    n_trees: Annotated[Count, option("For a forest: how many trees. By default, 100.", "N")] = None,
    max_features: Annotated[
        Word,
        option("For a forest: the columns tried at a split, as a count, a share, sqrt, log2 or all.", "N"),
    ] = None,
    bootstrap: Annotated[
        Switch, option("For a forest: draw rows afresh for each tree. On by default.")
    ] = None,
    combine: Annotated[Word, option("For a forest: vote or mean.", "NAME")] = None,
    n_jobs: Annotated[
        Count, option("For a forest: how many threads. By default, one for each core.", "N")
    ] = None,
    max_rules: opt.MaxRules = None,
    max_conditions: opt.MaxConditions = None,
    penalty: opt.Penalty = None,
    sample_rows: opt.SampleRows = None,
    seed: opt.Seed = None,
) -> None:
    """Learn rules from a table.

    For example: treerules fit loans.csv --target status -o loans.rules
    """
    options = dict(locals())
    export = exporter(**{name: options.pop(name) for name in ("to", "output", "flat", "dialect", "table")})
    options |= {
        "class_weight": pairs.class_weights(class_weight),
        "derive": pairs.definitions(derive),
        "first": first and treerules.load(first),
        "monotone": pairs.directions(monotone),
        "max_features": _count_or_word(max_features),
    }
    rules = treerules.fit(**options)
    export(rules)
    log.info(f"Learnt {rules.size}.")


def splits(
    data: opt.DataPath,
    target: opt.RequiredTarget,
    where: Annotated[
        Word, option("Only the rows that meet a condition, as in 'age <= 30'.", "CONDITION")
    ] = None,
    algorithm: Annotated[Word, option("How columns split: id3 (the default), c45 or cart.", "NAME")] = None,
    task: Task = None,
    ignore: Ignore = None,
    features: Features = None,
    text: Categories = None,
    derive: opt.Derive = None,
    cut_dates: CutDates = None,
    sample_weight: SampleWeight = None,
    class_weight: opt.ClassWeight = None,
    drop_incomplete: DropIncomplete = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
) -> None:
    """Show each column's gain, gain ratio, Gini and best threshold."""
    options = {name: value for name, value in locals().items() if name not in ("as_json", "output")}
    from treerules.learn.splits import describe

    options |= {"class_weight": pairs.class_weights(class_weight), "derive": pairs.definitions(derive)}
    found = treerules.splits(**options)
    if as_json:
        show({**found.attrs, "columns": records(found.reset_index())}, as_json, output)
    else:
        write(output, describe(found))


def _count_or_word(text: str | None) -> int | float | str | None:
    if text is None or not text.replace(".", "", 1).isdecimal():
        return text
    return float(text) if "." in text else int(text)
