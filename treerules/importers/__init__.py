"""Models from scikit-learn, XGBoost and LightGBM as rules.

A reader per library gives a `ForeignModel`. Each of its inputs is traced through the pipeline to one
raw column, each split is moved back along that trace, and the result is checked against the model.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from treerules.core.errors import ConversionError, OptionError
from treerules.core.files import STANDARD_STREAM
from treerules.core.memory import bulk_allocation
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Label
from treerules.core.table_file import TableFile
from treerules.importers import doubts, files, lightgbm, pipelines, scikit, xgboost
from treerules.importers.assemble import assemble, class_labels, fold_tests
from treerules.importers.columns import Sample, column_names, entry_inputs, read_sample
from treerules.importers.foreign import ForeignModel
from treerules.importers.inputs import Input


@dataclass(frozen=True)
class _Options:
    features: Sequence[str] | None
    classes: Sequence[Label] | None
    target: str | None
    dummies: Sequence[str]
    data: Any
    sample: Sample | None
    missing: float | None


def convert(
    model: Any,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    target: str | None = None,
    dummies: Sequence[str] = (),
    data: Any = None,
    missing: float | None = None,
    allow_pickle: bool = False,
) -> RuleSet:
    """Rules that answer as a fitted model does. What cannot be converted exactly is refused.

    Args:
        model: A scikit-learn, XGBoost or LightGBM model, a pipeline or search that ends in one,
            or the path of a saved model.
        features: Names for the columns that the model is given, in their order.
        classes: Names for the model's classes, in its order.
        target: The name of what it predicts.
        dummies: The columns that `pandas.get_dummies` replaced. The rules then read these.
        data: Some rows as the rules will read them. They supply the names and types that a model does
            not store, such as which columns are booleans, and the conversion is checked on them too.
        missing: For XGBoost boosters and files, the number that stood for a missing value in training.
        allow_pickle: Whether the file may be a pickle, which runs code when it is opened.
    """
    for option, names in (("features", features), ("classes", classes)):
        if isinstance(names, str):
            raise OptionError(f"{option} takes a list of names, not one string.")
    sample = None if data is None else read_sample(data)
    originals = [dummies] if isinstance(dummies, str) else list(dummies)
    options = _Options(features, classes, target, originals, data, sample, missing)
    with bulk_allocation():
        if not isinstance(model, str | os.PathLike):
            return _convert(model, options)
        with files.naming_file(model):
            return _convert(files.open_model(model, allow_pickle, missing), options)


def _convert(model: Any, options: _Options) -> RuleSet:
    transformers, estimator = pipelines.unwrap(model)
    rules = getattr(estimator, "rules_", estimator)
    if isinstance(rules, RuleSet) and not transformers:
        if options.dummies or any(
            option is not None for option in (options.features, options.classes, options.target)
        ):
            raise OptionError("This model is rules already, so it takes no options. Edit its text instead.")
        return rules
    foreign = _read(estimator, options.missing)
    if foreign.library == "XGBoost" and foreign.names is None and not transformers and options.missing != 0:
        foreign.notes = [
            *foreign.notes,
            "To XGBoost, a cell left out of a sparse matrix is missing, not zero.",
        ]
    own_names, width = pipelines.entry(transformers) if transformers else (foreign.names, foreign.width)
    names = column_names(own_names, width, options.features, options.sample, options.target)

    def traced(entries: list[Input]) -> list[Input]:
        inputs = entries
        for name, transformer in transformers:
            inputs = pipelines.transformed(name, transformer, inputs)
        if len(inputs) != foreign.width:
            raise ConversionError(f"The model reads {foreign.width} columns, but is given {len(inputs)}.")
        return foreign.prepare(inputs)

    entries = entry_inputs(names, options.dummies, options.sample)
    inputs = traced(entries)
    folded = fold_tests(foreign, inputs)
    if options.sample is None:
        doubts.require_true_dummies(names, entries, inputs, folded)
        if transformers and foreign.library == "XGBoost":
            singles = [replace(one, dtype="float32") for one in entry_inputs(names, options.dummies, None)]
            doubts.require_float64_scaling(inputs, traced(singles), folded)
    labels = class_labels(foreign.classes, options.classes)
    columns = list(dict.fromkeys(one.column for one in entries))
    rules = assemble(foreign, inputs, folded, columns, labels, options.target)
    if model is not foreign:
        from treerules.importers.selfcheck import SelfCheck

        one_per_input = [next(iter(tests.values())) for tests in folded.values()]
        SelfCheck(model, foreign, rules, entries, own_names, labels).run(one_per_input, _rows(rules, options))
    return rules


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


def _rows(rules: RuleSet, options: _Options) -> Any:
    """The sample's columns that the rules read. A file is read again, now that their types are known."""
    if options.sample is None:
        return None
    from treerules.tables.reading import read_for

    path = options.data.path if isinstance(options.data, TableFile) else options.data
    is_file = isinstance(path, str | os.PathLike) and path != STANDARD_STREAM
    return read_for(rules, options.data if is_file else options.sample.table)
