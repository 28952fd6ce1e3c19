"""The command that scores a table."""

import sys
from contextlib import nullcontext

from treerules.cli import options as opt
from treerules.cli.arguments import opened
from treerules.cli.lists import among
from treerules.util.errors import OptionError
from treerules.util.files import STANDARD_STREAM
from treerules.util.progress import display


def predict(
    model: opt.ModelPath,
    data: opt.DataPath,
    output: opt.Output = None,
    keep: opt.Keep = None,
    probabilities: opt.Probabilities = False,
    probability: opt.Probability = None,
    rule: opt.RuleId = False,
    reasons: opt.Reasons = None,
    toward: opt.Toward = None,
    verbatim: opt.Verbatim = False,
    allow_pickle: opt.AllowPickle = False,
) -> None:
    """Write a prediction for each row of a table: as CSV, or with -o also as .tsv or .parquet."""
    from treerules.api.models import is_rule_file
    from treerules.runtime.scoring import predict_file
    from treerules.tables.header import is_stream

    if is_stream(data) and not is_rule_file(model):
        raise OptionError(
            "A pipe can be read only once, so convert the model first, or give the table as a file."
        )
    if output in (None, STANDARD_STREAM) and sys.stdout.isatty():  # a bar would be drawn over the rows
        display.set(lambda description, total: nullcontext(lambda amount: None))
    rules = opened(model, data, None, allow_pickle)[0]
    predict_file(
        rules,
        data,
        output,
        keep=keep or (),
        probabilities=among(probability, list(map(str, rules.classes))) or probabilities,
        rule=rule,
        reasons=reasons,
        toward=toward,
        verbatim=verbatim,
    )
