"""The words in which a person wrote a condition, where the usual ones would differ.

A condition that carries its words is equal to one that does not. Any condition made from it has none.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from treerules.model.conditions import AnyOf, Condition, Levels, Ranges, Surrogates
from treerules.model.schema import Feature


class Wording(NamedTuple):
    text: str
    has_or: bool
    """Whether it needs parentheses beside `and`."""
    features: tuple[Feature, ...]
    """Those that it names."""


class _Worded:
    wording: Wording | None = None


class _WordedRanges(Ranges, _Worded): ...


class _WordedLevels(Levels, _Worded): ...


class _WordedSurrogates(Surrogates, _Worded): ...


class _WordedAnyOf(AnyOf, _Worded): ...


_WORDED = {Ranges: _WordedRanges, Levels: _WordedLevels, Surrogates: _WordedSurrogates, AnyOf: _WordedAnyOf}


def worded(condition: Condition, wording: Wording) -> Condition:
    copy: Any = _WORDED.get(type(condition), type(condition))(*condition)
    copy.wording = wording
    return copy


def wording_of(condition: Condition, schema: Mapping[str, Feature]) -> Wording | None:
    """The words of a condition, unless a name in them means something else in this schema."""
    wording: Wording | None = getattr(condition, "wording", None)
    for own in wording.features if wording else ():
        other = schema.get(own.name)
        if not other or other.kind is not own.kind or (own.is_derived and other.expression != own.expression):
            return None
    return wording


def is_handwritten(conditions: Iterable[Condition]) -> bool:
    """Whether any has words of its own, or an `or` across columns. No tree gives either."""
    return any(issubclass(form, _Worded | AnyOf) for form in set(map(type, conditions)))
