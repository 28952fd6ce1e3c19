"""Reading conditions: from their syntax to sets of values."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from lark import Token

from treerules.language.expression_reader import ExpressionReader, literal, refuse_word_for_missing
from treerules.language.kinds import KindInference
from treerules.language.literals import write_name
from treerules.language.messages import TokenError, at
from treerules.language.number_checks import check_commas, check_digits
from treerules.language.plain_conditions import CONJUNCT, plain_condition
from treerules.language.syntax import Syntax
from treerules.language.tokens import read_text, read_word
from treerules.model.bounds import MIRRORED
from treerules.model.conditions import (
    AnyOf,
    Condition,
    Levels,
    Ranges,
    Simple,
    Surrogates,
    all_of,
    any_of,
    compared,
    is_missing,
    one_of,
    simple_parts,
)
from treerules.model.derived import kind_of
from treerules.model.expressions import Expression, call
from treerules.model.patterns import Pattern
from treerules.model.schema import Feature, Kind
from treerules.model.whole_bounds import ExactBounds, swapped, whole_forms
from treerules.model.wording import Wording, worded
from treerules.util.limits import MAX_CATEGORIES

_EXAMPLES = {
    Kind.NUMBER: "a number, without quotes",
    Kind.TIMESTAMP: "a date, as in 2024-01-31",
    Kind.TEXT: 'quoted text, as in "7"',
    Kind.BOOLEAN: "true or false",
    Kind.ANY: "`is missing` alone",
}
_STAND_IN = Levels("", True, frozenset())  # for any condition, on the pass that only infers types


class ConditionReader:
    """Takes the parser's `let` lines and conditions.

    Until the columns' types are known it only studies their use, and the file must be read again.
    """

    def __init__(
        self,
        columns: Mapping[str, Feature],
        may_infer: bool,
        look_ahead: Callable[[], None],
        parse: Callable[[str], tuple[Condition, ...]],
    ) -> None:
        """`look_ahead` parses the file's `exactly` lines, and `parse` the conditions in a piece of text."""
        self.expressions = ExpressionReader(columns)
        self.inference: KindInference | None = None
        self._may_infer = may_infer
        self.exact: ExactBounds = {}
        self._look_ahead, self._parse = look_ahead, parse
        self._or_missing_depth = 0
        self._known: dict[Syntax, Condition] = {}
        self._by_text: dict[str, tuple[Condition, ...]] = {}

    def read_let(
        self,
        keyword: Token,
        name: Token,
        word: Token | None,
        sign: Token,
        value: Syntax,
        because: Token | None,
    ) -> None:
        if sign != "=":
            raise TokenError(sign, "Write `=`, as in `let dti = debt / income`.")
        subject = Syntax("name", name)
        if inference := self._inferring():
            inference.add_let(subject.name, value)
        else:
            self.expressions.add_let(
                subject, read_word(word, Kind) if word else None, value, read_text(because)
            )

    def read_conditions(self, whole: Syntax) -> tuple[Condition, ...]:
        parts = whole.parts if whole.form == "and" else (whole,)
        if inference := self._inferring():
            inference.add_test(whole)
            return (_STAND_IN,) * len(parts)
        conditions = [self._known.get(part) or self._as_written(part) for part in parts]
        return tuple([swapped(test, self.footnotes) for test in conditions] if self.footnotes else conditions)

    def read_plain_conditions(self, whole: Any) -> tuple[Condition, ...]:
        found: list[Condition] = []
        known = self._by_text  # flat rules repeat a condition for every leaf below it
        for part in CONJUNCT.finditer(whole):
            try:
                found += known.get(text := part[0]) or known.setdefault(text, self.from_text(text))
            except TokenError as error:
                error.offset += whole.start_pos + part.start()
                raise
        return tuple(found)

    def from_text(self, text: str) -> tuple[Condition, ...]:
        """The conditions in a piece of the file. The offset of an error is within the piece."""
        if (plain := plain_condition(text, self._written_columns)) is None:
            return self._parse(text)
        return (swapped(plain, self.footnotes) if self.footnotes else plain,)

    @cached_property
    def _written_columns(self) -> dict[str, Feature]:
        return {write_name(name): feature for name, feature in self.expressions.columns.items()}

    @cached_property
    def footnotes(self) -> ExactBounds:
        """The `exactly` lines. They follow the rules, but are needed to read them."""
        if any(feature.whole for feature in self.expressions.columns.values()):
            self._look_ahead()
        return dict(self.exact)

    def read_exact(self, keyword: Token, shown: Syntax, exact: Syntax) -> None:
        if self._inferring():
            return
        key, value = (self._condition(part, False) for part in (shown, exact))
        feature = self.expressions.named.get(value.feature) if isinstance(value, Ranges) else None
        if not (feature and feature.whole and isinstance(key, Ranges) and isinstance(value, Ranges)):
            raise TokenError(keyword, "`exactly` pairs two tests on a feature that is declared `whole`.")
        if key not in whole_forms(value, feature):
            raise TokenError(
                keyword, "These two tests differ on whole numbers. Remove the line, or correct it."
            )
        key, value = (Ranges(test.feature, True, test.cuts) for test in (key, value))
        if self.exact.setdefault(key, value) != value:
            raise TokenError(keyword, "This test has two `exactly` lines. Keep one.")
        if vars(self).get("footnotes", self.exact).get(key) != value:
            raise TokenError(keyword, "Start each `exactly` on a line of its own, below the rules.")

    def _inferring(self) -> KindInference | None:
        if self._may_infer and not (self.inference or self.expressions.columns):
            self.inference = KindInference()
        return self.inference

    def _as_written(self, node: Syntax) -> Condition:
        """A condition that format 1 cannot spell as it was written keeps its words."""
        condition, named = self._condition(node, False), self.expressions.named
        nodes = list(node.walk())
        features = {part.name: named[part.name] for part in nodes if part.form == "name"}
        tested = {test.feature for test in simple_parts([condition])}
        if (
            isinstance(condition, AnyOf)
            or tested != features.keys()
            or any(part.needs_format_2 or _has_bare_name(part) for part in nodes)
            or node.form == "name"
            or any(feature.kind.is_temporal for feature in features.values())
        ):
            wording = Wording(node.text(), node.form in ("or", "or missing"), tuple(features.values()))
            condition = worded(condition, wording)
        if node.form not in ("group", "or missing"):
            self._known[node] = condition
        return condition

    def _condition(self, node: Syntax, negated: bool) -> Condition:
        """The rows for which a test is true, or with `negated` false. As in SQL, it may be neither."""
        form = node.form
        if not (negated or self._or_missing_depth) and (known := self._known.get(node)):
            return known
        if form in ("group", "not"):
            return self._condition(node.parts[0], negated != (form == "not"))
        if form in ("and", "range", "or"):
            join = any_of if (form == "or") != negated else all_of
            if negated or form == "range":
                return join([self._condition(part, negated) for part in node.parts])
            # Each part keeps its own words, for when an audit quotes it or drops another.
            return join([self._known.get(part) or self._as_written(part) for part in node.parts])
        if form == "or missing":
            self._or_missing_depth += 1
            inner = self._condition(node.parts[0], negated)
            self._or_missing_depth -= 1
            if isinstance(inner, AnyOf):
                raise TokenError(
                    node.token, "`or missing` follows a test on one column. Here, write `or x is missing`."
                )
            return inner.or_missing(not negated)
        if form == "otherwise":
            return self._surrogates(node, negated)
        if form == "is missing":
            test = is_missing(self._subject(node.parts[0]))
            return test.negated() if negated else test
        return self._test(node, negated)

    def _surrogates(self, node: Syntax, negated: bool) -> Surrogates:
        tests = [self._condition(part, False) for part in node.parts]
        simple = [test for test in tests if isinstance(test, Simple)]
        if len(simple) < len(tests):
            raise TokenError(node.token, "Each test beside `otherwise` is a plain one, on one column.")
        takes_missing = node.parts[-1].form == "or missing"
        if any(test.missing for test in simple[: len(simple) - takes_missing]):
            raise TokenError(node.token, "With `otherwise`, only a final `or missing` takes missing values.")
        found = Surrogates(tuple(test.or_missing(False) for test in simple), takes_missing)
        return found.negated().or_missing(False) if negated else found

    def _subject(self, node: Syntax) -> Feature:
        node = node.ungrouped()
        if node.form in ("like", "=", "!=", *MIRRORED):
            name = self._test(node, False).feature  # which may add an inline feature
            return self.expressions.inline.get(name) or self.expressions.named[name]
        return self.expressions.feature(self.expressions.expression(node), node)

    def _test(self, node: Syntax, negated: bool) -> Simple:
        read = self.expressions.expression
        if node.form == "in":
            return self._member(read(node.parts[0]), node.parts[0], node.parts[1:], negated)
        if node.form == "like":
            with at(node.token):
                pattern = Pattern.read(*(literal(part).detail for part in node.parts[1:]))
                kind_of(matches := call("like", read(node.parts[0]), detail=pattern), self.expressions.named)
            if (text := pattern.only_match) is None:
                return self._is_true(matches, node, negated)
            return self._on(matches.operands[0], node, lambda feature: one_of(feature, [text]), negated)
        if node.form in ("=", "!=", *MIRRORED):
            return self._comparison(node, negated)
        if kind_of(value := read(node), self.expressions.named) is not Kind.BOOLEAN:
            raise TokenError(node.token, "Only a boolean is a test by itself. Compare this with something.")
        return self._is_true(value, node, negated)

    def _comparison(self, node: Syntax, negated: bool) -> Simple:
        reader, operator, (subject, other) = self.expressions, node.form, node.parts
        if operator == "!=":
            operator, negated = "=", not negated
        if operator == "=":
            refuse_word_for_missing(other)
        left, right = reader.alike([reader.expression(subject), reader.expression(other)], other)
        if reader.constant(left):
            left, right, subject, other, operator = right, left, other, subject, MIRRORED.get(operator, "=")
        if reader.constant(left):
            raise TokenError(
                other.token,
                "Neither side is a column. A column's name goes in backticks, as in `loan amount`.",
            )
        if operator != "=" and kind_of(right, reader.named) in (Kind.TEXT, Kind.BOOLEAN):
            raise TokenError(
                other.token, f"`{node.token}` compares numbers and dates. For categories use = or in {{...}}."
            )
        if value := reader.constant(right):
            self._check_fit(left, subject, value, other, equality=operator == "=")
            if operator == "=":
                return self._on(left, subject, lambda feature: one_of(feature, [value.detail]), negated)
            return self._on(left, subject, lambda feature: compared(feature, operator, value.detail), negated)
        if operator == "=":
            return self._is_true(call("equal", left, right), node, negated)
        # `a <= b` is the failure of `b < a`, so that audits know the two to be opposites.
        pair = (left, right) if operator in ("<", ">=") else (right, left)
        return self._is_true(call("less", *pair), node, negated != ("=" in operator))

    def _member(self, value: Expression, subject: Syntax, listed: Sequence[Syntax], negated: bool) -> Simple:
        if len(listed) > MAX_CATEGORIES:
            raise TokenError(subject.token, f"The limit is {MAX_CATEGORIES:,} values in a set.")
        check_commas([item.token for item in listed if item.form == "NUMBER"])
        _, *values = self.expressions.alike([value, *map(literal, listed)], subject)
        for item, own in zip(listed, values, strict=True):
            self._check_fit(value, subject, own, item, equality=True)
        return self._on(
            value, subject, lambda feature: one_of(feature, [own.detail for own in values]), negated
        )

    def _check_fit(
        self, value: Expression, subject: Syntax, constant: Expression, node: Syntax, equality: bool
    ) -> None:
        kind = kind_of(value, self.expressions.named).family
        if kind_of(constant, {}) is not kind:
            own = self.expressions.feature(value, subject).kind
            raise TokenError(
                node.token,
                f"{subject.text()} is a {own} feature in this file, so it takes {_EXAMPLES[kind]}.",
            )
        if node.form == "NUMBER":
            check_digits(node.token, equality)

    def _is_true(self, value: Expression, node: Syntax, negated: bool) -> Simple:
        return self._on(value, node, lambda feature: one_of(feature, [True]), negated)

    def _on(
        self, value: Expression, node: Syntax, make: Callable[[Feature], Simple], negated: bool
    ) -> Simple:
        filler: Any = None
        if value.operator == "coalesce" and len(value.operands) == 2 and not self._or_missing_depth:
            # `coalesce(x, 0) < 5` is `x < 5 or missing`, which audits can relate to other tests on x.
            column, rest = value.operands
            if column.operator == "input" and self.expressions.named[column.detail].kind in _EXAMPLES:
                filler = self.expressions.constant(rest)
                value = column if filler else value
        if self.expressions.constant(value):
            raise TokenError(node.token, "This is the same in every row. Test a column.")
        test = make(self.expressions.feature(value, node))
        test = test.negated() if negated else test
        return test.or_missing(filler is not None and test.holds(filler.detail))


def _has_bare_name(node: Syntax) -> bool:
    return node.form in ("group", "or", "and", "or missing", "otherwise") and any(
        part.form == "name" for part in node.parts
    )
