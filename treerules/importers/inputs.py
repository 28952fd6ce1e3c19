"""A model's inputs, each traced back to one column of the user's table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from treerules.importers.steps import (
    TO_FLOAT32,
    Bins,
    ColumnStep,
    Computed,
    Encode,
    Monotone,
    Rename,
    Replace,
    SkippingZeros,
    Value,
    fused,
)
from treerules.model.conditions import Ranges, Simple, either, is_missing, is_never, on_feature, one_of
from treerules.model.schema import Feature, Kind
from treerules.model.table import Column
from treerules.util.errors import ConversionError
from treerules.util.limits import MAX_CATEGORIES

Folded = dict[int, dict[Ranges, Simple]]
"""By input: each test that the trees make on it, as a condition on its raw column."""


@dataclass(eq=False)
class RawColumn:
    """A column of the user's table, and what the model's parts have revealed about it."""

    name: str
    kind: Kind | None = None
    """NUMBER, BOOLEAN or TEXT; None until a step of the model shows which."""
    levels: list[Any] = field(default_factory=list)
    """Its categories, if anything treats it as categories."""
    sample: Column | None = None
    """Its cells in the user's data. Their kind cannot overrule the model, since a CSV file has no types."""
    in_matrix: bool = False
    """Whether that data is an array or a sparse matrix."""
    pandas_categories: Any = None
    """The categories of its pandas dtype, if the model insists on one."""
    blank: Any = math.nan
    """How the model expects a missing value to be spelt."""
    float32: bool = False
    """Whether its values are rounded to float32 before the model gets them."""
    integers: bool = False
    """Whether the model takes its numbers only as integers, as CatBoost does for categories."""
    arithmetic: Any = None
    """The NumPy type in which a scaler computes with it, if one does."""
    untyped_scaler: "UntypedScaler | None" = None
    guards: list["Input"] = field(default_factory=list)
    """The inputs made from it that the model refuses to have missing."""
    overflows: list["Input"] = field(default_factory=list)
    """Inputs that are missing where a step makes it infinite or nearly so, which most models refuse."""
    stored_as: Any = None
    """The pandas type in which a step was found to take its text or booleans."""

    @property
    def sample_kind(self) -> Kind | None:
        return self.sample.kind if self.sample else None

    @property
    def declared_categorical(self) -> bool:
        return self.sample is not None and (self.sample.kind is Kind.TEXT or self.sample.categorical)

    @property
    def feature(self) -> Feature:
        return Feature(self.name, self.kind or Kind.ANY)

    @cached_property
    def refused(self) -> Simple:
        """The values on which the source model raises. Ask once every step has been traced."""
        return self._missing_in(self.guards)

    @cached_property
    def untestable(self) -> Simple:
        """The values on which the source model raises, or may."""
        return either(self.refused, self._missing_in(self.overflows))

    def _missing_in(self, inputs: list["Input"]) -> Simple:
        found = back_together(inputs, [[is_missing(one.feature)] for one in inputs])
        return either(one_of(self.feature, ()), *{test for (test,) in found})


@dataclass(eq=False)
class UntypedScaler:
    """A scaler that computes in the type of its input, and has kept no record of that type."""

    columns: list[RawColumn]
    sums: Any
    """Of each column's training values, where it keeps them."""


