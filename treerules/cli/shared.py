"""Arguments and output that several commands share. Commands import the library inside their bodies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any

import typer

import treerules
from treerules.api.names import TARGETS
from treerules.util.errors import OptionError, choose
from treerules.util.files import write
from treerules.util.progress import Advance

if TYPE_CHECKING:
    from treerules.model.ruleset import RuleSet

RulesPath = Annotated[str, typer.Argument(metavar="RULES", help="A rule file, or - for standard input.")]
DataPath = Annotated[
    str, typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet or Excel table, or - for standard input.")
]
Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to the screen.")
]
Format = Annotated[
    str | None,
    typer.Option(
        "--to", metavar="FORMAT", help=f"{', '.join(TARGETS)}. By default, what -o's extension implies."
    ),
]
Flat = Annotated[
    bool | None, typer.Option("--flat/--nested", help="Write one rule per leaf, or nested blocks.")
]
Dialect = Annotated[str | None, typer.Option(help="For SQL: the engine.")]
TableName = Annotated[str | None, typer.Option("--table", help="For SQL: the table to read.")]
ClassWeights = Annotated[
    list[str] | None, typer.Option(metavar="CLASS=WEIGHT,...", help="A weight for each class, or balanced.")
]
AllowPickle = Annotated[
    bool, typer.Option("--allow-pickle", help="Open a pickle. This runs any code that its author put in it.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for programs.")]


def output_format(to: str | None, output: str | None) -> str:
    """The format asked for, or else implied by the output's extension."""
    if to is not None:
        return choose("--to", to.lower(), TARGETS)
    extension = PurePath(output or "").suffix.lower()
    for name, target in TARGETS.items():
        if extension in target.extensions:
            return name
    if extension:
        raise OptionError(f"No format has the extension {extension}. Name the file .rules, or add --to.")
    return "text"


def check_export(to: str, **options: Any) -> None:
    """Refuse, before any long work, options that the format lacks."""
    accepted = set(signature(getattr(treerules, f"to_{to}")).parameters)
    if "target" not in accepted:  # there `data` only guides a conversion, and a command has rules already
        accepted.discard("data")
    for name, value in options.items():
        if value is not None and name not in accepted:
            raise OptionError(
                f"--{name.replace('_', '-')} does not apply to {to} output. Drop it, or change --to."
            )


def write_rules(rules: "RuleSet", to: str, output: str | None, **options: Any) -> None:
    """Export in a format from `output_format`. Options that were not given are None."""
    check_export(to, **options)
    given = {name: value for name, value in options.items() if value is not None}
    write(output, getattr(treerules, f"to_{to}")(rules, **given))


def class_weights(entries: list[str] | None) -> str | dict[str, float] | None:
    if not entries or entries == ["balanced"]:
        return entries[0] if entries else None
    try:
        return {label: float(weight) for label, weight in (entry.rsplit("=", 1) for entry in entries)}
    except ValueError:
        raise OptionError("Write --class-weight balanced, or CLASS=NUMBER for each class.") from None


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
