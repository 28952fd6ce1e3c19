"""A fitted model, with each of its inputs traced back to a column of the user's table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from treerules.importers import assumptions, pipelines
from treerules.importers.assemble import Folded, class_labels, fold_tests
from treerules.importers.columns import column_names, entry_inputs, read_sample
from treerules.importers.foreign import ForeignModel
from treerules.importers.inputs import Input, RawColumn
from treerules.importers.libraries import IMPORTERS
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.util.errors import ConversionError, OptionError


class ConversionOptions(NamedTuple):
    features: Sequence[str] | None = None
    classes: Sequence[Label] | None = None
    target: str | None = None
    dummies: Sequence[str] = ()
    data: Any = None
    missing: float | None = None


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

    @property
    def columns(self) -> list[RawColumn]:
        return list(dict.fromkeys(one.column for one in self.entries))


def trace(model: Any, options: ConversionOptions, named_as: RuleSet | None = None) -> TracedModel:
    """`named_as` are rules once converted from the model, which show the `features` and `dummies` given."""
    sample = None if options.data is None else read_sample(options.data)
    transformers, estimator = pipelines.unwrap(model)
    foreign = _read(estimator, options.missing)
    own_names, width = pipelines.entry(transformers) if transformers else (foreign.names, foreign.width)
    if named_as is not None:
        options = _implied_names(options, list(named_as.schema), own_names, width)
    names = column_names(own_names, width, options.features, sample, options.target)

    def traced(float32: Collection[str] = ()) -> tuple[list[Input], list[Input]]:
        entries = inputs = entry_inputs(names, options.dummies, sample, float32)
        for name, transformer in transformers:
            inputs = pipelines.transformed(name, transformer, inputs)
        if len(inputs) != foreign.width:
            raise ConversionError(f"The model reads {foreign.width} columns, but is given {len(inputs)}.")
        return entries, foreign.prepare(inputs)

    entries, inputs = traced()
    folded = fold_tests(foreign, inputs)
    if sample is None:
        assumptions.require_true_dummies(names, entries, inputs, folded)
    if float32 := assumptions.float32_columns(foreign, entries, inputs, folded, lambda some: traced(some)[1]):
        entries, inputs = traced(float32)
        folded = fold_tests(foreign, inputs)
    labels = class_labels(foreign.classes, options.classes)
    return TracedModel(model, foreign, own_names, entries, inputs, folded, labels)


def _implied_names(options: ConversionOptions, names: list[str], own: Any, width: int) -> ConversionOptions:
    known = set(() if own is None else own)
    new = [name for name in names if name not in known and name.replace(" ", "_") not in known]
    replaced = known.difference(names)
    if own is not None and all(any(column.startswith(f"{name}_") for column in replaced) for name in new):
        return options._replace(dummies=new)
    return options._replace(features=names) if len(names) == width else options


def _read(model: Any, missing: float | None) -> ForeignModel:
    foreign = model if isinstance(model, ForeignModel) else None
    for importer in IMPORTERS:
        foreign = foreign or importer.read_live(model, missing)
    if isinstance(model, type):
        raise ConversionError(f"{model.__name__} is a class. Convert a fitted {model.__name__}() instead.")
    if foreign is None:
        raise ConversionError(
            f"The {type(model).__name__} cannot be converted. treerules converts the decision trees, forests "
            "and gradient boosting of scikit-learn, XGBoost and LightGBM, alone or at the end of a pipeline."
        )
    if missing is not None and not foreign.takes_missing:
        raise OptionError("Only XGBoost models take the option missing.")
    return foreign
