"""Conditions in the few words that fit on an edge."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from treerules.compile.comparisons import Between, Compare, Comparison, In, alternatives
from treerules.language.display import cell, plain, with_wide_spaces
from treerules.language.expression_writer import is_comparison
from treerules.language.literals import write_value
from treerules.language.phrases import write_condition, write_definition
from treerules.language.rounding import rounded_condition, rounded_test
from treerules.model.bounds import value_text
from treerules.model.conditions import AnyOf, Condition, Levels, Ranges, Simple, Surrogates
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.model.wording import is_handwritten, wording_of

_LINE_WIDTH = 22
_MOST_LINES = 4
_MOST_LINES_OF_A_RULE = 12
_MOST_LISTED = 8
_SIGNS = {"<=": "≤", ">=": "≥"}


class Phrase(NamedTuple):
    name: str
    lines: list[str]
    note: str = ""
    """Where values go that no comparison can place: missing ones and unseen categories."""
    is_whole: bool = False
    """Whether the lines hold a whole condition in the words of the rule file, so that it has no name."""


def is_worded(condition: Condition, schema: dict[str, Feature]) -> bool:
    """Whether it is shown as the file has it, and not as a feature's name and some of its values."""
    if isinstance(condition, AnyOf) or wording_of(condition, schema):
        return True
    return isinstance(condition, Ranges) and is_comparison(schema[condition.feature])


def rule_phrases(conditions: Sequence[Condition], rules: RuleSet) -> list[Phrase]:
    """In a policy, every condition has the words of the file, so that all look alike."""
    schema, found = rules.schema, []
    is_policy = rules.cached("is policy", lambda: is_handwritten(rules.conditions()))
    for condition in conditions:
        has_long_name = isinstance(condition, Simple) and cell_len(condition.feature) > 2 * _LINE_WIDTH
        if is_policy or has_long_name or is_worded(condition, schema):
            shown = condition if is_policy else rounded_condition(condition, schema)
            text = with_wide_spaces(write_condition(shown, schema, alone=len(conditions) == 1))
            options = re.split(" (?=or )", text) if cell_len(text) >= 2 * _LINE_WIDTH else [text]
            lines = [line for option in options for line in wrapped(option, 2 * _LINE_WIDTH)]
            found.append(Phrase("", _at_most(_MOST_LINES_OF_A_RULE, lines), is_whole=True))
        else:
            found += phrases(condition, schema, on_edge=False)
    return found


def definition_captions(rules: RuleSet) -> list[str]:
    lets = (f"let {write_definition(feature, rules.schema)}" for feature in rules.definitions)
    return [line for text in lets for line in wrapped(text, 4 * _LINE_WIDTH)]


def phrases(condition: Condition, schema: dict[str, Feature], on_edge: bool) -> list[Phrase]:
    """One phrase for a test, and one more for each of its surrogates."""
    assert not isinstance(condition, AnyOf)
    if not isinstance(condition, Surrogates):
        return [_phrase(condition, schema[condition.feature], on_edge)]
    first, *others = condition.tests
    found = [_phrase(first, schema[first.feature], on_edge)]
    for test in others:
        phrase = _phrase(test, schema[test.feature], False)
        found.append(Phrase("", [], f"if missing: {phrase.name} {' '.join(phrase.lines)}"))
    return [*found, Phrase("", [], "or all missing")] if condition.missing else found


def wrapped(text: str, width: int = _LINE_WIDTH) -> list[str]:
    """A few short lines, broken at spaces where the script has them."""
    lines = [""]
    for word in text.split(" "):
        if cell_len(lines[-1]) + cell_len(word) < width:
            lines[-1] += f" {word}" if lines[-1] else word
        else:
            lines += chop_cells(word, max(width, min(width + width // 2, 2 * _LINE_WIDTH)))
    return _at_most(_MOST_LINES, [line for line in lines if line])


def _at_most(most: int, lines: list[str]) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], lines[most - 1] + "…"]


def _phrase(test: Simple, feature: Feature, on_edge: bool) -> Phrase:
    also = ["missing"] if test.missing else []
    if test.on_present():
        return Phrase(plain(feature.name), [], "anything" if also else "not missing")
    if test.on_present() is False:
        text = ""
    elif isinstance(test, Ranges):
        text = ", or ".join(
            _words(choice, feature.kind) for choice in alternatives(rounded_test(test, feature), feature.kind)
        )
    else:
        text, takes_unseen = _levels(test, feature, on_edge)
        also += ["unseen"] if takes_unseen else []
    note = f"{'or ' if text else ''}{', '.join(also)}" if also else "" if text else "never"
    if note == "missing" and not on_edge:
        note = "is missing"
    width = _LINE_WIDTH if on_edge else 2 * _LINE_WIDTH
    return Phrase(plain(feature.name), wrapped(text.removeprefix("= ") if on_edge else text, width), note)


def _levels(test: Levels, feature: Feature, on_edge: bool) -> tuple[str, bool]:
    """The words, and whether they leave unsaid that unseen categories pass."""
    if test.excluded and on_edge and feature.levels is not None:
        others = [level for level in feature.levels if level not in test.values]
        if len(others) <= max(len(test.values), 3):
            return _listed("=", list(map(_level, others))) if others else "", True
    return _listed("≠" if test.excluded else "=", list(map(_level, sorted(test.values)))), False


def _level(level: str) -> str:
    return write_value(level) if "," in level else plain(level)


def _listed(sign: str, values: list[str]) -> str:
    if len(values) > _MOST_LISTED:
        return f"{sign} {', '.join(values[: _MOST_LISTED - 2])} and {len(values) - _MOST_LISTED + 2:,} more"
    return f"{sign} {', '.join(values)}"


def _words(test: Comparison, kind: Kind) -> str:
    if isinstance(test, Between):
        return " and ".join(_words(side, kind) for side in test)
    if isinstance(test, Compare):
        return f"{_SIGNS.get(test.operator, test.operator)} {value_text(test.value, kind)}"
    assert isinstance(test, In)
    return _listed(
        "≠" if test.negated else "=",
        [value_text(v, kind) if kind.is_temporal else cell(v) for v in test.values],
    )
