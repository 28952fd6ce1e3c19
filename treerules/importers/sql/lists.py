"""A translated CASE, or a sum of them, as the lines of a rule file."""

import math
from collections.abc import Iterator
from datetime import datetime

from treerules.importers.sql.forms import (
    Answer,
    Arm,
    Cases,
    Constant,
    Term,
    Total,
    Unsupported,
    Value,
    leaves,
)
from treerules.importers.sql.formulas import Words, formula
from treerules.importers.sql.operations import as_cases
from treerules.language.literals import write_id, write_value
from treerules.util.limits import MAX_CLASSES

Line = tuple[str, int | None]
"""With the line of the SQL that it came from."""


class UnsupportedAnswer(Unsupported):
    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


def rule_lines(value: Value) -> list[Line]:
    if not isinstance(value, Total):
        return list(_ListWriter(value, as_numbers=False).lines(value))
    base = sum(part.value or 0 for part in value.parts if isinstance(part, Constant))  # type: ignore[misc]
    choices = [part for part in value.parts if isinstance(part, Cases)]
    if any(isinstance(part, Constant) and part.value is None for part in value.parts):
        return [("else missing", None)]
    terms = list(map(_term, choices))
    if all(terms):
        base += sum(part.otherwise.value for part in choices)  # type: ignore[union-attr,misc]
        return [(f"base {float(base)!r}", None), *filter(None, terms)]
    lines: list[Line] = [(f"combine sum base {float(base)!r}", None)]
    for part in choices:
        lines += ("tree {", None), *_ListWriter(part, as_numbers=True).lines(part), ("}", None)
    return lines


def _term(part: Cases) -> Line | None:
    """A CASE of one arm, with points for both sides, is a rule of a scorecard."""
    points = [getattr(leaf, "value", None) for leaf in leaves(part)]
    if len(points) != 2 or None in points or not isinstance(words := formula(part.arms[0].test), Words):
        return None
    return f"if {words.text} then add {float(points[0] - points[1])!r}", part.arms[0].line  # type: ignore[operator]


class _ListWriter:
    def __init__(self, whole: Value, as_numbers: bool) -> None:
        answers = [leaf.value for leaf in leaves(whole) if isinstance(leaf, Constant)]
        # Integers are classes, unless there are floats among them or too many of them.
        self.as_numbers = as_numbers or float in map(type, answers) or len({*answers} - {None}) > MAX_CLASSES
        self.ids: set[str] = set()

    def lines(self, value: Value, line: int | None = None) -> Iterator[Line]:
        arms: list[Arm] = []
        while not isinstance(value, Constant | Term | Total):  # `ELSE CASE` goes on with the same list
            arms += as_cases(value).arms
            value = as_cases(value).otherwise
        for test, then, own_line in arms:
            line = own_line or line
            words = formula(test)
            if words is True:
                yield from self.lines(then, line)
                return
            if words is not False:
                yield from self._rule(f"if {words.text} then", then, line)
        yield from self._rule("else", value, line)

    def _rule(self, head: str, value: Value, line: int | None) -> Iterator[Line]:
        if isinstance(value, Term | Total):
            own = value.text if isinstance(value, Term) else "a sum"
            raise UnsupportedAnswer(
                f"The answer is {own}, which changes with the row. A rule answers with a constant.", line
            )
        if not isinstance(value, Constant):
            yield from ((f"{head} {{", line), *self.lines(value, line), ("}", line))
            return
        answer, name, reason = value.value, "", ""
        if isinstance(answer, datetime) or (isinstance(answer, float) and not math.isfinite(answer)):
            raise UnsupportedAnswer(
                f"The answer is {value.text}. A rule answers with text, a number or a boolean.", line
            )
        if isinstance(value, Answer) and value.rule and value.rule not in self.ids:
            self.ids.add(value.rule)
            name = f"{value.rule if value.rule.isdecimal() else write_id(value.rule)}: "
            reason = f" because {write_value(value.reason)}" if value.reason else ""
        is_number = self.as_numbers and isinstance(answer, int)
        yield f"{name}{head} {write_value(float(answer) if is_number else answer)}{reason}", line  # type: ignore[arg-type]
