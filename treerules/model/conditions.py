"""Conditions and their algebra.

A condition is the set of values that pass it, so it has one form however it was spelt: `x < 5` and
`x <= 4.999999999999999` are the same `Ranges`. Cuts are exact float64 values; any rounding that a
feature declares has been worked into them.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple

from treerules.model.schema import BOOLEAN_CUT, Feature, Kind


class Ranges(NamedTuple):
    """A set of numbers or booleans. Membership begins as `starts` at -inf and flips just after each cut."""

    feature: str
    starts: bool
    cuts: tuple[float, ...]
    missing: bool = False

    def holds(self, value: float | None) -> bool:
        if value is None or value != value:
            return self.missing
        return self.starts != (bisect_left(self.cuts, value) % 2 == 1)

    def negated(self) -> "Ranges":
        return Ranges(self.feature, not self.starts, self.cuts, not self.missing)

    def or_missing(self, missing: bool = True) -> "Ranges":
        return Ranges(self.feature, self.starts, self.cuts, missing)

    def on_present(self) -> bool | None:
        """The answer for every value that is not missing; None if it depends on the value."""
        return None if self.cuts else self.starts

    def intervals(self) -> list[tuple[float | None, float | None]]:
        """Each stretch `low < x <= high` that passes; None is an open end."""
        edges = [None, *self.cuts, None]
        return [(edges[i], edges[i + 1]) for i in range(0 if self.starts else 1, len(edges) - 1, 2)]


class Levels(NamedTuple):
    """The listed categories, or with `excluded` all others, unseen ones too."""

    feature: str
    excluded: bool
    values: frozenset[str]
    missing: bool = False

    def holds(self, value: str | None) -> bool:
        if value is None or value != value:
            return self.missing
        return self.excluded != (value in self.values)

    def negated(self) -> "Levels":
        return Levels(self.feature, not self.excluded, self.values, not self.missing)

    def or_missing(self, missing: bool = True) -> "Levels":
        return Levels(self.feature, self.excluded, self.values, missing)

    def on_present(self) -> bool | None:
        """The answer for every value that is not missing; None if it depends on the value."""
        return None if self.values else self.excluded


Simple = Ranges | Levels
"""A test on one feature."""


class Surrogates(NamedTuple):
    """Surrogate tests: the first whose feature is present decides, and `missing` does if none is.

    There are at least two tests, and none of them passes a missing value.
    """

    tests: tuple[Simple, ...]
    missing: bool = False

    def negated(self) -> "Surrogates":
        return Surrogates(tuple(test.negated().or_missing(False) for test in self.tests), not self.missing)

    def or_missing(self, missing: bool = True) -> "Surrogates":
        return Surrogates(self.tests, missing)

    def cases(self) -> list[tuple[Simple, ...]]:
        """The same set of rows, as disjoint conjunctions of simple conditions."""
        absent = [both(test.or_missing(), test.negated()) for test in self.tests]  # missing alone
        last = self.tests[-1].or_missing(self.missing)
        return [(*absent[:i], test) for i, test in enumerate((*self.tests[:-1], last))]


class AnyOf(NamedTuple):
    """Tests on several features, joined by `or`: it holds if all the conditions of some option do.

    `any_of` and `all_of` make it. With one option it is a conjunction in parentheses.
    """

    options: tuple[tuple["Condition", ...], ...]

    @property
    def tests(self) -> tuple[Simple, ...]:
        return tuple(simple_parts(part for option in self.options for part in option))

    def cases(self) -> Sequence[tuple["Condition", ...]]:
        """As `Surrogates.cases`, except that these may overlap."""
        return self.options

    def negated(self) -> "Condition":
        return all_of([any_of([part.negated() for part in option]) for option in self.options])


Compound = Surrogates | AnyOf
Condition = Ranges | Levels | Surrogates | AnyOf


def any_of(conditions: Sequence[Condition]) -> Condition:
    if (merged := _as_one(conditions, or_)) is not None:
        return merged
    return AnyOf(tuple(_conjuncts(condition) for condition in conditions))


def all_of(conditions: Sequence[Condition]) -> Condition:
    return _as_one(conditions, and_) or AnyOf((tuple(conditions),))


def without_constant_parts(condition: Condition) -> Condition:
    """Without the parts of an `AnyOf` that every row passes or fails."""
    if not isinstance(condition, AnyOf):
        return condition
    options = (conjunction(map(without_constant_parts, option)) for option in condition.options)
    possible = [option for option in options if option is not None]
    if not possible or () in possible:
        first = condition.tests[0]
        return (either if possible else both)(first, first.negated())
    shorter = any_of([all_of(option) for option in possible])
    return condition if shorter == condition else shorter


def _conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return (
        condition.options[0] if isinstance(condition, AnyOf) and len(condition.options) == 1 else (condition,)
    )


def _as_one(conditions: Sequence[Condition], operator: Callable[[bool, bool], bool]) -> Condition | None:
    """The conditions merged into one; None if they do not all test the same feature."""
    if len(conditions) == 1:
        return conditions[0]
    tests = [test for test in conditions if isinstance(test, Simple)]
    if len(tests) < len(conditions) or len({test.feature for test in tests}) > 1:
        return None
    return _combine_all(tests, operator)


def with_tests(condition: Condition, changed: Callable[[Simple], Simple]) -> Condition:
    """With `changed` applied to each simple test. An unchanged condition keeps its wording."""
    new: Condition
    if isinstance(condition, AnyOf):
        new = AnyOf(
            tuple(tuple(with_tests(part, changed) for part in option) for option in condition.options)
        )
    elif isinstance(condition, Surrogates):
        new = Surrogates(tuple(map(changed, condition.tests)), condition.missing)
    else:
        new = changed(condition)
    return condition if new == condition else new


def at_most(feature: str, cut: float | None, missing: bool = False) -> Ranges:
    """`x <= cut`, for a cut from `Kind.cut_at_most` or `Kind.cut_below`."""
    if cut is None or cut == math.inf:
        return Ranges(feature, cut is not None, (), missing)
    return Ranges(feature, True, (cut,), missing)


def above(feature: str, cut: float | None, missing: bool = False) -> Ranges:
    return at_most(feature, cut, not missing).negated()


def compared(feature: Feature, operator: str, value: float, missing: bool = False) -> Ranges:
    """`x < value`, or the same with `<=`, `>` or `>=`."""
    kind = feature.kind
    cut = kind.cut_at_most(value) if operator in ("<=", ">") else kind.cut_below(value)
    return (at_most if operator[0] == "<" else above)(feature.name, cut, missing)


def is_missing(feature: Feature) -> Simple:
    if feature.kind.has_cuts:
        return Ranges(feature.name, False, (), True)
    return Levels(feature.name, False, frozenset(), True)


def one_of(feature: Feature, values: Iterable[Any], missing: bool = False) -> Simple:
    """`x in {...}` for a feature of any kind."""
    kind = feature.kind
    if not kind.has_cuts:
        return Levels(feature.name, False, frozenset(values), missing)
    if kind is Kind.BOOLEAN:
        flags = {bool(value) for value in values}
        return Ranges(feature.name, False in flags, (BOOLEAN_CUT,) if len(flags) == 1 else (), missing)
    # Neighbouring values share an edge, which then is no cut.
    edges: set[float | None] = set()
    for low, high in {(kind.cut_below(float(value)), kind.cut_at_most(float(value))) for value in values}:
        edges ^= {low} ^ {high}
    cuts = sorted(edge for edge in edges if edge is not None and edge != math.inf)
    return Ranges(feature.name, None in edges, tuple(cuts), missing)


def on_feature(test: Simple, feature: Feature) -> Simple:
    """The same test for a feature of another name, or of a kind that holds the same values."""
    if isinstance(test, Levels) and feature.kind.has_cuts:  # it only tests for missing
        return Ranges(feature.name, test.excluded, (), test.missing)
    if isinstance(test, Ranges) and feature.kind is Kind.BOOLEAN:
        return one_of(feature, filter(test.holds, (False, True)), test.missing)
    return test._replace(feature=feature.name)


def both(a: Simple, b: Simple) -> Simple:
    """The values that pass two conditions on one feature."""
    if isinstance(a, Ranges) and isinstance(b, Ranges) and len(b.cuts) == 1:  # as at most nodes of a tree
        index = (bisect_left if b.starts else bisect_right)(a.cuts, b.cuts[0])
        edge = b.cuts if a.starts != (index % 2 == 1) else ()
        cuts = a.cuts[:index] + edge if b.starts else edge + a.cuts[index:]
        return Ranges(a.feature, a.starts and b.starts, cuts, a.missing and b.missing)
    # A look-up list meets one large condition with many small ones, so the time must follow the small one.
    if isinstance(a, Levels) and isinstance(b, Levels) and not a.excluded:
        values = a.values - b.values if b.excluded else a.values & b.values
        return Levels(a.feature, False, values, a.missing and b.missing)
    if isinstance(a, Ranges) and isinstance(b, Ranges) and len(b.cuts) > len(a.cuts) > 0:
        first = 0 if a.starts else bisect_left(b.cuts, a.cuts[0])
        end = len(b.cuts) if a.holds(math.inf) else bisect_left(b.cuts, a.cuts[-1])
        b = Ranges(b.feature, b.starts != (first % 2 == 1), b.cuts[first:end], b.missing)
    return _combine(a, b, and_)


def either(*tests: Simple) -> Simple:
    """The values that pass any of some conditions on one feature."""
    return _combine_all(tests, or_)


def first_matches(tests: Iterable[Simple]) -> list[Simple]:
    """For tests on one feature: the values that each is the first to take, and last those that none takes."""
    parts = []
    left: list[tuple[int, Simple]] = []  # what runs of 1, 2, 4... tests leave; equal runs are merged
    for test in tests:
        parts.append(reduce(both, (rest for _, rest in left), test))
        length, rest = 1, test.negated()
        while left and left[-1][0] == length:
            length, rest = 2 * length, both(left.pop()[1], rest)
        left.append((length, rest))
    return [*parts, reduce(both, (rest for _, rest in left))]


def is_never(condition: Condition) -> bool:
    return isinstance(condition, Simple) and not condition.missing and condition.on_present() is False


def is_always(condition: Condition) -> bool:
    return not isinstance(condition, Compound) and condition.missing and condition.on_present() is True


def narrowed(conditions: tuple[Condition, ...], extra: Condition) -> tuple[Condition, ...] | None:
    """A conjunction with one more condition, merged with the one on its feature; None if nothing passes."""
    if not isinstance(extra, Compound):
        for index, known in enumerate(conditions):
            if not isinstance(known, Compound) and known.feature == extra.feature:
                merged = both(known, extra)
                return None if is_never(merged) else (*conditions[:index], merged, *conditions[index + 1 :])
    if is_never(extra):
        return None
    return conditions if is_always(extra) else (*conditions, extra)


def conjunction(conditions: Iterable[Condition]) -> tuple[Condition, ...] | None:
    """The conditions, with those on one feature merged where the first stands; None if nothing passes."""
    groups: dict[str | int, list[Any]] = {}
    for index, condition in enumerate(conditions):
        if not is_always(condition):
            key = index if isinstance(condition, Compound) else condition.feature
            groups.setdefault(key, []).append(condition)
    merged = tuple(_combine_all(group, and_) for group in groups.values())
    return None if any(map(is_never, merged)) else merged


def simple_parts(conditions: Iterable[Condition]) -> Iterator[Simple]:
    for condition in conditions:
        if isinstance(condition, Compound):
            yield from condition.tests
        else:
            yield condition


def deciding_tests(conditions: Iterable[Condition]) -> Iterator[Simple]:
    """As `simple_parts`, without the surrogates that only stand in for a first test."""
    return simple_parts(part.tests[0] if isinstance(part, Surrogates) else part for part in conditions)


def holds(condition: Condition, row: Mapping[str, Any]) -> bool:
    """Whether one row, with None or NaN for missing, passes."""
    if isinstance(condition, Compound):
        return any(all(holds(part, row) for part in case) for case in condition.cases())
    return condition.holds(row[condition.feature])


def _combine_all(tests: Sequence[Simple], operator: Callable[[bool, bool], bool]) -> Simple:
    # By halves, since merging one at a time would copy the growing result for each.
    if len(tests) == 1:
        return tests[0]
    half = len(tests) // 2
    return _combine(_combine_all(tests[:half], operator), _combine_all(tests[half:], operator), operator)


def _combine(a: Simple, b: Simple, operator: Callable[[bool, bool], bool]) -> Simple:
    missing = operator(a.missing, b.missing)
    if isinstance(a, Levels):
        assert isinstance(b, Levels)
        excluded = operator(a.excluded, b.excluded)
        parts = (
            (a.values - b.values, operator(not a.excluded, b.excluded)),
            (b.values - a.values, operator(a.excluded, not b.excluded)),
            (a.values & b.values, operator(not a.excluded, not b.excluded)),
        )
        listed = frozenset[str]().union(*(values for values, passes in parts if passes != excluded))
        return Levels(a.feature, excluded, listed, missing)
    assert isinstance(b, Ranges)
    in_a, in_b = a.starts, b.starts
    starts = inside = operator(in_a, in_b)
    flips_a, flips_b = set(a.cuts), set(b.cuts)
    cuts = []
    for cut in sorted(flips_a | flips_b):
        in_a ^= cut in flips_a
        in_b ^= cut in flips_b
        if operator(in_a, in_b) != inside:
            inside = not inside
            cuts.append(cut)
    return Ranges(a.feature, starts, tuple(cuts), missing)
