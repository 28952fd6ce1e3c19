"""sqlglot's tree as values and tests. Each class of node goes to its method `_on_<class>`."""

import re
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from sqlglot import exp

from treerules.importers.sql import operations as ops
from treerules.importers.sql.arithmetic import ArithmeticTranslator
from treerules.importers.sql.base import line_of, pointing_at, why_not
from treerules.importers.sql.engines import SourceEngine
from treerules.importers.sql.forms import (
    NULL,
    Answer,
    Arm,
    Cases,
    Constant,
    Junction,
    Not,
    Term,
    Unsupported,
    Value,
    leaves,
)
from treerules.importers.sql.idioms import Idiom, recognised, spelling, unwrapped
from treerules.importers.sql.operations import per_arm
from treerules.importers.sql.scopes import Definition
from treerules.language.literals import write_name

_CALLS_WITHOUT_A_CLASS = ("multiif", "weekday")  # sqlglot knows these functions only by their names
_RULE_COMMENT = re.compile(r" rule ([^:]+?)(?:: (.*?))? ?")


class Translator(ArithmeticTranslator):
    def answer(self, node: Any) -> Value:
        """As `value`. An output that only reads one inner CASE is worked out for each arm of that CASE."""
        names = [self.scopes.resolve(column) for column in node.find_all(exp.Column)]
        inner = {id(name.node): name for name in names if isinstance(name, Definition)}
        if len(inner) != 1 or any(isinstance(name, str) for name in names):
            return self.value(node)
        ((key, definition),) = inner.items()
        choice = self.answer(definition.node) if definition.node.find(exp.Case, exp.Bracket) else None
        if not isinstance(choice, Cases) or not all(isinstance(leaf, Constant) for leaf in leaves(choice)):
            return self.value(node)

        def looked_up(leaf: Any) -> Value:
            self._defined[key] = leaf
            found = self.value(node)
            is_named = isinstance(leaf, Answer) and isinstance(found, Constant)
            return replace(leaf, value=found.value) if is_named else found  # type: ignore[union-attr]

        return choice.mapped(looked_up)

    def value(self, node: Any) -> Value:
        node = unwrapped(node)
        with pointing_at(node):
            if found := recognised(node, self.engine):
                return self._idiom(*found)
            if not isinstance(node, exp.Literal) and (text := spelling(node)) is not None:
                return self._text(text)
            is_named_call = isinstance(node, exp.Anonymous) and node.name.lower() in _CALLS_WITHOUT_A_CLASS
            method = getattr(self, f"_on_{node.name.lower() if is_named_call else node.key}", None)
            if method is None:
                raise Unsupported(why_not(node))
            return method(node)

    def _idiom(self, idiom: Idiom, operands: list[Any]) -> Value:
        if "nan" in idiom.meaning:
            raise Unsupported("Rules take NaN for a missing value, and cannot tell it from NULL.")
        values = [self.typed(operand, idiom.kind) for operand in operands]
        if idiom.meaning == "same":
            return values[0]
        if idiom.meaning == "microseconds":
            raise Unsupported("Rules count the time between two dates only in days.")
        return self.date_part(idiom.meaning, values[0])

    # Names and constants

    def _on_column(self, node: Any) -> Value:
        found = self.scopes.resolve(node)
        if isinstance(found, str):
            return self._raw(found)
        if id(found.node) not in self._defined:
            self._defined[id(found.node)] = self._definition(found)
        return self._defined[id(found.node)]

    def _raw(self, name: str) -> Term:
        if kind := self.known_kinds.get(name.lower()):
            self.kinds[name] = kind.family
        return Term(write_name(name), kind or self.kinds.get(name), column=name)

    def _definition(self, definition: Definition) -> Value:
        name, hides_column = definition.name, self.scopes.is_column(definition.name)
        try:
            value = self.value(definition.node)
        except Unsupported as error:
            if hides_column or self.engine.is_export or definition.node.find(exp.Case, exp.If):
                raise
            self.assume(f"The rules read {name} as a column, since they cannot compute it. {error}")
            return self._raw(name)
        if not isinstance(value, Term) or value.column or value.days or value.text in self.lets:
            return value
        while self.scopes.is_column(name) or write_name(name) in self.lets:
            name += "_"
        self.lets[write_name(name)] = value.text
        return Term(write_name(name), value.kind)

    def _on_literal(self, node: Any) -> Value:
        if node.is_string:
            return self._text(node.name)
        if node.name.isdecimal() and len(node.name) < 20:
            return Constant(int(node.name))
        value = self.as_number(Constant(node.name)).value  # type: ignore[union-attr]
        is_decimal = "e" not in node.name.lower() and self.engine.has_decimal_literals
        return Constant(value, is_decimal and Decimal(node.name) != value)

    def _text(self, text: str) -> Constant:
        if self.is_in_test and self.engine == SourceEngine("tsql", True):
            return Constant(text.removesuffix("|"))  # the bar keeps trailing spaces from being ignored
        return NULL if not text and self.engine.name in ("oracle", "exasol") else Constant(text)

    def _on_null(self, node: Any) -> Value:
        return NULL

    def _on_boolean(self, node: Any) -> Value:
        return Constant(node.this)

    def _on_alias(self, node: Any) -> Value:
        return self.value(node.this)

    _on_try = _on_alias

    def _on_subquery(self, node: Any) -> Value:
        """An export wraps a large expression in a query that reads no table."""
        query = node.unnest()
        if not (self.engine.is_export and isinstance(query, exp.Select)):
            raise Unsupported(why_not(node))
        return self.answer(query.expressions[0].unalias())

    def _on_dot(self, node: Any) -> Value:
        if not (isinstance(node.this, exp.Tuple) and node.expression.name == "1"):
            raise Unsupported(why_not(node))
        return self.value(node.this.expressions[0])

    def _on_bracket(self, node: Any) -> Value:
        items, index = unwrapped(node.this), self.value(node.expressions[0])
        first = node.args.get("offset") or node.args.get("source_offset")
        if not (
            isinstance(items, exp.Array)
            and isinstance(index, Constant)
            and type(index.value) is int
            and first
        ):
            raise Unsupported(why_not(node))
        return (
            self.value(items.expressions[index.value - 1])
            if 0 < index.value <= len(items.expressions)
            else NULL
        )

    # Choices

    def _on_case(self, node: Any) -> Value:
        arms = [(arm.this, arm.args["true"]) for arm in node.args["ifs"]]
        if node.this:
            subject = self.value(node.this)
            return self._choice(
                arms, node.args.get("default"), lambda when: self.compared("=", subject, when)
            )
        if len(arms) == 1 and not node.args.get("default") and (guarded := self._guarded_extreme(*arms[0])):
            return guarded
        return self._choice(arms, node.args.get("default"), self.test)

    def _on_if(self, node: Any) -> Value:
        return self._choice([(node.this, node.args["true"])], node.args.get("false"), self.test)

    def _on_multiif(self, node: Any) -> Value:
        if len(node.expressions) % 2 == 0:
            raise Unsupported("multiIf takes pairs of a test and an answer, and then a default.")
        *pairs, default = node.expressions
        return self._choice(list(zip(pairs[::2], pairs[1::2], strict=True)), default, self.test)

    def _on_nvl2(self, node: Any) -> Value:
        arms = [(node.this, node.args["true"])]
        return self._choice(arms, node.args.get("false"), lambda when: Not(ops.missing(self.value(when))))

    def _on_decodecase(self, node: Any) -> Value:
        first, *rest = node.expressions
        arms, subject = list(zip(rest[::2], rest[1::2], strict=False)), self.value(first)
        return self._choice(arms, rest[-1] if len(rest) % 2 else None, partial(self.same, subject))

    def _choice(self, arms: list[tuple[Any, Any]], default: Any, as_condition: Any) -> Value:
        found: list[Arm] = []
        for when, then in arms:
            with pointing_at(when):
                test = as_condition(when)
            if isinstance(test, Constant) and not found:  # a look-up, of which one arm is wanted
                if test.value:
                    return self._outcome(then)
                continue
            found.append(Arm(test, self._outcome(then), line_of(when)))
        otherwise = self._outcome(default) if default else NULL
        return Cases(found, otherwise) if found else otherwise

    def _outcome(self, node: Any) -> Value:
        value = self.value(node)
        if self.engine.is_export and isinstance(value, Constant):
            comments = (text for part in node.walk() for text in part.comments or ())
            if found := next(filter(None, map(_RULE_COMMENT.fullmatch, comments)), None):
                return Answer(value.value, value.is_decimal, found[1], found[2])
        return value

    def _guarded_extreme(self, when: Any, then: Any) -> Value | None:
        """`CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN LEAST(a, b) END` is the rules' own `least`."""
        if not (isinstance(then, exp.Least | exp.Greatest) and self.engine.is_export):
            return None
        values, guard = list(map(self.value, [then.this, *then.expressions])), self.test(when)
        wanted = [Not(ops.missing(value)) for value in values if not isinstance(value, Constant)]
        given = guard.tests if isinstance(guard, Junction) and guard.word == "and" else [guard]
        return per_arm(partial(ops.extreme, then.key, False), values) if list(given) == wanted else None
