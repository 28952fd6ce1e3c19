"""Conditions in the few words that fit on an edge."""

from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from treerules.core.conditions import Condition, Fallback, Levels, Ranges, Simple
from treerules.core.schema import Feature, Kind
from treerules.core.spelling import bound, number_text, points
from treerules.language.display import plain
from treerules.language.literals import write_value

_LINE_WIDTH = 22
_MOST_LINES = 4
_MOST_LISTED = 8


class Phrase(NamedTuple):
    name: str
    lines: list[str]
    note: str = ""
    """Where values go that no comparison can place: missing ones and unseen categories."""


def phrases(condition: Condition, schema: dict[str, Feature], on_edge: bool) -> list[Phrase]:
    """One phrase for a test, and one more for each of its surrogates."""
    if not isinstance(condition, Fallback):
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
            lines += chop_cells(word, width + width // 2)
    lines = [line for line in lines if line]
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], lines[_MOST_LINES - 1] + "…"]


def _phrase(test: Simple, feature: Feature, on_edge: bool) -> Phrase:
    also = ["missing"] if test.missing else []
    if test.on_present():
        return Phrase(plain(feature.name), [], "anything" if also else "not missing")
    if test.on_present() is False:
        text = ""
    elif isinstance(test, Ranges):
        text = _ranges(test, feature.kind)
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


def _ranges(test: Ranges, kind: Kind) -> str:
    if kind is Kind.BOOLEAN:
        return f"= {write_value(not test.starts)}"
    for sign, ranges in (("=", test), ("≠", test.negated())):
        if values := points(ranges, kind):
            return _listed(sign, list(map(number_text, values)))
    stretches = []
    for edges in test.intervals():
        sides = []
        for cut, signs in zip(edges, ("≥>", "<≤"), strict=True):
            if cut is not None:
                value, at_most = bound(cut, kind)
                sides.append(f"{signs[at_most]} {number_text(value)}")
        stretches.append(" and ".join(sides))
    return ", or ".join(stretches)
