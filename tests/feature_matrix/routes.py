"""The ways to ask one question: of a function or a command, with a frame, a file or a DuckDB table.

Every route gives its result in the same plain form, so one check serves them all.
"""

import io
import json
from contextlib import contextmanager, redirect_stdout

import duckdb
import pandas as pd
import pytest
from typer.main import get_command

import treerules as tr
from tests.feature_matrix.kinds import LOANS
from treerules.audit.serialise import as_data, json_text
from treerules.cli.main import app

# These stand for the table in the route's form, the column that a kind predicts, the class that its
# reasons speak for, its rule file, and a file of rules with one answer.
DATA, TARGET, EVENT, RULE_FILE, CONSTANT = (object() for _ in range(5))

_PROGRAM = get_command(app)
_URL = "duckdb:///loans.duckdb"


@contextmanager
def tables():
    LOANS.to_csv("loans.csv", index=False)
    with duckdb.connect("loans.duckdb") as connection:
        connection.from_df(LOANS).create("loans")
    with duckdb.connect("loans.duckdb", read_only=True):  # while it is open, further connections are quick
        yield


def in_duckdb():
    return tr.in_database(_URL, "loans")


def ask(kind, column, route):
    meanings = {
        TARGET: kind.target,
        EVENT: kind.event,
        RULE_FILE: kind.rule_file,
        CONSTANT: kind.constant_file,
    }
    options = {name: meanings.get(v, v) if type(v) is object else v for name, v in column.options.items()}
    if options.get("positive") == "higher":  # a number has a direction, but no positive class
        del options["positive"]
    options |= kind.learnt_with if column.function == "fit" else {}
    takes_model = column.function not in ("fit", "splits")
    if kind.file.endswith(".pickle") and takes_model and route in ("file", "command", "database"):
        options["allow_pickle"] = True
    if route in ("command", "database"):
        printed, status = _by_command(column.command, [kind.file] * takes_model, options, route == "database")
        assert status == column.status
        return printed
    data = in_duckdb() if route == "table" else LOANS if route == "frame" else tr.TableFile("loans.csv")
    options = {name: data if value is DATA else value for name, value in options.items()}
    if hasattr(tr.RuleSet, column.function):
        options.pop("allow_pickle", None)
        return getattr(kind.rules, column.function)(**options)
    return getattr(tr, column.function)(
        *[kind.file if route == "file" else kind.model] * takes_model, **options
    )


def _by_command(words, arguments, options, in_database):
    """What the command prints, and its exit status. Its flags follow from the function's options."""
    command, *flags = words.split()
    positional = {
        part.name for part in _PROGRAM.commands[command].params if part.param_type_name == "argument"
    }
    for name, value in options.items():
        if value is DATA:
            value = "loans" if in_database else "loans.csv"
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        if isinstance(value, list):
            value = ",".join(map(str, value))
        if name in positional:
            arguments.append(value)
        else:
            flags += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    flags += ["--database", _URL] * in_database
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as screen:
        status = _PROGRAM.main([command, *arguments, *flags], "treerules", standalone_mode=False)
    return screen.buffer.getvalue(), status or 0


def as_plain(result):
    """A result's JSON, read back. It must be strict JSON."""
    if not isinstance(result, bytes):
        result = json_text(result.to_dict() if hasattr(result, "to_dict") else as_data(result))
    return json.loads(result, parse_constant=pytest.fail)


def as_text(result):
    return result.decode() if isinstance(result, bytes) else result


def as_rules(result):
    return result if isinstance(result, tr.RuleSet) else tr.parse(as_text(result))


def as_frame(result):
    if isinstance(result, bytes | str):
        return pd.read_csv(io.StringIO(as_text(result)))
    return result if isinstance(result, pd.DataFrame) else pd.DataFrame({"prediction": result})
