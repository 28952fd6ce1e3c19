"""What the parts of the translator share: its state, and where a refusal points."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlglot import exp

from treerules.importers.sql import operations as ops
from treerules.importers.sql.engines import SourceEngine
from treerules.importers.sql.forms import Cases, Constant, Term, Test, Unsupported, Value
from treerules.importers.sql.operations import Plain, as_test, per_arm
from treerules.importers.sql.scopes import Scopes
from treerules.model.schema import Kind
from treerules.util.errors import RuleError


class TranslatorBase(ABC):
    def __init__(
        self, scopes: Scopes, engine: SourceEngine, kinds: Mapping[str, Kind], match_case: bool
    ) -> None:
        """`kinds` are those of the columns that the data shows, by lower-case name."""
        self.scopes, self.engine, self.known_kinds = scopes, engine, kinds
        self.match_case = match_case or engine.is_export
        self.kinds: dict[str, Kind] = {}
        """Those of the columns, where the SQL or the data shows them."""
        self.lets: dict[str, str] = {}
        self.assumptions: dict[str, None] = {}
        self.is_in_test = False
        self._defined: dict[int, Value] = {}

    @abstractmethod
    def value(self, node: Any) -> Value: ...

    def assume(self, assumption: str) -> None:
        """Record something that the text does not show, for a warning and a note."""
        self.assumptions[assumption] = None

    def test(self, node: Any) -> Test:
        outer, self.is_in_test = self.is_in_test, True
        with pointing_at(node):
            found = as_test(self.value(node))
        self.is_in_test = outer
        return found

    def typed(self, node: Any, kind: Kind | None) -> Value:
        """The value of a node whose place in the SQL shows its kind, as the operand of YEAR is a date."""

        def of_plain(value: Plain) -> Value:
            if isinstance(value, Constant):
                if kind is Kind.NUMBER:
                    return self.as_number(value)
                return ops.as_moment(value) if kind is Kind.TIMESTAMP else value
            if value.column and kind:
                self.kinds.setdefault(value.column, kind.family)
            keeps_own = value.kind is not None and kind is not Kind.NUMBER
            return value if keeps_own or kind is None else value._replace(kind=kind)

        value = self.value(node)
        return per_arm(of_plain, [value]) if isinstance(value, Plain | Cases) and kind else value

    def as_number(self, value: Plain) -> Plain:
        if isinstance(value, Term):
            return value
        try:
            return Constant(float(value.value))  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise Unsupported(f"{value.text} is no number.") from None


def why_not(node: Any) -> str:
    if isinstance(node, exp.Query | exp.Exists | exp.Window | exp.AggFunc):
        return "It reads other rows, and rules see one row. Make it a column first."
    if node.key.startswith("current") or node.name.lower() in ("now", "getdate", "sysdate"):
        return "It changes with the time of the query. Write the date itself, or make it a column first."
    if isinstance(node, exp.Lower | exp.Upper | exp.Trim):
        return "Rules compare text as it stands. List its spellings with IN, or make it a column first."
    return "Rules have no such operation. Make it a column first."


def line_of(node: Any) -> int | None:
    while node is not None:
        if line := next(filter(None, (part.meta.get("line") for part in node.dfs())), None):
            return line
        node = node.parent
    return None


@contextmanager
def pointing_at(node: Any) -> Iterator[None]:
    try:
        yield
    except (RuleError, OverflowError) as error:
        problem = Unsupported(str(error))
        problem.node = node
        raise problem from None
    except Unsupported as error:
        error.node = error.node or node
        raise
