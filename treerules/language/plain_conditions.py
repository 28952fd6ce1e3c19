"""The commonest conditions, read straight from their text and not a token at a time.

Only what the parser would accept is read here, and to the same result. All else is left to the parser.
"""

import re
from collections.abc import Mapping

from treerules.model.bounds import MIRRORED
from treerules.model.conditions import Levels, Simple, both, compared
from treerules.model.schema import Feature, Kind
from treerules.util.limits import MAX_CATEGORIES

_WORD = r'(?!and )(?:[^\s"`]++|"[^"]*+"|`[^`]*+`)++'
CONJUNCT = re.compile(rf"(?<!\S){_WORD}(?: {_WORD})*+")
"""One of the conditions that `and` joins in a PLAIN_CONDITIONS token."""

_NUMBER = r"-?[0-9]{1,15}+(?:\.[0-9]++)?(?:e-[0-9]++)?"  # too small to have lost a digit to float64
_TEXT = r'"[^"\\]*+"'
_CONDITION = re.compile(
    rf"(\()?(?:({_NUMBER}) (<=?) )?(\w++|`[^`]*+`) "
    rf"(?:([<>]=?) ({_NUMBER})|(?:=|(!=)) ({_TEXT})|(not )?in \{{({_TEXT}(?:, {_TEXT})*+)\}})"
    r"( or missing)?(?(1)\))"
)


def plain_condition(text: str, columns: Mapping[str, Feature]) -> Simple | None:
    """A comparison, a range or a set of categories; None for any other. `columns` has the written names."""
    if (parts := _CONDITION.fullmatch(text)) is None:
        return None
    _, low, low_operator, name, operator, number, differs, level, negated, levels, missing = parts.groups()
    if (feature := columns.get(name)) is None:
        return None
    if operator and feature.kind.is_number:
        test = compared(feature, operator, float(number), bool(missing))
        if not low:
            return test
        if operator[0] == "<":
            return both(compared(feature, MIRRORED[low_operator], float(low), bool(missing)), test)
    elif not (operator or low) and feature.kind is Kind.TEXT:
        values = (level or levels).split('"')[1::2]
        if len(values) <= MAX_CATEGORIES:
            return Levels(feature.name, bool(differs or negated), frozenset(values), bool(missing))
    return None
