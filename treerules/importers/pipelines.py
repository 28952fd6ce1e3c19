"""Pipelines, searches and the transformers that hold other transformers, followed step by step."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treerules.importers.foreign import known_class, require_fitted
from treerules.importers.inputs import Input
from treerules.importers.stages import LIBRARIES, Stage, package_of, selected_columns
from treerules.importers.transformers import TRANSFORMERS, scaled
from treerules.model.ruleset import RuleSet
from treerules.util.errors import ConversionError


def unwrap(model: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The named transformers and the final estimator, through any pipelines and searches."""
    transformers: list[tuple[str, Any]] = []
    while _is_pipeline(model) or known_class(model, "sklearn", ("BaseSearchCV",)):
        if _is_pipeline(model):
            transformers += _flattened(model, model.steps[:-1])
            model = model.steps[-1][1]
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            raise ConversionError(
                f"The {type(model).__name__} has no best estimator. Fit it first, with refit=True."
            )
    return transformers, model


def rules_of(model: Any) -> RuleSet | None:
    """The rules of a model that is rules already, or one of treerules' own estimators."""
    transformers, estimator = unwrap(model)
    rules = getattr(estimator, "rules_", estimator)
    return rules if isinstance(rules, RuleSet) and not transformers else None


def entry(transformers: list[tuple[str, Any]]) -> tuple[Any, int]:
    """The names, if any, and the number of the columns that a pipeline is given; 0 if it keeps no record."""
    _, first = transformers[0]
    _kind(first)
    return getattr(first, "feature_names_in_", None), getattr(first, "n_features_in_", 0)


def applied(transformers: list[tuple[str, Any]], inputs: list[Input]) -> list[Input]:
    """The columns that come out of some transformers, one after the other."""
    if not transformers:
        return inputs
    inputs, end = _in_order(Stage.before(inputs), transformers, inputs)
    return [replace(one, origin=end.rows and (end.rows, index)) for index, one in enumerate(inputs)]


def _in_order(
    stage: Stage, steps: Iterable[tuple[str, Any]], inputs: list[Input]
) -> tuple[list[Input], Stage]:
    for name, step in steps:
        inputs = _transformed(stage.inside(name, step), inputs)
        stage = stage.after(lambda rows, step=step: step.transform(rows))  # type: ignore[misc]
    return inputs, stage


def _transformed(stage: Stage, inputs: list[Input]) -> list[Input]:
    step = stage.step
    if _passes_through(step):
        return inputs
    kind = _kind(step)
    if getattr(step, "n_features_in_", len(inputs)) != len(inputs):
        raise ConversionError(f"The {stage.title} was fitted on other columns. Fit the pipeline.")
    if kind in _COMPOSITES:
        return _COMPOSITES[kind](stage, inputs)
    if kind in TRANSFORMERS:
        return list(TRANSFORMERS[kind](step, inputs))
    from treerules.importers.probing.folding import probed

    return probed(stage, inputs)


def _kind(step: Any) -> str | None:
    if _is_pipeline(step):
        return "Pipeline"
    kind = known_class(step, "sklearn", {*_COMPOSITES, *TRANSFORMERS})
    is_stateless = kind == "FeatureUnion" or hasattr(step, "func")
    if (kind or package_of(step) in LIBRARIES) and not is_stateless:
        require_fitted(step)
    return kind


def _is_pipeline(model: Any) -> bool:
    return any(known_class(model, package, ("Pipeline",)) for package in ("sklearn", "imblearn"))


def _flattened(pipeline: Any, steps: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each step that acts at prediction, named as `set_params` names it."""
    skips_samplers = known_class(pipeline, "imblearn", ("Pipeline",))
    for name, step in steps:
        if _is_pipeline(step):
            yield from ((f"{name}__{inner}", part) for inner, part in _flattened(step, step.steps))
        elif not _passes_through(step) and not (skips_samplers and hasattr(step, "fit_resample")):
            yield name, step


def _passes_through(step: Any) -> bool:
    if step is None or isinstance(step, str):
        return True
    return known_class(step, "sklearn", ("FunctionTransformer",)) is not None and step.func is None


def _in_sequence(stage: Stage, inputs: list[Input]) -> list[Input]:
    return _in_order(stage, _flattened(stage.step, stage.step.steps), inputs)[0]


def _by_column(stage: Stage, inputs: list[Input]) -> list[Input]:
    transformer, outputs = stage.step, []
    for name, part, columns in transformer.transformers_:
        indices = transformer._transformer_to_input_indices[name]
        # One name, and not a list of them, gives the part a column alone.
        selection = partial(selected_columns, indices=indices[0] if np.isscalar(columns) else indices)
        outputs += _branch(stage.after(selection), name, part, [inputs[index] for index in indices])
    return [one.stored(transformer.sparse_output_) for one in outputs]


def _side_by_side(stage: Stage, inputs: list[Input]) -> list[Input]:
    outputs = [
        one for name, part in stage.step.transformer_list for one in _branch(stage, name, part, inputs)
    ]
    sparse = any(one.sparse for one in outputs)
    return [one.stored(sparse) for one in outputs]


def _branch(parent: Stage, name: str, part: Any, inputs: list[Input]) -> list[Input]:
    if not inputs or (isinstance(part, str) and part == "drop"):
        return []
    stage = parent.inside(name, part)
    outputs = _transformed(stage, inputs)
    weight = (parent.step.transformer_weights or {}).get(name)
    if weight is None:
        return outputs
    if not weight > 0:
        raise stage.unsupported(f"has the weight {weight}, which is not above zero")
    return scaled(outputs, [(np.multiply, weight)])


_COMPOSITES = {"Pipeline": _in_sequence, "ColumnTransformer": _by_column, "FeatureUnion": _side_by_side}
