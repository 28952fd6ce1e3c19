"""The entry point: it gathers the commands, and turns errors into messages and exit statuses."""

import atexit
import gc
import logging
import os
import sys

import typer

from treerules.cli import compact, convert, evaluate, export, learn, predict, review, simplify, verify
from treerules.cli.lists import with_lists
from treerules.cli.shared import show_progress
from treerules.cli.table_options import with_table_options
from treerules.core.errors import TreeRulesError
from treerules.core.progress import display, log, log_warnings

app = typer.Typer(
    help="Decision trees as if-then rules, with exports that give the same answer on every row.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (learn, convert, export, predict, simplify, compact, evaluate, review, verify):
    for command in module.COMMANDS:
        app.command()(with_table_options(with_lists(command)))


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps standard error to keep remarks above itself.
        print(record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    # A command is short-lived and multiplies no matrices. Sparing it most of the garbage
    # collector's scans, above all the one at exit, and BLAS's threads saves a third of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    log.addHandler(_Remarks())
    log.setLevel(logging.INFO)
    log_warnings()
    display.set(show_progress)
    try:
        app()
    except TreeRulesError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: out of memory. Use a sample of the rows, or a smaller model.", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        # Python flushes standard output once more on the way out, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"Error: {error.filename or 'standard output'}: {error.strerror}.", file=sys.stderr)
        sys.exit(2)
