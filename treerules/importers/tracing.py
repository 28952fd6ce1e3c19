"""A fitted model, with each of its inputs traced back to a column of the user's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from treerules.core.errors import ConversionError, OptionError
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Label
from treerules.importers import assumptions, lightgbm, pipelines, scikit, xgboost
from treerules.importers.assemble import Folded, class_labels, fold_tests
from treerules.importers.columns import column_names, entry_inputs, read_sample
from treerules.importers.foreign import ForeignModel
from treerules.importers.inputs import Input, RawColumn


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
    if foreign.library == "XGBoost" and foreign.names is None and not transformers and options.missing != 0:
        foreign.notes = [
            *foreign.notes,
            "To XGBoost, a cell left out of a sparse matrix is missing, not zero.",
        ]
    own_names, width = pipelines.entry(transformers) if transformers else (foreign.names, foreign.width)
    if named_as is not None:
        options = _implied_names(options, list(named_as.schema), own_names, width)
    names = column_names(own_names, width, options.features, sample, options.target)

    def traced(entries: list[Input]) -> list[Input]:
        inputs = entries
        for name, transformer in transformers:
            inputs = pipelines.transformed(name, transformer, inputs)
        if len(inputs) != foreign.width:
            raise ConversionError(f"The model reads {foreign.width} columns, but is given {len(inputs)}.")
        return foreign.prepare(inputs)

    entries = entry_inputs(names, options.dummies, sample)
    inputs = traced(entries)
    folded = fold_tests(foreign, inputs)
    if sample is None:
        assumptions.require_true_dummies(names, entries, inputs, folded)
        if transformers and foreign.library == "XGBoost":
            singles = [replace(one, dtype="float32") for one in entry_inputs(names, options.dummies, None)]
            assumptions.require_float64_scaling(inputs, traced(singles), folded)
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
    foreign = foreign or scikit.read(model) or xgboost.read(model, missing) or lightgbm.read(model)
    if isinstance(model, type):
        raise ConversionError(f"{model.__name__} is a class. Convert a fitted {model.__name__}() instead.")
    if foreign is None:
        raise ConversionError(
            f"The {type(model).__name__} cannot be converted. treerules converts the decision trees, forests "
            "and gradient boosting of scikit-learn, XGBoost and LightGBM, alone or at the end of a pipeline."
        )
    if missing is not None and foreign.library != "XGBoost":
        raise OptionError("Only XGBoost models take the option missing.")
    return foreign
