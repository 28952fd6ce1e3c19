"""The commands that show how a model behaves: evaluate, explain and importances."""

from typing import Annotated

import typer

import treerules
from treerules.cli import options as opt
from treerules.cli import pairs
from treerules.cli.arguments import opened
from treerules.cli.lists import among
from treerules.cli.options import Names, Number, TablePath, argument, flag, option
from treerules.cli.output import show
from treerules.util.errors import OptionError
from treerules.util.files import STANDARD_STREAM, replacing, write
from treerules.util.progress import log
from treerules.util.table_file import TableFile

_BAR_WIDTH = 30


def evaluate(
    model: opt.ModelPath,
    data: opt.DataPath,
    target: opt.Target = None,
    positive: opt.Positive = None,
    amount: opt.Amount = None,
    by: opt.By = None,
    period: opt.Period = None,
    baseline: opt.Baseline = None,
    max_psi: Annotated[
        Number, option("Exit with 1 if any population stability index is higher.", "PSI")
    ] = None,
    max_missing: Annotated[Number, option("Exit with 1 if more of a column is missing.", "SHARE")] = None,
    max_unseen: Annotated[
        Number, option("Exit with 1 if more of a column is new categories.", "SHARE")
    ] = None,
    recount: Annotated[
        bool, flag("--write", "Put this table's counts into the rule file. Comments and layout stay.")
    ] = False,
    allow_pickle: opt.AllowPickle = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
) -> None:
    """Measure errors, risk and drift on a table, overall and rule by rule.

    The outcomes are by default in the column that the rules name, if the table has it.
    """
    options = {name: value for name, value in locals().items() if name not in ("as_json", "output")}
    from treerules.api.models import is_rule_file

    if recount and (model == STANDARD_STREAM or not is_rule_file(model)):
        raise OptionError(
            "--write changes a rule file, so give its name, and not - or another kind of model."
        )
    found = treerules.evaluate(**options)
    show(found, as_json, output)
    if found.recounted is not None:
        write(model, found.recounted)
        log.info(f"Wrote the counts of {found.table} into {model}.")
    raise typer.Exit(1 if found.alerts else 0)


def explain(
    model: opt.ModelPath,
    data: opt.DataPath,
    row: opt.Row = None,
    top: Annotated[int, option("For an ensemble: how many rules and features to name.", "N", min=0)] = 5,
    vary: Annotated[
        Names, option("With --row: change only these. A=1 lets A only rise, and A=-1 only fall.", opt.COLUMNS)
    ] = None,
    shap: Annotated[bool, flag("--shap", "Write every row's SHAP values: CSV, .tsv or .parquet.")] = False,
    toward: opt.Toward = None,
    allow_pickle: opt.AllowPickle = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
) -> None:
    """Say why each row gets its prediction. The row's own values stand in brackets.

    With --row, one row is explained in full, with the smallest change that gives another outcome.
    """
    if shap and (as_json or row is not None):
        raise OptionError("--shap writes a table of all the rows, so it takes neither --row nor --json.")
    if toward is not None and not shap:
        raise OptionError("--toward goes with --shap. An explanation is of the predicted class.")
    if vary and row is None:
        raise OptionError("--vary limits the smallest change of one row. Name that row with --row.")
    rules, data = opened(model, data, None, allow_pickle)
    if shap:
        from treerules.audit.explain.shap import write_shap_values

        write_shap_values(rules, data, output, toward)
    elif row is not None:
        changes = pairs.allowed_changes(among(vary, rules.schema), rules.schema)
        show(treerules.explain(rules, data, row=row, top=top, vary=changes), as_json, output)
    else:
        from treerules.audit.explain.lines import explanation_bytes

        with replacing(output) as file:
            file.writelines(explanation_bytes(rules, data, top, as_json))


def importances(
    model: opt.ModelPath,
    table: Annotated[TablePath, argument("The same as --data.", "[DATA]", parser=TableFile)] = None,
    data: opt.Data = None,
    target: opt.Target = None,
    criterion: Annotated[str, option("The impurity: gini or entropy.", "NAME")] = "gini",
    allow_pickle: opt.AllowPickle = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
) -> None:
    """Rank the features by their share of the decrease in impurity.

    The rows are counted on --data, or else the counts stored in the model are used.
    """
    from treerules.audit.grid import grid
    from treerules.language.display import plain, share

    if table and data:
        raise OptionError("The table is given twice. Drop DATA or --data.")
    shares = treerules.importances(
        model, data or table, target=target, criterion=criterion, allow_pickle=allow_pickle
    ).to_dict()
    largest = max(shares.values(), default=0) or 1
    columns = [
        ("feature", "text", plain),
        ("importance", "number", lambda name: share(shares[name])),
        ("", "text", lambda name: "#" * round(_BAR_WIDTH * shares[name] / largest)),
    ]
    show(shares if as_json else grid("Importances", list(shares), columns), as_json, output)
