"""Any step that maps each column by itself, as steps on single columns."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treerules.importers.float_search import floats_at, ranks_of
from treerules.importers.inputs import Input
from treerules.importers.probing import examples
from treerules.importers.probing.arrays import Cells, as_cells, cells_of, columns_of, same, values_of
from treerules.importers.probing.constants import constants
from treerules.importers.probing.curves import Curve, Points, StepOutput, run_together
from treerules.importers.probing.domains import Domain, InputKind, find_refusals
from treerules.importers.probing.runner import Runner, quietly
from treerules.importers.stages import Stage, error_summary, package_of
from treerules.importers.steps import LARGEST_VALUE, TO_FLOAT32, Bins, Rename, Replace, encoding
from treerules.model.schema import Kind
from treerules.model.table import Floats
from treerules.util.errors import ConversionError, OptionError

_FEWEST_ROWS = 512
_FEW_COLUMNS = 30
_MOST_LOOSE_NUMBERS = 2000
_FILL_FROM_OTHER_COLUMNS = ("KNNImputer", "IterativeImputer")


def probed(stage: Stage, inputs: list[Input]) -> list[Input]:
    """The columns that come out of a step."""
    step = stage.step
    if type(step).__name__ in _FILL_FROM_OTHER_COLUMNS and len(inputs) > 1:
        raise stage.impossible("fills the gaps of each column from the other columns")
    with quietly():
        return _StepProber(stage, inputs).outputs()


class _StepProber:
    """Runs one fitted step on test values, to describe each output as a function of one input."""

    def __init__(self, stage: Stage, inputs: list[Input]) -> None:
        self.stage, self.inputs = stage, inputs
        self.changed = examples.changed_columns(stage.step)
        """The labels of the inputs that a known library's step reads. None if it runs on the user's rows."""
        self.runner = self._first_runner()
        rows = self.runner.examples
        self.labels = list(rows.columns if hasattr(rows, "columns") else range(len(inputs)))
        self.own_dtypes = list(self.runner.dtypes)
        self.kinds = [self._kind(index) for index in range(len(inputs))]

    def outputs(self) -> list[Input]:
        runner = self.runner
        self._choose_dtypes()
        if len(self.inputs) > _FEW_COLUMNS:  # most steps that mix columns show it here, before the slow part
            runner.sources(runner.cells)
        self.domains = self._domains()
        find_refusals(runner, self.domains)
        accepted = [domain.accepted for domain in self.domains]
        sources = runner.sources(self._mixed_rows(accepted))
        given = [as_cells(values) for values in accepted]
        found = runner.run(dict(enumerate(given)))
        for index in range(len(self.inputs)):
            self._record_refusals(index)
        made: dict[int, Input] = {}
        searches = []
        for index, source in enumerate(sources):
            if source is None:
                made[index] = self._constant(values_of(found[index][:1])[0])
                continue
            cells = found[index][: len(given[source])]
            if one := self._tabulated(source, given[source], cells):
                made[index] = one
            else:
                searches.append(self._search(source, index, given[source], cells))
        for (output, _), step in zip(searches, run_together(searches), strict=True):
            made[output.index] = self._bisected(output.source, step)
        return [self._stored(made[index], index, source) for index, source in enumerate(sources)]

    def _first_runner(self) -> Runner:
        stage, names = self.stage, [one.column.name for one in self.inputs]
        if self.changed is not None:
            for rows in examples.made_up(stage.step, self.inputs, self.changed):
                try:
                    return Runner(stage, rows, names)
                except ConversionError:
                    raise
                except Exception:
                    continue
            self.changed = None
        if stage.rows is None:
            raise stage.needs_data()
        try:
            rows = stage.rows()
            if not isinstance(rows, pd.DataFrame | pd.Series | np.ndarray) and not hasattr(rows, "toarray"):
                raise stage.unsupported(f"is given a {package_of(rows)} {type(rows).__name__}")
            if len(columns_of(rows)) != len(names):
                raise stage.unsupported("is given other columns than the steps before it seem to make")
            return Runner(stage, rows, names)
        except (ConversionError, OptionError):
            raise
        except Exception as error:
            raise OptionError(
                f"The pipeline fails on data, at or before the {stage.title}: {error_summary(error)}. "
                "Give rows that the model accepts, with the columns and types that it was fitted on."
            ) from error

    def _kind(self, index: int) -> InputKind:
        cells, one = self.runner.cells[index], self.inputs[index]
        if self.changed is not None and self.labels[index] not in self.changed:
            return InputKind.OPAQUE
        if one.is_encoded:
            return InputKind.FINITE
        fills = [step.new for step in one.steps if isinstance(step, Replace)]
        if one.column.feature.kind.has_cuts and any(isinstance(fill, str) for fill in fills):
            raise self.stage.unsupported(f"is given {one.column.name!r} as numbers with text in their gaps")
        if cells.dtype != object:
            is_text = one.column.kind is Kind.TEXT or isinstance(self.own_dtypes[index], pd.StringDtype)
            return InputKind.TEXT if is_text else InputKind.NUMBER
        return (
            InputKind.TEXT
            if all(isinstance(cell, str) or cell != cell for cell in cells)
            else InputKind.OPAQUE
        )

    def _choose_dtypes(self) -> None:
        """Numbers are probed as the floats that behave as their own types do. Booleans may have to stay."""
        runner, own = self.runner, self.own_dtypes
        numbers = [index for index, kind in enumerate(self.kinds) if kind is InputKind.NUMBER]
        for small, keeps_booleans in ((np.float64, False), (np.float32, False), (np.float64, True)):
            for index in numbers:
                dtype = getattr(own[index], "numpy_dtype", own[index])
                if keeps_booleans and dtype.kind == "b":
                    runner.dtypes[index], self.kinds[index] = own[index], InputKind.BOOLEAN
                    continue
                fits = isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)
                runner.dtypes[index] = np.dtype(
                    dtype if dtype == np.float32 else small if fits else np.float64
                )
            if runner.reproduces_examples():
                return
        raise self.stage.unsupported(
            "answers differently for the same values as floats and in their own types, or at every call"
        )

    def _domains(self) -> list[Domain]:
        held = constants(self.stage.step, set(self.labels))
        # A library stores what concerns a column under its name, and its other constants are settings.
        loose = held.get(None, []) if self.changed is None or hasattr(self.stage.step, "func") else []
        numbers = [value for value in loose if not isinstance(value, str)][:_MOST_LOOSE_NUMBERS]
        loose = [*numbers, *(value for value in loose if isinstance(value, str))]
        if self.changed is None:  # a function may apply one column's entry to others
            loose += [value for values in held.values() if len(values) < 10 for value in values]
        domains = []
        for index, (one, kind) in enumerate(zip(self.inputs, self.kinds, strict=True)):
            special: Any = [*held.get(self.labels[index], ()), *loose]
            if kind is InputKind.FINITE:
                special = [value for value in one.finite_values() or () if value is not None]
                # Numbers beside text, such as 12, 24 and "Rare".
                if as_cells(special).dtype == object != self.runner.cells[index].dtype:
                    self.runner.dtypes[index] = np.dtype(object)
            elif kind is InputKind.BOOLEAN:
                special = [0.0, 1.0]
                one.record_kind(Kind.BOOLEAN)
            elif kind is InputKind.OPAQUE:
                special = []
            else:
                one.record_kind(Kind.NUMBER if kind is InputKind.NUMBER else Kind.TEXT)
            cells, dtype = self.runner.cells[index], self.runner.dtypes[index]
            domains.append(Domain.of(kind, cells, special, one.may_be_missing(), dtype))
        return domains

    def _mixed_rows(self, accepted: list[list[Any]]) -> list[Cells]:
        """The examples, then every accepted value and many gaps in a random order for each input."""
        draws, rows = np.random.default_rng(0), max(_FEWEST_ROWS, *map(len, accepted))
        table = []
        for cells, values in zip(self.runner.cells, accepted, strict=True):
            gaps = np.resize(cells if None not in values else math.nan, rows // 8)
            parts = np.resize(as_cells(values), rows), gaps, np.resize(cells, rows // 2)
            table.append(np.concatenate([cells, draws.permutation(np.concatenate(parts))]))
        return table

    def _record_refusals(self, index: int) -> None:
        """Record on its column where the step raises, and in what type it must be given."""
        one, domain, dtype = self.inputs[index], self.domains[index], self.runner.dtypes[index]
        refused, column = domain.refused, one.column
        marks = {value: None if value in refused else 0.0 for value in domain.tried}
        if domain.kind is InputKind.TEXT and one.is_raw:
            column.stored_as = column.stored_as or dtype
            if refused:  # the check against the model needs some value that it accepts
                one.record_categories(domain.accepted[:1])
        if domain.kind is InputKind.NUMBER:
            numbers, flags = domain.line()
            near = abs(numbers) <= LARGEST_VALUE
            if flags[near].any() or None in refused:
                one.then(_missing_where(numbers[near], flags[near], None in refused)).refuse_missing()
        elif refused and domain.kind is InputKind.FINITE:
            one.mapped(marks).refuse_missing()
        elif refused:
            other = marks[domain.ordinary[0]] if len(domain.ordinary) else 0.0
            differing = {value: mark for value, mark in marks.items() if mark != other}
            one.then(encoding(differing | {None: marks.get(None, 0.0)}, other)).refuse_missing()

    def _constant(self, value: Any) -> Input:
        return self.inputs[0].then(encoding({}, value))

    def _tabulated(self, source: int, given: Cells, found: Cells) -> Input | None:
        """An output from its table of values. None if it takes a search among the numbers."""
        one, domain = self.inputs[source], self.domains[source]
        table = dict(zip(values_of(given), values_of(found), strict=True))
        name, missing = one.column.name, table.get(None)
        if same(given, found)[given == given].all() and not (missing is not None and one.is_encoded):
            return one if missing is None else self._filled(one, missing)
        if domain.kind is InputKind.NUMBER:
            return None
        if domain.kind is InputKind.FINITE:
            return one.mapped(table)
        if domain.kind is InputKind.BOOLEAN:
            one.column.stored_as = self.own_dtypes[source] if one.is_raw else None
            return one.then(encoding(table, table.get(0.0)))
        if domain.kind is InputKind.OPAQUE:
            present = {output for value, output in table.items() if value is not None}
            if self.changed is None or len(present) > 1:
                raise self.stage.unsupported(
                    f"computes with {name!r}, which is neither all text nor all numbers"
                )
            return one.then(encoding({None: missing}, present.pop()))
        unseen = {text: table.pop(text) for text in domain.ordinary if text in table}
        keeps_unseen = bool(unseen) and all(text == output for text, output in unseen.items())
        if 0 < len(unseen) < len(domain.ordinary) or (len(set(unseen.values())) > 1 and not keeps_unseen):
            raise self.stage.unsupported(
                f"reads how the text in {name!r} is spelt, so no table of categories describes it"
            )
        if keeps_unseen:
            renamed = {old: new for old, new in table.items() if old != new}
            if not all(isinstance(new, str | None) for new in renamed.values()):
                raise self.stage.unsupported(f"turns only some of the text in {name!r} into numbers")
            one.record_categories([old for old in renamed if old is not None])
            return one.then(Rename(renamed))
        other = next(iter(unseen.values()), None)
        table = {value: output for value, output in table.items() if output != other}
        one.record_categories(sorted(value for value in table if value is not None))
        return one.then(encoding(table, other))

    def _filled(self, one: Input, value: Any) -> Input:
        if not isinstance(value, str | float):
            raise self.stage.unsupported(f"fills {one.column.name!r} with neither text nor a number")
        return one.then(Replace(None, value))

    def _search(self, source: int, index: int, given: Cells, found: Cells) -> tuple[StepOutput, Any]:
        domain, present = self.domains[source], given == given
        numbers, refused = domain.line()
        accepted = _substitutes(numbers, refused)
        output = StepOutput(self.runner, source, index, accepted, {} if found.dtype == object else None)
        order = np.argsort(given[present])
        results = found[present][order][np.searchsorted(given[present][order], accepted(numbers))]
        grid = Points(ranks_of(numbers, output.dtype), output.as_numbers(results))
        missing = next(iter(values_of(found[~present])), None)
        return output, output.as_step(grid, missing, output.as_numbers(cells_of(self.runner.outputs[index])))

    def _bisected(self, source: int, step: Bins | Curve) -> Input:
        one, dtype = self.inputs[source], self.runner.dtypes[source]
        column = one.column
        if one.is_raw and dtype == np.float32:
            column.float32 = True
        if isinstance(step, Curve):
            column.arithmetic = column.arithmetic or dtype.type
            numbers, huge = floats_at(step.points.ranks, dtype), abs(step.points.outputs) > LARGEST_VALUE
            if huge[abs(numbers) <= LARGEST_VALUE].any():
                column.overflows.append(one.then(_missing_where(numbers, huge, False)))
        else:
            # A step that singles out a value which it does not hold, as `x == round(x)` does,
            # singles out endlessly many. Such a value shows as a stretch of one float.
            ranks = ranks_of(np.array(step.cuts), dtype)
            alone = [
                step.cuts[index + 1]
                for index in np.flatnonzero(np.diff(ranks) == 1)
                if abs(step.cuts[index + 1]) < LARGEST_VALUE
            ]
            if len(np.setdiff1d(alone, self.domains[source].special)):
                raise self.stage.impossible(f"singles out scattered values of {column.name!r}")
        return (one.then(TO_FLOAT32) if dtype == np.float32 else one).then(step)

    def _stored(self, made: Input, index: int, source: int | None) -> Input:
        """With the type and the storage that the step gives it."""
        result, dtype = self.runner.result, self.runner.outputs[index].dtype
        sparse = hasattr(result, "toarray")
        if sparse and result.nnz != result.count_nonzero():
            raise self.stage.unsupported("stores zeros in a sparse matrix")
        was_categorical = source is not None and isinstance(self.own_dtypes[source], pd.CategoricalDtype)
        if isinstance(dtype, pd.CategoricalDtype) and not (was_categorical and not made.steps):
            made = replace(made, made_categorical=True)
        passed_on = source is not None and self.kinds[source] is InputKind.OPAQUE and made.is_raw
        if made.is_encoded or (made.dtype is not None and not passed_on):
            is_number = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
            made = replace(made, dtype=dtype if is_number else np.dtype(np.float64))
        return made.stored(False).stored(sparse)


def _substitutes(numbers: Floats, refused: Any) -> Callable[[Floats], Floats]:
    """A function that replaces each refused number with the nearest accepted one below it, or the lowest."""
    accepted = np.flatnonzero(~refused)

    def substituted(inputs: Floats) -> Floats:
        below = np.maximum(np.searchsorted(numbers, inputs, "right") - 1, 0)
        above = np.minimum(np.searchsorted(numbers, inputs), len(numbers) - 1)
        stand_ins = numbers[accepted[np.maximum(np.searchsorted(accepted, below, "right") - 1, 0)]]
        return np.where(refused[below] | refused[above], stand_ins, inputs)

    return substituted


def _missing_where(numbers: Floats, flags: Any, missing: bool) -> Bins:
    """A step that turns the flagged numbers of a grid into missing, along with the gaps on either side."""
    last = np.flatnonzero(flags[1:] != flags[:-1])
    cuts = np.where(flags[last], np.nextafter(numbers[last + 1], -np.inf), numbers[last])
    values = tuple(None if flag else 0.0 for flag in flags[[*last, -1]])
    return Bins(tuple(cuts.tolist()), values, None if missing else 0.0)
