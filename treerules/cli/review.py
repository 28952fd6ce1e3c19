"""The commands that review a model: check, diff and verify. Each exits with 1 if it finds something."""

from collections import Counter
from typing import Annotated

import typer

import treerules
from treerules.audit.serialise import as_data
from treerules.cli import options as opt
from treerules.cli import pairs
from treerules.cli.arguments import opened
from treerules.cli.lists import among
from treerules.cli.options import Count, Names, Number, Word, argument, option
from treerules.cli.output import show
from treerules.util.errors import OptionError
from treerules.util.files import display_name
from treerules.util.remote_table import RemoteTable

_SHOWN = 20


def check(
    model: opt.ModelPath,
    forbidden: opt.Forbidden = None,
    min_rows: Annotated[
        Number, option("A rule of fewer training rows is thin. 0 turns this off.", "N", min=0)
    ] = None,
    monotone: opt.Monotone = None,
    positive: opt.Positive = None,
    data: opt.Data = None,
    limit: opt.Limit = _SHOWN,
    allow_pickle: opt.AllowPickle = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
) -> None:
    """Find rules that never fire, needless conditions and other faults.

    The checks hold for every possible row, so --data only guides the conversion of a saved model.
    --monotone is about the probability of the --positive class. Exits with 1 on a finding.
    """
    from treerules.language.display import counted

    rules = opened(model, data, None, allow_pickle)[0]
    findings = treerules.check(
        rules,
        forbidden=among(forbidden, rules.schema) or (),
        min_rows=min_rows,
        monotone=pairs.directions(monotone),
        positive=positive,
    )
    lines, seen = [], Counter[str]()
    for finding in findings:
        seen[finding.kind] += 1
        if seen[finding.kind] <= limit:
            lines.append(f"{display_name(model)}, {finding}")
    hidden = " Raise --limit to see them all." if len(lines) < len(findings) else ""
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in seen.items())
    lines.append(f"{counted(len(findings), 'finding')}: {kinds}.{hidden}" if findings else "No findings.")
    show(as_data(findings) if as_json else "\n".join(lines), as_json, output)
    raise typer.Exit(1 if findings else 0)


def diff(
    old: Annotated[str, argument(opt.A_MODEL, "OLD")],
    new: Annotated[str, argument("Its next version.", "NEW")],
    data: opt.Data = None,
    target: opt.Target = None,
    positive: opt.Positive = None,
    amount: opt.Amount = None,
    write_rows: Annotated[Word, option("Write the rows that move as CSV, TSV or Parquet.", "FILE")] = None,
    verbatim: opt.Verbatim = False,
    limit: opt.Limit = _SHOWN,
    allow_pickle: opt.AllowPickle = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
) -> None:
    """Prove that two models decide alike, or show where they differ.

    With --data, the rows that move from each answer to each other are counted, and with --target their
    events. Exits with 1 on a difference.
    """
    options = {name: value for name, value in locals().items() if name not in ("limit", "as_json", "output")}
    found = treerules.diff(**options)
    show(found if as_json else found.text(limit), as_json, output)
    raise typer.Exit(0 if found.same else 1)


def verify(
    model: opt.ModelPath,
    files: Annotated[
        Names, argument("Run these exported .sql, .py or .rules files, not fresh exports.", "[FILE]...")
    ] = None,
    data: opt.Data = None,
    database: Annotated[
        Word,
        option(
            f"Run the SQL in this database, where --data may be a table's name: {opt.DATABASE_URLS}.",
            "URL",
            envvar="TREERULES_DATABASE",
        ),
    ] = None,
    dialect: opt.Dialect = None,
    columns: opt.InputNames = None,
    expression: opt.Expression = None,
    deployed: Annotated[Word, option("Check this view or table of scores against --data.", "NAME")] = None,
    key: Annotated[
        Names, option("The columns that name a row in --data and --deployed.", opt.COLUMNS)
    ] = None,
    rename: opt.OutputNames = None,
    reasons: opt.Reasons = None,
    toward: opt.Toward = None,
    max_rows: Annotated[Count, option("Make at most this many rows.", "N", min=1)] = None,
    max_bytes: opt.MaxBytes = None,
    allow_pickle: opt.AllowPickle = False,
    as_json: opt.AsJson = False,
    output: opt.Output = None,
) -> None:
    """Run the exports on rows made to break them, and report any that disagree.

    By default these are Python, SQLite, and DuckDB if it is installed. They also run on the rows of --data.
    For a .sql file, repeat the options that it was exported with. Exits with 1 on a mismatch.
    """
    options = {name: value for name, value in locals().items() if name not in ("as_json", "output")}
    from treerules.api.models import open_models

    if any("://" in str(value) for value in (model, getattr(data, "path", None), dialect, *(files or ()))):
        # Any other message would repeat the URL, password and all.
        raise OptionError("A database URL goes after --database.")
    (options["model"],), options["data"] = open_models([model], data, allow_pickle)
    options["columns"] = pairs.renamed_inputs(columns, options["model"].rules.schema)
    options["rename"] = pairs.renamed_outputs(rename)
    if isinstance(data, RemoteTable):  # its connection serves
        options["database"] = None
    result = treerules.verify(**options)
    show(result, as_json, output)
    raise typer.Exit(0 if result.ok else 1)
