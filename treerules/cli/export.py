"""The command that writes a model in another form."""

from typing import Annotated

from treerules.cli import options as opt
from treerules.cli import pairs
from treerules.cli.arguments import opened
from treerules.cli.lists import among
from treerules.cli.options import Count, Word, flag, option
from treerules.cli.output import exporter, format_options, output_format


def export(
    model: opt.ModelPath,
    to: opt.Format = None,
    output: opt.Output = None,
    flat: opt.Flat = None,
    dialect: opt.Dialect = None,
    table: opt.TableName = None,
    source: Annotated[
        Word, option("The SQL reads this subquery or dbt ref(), written as given, not a table.", "SQL")
    ] = None,
    columns: opt.InputNames = None,
    keep: opt.Keep = None,
    probabilities: opt.Probabilities = False,
    probability: opt.Probability = None,
    rule: opt.RuleId = False,
    view: Annotated[Word, option("The SQL creates a view of this name.", "NAME")] = None,
    replace: Annotated[bool, flag("--replace", "The SQL replaces the view if it exists.")] = False,
    rename: opt.OutputNames = None,
    expression: opt.Expression = None,
    max_bytes: opt.MaxBytes = None,
    reasons: opt.Reasons = None,
    toward: opt.Toward = None,
    numpy: Annotated[bool, flag("--numpy", "The Python scores whole batches with NumPy.")] = False,
    max_depth: Annotated[Count, option("Draw this many levels.", "N")] = None,
    tree: Annotated[Count, option("Draw this tree of an ensemble, counted from 1.", "N")] = None,
    row: opt.Row = None,
    font: Annotated[Word, option("Draw the text in this font.", "NAME")] = None,
    data: opt.Data = None,
    target: opt.Target = None,
    positive: opt.Positive = None,
    amount: opt.Amount = None,
    by: opt.By = None,
    period: opt.Period = None,
    baseline: opt.Baseline = None,
    forbidden: opt.Forbidden = None,
    allow_pickle: opt.AllowPickle = False,
) -> None:
    """Write a model as SQL, Python, a picture, a report, a decision table or text.

    \b
    Each format takes a run of the options below:
      text            --flat
      sql             --dialect to --toward
      python          --reasons to --numpy
      dot, svg, png   --max-depth to --positive
      html, markdown  --data to --forbidden
    A saved model is converted for the columns of --data, whatever the format.
    """
    options = {name: value for name, value in locals().items() if name not in ("model", "allow_pickle")}
    from treerules.api.models import is_rule_file

    options["to"] = output_format(to, output)
    rules, options["data"] = opened(model, data, target, allow_pickle)
    if not is_rule_file(model) and "data" not in format_options(options["to"]):  # they guided the conversion
        options["data"] = options["target"] = None
    options |= {name: among(options[name], rules.schema) or None for name in ("keep", "forbidden")}
    options |= {name: options[name] or None for name in ("rule", "numpy", "replace")}
    chosen = among(options.pop("probability"), list(map(str, rules.classes)))
    options["probabilities"] = chosen or probabilities or None
    options |= {
        "columns": pairs.renamed_inputs(columns, rules.schema),
        "rename": pairs.renamed_outputs(rename),
    }
    exporter(**options)(rules)
