"""Thresholds as pictures and reports show them: 88.5 where a library stored 88.50000000000001."""

import math
from itertools import pairwise

from treerules.model.conditions import Condition, Ranges
from treerules.model.schema import Feature, Kind
from treerules.model.whole_bounds import as_shown
from treerules.model.wording import is_handwritten

_DIGITS = 12
_ZERO_BAND = 1.1e-35  # LightGBM's


def rounded_test(test: Ranges, feature: Feature) -> Ranges:
    """With fractions cut to twelve digits. The number that is shown stays on its own side of the test."""
    test = as_shown(test, feature)
    if feature.kind is not Kind.NUMBER:
        return test
    cuts = tuple(map(_rounded_cut, test.cuts))
    is_in_order = all(low < high for low, high in pairwise(cuts))
    return test._replace(cuts=cuts) if is_in_order and cuts != test.cuts else test


def rounded_condition(condition: Condition, schema: dict[str, Feature]) -> Condition:
    """What a person wrote stays as it is."""
    if not isinstance(condition, Ranges) or is_handwritten([condition]):
        return condition
    return rounded_test(condition, schema[condition.feature])


def _rounded_cut(cut: float) -> float:
    if abs(cut) >= 10 ** (_DIGITS - 3):
        return cut
    short = 0.0 if 1e-35 <= abs(cut) < _ZERO_BAND else float(f"{cut:.{_DIGITS}g}")
    return short if short <= cut else math.nextafter(short, -math.inf)
