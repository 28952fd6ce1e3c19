"""Reading conditions: from the parser's tokens to sets of values."""

import re
from decimal import Decimal

from lark import Token

from treerules.language import literals
from treerules.language.messages import Misplaced, at
from treerules.model.bounds import number_text
from treerules.model.conditions import (
    Condition,
    Simple,
    Surrogates,
    both,
    compared,
    either,
    is_missing,
    one_of,
)
from treerules.model.schema import Feature, Kind
from treerules.util.errors import RuleError, suggestion
from treerules.util.limits import MAX_CATEGORIES

_SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_KINDS = {"NUMBER": Kind.NUMBER, "STRING": Kind.TEXT, "BOOLEAN": Kind.BOOLEAN}
_EXAMPLES = {
    Kind.TEXT: 'quoted text, as in "7"',
    Kind.BOOLEAN: "true or false",
    Kind.ANY: "`is missing` alone",
}
_GROUPED = re.compile(r"[-+]?([1-9][0-9]{0,2})(,[0-9]{3})+(\.[0-9]*)?")
_ZERO_GROUP = re.compile(r"(^|,)[-+]?[1-9][0-9]{0,2},0[0-9]{2}\b")


class ConditionReader:
    """Takes the parser's conditions, one method each. With no feature declared, use decides the kinds."""

    def __init__(self, declared: dict[str, Feature]) -> None:
        self.declared = declared
        self.inferred: dict[str, Feature] = {}
        self.provisional = False
        """Whether a kind was settled after a condition had been built without it."""
        self._comparisons: dict[tuple[str, str, str], Simple] = {}
        self._last_name = Token("NAME", "")

    def read_compare(self, name: Token, operator: Token, value: Token) -> Simple:
        self._last_name = name
        key = name.value, operator.value, value.value
        test = self._comparisons.get(key)
        if test is None:
            test = self._comparisons[key] = self._compare(name, _SPELLINGS.get(key[1], key[1]), value)
        return test

    def read_between(
        self, low: Token, first: Token, name: Token, second: Token | None, high: Token | None
    ) -> Simple:
        operator = _SPELLINGS.get(first.value, first.value)
        test = self._compare(name, _MIRRORED.get(operator, operator), low)
        if second is None or high is None:
            return test
        if {operator[0], _SPELLINGS.get(second.value, second.value)[0]} not in ({"<"}, {">"}):
            raise Misplaced(second, "Both comparisons of a range point the same way, as in 1 < x <= 3.")
        return both(test, self.read_compare(name, second, high))

    def read_member(self, name: Token, negated: Token | None, values: list[Token]) -> Simple:
        if len(values) > MAX_CATEGORIES:
            raise Misplaced(name, f"The limit is {MAX_CATEGORIES:,} values in a set.")
        one_of_each_type = {value.type: value for value in values}.values()
        feature, *_ = [self._feature(name, value) for value in one_of_each_type] or [
            self._feature(name, None)
        ]
        if feature.kind.is_number:
            _check_commas(values)
            for value in values:
                _check_digits(value, equality=True)
        with at(name):
            test = one_of(feature, map(literals.read_value, values))
        return test.negated().or_missing(False) if negated else test

    def read_listed(self, name: Token, negated: Token | None, listed: Token) -> Simple:
        self._last_name = name
        key = name.value, "not in" if negated else "in", listed.value
        if key not in self._comparisons:
            values = [listed.update("STRING", text) for text in re.findall('"[^"]*"', listed)]
            self._comparisons[key] = self.read_member(name, negated, values)
        return self._comparisons[key]

    def read_missing(self, name: Token, negated: Token | None, keyword: Token) -> Simple:
        test = is_missing(self._feature(name, None))
        return test.negated() if negated else test

    def read_or_missing(self, test: Condition, keyword: Token) -> Condition:
        return test.or_missing()

    def read_union(self, *parts: Condition | Token | None) -> Condition:
        if len(parts) == 2:
            test = parts[0]
        else:
            tests = self._simple(parts[:-1])
            if len({test.feature for test in tests}) > 1:
                raise Misplaced(
                    self._last_name, "`or` joins tests on one column. For another, write a second rule."
                )
            test = tests[-1] if self.provisional else either(*tests)
        assert isinstance(test, Condition)
        return test.or_missing() if parts[-1] else test

    def read_surrogates(self, *parts: Condition | Token | None) -> Surrogates:
        tests = self._simple(parts[:-1])
        if any(test.missing for test in tests):
            raise Misplaced(
                self._last_name, "With `otherwise`, only a final `or missing` takes missing values."
            )
        return Surrogates(tuple(tests), parts[-1] is not None)

    def _simple(self, parts: tuple[Condition | Token | None, ...]) -> list[Simple]:
        tests = [part for part in parts if isinstance(part, Simple)]
        if len(tests) < len(parts):
            raise Misplaced(self._last_name, "A test with `otherwise` cannot stand inside another test.")
        return tests

    def _compare(self, name: Token, operator: str, value: Token) -> Simple:
        if operator in ("=", "!="):
            return self.read_member(name, value if operator == "!=" else None, [value])
        if value.type != "NUMBER":
            raise Misplaced(value, f"`{operator}` compares numbers. For categories use = or in {{...}}.")
        feature = self._feature(name, value)
        _check_digits(value, equality=False)
        return compared(feature, operator, float(value))

    def _feature(self, name: Token, value: Token | None) -> Feature:
        self._last_name = name
        try:
            plain = literals.read_name(name)
        except RuleError as error:
            raise Misplaced(name, str(error)) from None
        kind = Kind.ANY if value is None else _KINDS[value.type]
        feature = (self.declared or self.inferred).get(plain)
        if self.declared and feature is None:
            cure = (
                suggestion(plain, self.declared) or f" To use a new column, add a line `feature {name}: ...`."
            )
            raise Misplaced(name, f"No feature is named {plain!r}.{cure}")
        if feature is None or (not self.declared and feature.kind is Kind.ANY):
            self.provisional |= feature is not None and kind.has_cuts
            feature = self.inferred[plain] = Feature(plain, kind)
        if value is not None and kind is not (Kind.NUMBER if feature.kind.is_number else feature.kind):
            wanted = _EXAMPLES.get(feature.kind, "a number, without quotes")
            raise Misplaced(value, f"{name} is a {feature.kind} feature in this file, so it takes {wanted}.")
        return feature


