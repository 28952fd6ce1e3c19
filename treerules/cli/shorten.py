"""The commands that shorten a model: simplify, which changes no decision, and compact, which may."""

from typing import Annotated

import treerules
from treerules.cli import options as opt
from treerules.cli import pairs
from treerules.cli.options import Names, flag, option
from treerules.cli.output import exporter, extension_of, records, show
from treerules.util.errors import OptionError
from treerules.util.files import write

_EXPORT_OPTIONS = ("to", "flat", "dialect", "table")


def simplify(
    model: opt.ModelPath,
    data: opt.Data = None,
    target: opt.Target = None,
    keep: Annotated[
        str, option("decisions, or probabilities to keep those of every row too.", "WHAT")
    ] = "decisions",
    allow_pickle: opt.AllowPickle = False,
    output: opt.Output = None,
    to: opt.Format = None,
    flat: opt.Flat = None,
    dialect: opt.Dialect = None,
    table: opt.TableName = None,
) -> None:
    """Shorten rules without changing the decision for any possible row.

    With --data, each rule's rows and classes are counted again.
    """
    export = exporter(to, output, flat=flat, dialect=dialect, table=table)
    export(treerules.simplify(model, data, target=target, keep=keep, allow_pickle=allow_pickle))


def compact(
    model: opt.ModelPath,
    data: opt.DataPath,
    target: opt.Target = None,
    algorithm: Annotated[str, option("list, or scorecard for a short sum of rules.", "NAME")] = "list",
    max_rules: opt.MaxRules = None,
    max_conditions: opt.MaxConditions = None,
    penalty: opt.Penalty = None,
    class_weight: opt.ClassWeight = None,
    min_leaf: opt.MinLeaf = None,
    positive: opt.Positive = None,
    threshold: opt.Threshold = None,
    flag_at_most: opt.FlagAtMost = None,
    monotone: opt.Monotone = None,
    first: opt.First = None,
    seed: opt.Seed = None,
    sample_rows: opt.SampleRows = None,
    curve: Annotated[
        bool, flag("--curve", "Write a CSV table of size against held-out scores, and no rules.")
    ] = False,
    sizes: Annotated[Names, option("With --curve: the numbers of conditions to try.", "N,...")] = None,
    allow_pickle: opt.AllowPickle = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
    to: opt.Format = None,
    flat: opt.Flat = None,
    dialect: opt.Dialect = None,
    table: opt.TableName = None,
) -> None:
    """Trade any model for one short list of rules, guided by a table.

    The list predicts --target. Without one, it imitates the model.
    """
    options = {name: value for name, value in locals().items() if name not in ("curve", "as_json", "output")}
    options |= {"class_weight": pairs.class_weights(class_weight), "monotone": pairs.directions(monotone)}
    del options["sizes"]
    if not curve:
        if sizes or as_json:
            raise OptionError("--sizes and --json go with --curve. Without it, compact writes rules.")
        export = exporter(output=output, **{name: options.pop(name) for name in _EXPORT_OPTIONS})
        export(treerules.compact(**options | {"first": first and treerules.load(first)}))
        return
    if {options.pop(name) for name in ("max_conditions", "first", *_EXPORT_OPTIONS)} != {None}:
        raise OptionError(
            "--curve tries each size and writes CSV. Drop --max-conditions, --first and the export options."
        )
    if options.pop("algorithm") != "list":
        raise OptionError("--curve is for lists. Drop --algorithm.")
    if not as_json and extension_of(output) not in ("", ".csv", ".txt"):
        raise OptionError("--curve writes CSV or JSON. Name the file .csv or .json.")
    if not all(size.isdecimal() for size in sizes or ()):
        raise OptionError("Write --sizes as whole numbers, as in --sizes 4,8,16.")
    scores = treerules.compact_curve(**options, sizes=list(map(int, sizes)) if sizes else None)
    if as_json:
        show(records(scores), as_json, output)
    else:
        write(output, scores.to_csv(index=False, float_format="%.4g", lineterminator="\n"))
