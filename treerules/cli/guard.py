"""The checks on a command's files, made for every command before it starts."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import signature
from typing import Any, get_args

from typer.models import ArgumentInfo

from treerules.cli.shared import output_format
from treerules.util.errors import DataError, ExportError, OptionError
from treerules.util.files import STANDARD_STREAM, display_name, read_text

_FILE_METAVARS = {"FILE", "TABLE", "DATA", "RULES", "MODEL"}
_QUOTED = r'"(?:[^"\\\n]|\\.)*"|`(?:[^`\\\n]|\\.)*`'
_REWRITERS = {"export", "simplify"}  # they change no decision, so they may rewrite a rule file in place


def with_file_guard(command: Callable[..., None]) -> Callable[..., None]:
    """The command, refusing to write to any of its inputs.

    Its result goes to its `output`, or else to standard output. Its inputs are all its arguments, and
    the options whose metavar names a file.
    """
    readers = [
        name
        for name, parameter in signature(command).parameters.items()
        for detail in get_args(parameter.annotation)[1:]
        if name != "output" and (isinstance(detail, ArgumentInfo) or _names_a_file(detail))
    ]

    @wraps(command)
    def run(**arguments: Any) -> None:
        inputs = [path for name in readers for path in _paths(arguments[name])]
        output = arguments.get("output")
        _check_inputs(inputs)
        if command.__name__ in _REWRITERS and _is_rewrite(arguments["rules"], output, arguments["to"]):
            inputs.remove(arguments["rules"])
        _check_output(STANDARD_STREAM if output is None else output, inputs)
        command(**arguments)

    return run


def _is_rewrite(rules: str, output: str | None, to: str | None) -> bool:
    named = output not in (None, STANDARD_STREAM) and os.path.abspath(output or "") == os.path.abspath(rules)
    if not named or output_format(to, output) != "text":
        return False
    if "#" in re.sub(_QUOTED, "", read_text(rules)):
        raise OptionError(f"Rewriting {rules} would lose its comments. Choose another output file.")
    return True


def _names_a_file(detail: object) -> bool:
    return getattr(detail, "metavar", None) in _FILE_METAVARS


def _paths(value: object) -> Iterator[str]:
    return (path for path in (value if isinstance(value, list) else [value]) if isinstance(path, str))


def _check_inputs(inputs: list[str]) -> None:
    if inputs.count(STANDARD_STREAM) > 1:
        raise OptionError("Only one input can come from standard input. Give the others as files.")
    if STANDARD_STREAM in inputs and sys.stdin is None:
        raise DataError("Standard input is closed. Give a file's name in place of -.")


def _check_output(output: str, inputs: list[str]) -> None:
    piped = output == STANDARD_STREAM
    if piped and sys.stdout is None:
        raise ExportError("Standard output is closed. Open it, or give -o FILE.")
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise ExportError(f"Cannot write {output}: its folder does not exist.")
    written = _identity(output, sys.stdout)
    for path in inputs if written else ():
        if written in (_identity(path, sys.stdin), _identity(os.path.expanduser(path), sys.stdin)):
            raise OptionError(
                f"Writing to {'standard output' if piped else output} would destroy that input "
                f"({display_name(path)}). Choose another output file."
            )


def _identity(path: str, standard_stream: Any) -> tuple[int, int] | None:
    """The same for every name of one regular file; None for a pipe, a device or no file."""
    try:
        status = os.stat(standard_stream.fileno() if path == STANDARD_STREAM else path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
