"""A live CatBoost model or its file, as a `ForeignModel`."""

import json
import math
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from treerules.importers.catboost import categories
from treerules.importers.catboost.splits import MEAN_COUNTERS, ModelSplits, read_splits
from treerules.importers.catboost.trees import Branch, Leaf, Symmetric, branch, built_trees
from treerules.importers.foreign import (
    ForeignModel,
    Importer,
    LibraryOutput,
    known_class,
    not_fitted,
    require_within_limits,
    several_outputs,
)
from treerules.importers.inputs import Input
from treerules.importers.steps import TO_FLOAT32
from treerules.model.links import Link
from treerules.util.errors import ConversionError

_KINDS = ("CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker", "CatBoost")
_LOG_LOSSES = ("Poisson", "Tweedie")
_NEVER = -1000.0  # a score whose exponential is zero


def _read_live(model: Any, missing: float | None) -> ForeignModel | None:
    kind = known_class(model, "catboost", _KINDS)
    return _model(_as_json(model), kind) if kind else None


def _read_saved(saved: Any, missing: float | None) -> ForeignModel | None:
    if isinstance(saved, bytes) and saved.startswith(b"CBM1"):
        try:
            model = import_module("catboost").CatBoost().load_model(blob=saved)
        except ImportError:
            raise ConversionError(
                "This is CatBoost's binary format, which needs the package catboost. Install it, or give "
                "the file from save_model('model.json', format='json')."
            ) from None
        return replace(_model(_as_json(model)), load=lambda: model)
    if not (isinstance(saved, dict) and "features_info" in saved):
        return None
    # CatBoost reads the sums of these counters back from its JSON as integers.
    misread = any(counter["ctr_type"] in MEAN_COUNTERS for counter in saved["features_info"].get("ctrs", ()))
    return replace(_model(saved), load=None if misread else partial(_from_json, saved))


def _as_json(model: Any) -> Any:
    if not model.is_fitted():
        raise not_fitted(model)
    for what, columns, basis in (
        ("text", model.get_text_feature_indices(), "all the words of a text"),
        ("embedding", model.get_embedding_feature_indices(), "a mix of a vector's coordinates"),
    ):
        if columns:
            names = ", ".join(repr(model.feature_names_[column]) for column in columns)
            raise ConversionError(
                f"The CatBoost model has {what} features ({names}), which are impossible to write as rules: "
                f"its splits read scores computed from {basis}. Compute such numbers as columns of their "
                f"own, and fit on those without {what}_features."
            )
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        return json.loads(path.read_bytes())


def _from_json(saved: Any) -> Any:
    catboost = import_module("catboost")
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(json.dumps(saved, ensure_ascii=False), "utf-8")
        try:
            return catboost.CatBoost().load_model(str(path), format="json")
        except catboost.CatBoostError as error:
            raise ValueError(error) from error


def _model(saved: Any, kind: str | None = None) -> ForeignModel:
    """`kind` is the class of a live model, which decides what its `predict` gives."""
    info, scores = saved["model_info"], _score_count(saved)
    # A sum of models has no params.
    objective = info.get("params", {}).get("loss_function") or json.loads(info.get("loss_function", "{}"))
    loss = objective.get("type", "model")
    classes, trained = _classes(info, loss, kind)
    if scores > 1 and (len(trained) != scores or loss in ("MultiLogloss", "MultiCrossEntropy")):
        raise several_outputs(f"CatBoost model with the loss {loss}")
    model_splits = read_splits(saved)
    require_within_limits(len(model_splits.names), len(classes))
    scale, bias = saved.get("scale_and_bias", (1, 0))

    def spread(values: Any, absent: float = 0.0) -> Any:
        """Rows of the model's scores as outcomes, with a score for each class that training lacked too."""
        values = np.array(values, np.float64).reshape(-1, scores) + 0.0
        if scores == 1:
            return values[:, 0].tolist()
        padded = np.full((len(values), len(classes)), absent)
        padded[:, trained] = values
        return list(map(tuple, padded.tolist()))

    def leaves(values: Any, weights: Any) -> list[Leaf]:
        with np.errstate(all="ignore"):  # the rules refuse a score that is not finite
            outcomes = spread(np.multiply(values, scale))
        return [Leaf(*pair) for pair in zip(outcomes, weights or [math.nan] * len(outcomes), strict=True)]

    trees: list[Symmetric | Branch | Leaf] = [_branches(root, leaves) for root in saved.get("trees") or ()]
    for tree in saved.get("oblivious_trees") or ():
        splits = [split["split_index"] for split in tree["splits"] or ()]
        if len(tree["leaf_values"]) != scores << len(splits):
            raise ValueError("a tree's leaves do not fit its splits")
        trees.append(Symmetric(splits, leaves(tree["leaf_values"], tree.get("leaf_weights"))))
    if not classes:
        link = Link.EXP if loss in _LOG_LOSSES and kind in (None, "CatBoostRegressor") else Link.IDENTITY
    else:
        link = Link.SOFTMAX if scores > 1 and loss != "MultiClassOneVsAll" else Link.LOGISTIC
    (start,) = spread(np.broadcast_to(bias or 0, scores), _NEVER)
    absent = [repr(label) for index, label in enumerate(classes) if scores > 1 and index not in trained]
    foreign = ForeignModel(
        title=f"CatBoost {loss}",
        width=len(model_splits.names),
        names=model_splits.names if any(model_splits.names) else None,
        trees=[],
        prepare=partial(_prepare, model_splits),
        build_trees=partial(built_trees, model_splits, trees),
        classes=classes,
        base=start if scores > 1 else [start],
        link=link,
        notes=[f"Training had no rows of {', '.join(absent)}, so the base rules that out."] if absent else (),
        predict=partial(_predict, classes, link, kind),
    )
    threshold = float(info.get("binclass_probability_threshold", 0.5))
    return _with_own_threshold(foreign, threshold) if classes and scores == 1 else foreign


