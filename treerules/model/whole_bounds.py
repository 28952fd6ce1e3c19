"""Conditions on a column of whole numbers, as a reader would put them: `x <= 1` for `x < 1.9999999234`."""

import math
from collections.abc import Iterable, Mapping

from treerules.model.conditions import Condition, Ranges
from treerules.model.schema import Feature
from treerules.model.wording import is_handwritten

_LARGEST = 2**24  # float32 holds every whole number up to here

ExactBounds = dict[Ranges, Ranges]
"""From conditions as they are shown to the exact ones, each as `_only_cuts` makes it."""


def whole_forms(test: Ranges, feature: Feature) -> list[Ranges]:
    """The same test on whole numbers, with the bounds spelt `<= 1` and then `< 2`. Empty if it has none."""
    if any(abs(cut) >= _LARGEST for cut in test.cuts):
        return []
    lasts: set[int] = set()
    for cut in test.cuts:
        lasts ^= {math.floor(cut)}  # two cuts with no whole number between them cancel out
    kind, ordered = feature.kind, sorted(lasts)
    spellings = [kind.cut_at_most(last) for last in ordered], [kind.cut_below(last + 1) for last in ordered]
    return [Ranges(test.feature, test.starts, tuple(cuts), test.missing) for cuts in spellings if lasts]  # type: ignore[arg-type]


def as_shown(test: Ranges, feature: Feature) -> Ranges:
    """The test as pictures and explanations show it, with whole bounds if its feature is `whole`."""
    forms = whole_forms(test, feature) if feature.whole else []
    return forms[0] if forms and test not in forms else test


def exact_bounds(conditions: Iterable[Condition], schema: Mapping[str, Feature]) -> ExactBounds:
    """The `exactly` lines of a file. A test gets none if other tests have taken both of its whole forms."""
    tests = (test for test in conditions if _is_plain(test) and schema[test.feature].whole)  # type: ignore[union-attr]
    forms = {test: whole_forms(test, schema[test.feature]) for test in dict.fromkeys(map(_only_cuts, tests))}
    taken = {test: test for test in forms}
    for test, own in forms.items():
        if test not in own and (free := [form for form in own if form not in taken]):
            taken[free[0]] = test
    return {shown: exact for shown, exact in taken.items() if shown != exact}


def swapped(condition: Condition, pairs: ExactBounds) -> Condition:
    """The condition with the cuts that `pairs` gives for its own, if it gives any."""
    if not (pairs and isinstance(condition, Ranges) and _is_plain(condition)):
        return condition
    other = pairs.get(_only_cuts(condition))
    return condition if other is None else condition._replace(cuts=other.cuts)


def _is_plain(condition: Condition) -> bool:
    return isinstance(condition, Ranges) and not is_handwritten([condition])


def _only_cuts(test: Condition) -> Ranges:
    assert isinstance(test, Ranges)
    return Ranges(test.feature, True, test.cuts)
