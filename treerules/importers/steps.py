"""What preprocessing does to one column, run backwards.

Each step turns conditions on its output into the conditions on its input that pass the same rows.
They take many conditions at a time, so that one search finds all the thresholds of a column.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.importers.float_search import last_input_within, last_rounding_within
from treerules.model.conditions import Ranges, Simple, both, either, one_of
from treerules.model.schema import Feature, Kind
from treerules.model.table import Column, Flags, Floats

Value = str | float | None
"""One cell; None is missing."""

LARGEST_VALUE = 1e30  # libraries refuse infinity, and what becomes infinite in float32


@dataclass(frozen=True)
class Monotone:
    """Arithmetic that never reverses the order of two numbers, and leaves a missing one missing."""

    function: Callable[[Floats], NDArray[Any]]
    before_rounding: Callable[[Floats], NDArray[Any]] | None = None
    """If it ends by rounding to float32: all but that, which is undone without a search."""

    def value_of(self, number: float) -> float:
        return float(self.function(np.array([number], np.float64))[0])

    def followed_by(self, later: "Monotone") -> "Monotone":
        def after(function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
            return lambda values: function(self.function(values).astype(np.float64))

        return Monotone(after(later.function), later.before_rounding and after(later.before_rounding))

    def back(self, tests: list[Any], source: Feature) -> list[Simple]:
        found = iter(self._last_inputs_within(np.array([cut for test in tests for cut in test.cuts])))
        moved: list[Simple] = []
        for test in tests:
            starts, cuts = test.starts, list[float]()
            for _ in test.cuts:
                cut = next(found)
                if cut != cut:  # every input gives a result above it
                    starts = not starts
                elif cuts and cuts[-1] == cut:  # no input lands between the two
                    cuts.pop()
                elif cut != math.inf:
                    cuts.append(cut)
            moved.append(Ranges(source.name, starts, tuple(cuts), test.missing))
        return moved

    def _last_inputs_within(self, limits: Floats) -> list[float]:
        """For each limit, the largest float whose result is at most that; NaN if there is none."""
        if not len(limits):
            return []
        with np.errstate(all="ignore"):
            if self.before_rounding is None:
                return last_input_within(self.function, limits).tolist()
            limits = last_rounding_within(limits)
            return (
                limits if self is TO_FLOAT32 else last_input_within(self.before_rounding, limits)
            ).tolist()


TO_FLOAT32 = Monotone(lambda values: values.astype(np.float32), lambda values: values)


@dataclass(frozen=True)
class Replace:
    """One value becomes another: an imputer fills a gap, or a marker such as -999 turns into one."""

    old: Value
    new: Value

    def value_of(self, value: Any) -> Any:
        if value == self.old or (self.old is None and value != value):
            return math.nan if self.new is None else self.new
        return value

    def back(self, tests: list[Any], source: Feature) -> list[Simple]:
        # Text imputed into a column of numbers matches none of its categories, so -inf stands for it.
        new: Any = -math.inf if isinstance(self.new, str) and source.kind.has_cuts else self.new
        if self.old is None:
            return [test.or_missing(test.holds(new)) for test in tests]
        if isinstance(self.old, str) == source.kind.has_cuts:
            return tests
        old = one_of(source, [self.old])
        return [including(test, old, test.holds(new)) for test in tests]


@dataclass(frozen=True)
class Rename:
    """Some categories become others, all at once, and the rest stay. None is missing, on either side."""

    names: Mapping[Any, Any]

    def back(self, tests: list[Any], source: Feature) -> list[Simple]:
        moved = []
        for test in tests:
            changed = {old for old, new in self.names.items() if test.holds(old) != test.holds(new)}
            values, missing = test.values ^ (changed - {None}), test.missing != (None in changed)
            moved.append(test._replace(values=values, missing=missing))
        return moved


@dataclass(frozen=True)
class Encode:
    """A value for each category. Listing only those that differ from `other` keeps one-hot columns small.

    The values are most often numbers. A missing one is NaN.
    """

    by_category: Mapping[Any, Any]
    other: Any
    missing: Any

    @cached_property
    def outputs(self) -> list[Any]:
        return [*self.by_category.values(), self.other, self.missing]

    def value_of(self, category: Value) -> Any:
        return self.missing if category is None else self.by_category.get(category, self.other)

    def mapped(self, function: Callable[[Any], Any]) -> "Encode":
        by_category = {category: function(value) for category, value in self.by_category.items()}
        return Encode(by_category, function(self.other), function(self.missing))

    def back(self, tests: list[Any], source: Feature) -> list[Simple]:
        # An imputer's marker may be text where the column holds numbers, and then it never occurs.
        possible = [value for value in self.by_category if isinstance(value, str) != source.kind.has_cuts]
        categories = np.array(possible, object)
        conditions = []
        for test, passing in zip(
            tests, _passing(tests, [self.by_category[c] for c in possible]), strict=True
        ):
            others_pass = test.holds(self.other)
            listed = one_of(source, categories[passing != others_pass])
            conditions.append(
                (listed.negated() if others_pass else listed).or_missing(test.holds(self.missing))
            )
        return conditions


def encoding(table: dict[Any, Any], other: Any) -> Encode:
    """From a table in which None is missing, on either side."""
    values = {key: math.nan if value is None else value for key, value in table.items()}
    other = math.nan if other is None else other
    return Encode(values, other, values.pop(None, other))


@dataclass(frozen=True)
class Bins:
    """A value for each stretch of numbers. A stretch ends with its cut."""

    cuts: tuple[float, ...]
    values: tuple[Any, ...]
    missing: Any

    @cached_property
    def outputs(self) -> list[Any]:
        return [*self.values, self.missing]

    def mapped(self, function: Callable[[Any], Any]) -> "Bins":
        return Bins(self.cuts, tuple(map(function, self.values)), function(self.missing))

    def back(self, tests: list[Any], source: Feature) -> list[Simple]:
        cuts, conditions = np.array(self.cuts), list[Simple]()
        for test, passing in zip(tests, _passing(tests, self.values), strict=True):
            flips = tuple(cuts[passing[1:] != passing[:-1]].tolist())
            conditions.append(Ranges(source.name, bool(passing[0]), flips, test.holds(self.missing)))
        return conditions


def _passing(tests: list[Any], values: Sequence[Any]) -> Iterator[Flags]:
    """For each test, which of the values pass it."""
    if not all(isinstance(test, Ranges) for test in tests):
        return (np.array([test.holds(value) for value in values], bool) for test in tests)
    return map(Column(Kind.NUMBER, np.array(values, np.float64)).passes, tests)


class Computed(ABC):
    """Arithmetic that only running a fitted step can do. A call is slow, so many columns share each."""

    @abstractmethod
    def function(self, values: Floats) -> Floats: ...

    @classmethod
    @abstractmethod
    def prepare(cls, jobs: Sequence[tuple[Any, list[Any]]]) -> None:
        """Do at once the work that `back` will need, for several such steps and the tests on each."""

    @abstractmethod
    def back(self, tests: list[Any], source: Feature) -> list[Simple]: ...


@dataclass(frozen=True)
class SkippingZeros:
    """Steps on a sparse matrix before XGBoost: they skip its zeros, which XGBoost then takes for missing."""

    steps: Sequence["ColumnStep"]

    def back(self, tests: list[Any], source: Feature) -> list[Simple]:
        moved, zero = tests, one_of(source, [0.0])
        for step in reversed(self.steps):
            moved = step.back(moved, source)
        return [including(back, zero, test.missing) for back, test in zip(moved, tests, strict=True)]


ColumnStep = Monotone | Computed | Replace | Rename | Encode | Bins | SkippingZeros


def fused(steps: Sequence[ColumnStep]) -> tuple[ColumnStep, ...]:
    """With each run of arithmetic as one step, which one search undoes."""
    joined: list[ColumnStep] = []
    for step in steps:
        if isinstance(step, Monotone) and joined and isinstance(last := joined[-1], Monotone):
            joined[-1] = last.followed_by(step)
        else:
            joined.append(step)
    return tuple(joined)


def including(test: Simple, values: Simple, included: bool) -> Any:
    """The test, made to pass or to fail some values."""
    return either(test, values) if included else both(test, values.negated())


def among_codes(codes: Any, missing: bool) -> Ranges:
    """A split on category codes, whose fractions are dropped."""
    test = one_of(Feature("", Kind.TRUNCATED), codes, missing)
    assert isinstance(test, Ranges)
    return test


def set_bits(words: Any) -> list[int]:
    """The indices of the set bits in one long integer, or in a sequence of 32-bit words."""
    if isinstance(words, int):
        words = np.frombuffer(words.to_bytes(words.bit_length() // 32 * 4 + 4, "little"), "<u4")
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little")).tolist()