def _score_count(saved: Any) -> int:
    for tree in saved.get("oblivious_trees") or ():
        return len(tree["leaf_values"]) >> len(tree["splits"] or ())
    for node in saved.get("trees") or ():
        while "value" not in node:
            node = node["left"]
        return np.size(node["value"])
    raise ConversionError("The model has no trees. Fit it first.")


def _classes(info: Any, loss: str, kind: str | None) -> tuple[list[Any], list[int]]:
    """The labels, and the indices of those that training had rows of."""
    stored = info.get("class_params") or info.get("multiclass_params")
    if kind in ("CatBoostRegressor", "CatBoostRanker"):
        return [], []
    if not stored:
        binary = kind == "CatBoostClassifier" or loss in ("Logloss", "CrossEntropy")
        return ([0, 1], [0, 1]) if binary else ([], [])
    trained = list(map(int, stored["class_to_label"]))
    count = max(stored["classes_count"], max(trained) + 1)
    require_within_limits(0, count)
    return stored["class_names"] or list(range(count)), trained


def _with_own_threshold(foreign: ForeignModel, threshold: float) -> ForeignModel:
    """CatBoost cuts the score at the threshold's logit, which matters only to a row right on it.

    No row is on a round threshold, but one that was picked from the model's probabilities has such a row.
    """
    if not 0 < threshold < 1:
        raise ConversionError(
            f"The CatBoost model has the probability threshold {threshold:g}. Set one between 0 and 1."
        )
    if round(threshold, 6) == threshold:
        return foreign if threshold == 0.5 else replace(foreign, threshold=threshold)
    note = f"The boundary is the score at the model's probability threshold, {threshold!r}."
    return replace(foreign, boundary=-math.log(1 / threshold - 1), notes=[note])


def _branches(root: Any, leaves: Any) -> Branch | Leaf:
    """A Depthwise or Lossguide tree."""
    queue = [root]
    for node in queue:
        if "value" not in node:
            queue += node["left"], node["right"]
    ends = [node for node in queue if "value" in node]
    found = leaves([node["value"] for node in ends], [node.get("weight", math.nan) for node in ends])
    made: dict[int, Branch | Leaf] = dict(zip(map(id, ends), found, strict=True))
    for node in reversed(queue):
        if "value" not in node:
            children = made[id(node["left"])], made[id(node["right"])]
            made[id(node)] = branch(node["split"]["split_index"], *children)
    return made[id(root)]


def _prepare(model: ModelSplits, inputs: list[Input]) -> list[Input]:
    coded = categories.coded(model, inputs)
    return [coded.get(index) or one.as_number().then(TO_FLOAT32) for index, one in enumerate(inputs)]


def _predict(classes: list[Any], link: Link, kind: str | None, model: Any, frame: Any) -> LibraryOutput:
    plain = kind in (None, "CatBoost")  # which gives raw scores unless it is told otherwise
    if not classes:
        is_log = plain and link is Link.EXP
        return None, model.predict(frame, prediction_type="Exponent") if is_log else model.predict(frame)
    if plain:
        labels, shares = (model.predict(frame, prediction_type=name) for name in ("Class", "Probability"))
    else:
        labels, shares = model.predict(frame), model.predict_proba(frame)
    indices = {label: index for index, label in enumerate(classes)}
    return [indices[label] for label in labels.ravel().tolist()], shares


IMPORTER = Importer(_read_live, _read_saved)
