"""A fitted model, with each of its inputs traced back to a column of the user's table."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from treerules.importers import assumptions, pipelines
from treerules.importers.columns import DataSample, column_names, entry_inputs, example_rows, read_sample
from treerules.importers.foreign import ForeignAnyOf, ForeignModel, ForeignSplit
from treerules.importers.inputs import Folded, Input, RawColumn, back_together
from treerules.importers.libraries import read_live
from treerules.importers.stages import Stage, no_tree_model
from treerules.model.conditions import Ranges
from treerules.model.schema import Feature, Kind, Label
from treerules.util.errors import ConversionError, OptionError


@dataclass
class TracedModel:
    model: Any
    """The live model with its pipeline; for a library's own file, `foreign` again."""
    foreign: ForeignModel
    own_names: Any
    """What the model calls the columns that it is given."""
    entries: list[Input]
    """The columns that the model is given."""
    inputs: list[Input]
    """The columns that its trees read."""
    folded: Folded
    labels: list[Label]
    """In the model's order."""
    derived: Sequence[Feature] = ()
    """Those of its columns that a formula makes, after the columns that the formulas read."""

    @property
    def columns(self) -> list[RawColumn]:
        return list(dict.fromkeys(one.column for one in self.entries))

    @property
    def split_columns(self) -> list[RawColumn]:
        used = {self.inputs[index].column for index in self.folded}
        return [column for column in self.columns if column in used]


def trace(
    model: Any,
    data: Any,
    target: str | None,
    features: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    dummies: Sequence[str] = (),
    missing: float | None = None,
    converted: list[str] | None = None,
    derived: Sequence[Feature] = (),
) -> TracedModel:
    """`converted` lists the features of rules made from the model, which imply `features` and `dummies`."""
    sample = None if data is None else read_sample(data, derived)
    transformers, estimator = pipelines.unwrap(model)
    foreign = _read(estimator, missing, bool(transformers))
    own_names, width = pipelines.entry(transformers) if transformers else (foreign.names, foreign.width)
    if not width and model is not foreign:
        own_names = _names_in(sample, target, converted or features, transformers)
        width = len(own_names)
        foreign.width = foreign.width or width
    if converted is not None:
        features, dummies = _implied_names(converted, own_names, width)
    names = column_names(own_names, width, features, sample, target)

    def traced(float32: Collection[str] = ()) -> tuple[list[Input], list[Input]]:
        entries = inputs = entry_inputs(names, dummies, sample, float32)
        if sample is not None:
            rows = cache(partial(example_rows, sample, entries, own_names))
            inputs = [replace(one, origin=(rows, index)) for index, one in enumerate(entries)]
        inputs = foreign.prepared(pipelines.applied(transformers, inputs))
        _take_kinds(entries, derived)
        return entries, inputs

    entries, inputs = traced()
    if foreign.build_trees:
        foreign.trees = foreign.build_trees(inputs)
    folded = _fold_tests(foreign, inputs)
    if sample is None:
        assumptions.require_true_dummies(names, entries, inputs, folded)
        if foreign.sparse_is_missing:
            assumptions.require_dense_training(inputs, folded)
    if float32 := assumptions.float32_columns(foreign, entries, inputs, folded, lambda some: traced(some)[1]):
        entries, inputs = traced(float32)
        folded = _fold_tests(foreign, inputs)
    labels = _class_labels(foreign.classes, classes)
    return TracedModel(model, foreign, own_names, entries, inputs, folded, labels, derived)


def _take_kinds(entries: list[Input], derived: Sequence[Feature]) -> None:
    """Formulas show what a model may not: the kind of a column that it barely reads, and booleans."""
    kinds = {feature.name: feature.kind.family for feature in derived if not feature.kind.is_temporal}
    for column in (one.column for one in entries if one.column.name in kinds):
        if column.kind is None or (column.kind, kinds[column.name]) == (Kind.NUMBER, Kind.BOOLEAN):
            column.kind = kinds[column.name]


def _names_in(
    sample: DataSample | None,
    target: str | None,
    given: Sequence[str] | None,
    transformers: list[tuple[str, Any]],
) -> list[str]:
    """The columns of a pipeline whose first step keeps no record of them."""
    if sample is None:
        raise (Stage().inside(*transformers[0]) if transformers else Stage()).needs_data()
    return list(given or (name for name in sample.table.columns if name != target))


def _implied_names(names: list[str], own: Any, width: int) -> tuple[list[str] | None, list[str]]:
    """The `features` and `dummies` that give these names to the model's `own`."""
    known = set(() if own is None else own)
    new = [name for name in names if name not in known and name.replace(" ", "_") not in known]
    replaced = known.difference(names)
    if own is not None and all(any(column.startswith(f"{name}_") for column in replaced) for name in new):
        return None, new
    return names if len(names) == width else None, []


def _read(model: Any, missing: float | None, in_pipeline: bool) -> ForeignModel:
    foreign = model if isinstance(model, ForeignModel) else read_live(model, missing)
    if isinstance(model, type):
        raise ConversionError(f"{model.__name__} is a class. Convert a fitted {model.__name__}() instead.")
    if foreign is None:
        raise ConversionError(("At the end of the pipeline: " if in_pipeline else "") + no_tree_model(model))
    if missing is not None and not foreign.sparse_is_missing:
        raise OptionError("Only XGBoost models take the option missing.")
    return foreign


def _class_labels(own: Sequence[Any], given: Sequence[Any] | None) -> list[Label]:
    """The labels in the model's order, as plain text, integers or booleans."""
    if given is not None and len(given) != len(own):
        has = f"has {len(own)} classes" if len(own) else "predicts a number"
        raise OptionError(f"The model {has}, but classes names {len(given)}.")
    plain = [
        label.item() if isinstance(label, np.generic) else label
        for label in (own if given is None else given)
    ]
    labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in plain]
    types = set(map(type, labels))
    if len(set(labels)) < len(labels) or len(types) > 1 or not types <= {str, int, bool}:
        raise OptionError(
            "The classes must be distinct, and all text, integers or booleans. Name them with classes."
        )
    return labels


def _fold_tests(foreign: ForeignModel, inputs: list[Input]) -> Folded:
    tests: dict[int, dict[Ranges, Any]] = defaultdict(dict)
    for node in chain.from_iterable(foreign.trees):
        if isinstance(node, ForeignSplit):
            tests[node.column][node.test] = None
        elif isinstance(node, ForeignAnyOf):
            for column, test in chain.from_iterable(node.options):
                tests[column][test] = None
    if not tests.keys() <= set(range(len(inputs))):
        raise ConversionError("The model is damaged: it splits on a column that it lacks.")
    if any(cut != cut for found in tests.values() for test in found for cut in test.cuts):
        raise ConversionError("The model has a threshold that is not a number.")
    moved = back_together([inputs[index] for index in tests], list(map(list, tests.values())))
    return {
        index: dict(zip(found, raw, strict=True))
        for (index, found), raw in zip(tests.items(), moved, strict=True)
    }
