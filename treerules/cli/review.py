"""The commands that review rule files. Both exit with 1 if they find something."""

from collections import Counter
from typing import Annotated

import typer

import treerules
from treerules.cli import shared
from treerules.cli.lists import among
from treerules.cli.table_options import TableAt
from treerules.util.files import display_name, write

_SHOWN = 20


def check(
    rules: shared.RulesPath,
    forbidden: Annotated[
        list[str] | None,
        typer.Option("--forbidden", "--forbid", metavar="A,B,...", help="No rule may read these columns."),
    ] = None,
    min_rows: Annotated[
        float | None,
        typer.Option(min=0, help="A rule of fewer training rows is thin. 0 turns this off."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="Show this many findings of each kind.")] = _SHOWN,
    as_json: shared.AsJson = False,
) -> None:
    """Find rules that never fire, needless conditions and other faults."""
    from treerules.audit.grid import json_text
    from treerules.language.display import counted

    model = treerules.load(rules)
    findings = treerules.check(model, forbidden=among(forbidden, model.schema) or (), min_rows=min_rows)
    lines, seen = [], Counter[str]()
    for finding in findings:
        seen[finding.kind] += 1
        if seen[finding.kind] <= limit:
            lines.append(f"{display_name(rules)}, {finding}")
    hidden = " Raise --limit to see them all." if len(lines) < len(findings) else ""
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in seen.items())
    lines.append(f"{counted(len(findings), 'finding')}: {kinds}.{hidden}" if findings else "No findings.")
    write(None, (json_text([f._asdict() for f in findings], 2) if as_json else "\n".join(lines)) + "\n")
    raise typer.Exit(1 if findings else 0)


def diff(
    old: Annotated[
        str,
        typer.Argument(metavar="OLD", help="A rule file or model file, or - for rules on standard input."),
    ],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its next version.")],
    data: Annotated[str | None, typer.Option(metavar="TABLE", help="Count the rows that flip.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="Show this many regions.")] = _SHOWN,
    allow_pickle: shared.AllowPickle = False,
    as_json: shared.AsJson = False,
    *,
    table_at: TableAt,
) -> None:
    """Prove that two models decide alike, or show where they differ."""
    from treerules.audit.grid import json_text

    table = None if data is None else table_at(data)
    found = treerules.diff(old, new, table, allow_pickle=allow_pickle)
    write(None, (json_text(found.to_dict(), 2) if as_json else found.text(limit)) + "\n")
    raise typer.Exit(0 if found.same else 1)


COMMANDS = [check, diff]
