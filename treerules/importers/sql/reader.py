"""`from_sql`: SQL is translated to the rule language in the form that its author gave it, then parsed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlglot import ErrorLevel, exp

from treerules.importers.sql.base import line_of
from treerules.importers.sql.engines import SourceEngine, engine_of
from treerules.importers.sql.forms import Unsupported
from treerules.importers.sql.lists import Line, UnsupportedAnswer, rule_lines
from treerules.importers.sql.statements import chosen_output, deep_recursion, parsed
from treerules.importers.sql.translator import Translator
from treerules.language.literals import write_name
from treerules.language.parser import parse_typed
from treerules.model.conditions import AnyOf, Condition
from treerules.model.rules import Block
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.targets.sql.query import MOST_RULES_OF_A_SMALL_MODEL
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import ConversionError, RuleError
from treerules.util.progress import warn

MAX_SQL_CHARACTERS = 16 << 20
_LONGEST_QUOTE = 70
_ENSEMBLE_HEADER = re.compile(
    r"^-- Written by treerules for [\w ]+: [\d,]+ trees, (\d[\d,]*) rules", re.MULTILINE
)


def from_sql(
    text: str,
    dialect: str | None = None,
    *,
    column: str | None = None,
    data: Any = None,
    target: str | None = None,
    match_case: bool = False,
    name: str = "The SQL",
) -> RuleSet:
    """Rules that answer as a CASE does: a bare one, or one in a query, a view or a dbt model.

    Args:
        text: The SQL. A sum of CASEs is a scorecard.
        dialect: Any that sqlglot knows. Without one, what engines disagree on is refused.
        column: The output to read, where several hold a CASE.
        data: Some rows of the table, which show the types of its columns.
        target: The name of what the rules predict. By default it is that of the output.
        match_case: Read a LIKE that ignores case as one that does not.
        name: What error messages call the text.
    """
    if len(text) > MAX_SQL_CHARACTERS:
        raise ConversionError(f"{name} is past the limit of {MAX_SQL_CHARACTERS:,} characters.")
    stated = _ENSEMBLE_HEADER.search(text)
    if stated and int(stated[1].replace(",", "")) > MOST_RULES_OF_A_SMALL_MODEL:
        raise ConversionError(
            f"{name} is the export of a large ensemble, which is written for speed and cannot be read back. "
            "Use the rule file that it came from. `verify` checks the SQL against that file."
        )
    engine = engine_of(text, dialect)
    with deep_recursion(), bulk_allocation(), _pointing_into(name, engine):
        output, scopes = chosen_output(
            parsed(text.removeprefix("\ufeff"), name, engine), column, name, engine
        )
        translator = Translator(scopes, engine, {} if data is None else _kinds_in(data), match_case)
        lines = rule_lines(translator.answer(output.node))
    lets: list[Line] = [(f"let {let} = {value}", None) for let, value in translator.lets.items()]
    rules = _parse([*lets, *lines], translator.kinds, name)
    notes = [*translator.assumptions, *_untyped_pairs(rules, translator.kinds)]
    for assumption in notes:
        warn(assumption)
    if not engine.is_export and scopes.statement.find(exp.Where, exp.Join, exp.Having, exp.Qualify):
        notes.append("The query's joins and filters are not part of the rules, which answer every row.")
    own_name = None if engine.is_export else output.name or None
    lists = tuple(map(_unworded, rules.lists)) if engine.is_export else rules.lists
    return replace(
        rules, target=replace(rules.target, name=target or own_name), notes=tuple(notes), lists=lists
    )


@contextmanager
def _pointing_into(name: str, engine: SourceEngine) -> Iterator[None]:
    try:
        yield
    except UnsupportedAnswer as error:
        raise ConversionError(f"{_location(name, error.line)}: {error}") from None
    except Unsupported as error:
        sql = error.node and error.node.sql(
            engine.name, copy=False, comments=False, unsupported_level=ErrorLevel.IGNORE
        )
        quote = " ".join((sql or "").split())
        quote = quote if len(quote) <= _LONGEST_QUOTE else quote[:_LONGEST_QUOTE] + "…"
        raise ConversionError(
            f"{_location(name, line_of(error.node))}{f', at `{quote}`' * bool(quote)}: {error}"
        ) from None
    except RecursionError:
        raise ConversionError(f"{name} nests too deeply to be read. The limit is about 500 levels.") from None


def _location(name: str, line: int | None) -> str:
    return f"{name}, line {line}" if line else name


def _parse(lines: list[Line], kinds: dict[str, Kind], name: str) -> RuleSet:
    """The parser infers the type of each column that is not in `kinds` from how the rules use it."""
    body = "\n".join(text for text, _ in lines)
    try:
        return parse_typed(body, kinds)
    except RuleError as error:
        where, problem = re.search(r", line (\d+),", str(error)), str(error).split("\n")[-1]
        text, line = lines[int(where[1]) - 1] if where else ("", None)
        raise ConversionError(
            f"{_location(name, line)}, read as `{text[:_LONGEST_QUOTE]}`: {problem}"
        ) from None


def _kinds_in(data: Any) -> dict[str, Kind]:
    """A column of whole numbers counts as integers, unless a frame says that they are floats."""
    import numpy as np

    from treerules.tables.date_columns import DateSearch
    from treerules.tables.reading import read

    declared = dict(getattr(data, "dtypes", {})) if hasattr(data, "iloc") else {}
    kinds = {}
    for name, column in read(data, dates=DateSearch()).columns.items():
        if column.problem or column.unusable or column.missing.all():
            continue
        is_whole = column.kind is Kind.NUMBER and not (column.values > np.floor(column.values)).any()
        # pandas makes floats of integers that have gaps.
        is_float = getattr(declared.get(name), "kind", "") == "f" and not column.missing.any()
        kinds[name.lower()] = Kind.TRUNCATED if is_whole and not is_float else column.kind
    return kinds


def _untyped_pairs(rules: RuleSet, kinds: dict[str, Kind]) -> Iterator[str]:
    tested = {feature.name for feature in rules.used_features}
    for feature in rules.used_features:
        if feature.expression and feature.expression.operator == "equal":
            names = [part.detail for part in feature.expression.operands if part.operator == "input"]
            guessed = [
                n for n in names if n not in kinds.keys() | tested and rules.schema[n].kind is Kind.TEXT
            ]
            if len(guessed) == 2:
                pair = " and ".join(map(write_name, guessed))
                yield f"{pair} are read as text. If they are not, give data."


def _unworded(block: Block) -> Block:
    """Without the wording of an export's conditions, which was chosen for an engine and not for people."""

    def plain(condition: Condition) -> Condition:
        if isinstance(condition, AnyOf):
            return AnyOf(tuple(tuple(map(plain, option)) for option in condition.options))
        return condition._replace()

    return Block.from_walk(
        (depth, rule._replace(conditions=tuple(map(plain, rule.conditions)))) for depth, rule in block.walk()
    )
