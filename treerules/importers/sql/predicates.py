"""The part of the translator that takes SQL's tests."""

import re
from functools import partial
from typing import Any

from sqlglot import exp

from treerules.importers.sql import operations as ops
from treerules.importers.sql import patterns
from treerules.importers.sql.base import TranslatorBase, why_not
from treerules.importers.sql.engines import SourceEngine
from treerules.importers.sql.forms import Atom, Constant, IsTrue, Junction, Not, Test, Unsupported, Value
from treerules.importers.sql.idioms import recognised, unwrapped
from treerules.importers.sql.operations import as_test, per_arm
from treerules.model.patterns import Pattern
from treerules.model.schema import Kind

_SIGNS = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.EQ: "=", exp.NEQ: "<>"}
_MATCH_CASE = "If the data has no such variants, pass match_case (--match-case) to compare exactly."


class PredicateTranslator(TranslatorBase):
    def _on_and(self, node: Any) -> Value:
        tests, guards = [], []
        for part in node.flatten():
            negated = isinstance(part, exp.Not)
            found = recognised(unwrapped(part.this) if negated else part, self.engine)
            meaning = found and found[0].meaning
            # NaN is missing to the rules, so an export's guard beside a test of the same value adds nothing.
            if found and meaning == ("is nan" if negated == (node.key == "and") else "is not nan"):
                guards.append((part, self.value(found[1][0])))
            else:
                tests.append(self.test(part))
        subjects = {
            test.subject for test in (getattr(one, "test", one) for one in tests) if isinstance(test, Atom)
        }
        tests += (self.test(part) for part, value in guards if getattr(value, "text", None) not in subjects)
        return Junction(node.key, tests) if len(tests) > 1 else tests[0]

    _on_or = _on_and

    def _on_not(self, node: Any) -> Value:
        return Not(self.test(node.this))

    def _on_is(self, node: Any) -> Value:
        if isinstance(node.expression, exp.Null):
            return _negated(node, ops.missing(self.value(node.this)))
        if not isinstance(node.expression, exp.Boolean):
            raise Unsupported(why_not(node))
        test = self.test(node.this)
        return _negated(node, IsTrue(test if node.expression.this else Not(test)))

    def _on_nullsafeeq(self, node: Any) -> Value:
        return self.same(self.value(node.this), node.expression)

    def _on_nullsafeneq(self, node: Any) -> Value:
        return Not(self.same(self.value(node.this), node.expression))

    def same(self, subject: Value, other: Any) -> Test:
        both_null = Junction("and", [ops.missing(subject), ops.missing(self.value(other))])
        return Junction("or", [IsTrue(self.compared("=", subject, other)), both_null])

    def _comparison(self, node: Any) -> Value:
        return self.compared(_SIGNS[type(node)], self.value(node.this), node.expression)

    _on_lt = _on_lte = _on_gt = _on_gte = _on_eq = _on_neq = _comparison

    def compared(self, sign: str, left: Value, node: Any) -> Test:
        right = self._beside(left, node)
        is_test = (
            isinstance(left, Atom | Not | IsTrue | Junction) or getattr(left, "kind", None) is Kind.BOOLEAN
        )
        # An export for SQL Server writes every number as a float, and so `x = 1` tests a BIT.
        is_test |= (
            self.engine == SourceEngine("tsql", True)
            and ops.is_integer(right)
            and getattr(left, "kind", 0) is None
        )
        if is_test and isinstance(right, Constant) and right.value in (0, 1) and sign in ("=", "<>"):
            return as_test(left) if bool(right.value) == (sign == "=") else Not(as_test(left))
        compare = partial(ops.compare, sign, nan_is_greatest=self.engine.nan_is_greatest)
        return as_test(per_arm(compare, [left, right]))

    def _beside(self, subject: Value, node: Any) -> Value:
        """The other side of a comparison. Quoted text takes the type of what it is compared with."""
        value = self.value(node)
        if not (isinstance(value, Constant) and isinstance(value.value, str)):
            return value
        if ops.is_float(subject) or ops.is_integer(subject):
            return self.as_number(value)
        if self.engine.collation_ignores_case and not self.match_case:
            self.assume(
                "The rules compare text exactly, where this engine's usual collation ignores case, and may "
                "ignore accents and trailing spaces. They agree only on data that has no such variants."
            )
        return value

    def _on_between(self, node: Any) -> Value:
        subject = self.value(node.this)
        ends = [self._beside(subject, node.args[end]) for end in ("low", "high")]
        orders = [ends, ends[::-1]] if node.args.get("symmetric") else [ends]
        tests = [as_test(per_arm(ops.between, [subject, *order], strict=False)) for order in orders]
        return Junction("or", tests) if len(tests) > 1 else tests[0]

    def _on_in(self, node: Any) -> Value:
        if not node.expressions:
            raise Unsupported(why_not(node.args.get("query") or node))
        subject = self.value(node.this)
        return per_arm(
            ops.member, [subject, *(self._beside(subject, item) for item in node.expressions)], False
        )

    def _on_escape(self, node: Any) -> Value:
        if not isinstance(node.this, exp.Like | exp.ILike):  # SIMILAR TO takes an escape too
            raise Unsupported(why_not(node.this))
        return self._on_like(node.this, self._pattern_text(node.expression) or None)

    def _on_like(self, node: Any, escape: str | None = "") -> Value:
        text = self._pattern_text(node.expression)
        unescaped = re.sub(f"{re.escape(escape)}.", "", text) if escape else text
        if self.engine.like_has_classes and "[" in unescaped:
            raise Unsupported(patterns.NO_CLASSES)
        if not self.engine.name and escape == "" and "\\" in text:
            raise Unsupported("A backslash is an escape in some dialects only. Give the dialect.")
        pattern = Pattern.read(text, self.engine.like_escape if escape == "" else escape)
        return self._matching(node, [pattern], isinstance(node, exp.ILike) or self.engine.like_ignores_case)

    _on_ilike = _on_like

    def _on_glob(self, node: Any) -> Value:
        return self._matching(node, [patterns.from_glob(self._pattern_text(node.expression))], False)

    def _on_regexplike(self, node: Any) -> Value:
        if node.args.get("flag"):
            raise Unsupported("Rules hold no flags of a regular expression.")
        may_be_whole = self.engine.name in ("", "duckdb", "snowflake", "exasol") or bool(
            node.args.get("full_match")
        )
        found = patterns.from_regex(self._pattern_text(node.expression), may_be_whole)
        return self._matching(node, found, self.engine.collation_ignores_case)

    def _pattern_text(self, node: Any) -> str:
        value = self.value(node)
        if not (isinstance(value, Constant) and isinstance(value.value, str)):
            raise Unsupported("A pattern must be quoted text.")
        return value.value

    def _matching(self, node: Any, found: list[Pattern], ignores_case: bool) -> Value:
        if ignores_case and patterns.has_letters(found) and not self.match_case:
            raise Unsupported(f"This match ignores case, and rules are exact in case. {_MATCH_CASE}")
        if not (self.engine.name or self.match_case) and patterns.has_letters(found):
            self.assume("LIKE is read as exact in case. Give the dialect, since in some it is not.")
        subject = self.typed(node.this, Kind.TEXT)
        return _negated(node, as_test(per_arm(lambda text: patterns.like(text, found), [subject])))


def _negated(node: Any, test: Test) -> Test:
    return Not(test) if node.args.get("negate") else test
