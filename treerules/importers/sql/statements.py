"""From the text of a file to the one expression that is to become rules."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from treerules.importers.sql.engines import SourceEngine
from treerules.importers.sql.scopes import Definition, Scopes
from treerules.util.errors import ConversionError, OptionError, suggestion

_PARSER_FRAMES = 20_000  # sqlglot takes some 30 for each CASE that nests
_CHOICES = (exp.Case, exp.If, exp.DecodeCase, exp.Nvl2)
_QUOTED_OR_JINJA = re.compile(r"""'(?:[^']|'')*+'|--.*|\{\{(?s:.*?)\}\}|\{#(?s:.*?)#\}|\{%(?s:.*?)%\}""")
_DBT_TABLE = re.compile(
    r"""\{\{-?\s*(?:(?:ref|source)\s*\(.*?['"](\w+)['"][^'"]*\)|this)\s*-?\}\}""", re.DOTALL
)


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _PARSER_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def parsed(text: str, name: str, engine: SourceEngine) -> list[Any]:
    text = _without_dbt(text, name)
    logger = logging.getLogger("sqlglot")  # it would print each statement that it passes over
    was_disabled, logger.disabled = logger.disabled, True
    try:
        statements = [node for node in engine.sqlglot.parse(text) if node]
    except ParseError as error:
        (first, *_), hint = error.errors or [{}], "" if engine.name else " If it is valid, give its dialect."
        where = f", line {first['line']}, at `{first['highlight']}`" if first.get("line") else ""
        raise ConversionError(f"{name}{where}: this cannot be read as SQL.{hint}") from None
    except (SqlglotError, ValueError, IndexError, AttributeError, TypeError):  # sqlglot raises all of these
        raise ConversionError(
            f"{name} cannot be read as SQL. Look for a quote that is never closed."
        ) from None
    finally:
        logger.disabled = was_disabled
    for node in statements:
        if isinstance(node, exp.Command) and re.search(r"\bCASE\b", node.sql(), re.IGNORECASE):
            raise ConversionError(
                f"{name}: a {node.name} statement cannot be read as SQL. Give its dialect, or its SELECT."
            )
    return statements


def _without_dbt(text: str, name: str) -> str:
    """With tables in place of `ref()` and `source()`, and on the same lines."""

    def plain(found: re.Match[str]) -> str:
        tag, breaks = found[0], "\n" * found[0].count("\n")
        if tag[0] != "{":
            return tag
        if table := _DBT_TABLE.fullmatch(tag):
            return f"dbt.{table[1] or 'this'}{breaks}"
        if tag[1] == "#" or re.match(r"\{\{-?\s*config\b", tag):
            return breaks
        line = text.count("\n", 0, found.start()) + 1
        raise ConversionError(
            f"{name}, line {line}, at `{' '.join(tag.split())[:60]}`: of dbt's tags, only ref, source and "
            "config are read. Give the SQL that `dbt compile` writes."
        )

    return _QUOTED_OR_JINJA.sub(plain, text) if "{" in text else text


def chosen_output(
    statements: list[Any], column: str | None, name: str, engine: SourceEngine
) -> tuple[Definition, Scopes]:
    """The output of that name; or else the one that holds a CASE and feeds no other."""
    output, scopes = _candidate(statements, column, name, engine)
    if output.node.find_ancestor(exp.Union) and not engine.is_export:
        raise ConversionError(
            f"{name} computes its CASE in one part of a UNION, so the rows of the other part get other "
            "answers. Give only the SELECT that is to be read."
        )
    return output, scopes


def _candidate(
    statements: list[Any], column: str | None, name: str, engine: SourceEngine
) -> tuple[Definition, Scopes]:
    outputs = [
        (output, scopes)
        for node in statements
        for scopes in [Scopes(node, engine)]
        for output in _outputs(node)
    ]
    if engine.is_export and column is None and any(output.name == "prediction" for output, _ in outputs):
        column = "prediction"
    choices = [pair for pair in outputs if _has_choice(*pair, {})]
    names = list(dict.fromkeys(output.name for output, _ in choices if output.name))
    if column is not None:
        named = [pair for pair in outputs if pair[0].name.lower() == column.lower()]
        if len({id(scopes) for _, scopes in named}) > 1 and not engine.is_export:
            raise ConversionError(f"{name} has several statements that compute {column!r}. Give only one.")
        if named:
            return named[0]
        if len(outputs) == 1 and not outputs[0][0].name:
            return outputs[0][0]._replace(name=column), outputs[0][1]
        cure = suggestion(column, names) or (f" These hold a CASE: {', '.join(names)}." if names else "")
        raise OptionError(f"{name} computes no column {column!r}.{cure}")
    used = {id(inner.node) for pair in choices for inner in _definitions(*pair)}
    last = [pair for pair in choices if id(pair[0].node) not in used] or outputs * engine.is_export
    if not last:
        raise ConversionError(f"{name} holds no CASE among the columns that it gives.")
    if len(last) > 1:
        cure = "Name one with AS, and give --column."
        if names:
            cure = f"Choose one with --column: {', '.join(names)}."
        raise OptionError(f"{name} has several columns that hold a CASE. {cure}")
    return last[0]


def _outputs(statement: Any) -> list[Definition]:
    """The outermost first."""
    is_value = isinstance(statement, exp.Subquery) and not statement.find(exp.Table)
    if is_value or not isinstance(statement, exp.Query | exp.DDL | exp.DML | exp.Command):
        return [Definition(statement.alias, statement.unalias())]
    found = []
    for node in statement.find_all(exp.Select, exp.Update):
        for item in node.expressions:
            if isinstance(node, exp.Update) and isinstance(item, exp.EQ):
                found.append(Definition(item.this.name, item.expression))
            elif not isinstance(item, exp.Column | exp.Star):
                found.append(Definition(item.alias, item.unalias()))
    return found


def _definitions(output: Definition, scopes: Scopes) -> list[Definition]:
    found = map(scopes.resolve, output.node.find_all(exp.Column))
    return [definition for definition in found if isinstance(definition, Definition)]


def _has_choice(output: Definition, scopes: Scopes, known: dict[int, bool]) -> bool:
    if id(output.node) not in known:
        is_own = output.node.find(*_CHOICES) or any(
            call.name.lower() == "multiif" for call in output.node.find_all(exp.Anonymous)
        )
        known[id(output.node)] = False
        known[id(output.node)] = bool(is_own) or any(
            _has_choice(inner, scopes, known) for inner in _definitions(output, scopes)
        )
    return known[id(output.node)]