def _check_commas(numbers: list[Token]) -> None:
    """Refuse a set whose commas may stand inside its numbers. `{1,2,3}` and `{200,404}` are plain lists."""
    runs: list[list[Token]] = []  # of numbers with only a comma between them
    for number in numbers:
        if runs and runs[-1][-1].end_pos == (number.start_pos or 0) - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    for run in (run for run in runs if len(run) > 1):
        text = ",".join(run)
        grouped = _GROUPED.fullmatch(text)
        doubtful = (grouped or len(run) == 2) if len(runs) > 1 else (grouped and len(grouped[1]) < 3)
        if doubtful or _ZERO_GROUP.search(text):
            raise Misplaced(
                run[0],
                "A comma here could be part of a number. Write numbers with a decimal point and no "
                "thousands separator, and put a space after each comma between them, as in {1000, 2.5}.",
            )


def _check_digits(number: Token, equality: bool) -> None:
    """Refuse a whole number that float64 cannot tell from its neighbours, unless it is written as a float."""
    if len(number) < 16 or "e" in number.lower() or abs(value := float(number)) < 2**53:
        return
    shortest = number_text(value)
    if number != shortest and (equality or Decimal(number) not in (Decimal(value), Decimal(shortest))):
        raise Misplaced(
            number,
            "Numbers are float64, which cannot tell this one from its neighbours. For an identifier, "
            f"put it in quotes and make the column text. For an amount, write {shortest}.",
        )
