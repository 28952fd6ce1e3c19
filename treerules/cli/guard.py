"""The checks on a command's files, made for every command before it starts."""

import os
import re
import stat
import sys
from typing import Any

from treerules.cli.output import output_format
from treerules.util.errors import DataError, ExportError, OptionError
from treerules.util.files import STANDARD_STREAM, display_name, read_text
from treerules.util.table_file import TableFile

_QUOTED = r'"(?:[^"\\\n]|\\.)*"|`(?:[^`\\\n]|\\.)*`'
_REWRITERS = {"export", "simplify"}  # they change no decision, so they may rewrite a rule file in place


def check_files(command: str, arguments: dict[str, Any], input_names: list[str]) -> None:
    """Refuse to write to any input. The result goes to `output`, or else to standard output."""
    inputs: list[Any] = []
    output = arguments.get("output")
    for value in (arguments[name] for name in input_names if arguments[name] is not None):
        inputs += (
            value if isinstance(value, list) else [value.path if isinstance(value, TableFile) else value]
        )
    if arguments.get("database"):
        from treerules.database.connecting import database_file

        inputs += filter(None, [database_file(arguments["database"])])
    if inputs.count(STANDARD_STREAM) > 1:
        raise OptionError("Only one input can come from standard input. Give the others as files.")
    if STANDARD_STREAM in inputs and sys.stdin is None:
        raise DataError("Standard input is closed. Give a file's name in place of -.")
    if command in _REWRITERS and _is_rewrite(arguments["model"], output, arguments["to"]):
        inputs.remove(arguments["model"])
    _check_output(STANDARD_STREAM if output is None else output, inputs)
    if (rows := arguments.get("write_rows")) not in (None, STANDARD_STREAM):
        _check_output(rows, inputs)
        if output is not None and _real_path(rows) == _real_path(output):
            raise OptionError("-o and --write-rows name the same file. Give each its own.")


def _real_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _is_rewrite(rules: str, output: str | None, to: str | None) -> bool:
    from treerules.api.models import is_rule_file

    named = output not in (None, STANDARD_STREAM) and os.path.abspath(output or "") == os.path.abspath(rules)
    if not named or output_format(to, output) != "text" or not is_rule_file(rules):
        return False
    if "#" in re.sub(_QUOTED, "", read_text(rules)):
        raise OptionError(f"Rewriting {rules} would lose its comments. Choose another output file.")
    return True


def _check_output(output: str, inputs: list[str]) -> None:
    piped, output = output == STANDARD_STREAM, os.path.expanduser(output)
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