@dataclass(frozen=True)
class Input:
    """A column somewhere within a model: a raw column, and the steps that have changed it so far."""

    column: RawColumn
    steps: tuple[ColumnStep, ...] = ()
    dtype: Any = None
    """Its NumPy type, where known."""
    sparse_since: int | None = None
    """If it is held in a sparse matrix, how many of its steps came before that."""
    origin: tuple[Callable[[], Any], int] | None = None
    """At the start or end of a pipeline: what gives the user's data there, and this column's index in it."""
    made_categorical: bool = False
    """Whether a step gives it a pandas dtype of categories."""

    @property
    def sparse(self) -> bool:
        return self.sparse_since is not None

    @property
    def is_encoded(self) -> bool:
        """Whether a step has left it only a few values."""
        return any(isinstance(step, Encode | Bins) for step in self.steps)

    @property
    def is_computed(self) -> bool:
        return any(isinstance(step, Computed) for step in self.steps)

    @property
    def shows_column_type(self) -> bool:
        """Whether it can be float32 only if its column is."""
        return not self.is_encoded and (self.dtype is None or not self.is_computed)

    @property
    def is_imputed(self) -> bool:
        """Whether an imputer leaves it no missing value."""
        last = [step for step in self.steps if not isinstance(step, Monotone)][-1:]
        return any(isinstance(step, Replace) and step.new is not None for step in last)

    @property
    def is_raw(self) -> bool:
        """Whether its values are still those of the column, apart from imputed and renamed ones."""
        return all(isinstance(step, Replace | Rename) for step in self.steps)

    @property
    def feature(self) -> Feature:
        tables = [step for step in self.steps if isinstance(step, Encode | Bins)]
        numeric = gives_numbers(tables[-1]) if tables else self.column.feature.kind.has_cuts
        return Feature(self.column.name, Kind.NUMBER if numeric else Kind.TEXT)

    def may_be_missing(self) -> bool:
        return self.column.kind is None or not is_never(self.back([is_missing(self.feature)])[0])

    def finite_values(self) -> list[Any] | None:
        """Every value that it can have, if it is encoded."""
        if not self.is_encoded:
            return None
        return list(dict.fromkeys(value if value == value else None for value in self._table()[1].outputs))

    def mapped(self, values: Mapping[Any, Any]) -> "Input":
        """With something in place of each of its `finite_values`."""

        def new(old: Any) -> Any:
            value = values.get(old if old == old else None)
            return math.nan if value is None else value

        before, table = self._table()
        return replace(self, steps=(*before, table.mapped(new)))

    def _table(self) -> tuple[tuple[ColumnStep, ...], Encode | Bins]:
        """The steps before the last that encodes; and that one, with those after it worked in."""
        last = max(index for index, step in enumerate(self.steps) if isinstance(step, Encode | Bins))
        table: Any = self.steps[last]
        for step in self.steps[last + 1 :]:
            assert isinstance(step, Monotone | Replace)
            table = table.mapped(step.value_of)
        return self.steps[:last], table

    def then(self, step: ColumnStep) -> "Input":
        steps = (*self.steps, step)
        return Input(self.column, steps, self.dtype, self.sparse_since, None, self.made_categorical)

    def stored(self, sparse: bool) -> "Input":
        """In a sparse or a dense matrix."""
        since = len(self.steps) if sparse else None
        return self if sparse == self.sparse else replace(self, sparse_since=since)

    def as_number(self) -> "Input":
        self.record_kind(Kind.NUMBER)
        return self

    def record_categories(self, known: Sequence[Any]) -> list[Value]:
        """Take note of the categories that an encoder learnt here, and give them as plain values."""
        name = self.column.name
        if len(known) > MAX_CATEGORIES:
            raise ConversionError(f"Column {name!r} is past the limit of {MAX_CATEGORIES:,} categories.")
        values = [plain_value(value, name) for value in known]
        present = [value for value in values if value is not None]
        if len(values) > len(present) + 1 or (any(value is None for value in known) and self._fills_nan()):
            raise ConversionError(
                f"The model tells None from NaN in column {name!r}, but to rules and to SQL both are "
                "missing. Replace None with NaN in the training data, and fit again."
            )
        if len(set(present)) < len(present) or len({type(value) for value in present}) > 1:
            raise ConversionError(f"The categories of column {name!r} repeat, or mix text with numbers.")
        if any(value is None for value in known):
            self.column.blank = None
        if present:
            flags = self.is_raw and any(isinstance(value, bool | np.bool_) for value in known)
            self.record_kind(
                Kind.TEXT if isinstance(present[0], str) else Kind.BOOLEAN if flags else Kind.NUMBER
            )
            if self.is_raw:
                self.column.levels = list(dict.fromkeys([*self.column.levels, *present]))
        return values

    def coded(self, known: Sequence[Any]) -> "Input":
        """Each category as its index; an unseen one is missing."""
        values = self.record_categories(known)
        codes = {value: float(code) for code, value in enumerate(values)}
        # scikit-learn gives None a code like any category, and leaves NaN missing.
        missing = codes.pop(None, math.nan)
        return self.then(Encode(codes, math.nan, missing if self.column.blank is None else math.nan))

    def pandas_coded(self, categories: Any) -> "Input":
        """As `coded`, for a model that reads the codes of a pandas dtype."""
        if not self.made_categorical:
            self.column.pandas_categories = categories
        return self.coded(categories)

    def refuse_missing(self) -> None:
        """Record that the source model raises wherever this input is missing."""
        self.column.guards.append(self)

    def forward(self, values: Any) -> Any:
        """What this input's arithmetic makes of some raw values, as float64."""
        for step in self.steps:
            for part in step.steps if isinstance(step, SkippingZeros) else [step]:
                values = part.function(values) if isinstance(part, Monotone | Computed) else values
        return values.astype(np.float64)

    def back(self, tests: list[Any]) -> list[Simple]:
        """Conditions on this input as conditions on the raw column."""
        return back_together([self], [tests])[0]

    def _on_column(self, tests: list[Any]) -> list[Simple]:
        feature = self.column.feature
        is_boolean = feature.kind is Kind.BOOLEAN
        return [on_feature(t, feature) if is_boolean or t.feature != feature.name else t for t in tests]

    def record_kind(self, kind: Kind) -> None:
        """Record the raw column's kind. An encoder's output is always a number, so it shows nothing."""
        column = self.column
        if self.is_encoded:
            return
        if column.kind is not None and column.kind.has_cuts != kind.has_cuts:
            raise ConversionError(
                f"The model reads column {column.name!r} both as text and as numbers, and to rules it is "
                "one or the other. Give it one type, and fit again."
            )
        if column.kind is None or kind is Kind.BOOLEAN:
            column.kind = Kind.BOOLEAN if kind.has_cuts and column.sample_kind is Kind.BOOLEAN else kind

    def _fills_nan(self) -> bool:
        return self.column.blank is not None and any(
            isinstance(step, Replace) and step.old is None for step in self.steps
        )


