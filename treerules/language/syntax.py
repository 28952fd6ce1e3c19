"""Conditions and expressions as they were typed, before their names and types are known."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from lark import Token

from treerules.language import literals
from treerules.language.messages import TokenError, at
from treerules.util.limits import MAX_EXPRESSION_DEPTH

ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "quotient"}
_OPERATORS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!=", "<>": "!="}
_COMPARISON_PARTS = re.compile(r'(?P<NUMBER>[-0-9]\S*)|(?P<OPERATOR>[<>!=]+)|(?P<STRING>".*)|`.*?`|\S+')


class Syntax:
    """One form, such as `between`, with its parts. A name or a literal has none."""

    __slots__ = ("depth", "form", "layout", "needs_format_2", "parts", "token")

    def __init__(
        self,
        form: str,
        token: Token,
        parts: Sequence["Syntax"] = (),
        layout: str = "",
        needs_format_2: bool = False,
    ) -> None:
        self.form, self.parts = form, parts
        self.token = token
        """Where an error points."""
        self.layout = layout
        """Its words, with `{}` for each part."""
        self.needs_format_2 = needs_format_2
        self.depth: int = 1 + max([part.depth for part in parts]) if parts else 0
        if self.depth > MAX_EXPRESSION_DEPTH:
            raise TokenError(
                token, f"The limit is {MAX_EXPRESSION_DEPTH} steps within steps. Name a part with `let`."
            )

    @property
    def name(self) -> str:
        with at(self.token):
            return literals.read_name(self.token)

    def text(self) -> str:
        if self.form == "name":
            return literals.write_name(self.name)
        if self.form == "STRING":
            return literals.write_value(literals.read_value(self.token))
        if self.layout:
            return self.layout.format(*(part.text() for part in self.parts))
        return self.token.lower() if self.form == "BOOLEAN" else str(self.token)

    def walk(self) -> Iterator["Syntax"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def ungrouped(self) -> "Syntax":
        return self.parts[0].ungrouped() if self.form == "group" else self


class SyntaxReader:
    """Takes the parser's reductions, one method each."""

    def __init__(self) -> None:
        self.repeated: dict[Any, Syntax] = {}
        """Flat rules repeat a test for every leaf below it, and so it is read only once."""

    def read_column(self, name: Token) -> Syntax:
        return Syntax("name", name)

    def read_literal(self, value: Token) -> Syntax:
        return Syntax(value.type, value, needs_format_2=value.type == "DATE")

    def read_call(self, name: Token, *arguments: Syntax) -> Syntax:
        return Syntax("call", name, arguments, f"{name.lower()}({_slots(arguments, ', ')})", True)

    def read_arithmetic(self, left: Syntax, sign: Token, right: Syntax) -> Syntax:
        return Syntax(ARITHMETIC[sign], sign, (left, right), f"{{}} {sign} {{}}", True)

    def read_signed(self, sign: Token, operand: Syntax) -> Syntax:
        return Syntax("negate" if sign == "-" else "group", sign, (operand,), sign + "{}", True)

    def read_group(self, inner: Syntax) -> Syntax:
        return Syntax("group", inner.token, (inner,), "({})")

    def read_comparison(self, whole: Any) -> Syntax:
        if (known := self.repeated.get(whole.value)) is None:
            tokens = [
                Token(found.lastgroup or "NAME", found[0], whole.start_pos + found.start())
                for found in _COMPARISON_PARTS.finditer(whole)
            ]
            parts: list[Any] = list(tokens)
            parts[::2] = [Syntax("name" if t.type == "NAME" else t.type, t) for t in tokens[::2]]
            known = self.repeated[whole.value] = self.read_compare(*parts)
        return known

    def read_compare(
        self, left: Syntax, first: Token, right: Syntax, second: Token | None = None, last: Any = None
    ) -> Syntax:
        operator = _OPERATORS.get(first, first.value)
        test = Syntax(operator, first, (left, right), f"{{}} {first} {{}}", first == "<>")
        if second is None:
            return test
        other = self.read_compare(right, second, last)
        if {operator[0], other.form[0]} not in ({"<"}, {">"}):
            raise TokenError(second, "Both comparisons of a range point the same way, as in 1 < x <= 3.")
        other.layout = f"{second} {{1}}"
        return Syntax("range", first, (test, other), "{} {}")

    def read_between(self, subject: Syntax, negated: Token | None, low: Syntax, high: Syntax) -> Syntax:
        start = Syntax(">=", low.token, (subject, low), f"{{}} {'not ' * bool(negated)}between {{}}")
        end = Syntax("<=", high.token, (subject, high), "{1}")
        return _negated_if(negated, Syntax("range", subject.token, (start, end), "{} and {}", True))

    def read_member(
        self, subject: Syntax, negated: Token | None, brace: Token | None, values: list[Token] | None
    ) -> Syntax:
        parts = list(map(self.read_literal, values or ()))
        layout = f"{{}} {'not ' * bool(negated)}in " + ("{{%s}}" if brace else "(%s)") % _slots(parts, ", ")
        return _negated_if(negated, Syntax("in", subject.token, (subject, *parts), layout, not brace))

    def read_sql_member(self, subject: Syntax, negated: Token | None, values: list[Token]) -> Syntax:
        return self.read_member(subject, negated, None, values)

    def read_listed(self, subject: Syntax, negated: Token | None, listed: Token) -> Syntax:
        key = subject.text(), not negated, listed.value
        if key not in self.repeated:
            values = [listed.update("STRING", text) for text in re.findall('"[^"]*"', listed)]
            self.repeated[key] = self.read_member(subject, negated, listed, values)
        return self.repeated[key]

    def read_like(
        self, subject: Syntax, negated: Token | None, pattern: Token, escape: Token | None
    ) -> Syntax:
        parts = [subject, *(Syntax("STRING", text) for text in (pattern, escape) if text)]
        layout = f"{{}} {'not ' * bool(negated)}like {{}}" + " escape {}" * bool(escape)
        return _negated_if(negated, Syntax("like", pattern, parts, layout, True))

    def read_missing(self, subject: Syntax, negated: Token | None, word: Token) -> Syntax:
        layout = f"{{}} is {'not ' * bool(negated)}{word.lower()}"
        return _negated_if(negated, Syntax("is missing", word, (subject,), layout, word.type == "NULL"))

    def read_negation(self, keyword: Token, test: Syntax) -> Syntax:
        return Syntax("not", keyword, (test,), "not {}", True)

    def read_or_missing(self, test: Syntax, words: Token) -> Syntax:
        return Syntax("or missing", words, (test,), "{} or missing")

    def read_all(self, *tests: Syntax) -> Syntax:
        return Syntax("and", tests[0].token, tests, _slots(tests, " and "))

    def read_any(self, *tests: Syntax) -> Syntax:
        return Syntax("or", tests[0].token, tests, _slots(tests, " or "))

    def read_surrogates(self, *tests: Syntax) -> Syntax:
        return Syntax("otherwise", tests[0].token, tests, f"({_slots(tests, ' otherwise ')})")


def _slots(parts: Sequence[Any], separator: str) -> str:
    return separator.join(["{}"] * len(parts))


def _negated_if(negated: Token | None, test: Syntax) -> Syntax:
    """The layout adds no word, since that of the test already has the `not`."""
    return Syntax("not", test.token, (test,), "{}") if negated else test
