"""What SQL expressions are translated to, on the way to the words of the rule language."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from treerules.language.literals import write_value
from treerules.model.bounds import number_text
from treerules.model.dates import instant_text, to_instant
from treerules.model.schema import Kind
from treerules.util.errors import ConversionError

ATOM, PRODUCT, SUM = range(3)  # how loosely a term binds, which decides where it needs parentheses


class Unsupported(ConversionError):
    """SQL that rules cannot hold exactly. The innermost node that it passes through becomes its `node`."""

    node: Any = None


@dataclass(frozen=True)
class Constant:
    value: int | float | str | bool | datetime | None
    is_decimal: bool = False
    """Whether the engine holds it as a decimal that no float equals."""

    @property
    def text(self) -> str:
        if isinstance(self.value, datetime):
            return instant_text(to_instant(self.value))
        return number_text(self.value) if isinstance(self.value, float) else write_value(self.value)


class Term(NamedTuple):
    """A value that depends on the row."""

    text: str
    kind: Kind | None = None
    """TRUNCATED is an integer and NUMBER a float. None is unknown, or a number of unknown type."""
    binding: int = ATOM
    column: str | None = None
    """Set if it is just that column."""
    days: float = 0.0
    """Added to a date, which the rule language can do only in a comparison."""


class Atom(NamedTuple):
    """A test that the rule language has, both ways round."""

    text: str
    opposite: str
    subject: str
    may_be_unknown: bool = True


@dataclass(frozen=True)
class Not:
    test: "Test"


@dataclass(frozen=True)
class IsTrue:
    """False where its test is unknown."""

    test: "Test"


@dataclass(frozen=True)
class Junction:
    word: str
    tests: Sequence["Test"]


class Arm(NamedTuple):
    test: "Test"
    value: "Value"
    line: int | None = None


@dataclass(frozen=True)
class Cases:
    """A CASE. As a test, its values are tests."""

    arms: Sequence[Arm]
    otherwise: "Value"
    is_disjoint: bool = False
    """Whether no two arms hold together, and `otherwise` is NULL wherever one does."""

    def mapped(self, change: Callable[["Value"], "Value"]) -> "Cases":
        def inner(value: Value) -> Value:
            return value.mapped(change) if isinstance(value, Cases) else change(value)

        arms = [arm._replace(value=inner(arm.value)) for arm in self.arms]
        otherwise = inner(self.otherwise)
        stays_null = otherwise == NULL or not (
            self.otherwise == NULL or isinstance(otherwise, IsTrue | Constant)
        )
        return Cases(arms, otherwise, self.is_disjoint and stays_null)


@dataclass(frozen=True)
class Total:
    """A sum of CASEs and constants."""

    parts: Sequence["Value"]


@dataclass(frozen=True)
class Answer(Constant):
    """A constant with the id and the reason that an export's comment gives its rule."""

    rule: str | None = None
    reason: str | None = None


Test = Constant | Atom | Not | IsTrue | Junction | Cases
Value = Test | Term | Total
NULL = Constant(None)


def leaves(value: Value) -> Iterator[Value]:
    """The answers of a CASE at any depth, or else the value itself."""
    if not isinstance(value, Cases):
        yield value
        return
    for inner in (*(arm.value for arm in value.arms), value.otherwise):
        yield from leaves(inner)


def is_null(value: Value) -> bool:
    return isinstance(value, Constant) and value.value is None