def back_together(inputs: Sequence[Input], tests: Sequence[list[Any]]) -> list[list[Simple]]:
    """`Input.back` for each of several inputs, whose last steps are undone first so that they share work."""
    left = [fused((TO_FLOAT32, *one.steps) if one.column.float32 else one.steps) for one in inputs]
    moved = list(tests)
    while any(left):
        last = [(steps[-1], some) for steps, some in zip(left, moved, strict=True) if steps]
        if computed := [(step, some) for step, some in last if isinstance(step, Computed)]:
            computed[0][0].prepare(computed)
        for index, steps in enumerate(left):
            if steps:
                left[index] = steps[:-1]
                moved[index] = steps[-1].back(moved[index], Input(inputs[index].column, steps[:-1]).feature)
    return [one._on_column(some) for one, some in zip(inputs, moved, strict=True)]


def gives_numbers(table: Encode | Bins) -> bool:
    return set(map(type, table.outputs)) <= {float, int, np.float64, type(None)}


def plain_value(value: Any, column: str) -> Value:
    """A category or a fill value as text, a float or None."""
    if isinstance(value, str):
        return str(value)
    if value is None or type(value).__name__ == "NAType":
        return None
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        raise ConversionError(
            f"Column {column!r} has categories of type {type(value).__name__}. "
            "Rules hold text, numbers and booleans: turn the column into text, and fit again."
        )
    if isinstance(value, int | np.integer) and abs(int(value)) > 2**53:
        raise ConversionError(
            f"The category {value} of column {column!r} is too large to compare exactly as a number. "
            "Turn the column into text, and fit again."
        )
    return None if value != value else float(value)
