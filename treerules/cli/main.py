"""The entry point: it gathers the commands, and turns errors into messages and exit statuses."""

import atexit
import gc
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from treerules.cli import convert, evaluate, export, learn, predict, review, shorten
from treerules.cli.arguments import prepared
from treerules.cli.options import option
from treerules.cli.signals import ending_on_signals
from treerules.util.errors import TreeRulesError, hide_passwords
from treerules.util.progress import Advance, display, log, log_warnings
from treerules.util.version import VERSION

app = typer.Typer(
    help="Decision trees as if-then rules, with exports that give the same answer on every row.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(learn.fit, learn.splits, convert.convert, export.export, predict.predict),
    *(shorten.simplify, shorten.compact, evaluate.evaluate, evaluate.explain, evaluate.importances),
    *(review.check, review.diff, review.verify),
):
    app.command()(prepared(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"treerules {VERSION}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, option("Show the version and exit.", None, "--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


@contextmanager
def _progress_bar(description: str, total: float | None) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps standard error to keep remarks above itself.
        print(record.getMessage(), file=sys.stderr, flush=True)


def _fill_closed_streams() -> None:
    """Keep the next file that is opened, and any remark, from taking the place of a closed stream."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", errors="ignore")  # noqa: SIM115


def _without_passwords(arguments: list[str]) -> list[str]:
    """Only --database takes a URL. One given elsewhere loses its password before a message can repeat it."""
    return [
        hide_passwords(argument)
        if re.match(r"[-\w=:+.]*://", argument) and "--database" not in (before, argument.partition("=")[0])
        else argument
        for before, argument in zip(["", *arguments], arguments, strict=False)
    ]


def main() -> None:
    _fill_closed_streams()
    # A command is short-lived and multiplies no matrices. Sparing it most of the garbage
    # collector's scans, above all the one at exit, and BLAS's threads saves a third of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    log.addHandler(_Remarks())
    log.setLevel(logging.INFO)
    log_warnings()
    display.set(_progress_bar)
    try:
        with ending_on_signals():
            app(_without_passwords(sys.argv[1:]))
    except TreeRulesError as error:
        message = str(error)
    except MemoryError:
        message = "out of memory. Use a sample of the rows, or a smaller model."
    except OSError as error:
        # Python flushes standard output once more on the way out, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        message = f"{error.filename or 'standard output'}: {error.strerror}."
    else:
        return
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
