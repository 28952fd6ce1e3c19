"""How treerules itself spells things in a dialect, matched against the patterns that the export fills."""

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from sqlglot import exp

from treerules.importers.sql.engines import SourceEngine
from treerules.model.schema import Kind
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.dialects import DIALECTS

_JOINED = (exp.National, exp.Chr, exp.Anonymous)  # SQL Server's text, which `+` joins
_SLOT = "treerules_slot_"


class Idiom(NamedTuple):
    meaning: str
    """`same` for one that only guards its operand, or an operator of `model/derived.py`, or a test's name."""
    kind: Kind | None
    """Of its operands."""
    pattern: Any


def recognised(node: Any, engine: SourceEngine) -> tuple[Idiom, list[Any]] | None:
    """The idiom that a node is, and its operands."""
    for idiom in _idioms(engine.name).get(type(node), ()) if engine.is_export else ():
        slots: dict[str, Any] = {}
        if _matches(idiom.pattern, node, slots):
            return idiom, [slots[name] for name in sorted(slots)]
    return None


def spelling(node: Any) -> str | None:
    """The digits or the text of a constant, in any of the ways that the dialects write one."""
    function = node.name.upper() if isinstance(node, exp.Anonymous) else None
    if isinstance(node, exp.Introducer) and isinstance(node.expression, exp.HexString):
        return bytes.fromhex(node.expression.name).decode(errors="replace")
    if isinstance(node, exp.Literal | exp.National | exp.ByteString | exp.RawString):
        return node.name.encode("latin-1").decode() if node.args.get("is_bytes") else node.name
    if isinstance(node, exp.Introducer | exp.Paren):
        return spelling(node.args.get("expression") or node.this)
    if isinstance(node, exp.Chr) or function == "NCHAR":
        codes = list(map(spelling, node.expressions))
        are_codes = all(code and code.isdecimal() and int(code) <= sys.maxunicode for code in codes)
        return "".join(chr(int(code or "")) for code in codes) if are_codes else None
    if isinstance(node, exp.DPipe) or (isinstance(node, exp.Add) and isinstance(node.expression, _JOINED)):
        parts = spelling(node.this), spelling(node.expression)
        return None if parts[0] is None or parts[1] is None else parts[0] + parts[1]
    return spelling(node.expressions[0]) if function == "BINARY" and node.expressions else None


@cache
def _idioms(name: str) -> dict[type, list[Idiom]]:
    dialect, found = DIALECTS.get("sqlserver" if name == "tsql" else name), dict[type, list[Idiom]]()
    patterns = [entry for entry in _patterns(dialect) if entry[2] not in (None, "{0}")] if dialect else []
    for meaning, kind, text in sorted(patterns, key=lambda entry: -len(entry[2])):
        filled = text.format(f"{_SLOT}0", f"{_SLOT}1")
        node = SourceEngine(name, True).sqlglot.parse_into(exp.Condition, filled)[0].unnest()  # type: ignore[union-attr]
        if not isinstance(node, exp.Column):
            found.setdefault(type(node), []).append(Idiom(meaning, kind, node))
    return found


def _patterns(dialect: Dialect) -> Iterator[tuple[str, Kind | None, Any]]:
    calendar = dialect.calendar
    guards = {
        Kind.NUMBER: (
            *(dialect.column, dialect.double_column, dialect.column_for_many_trees, dialect.without_nan),
            *(dialect.as_double, dialect.threshold_when_large, "{0} * 1::real", "CONCAT({0}) + 0e0"),
        ),
        Kind.TEXT: (
            dialect.exact_text,
            dialect.text_unless_boolean,
            dialect.text_column,
            dialect.matched_text,
        ),
        Kind.BOOLEAN: (dialect.flag_column,),
        Kind.TIMESTAMP: (
            calendar.column,
            calendar.literal.replace("'{0}'", "{0}") if "to" in calendar.literal[:2] else None,
        ),
        None: (dialect.past_fence, dialect.pinned, dialect.truth, dialect.integer_as_double),
    }
    yield from (("same", kind, text) for kind, texts in guards.items() for text in texts)
    for part in ("year", "month", "day", "weekday", "hour"):
        yield part, Kind.TIMESTAMP, calendar.part_of(part)
    yield from (
        ("date", Kind.TIMESTAMP, calendar.date),
        ("microseconds", Kind.TIMESTAMP, calendar.microseconds),
    )
    yield from (("is nan", None, dialect.is_nan), ("is nan", None, dialect.any_is_nan))
    yield "is not nan", None, dialect.not_nan


def _matches(pattern: Any, node: Any, slots: dict[str, Any]) -> bool:
    if isinstance(pattern, list):
        same_length = isinstance(node, list) and len(node) == len(pattern)
        return same_length and all(_matches(*pair, slots) for pair in zip(pattern, node, strict=True))
    if not isinstance(pattern, exp.Expr) or not isinstance(node, exp.Expr):
        return pattern == node or not (pattern or node)
    pattern, node = unwrapped(pattern), unwrapped(node)
    if isinstance(pattern, exp.Column) and pattern.name.startswith(_SLOT):
        return slots.setdefault(pattern.name, node) == node
    return type(pattern) is type(node) and all(
        _matches(pattern.args.get(key), node.args.get(key), slots)
        for key in pattern.args.keys() | node.args.keys()
    )


def unwrapped(node: Any) -> Any:
    while isinstance(node, exp.Paren):
        node = node.this
    return node
