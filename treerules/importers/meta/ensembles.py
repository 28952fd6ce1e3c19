"""Voting, Bagging, AdaBoost and IsolationForest."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treerules.importers.foreign import ForeignModel, LibraryOutput, with_leaves
from treerules.importers.inputs import Input
from treerules.importers.meta.parts import joined, pooled, read_part, unsupported, with_outcomes
from treerules.model.links import Link
from treerules.model.members import Pooling
from treerules.model.rules import Combine, Rule
from treerules.model.stages import Calibrator, Sigmoid
from treerules.util.errors import ConversionError
from treerules.util.floats import lowest_float

_ISOLATION_NOTE = (
    "Each rule gives minus its path length. The probability of the first class, the outliers, is the "
    "anomaly score, which is minus score_samples."
)


def read_voting(model: Any) -> ForeignModel:
    members = {name: member for name, member in model.named_estimators_.items() if member != "drop"}
    parts = [read_part(model, f"the member {name!r}", member) for name, member in members.items()]
    hard = getattr(model, "voting", None) == "hard"
    return pooled(model, parts, Pooling.VOTE if hard else Pooling.MEAN, model._weights_not_none)


def read_bagging(model: Any) -> ForeignModel:
    parts = _clones(model)
    if any(len(part.classes) != len(getattr(model, "classes_", ())) for part in parts):
        raise unsupported(
            model, "has a member whose sample lacked a class", "Raise max_samples, and fit again."
        )
    votes = parts[0].classes and not hasattr(model.estimators_[0], "predict_proba")
    columns = [own.tolist() for own in model.estimators_features_]
    return _on_one_array(
        model, pooled(model, parts, Pooling.VOTE if votes else Pooling.MEAN, columns=columns)
    )


def read_adaboost(model: Any) -> ForeignModel:
    parts, columns = _clones(model), [range(model.n_features_in_)] * len(model.estimators_)
    weights = model.estimator_weights_[: len(parts)].tolist()
    if getattr(model, "algorithm", None) == "SAMME.R":
        raise unsupported(model, "uses SAMME.R", "Fit it with algorithm='SAMME'.")
    if not hasattr(model, "classes_"):
        # A first round that is no better than chance is kept, with a weight of zero.
        foreign = pooled(model, parts, Pooling.MEDIAN, weights if parts[1:] else None, columns)
    elif len(model.classes_) < 2:
        raise ConversionError("The AdaBoostClassifier was fitted on one class. Fit it on two or more.")
    elif all(part.combine is Combine.FIRST for part in parts):
        foreign = _weighted_labels(parts, weights, float(model.estimator_weights_.sum()), columns)
    elif len(model.classes_) == 2:  # its decision function is the share of the votes, spread from -2 to 2
        votes = pooled(model, parts, Pooling.VOTE, weights, columns)
        foreign = replace(votes, calibration=[Calibrator(1, Sigmoid(4.0, -2.0))], decision=None)
    else:
        raise unsupported(model, "boosts ensembles on more than two classes", "Let it boost single trees.")
    return _on_one_array(model, foreign, takes_missing=False)


def _weighted_labels(
    parts: list[ForeignModel], weights: list[float], total: float, columns: Sequence[Sequence[int]]
) -> ForeignModel:
    """Each tree adds its weight to its class, and takes as much from the others together."""
    others = len(parts[0].classes) - 1

    def outcomes(weight: float) -> list[Any]:
        against = -1 / others * weight
        vectors = [(against,) * own + (weight,) + (against,) * (others - own) for own in range(others + 1)]
        return vectors if others > 1 else [against, weight]

    parts = [
        replace(part, trees=[with_outcomes(part.trees[0], outcomes(weight))])
        for part, weight in zip(parts, weights, strict=True)
    ]
    if others == 1:
        return joined(parts, columns, link=Link.LOGISTIC, scale=2 / total, decision=lambda s: 2 * (s / total))
    return joined(parts, columns, link=Link.SOFTMAX, scale=1 / total / others, decision=lambda s: s / total)


def read_isolation_forest(model: Any) -> ForeignModel:
    from sklearn.ensemble._iforest import _average_path_length

    parts, width = _clones(model), model.n_features_in_
    for part, depths, unbuilt in zip(
        parts, model._decision_path_lengths, model._average_path_length_per_tree, strict=True
    ):
        lengths = (depths + unbuilt - 1.0)[[isinstance(node, Rule) for node in part.trees[0]]]
        part.trees = [with_leaves(part.trees[0], (0.0 - lengths).tolist())]
    usual = len(parts) * _average_path_length([model._max_samples])
    if not usual[0]:
        raise ConversionError(
            "The IsolationForest has one row in each tree. Raise max_samples, and fit again."
        )
    with np.errstate(over="ignore"):
        boundary = lowest_float(lambda score: bool((-(2 ** (score / usual)) - model.offset_)[0] < 0))
    sampled = model._max_features != width
    foreign = joined(
        parts,
        [own.tolist() if sampled else range(width) for own in model.estimators_features_],
        classes=[-1, 1],
        score_class=0,
        link=Link.EXP,
        scale=math.log(2) / usual.item(),
        boundary=boundary,
        notes=[_ISOLATION_NOTE],
        predict=_outliers,
    )
    return _on_one_array(model, foreign)


def _outliers(model: Any, rows: Any) -> LibraryOutput:
    return (model.predict(rows) == 1).astype(int), 1 + model.score_samples(rows)


def _clones(model: Any) -> list[ForeignModel]:
    return [read_part(model, "the estimator", member) for member in model.estimators_]


def _on_one_array(model: Any, foreign: ForeignModel, takes_missing: bool = True) -> ForeignModel:
    """For a meta-estimator that turns a frame into one array before its members see it."""
    names, prepare = getattr(model, "feature_names_in_", None), partial(_as_array, foreign, takes_missing)
    return replace(foreign, width=model.n_features_in_, names=names, prepare=prepare)


def _as_array(foreign: ForeignModel, takes_missing: bool, inputs: list[Input]) -> list[Input]:
    types = {one.dtype for one in inputs}
    if len(types) > 1 and all(isinstance(own, np.dtype | type) for own in types):
        common = np.result_type(*types)
        inputs = [replace(one, dtype=common) for one in inputs]
    for one in () if takes_missing else inputs:
        one.refuse_missing()
    return foreign.prepare(inputs)
