"""`parse` and `load`: rule text to RuleSet."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedInput

from treerules.language import literals
from treerules.language.condition_reader import ConditionReader
from treerules.language.header import Header
from treerules.language.list_reader import ListReader
from treerules.language.messages import TokenError, at, located, syntax_error
from treerules.language.syntax import SyntaxReader
from treerules.language.written_trees import NotAsWritten, without_written_trees
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet, SourceText
from treerules.model.schema import Feature, Kind, Target
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import RuleError
from treerules.util.files import display_name, read_text
from treerules.util.limits import MAX_FILE_BYTES

GRAMMAR = Path(__file__).with_name("rules.lark")


def load(path: str | os.PathLike[str]) -> RuleSet:
    """Read a rule file; `-` is standard input."""
    return parse(read_text(path), name=display_name(path))


def parse(text: str, *, name: str = "<rules>") -> RuleSet:
    """Read rules from text. `name` is what error messages call it."""
    if len(text) > MAX_FILE_BYTES:
        raise RuleError(f"{name} is past the limit of {MAX_FILE_BYTES:,} characters.")
    text = re.sub("\r(?!\n)", "\n", text) if "\r" in text else text
    with _pointing_into(text, name), bulk_allocation():
        # A space in place of a byte-order mark keeps every offset true.
        body = " " + text[1:] if text.startswith("\ufeff") else text
        try:
            return _parse(body, text, name)
        except (NotAsWritten, TokenError, UnexpectedInput):
            if (long_way := without_written_trees(body)) == body:
                raise
        return _parse(long_way, text, name)


def parse_typed(text: str, kinds: Mapping[str, Kind]) -> RuleSet:
    """Rules that declare no columns, where the types of some are known."""
    with _pointing_into(text, "<rules>"), bulk_allocation():
        return _parse(text, text, "<rules>", kinds)


def parse_condition(text: str, features: Iterable[Feature]) -> RuleSet:
    """Rules that answer true for the rows that meet a condition, such as `age <= 30 and job = "none"`."""
    with _pointing_into(text, "the condition"):
        conditions: Any
        conditions, reader, _ = _read(text, Header(), features, start="conditions")
    block = Block([Rule(conditions, True), Rule((), False)]).numbered()
    return RuleSet(Target(None, (False, True)), reader.expressions.features(), (block,))


def parse_definitions(text: str, columns: Iterable[Feature] | None) -> tuple[Feature, ...]:
    """The columns, and the features of some `let` lines."""
    with _pointing_into(text, "derive"):
        reader = _read(text, Header(), columns, start="definitions")[1]
        if reader.inference:
            reader = _read(text, Header(), reader.inference.features().values(), start="definitions")[1]
    return reader.expressions.features()


@contextmanager
def _pointing_into(text: str, name: str) -> Iterator[None]:
    try:
        yield
    except UnexpectedInput as error:
        raise syntax_error(name, text, error) from None
    except TokenError as error:
        raise located(name, text, error.offset, error.problem) from None


def _parse(body: str, text: str, name: str, kinds: Mapping[str, Kind] | None = None) -> RuleSet:
    header = Header()
    parts, conditions, lists = _read(body, header)
    if header.target is None or conditions.inference:
        # Types are inferred from the whole file, which is then read again knowing them.
        columns = header.features or (conditions.inference.features(kinds) if conditions.inference else {})
        outcomes, has_target, header = lists.outcomes, header.target is not None, Header()
        if not has_target:
            header.set_target(None, _inferred_labels(outcomes))
        parts, conditions, lists = _read(body, header, columns.values())
    rules = lists.ruleset(parts, conditions.expressions.features())
    object.__setattr__(rules, "source", SourceText(name, text, lists.position_finder()))
    return rules


def _inferred_labels(outcomes: list[Token]) -> list[Token]:
    """The outcomes if they are classes; none if they are regression values."""
    values, outcomes = [], [token for token in outcomes if token.type != "MISSING"]
    for token in outcomes:
        with at(token):
            if token.type == "SCORES":
                raise RuleError("Scores need a `target` line that lists the classes.")
            values.append(literals.read_value(token))
    numbers = all(token.type == "NUMBER" for token in outcomes)
    return [] if numbers and any(isinstance(value, float) for value in values) else outcomes


class _Dispatch(threading.local):
    """The parser is built once, and hands each reduction to the readers of the current parse."""

    readers: dict[type, Any]


_dispatch = _Dispatch()


class _Transformer:
    start: Any = list
    values: Any = list
    spellings: Any = list
    spelling: Any = tuple
    step: Any = tuple
    items: Any = list
    definitions: Any = list
    exact_bounds: Any = list

    @staticmethod
    def set(children: list[Any]) -> list[Token]:
        return children[1] or []

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        for reader in (Header, SyntaxReader, ConditionReader, ListReader):
            if method := getattr(reader, f"read_{rule}", None):
                return partial(_reduced, reader, method)
        raise AttributeError(rule)


def _reduced(reader: type, method: Callable[..., Any], children: list[Any]) -> Any:
    return method(_dispatch.readers[reader], *children)


@cache
def _parser() -> Lark:
    # Lark keeps its tables beside the bytecode, and rebuilds them if they are stale or cannot be kept.
    tables = str(GRAMMAR.parent / "__pycache__" / f"rules.{sys.implementation.cache_tag}.lark")
    starts = ["start", "conditions", "definitions", "exact_bounds"]
    return Lark(
        GRAMMAR.read_text("utf-8"), parser="lalr", start=starts, cache=tables, transformer=_Transformer()
    )


def _parse_conditions(text: str) -> Any:
    return _parser().parse(text, "conditions")


def _read_footnotes(text: str) -> None:
    """Read the `exactly` lines early. An error in them is reported when the parser reaches its line."""
    if (start := text.find("\nexactly ")) >= 0:
        with suppress(UnexpectedInput, TokenError):
            _parser().parse(text[start:], "exact_bounds")


def _read(
    text: str, header: Header, columns: Iterable[Feature] | None = None, start: str = "start"
) -> tuple[list[Any], ConditionReader, ListReader]:
    """Without `columns`, they are those that the text declares, or else are yet to be inferred."""
    known = header.features if columns is None else {feature.name: feature for feature in columns}
    conditions = ConditionReader(known, columns is None, lambda: _read_footnotes(text), _parse_conditions)
    lists = ListReader(header, conditions)
    readers = header, SyntaxReader(), conditions, lists
    _dispatch.readers = {type(reader): reader for reader in readers}
    try:
        parts: Any = _parser().parse(text, start)
    finally:
        del _dispatch.readers
    return parts, conditions, lists
