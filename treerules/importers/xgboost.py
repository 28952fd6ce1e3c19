"""XGBoost's models, read from the JSON document that it saves."""

import json
import math
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from treerules.importers.foreign import (
    ForeignModel,
    ForeignSplit,
    Importer,
    LibraryOutput,
    Nodes,
    estimator_output,
    known_class,
    require_fitted,
    require_within_limits,
    several_outputs,
)
from treerules.importers.inputs import Input
from treerules.importers.steps import TO_FLOAT32, Replace, SkippingZeros, among_codes, including
from treerules.model.conditions import at_most
from treerules.model.links import Link
from treerules.model.rules import Rule, Support
from treerules.model.schema import Kind
from treerules.util.errors import ConversionError

_OBJECTIVES = {
    Link.IDENTITY: (
        "reg:squarederror reg:linear reg:squaredlogerror reg:absoluteerror reg:pseudohubererror "
        "reg:quantileerror reg:expectileerror binary:logitraw rank:pairwise rank:ndcg rank:map"
    ),
    Link.LOGISTIC: "binary:logistic reg:logistic",
    Link.EXP: "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    Link.SOFTMAX: "multi:softprob multi:softmax",
    Link.STEP: "binary:hinge",
}
_LINKS = {objective: link for link, names in _OBJECTIVES.items() for objective in names.split()}
_INTEGER_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 9))
_NEGATIVE = at_most("", math.nextafter(0, -1))


def _read_live(model: Any, missing: float | None) -> ForeignModel | None:
    kind = known_class(model, "xgboost", ("Booster", "XGBClassifier", "XGBModel"))
    if kind is None:
        return None
    if kind == "Booster":
        try:
            document = json.loads(model.save_raw("json"))
        except ValueError:  # XGBoostError is one
            raise ConversionError("The XGBoost Booster is not fitted. Train it or load it first.") from None
        return _read(document, None, missing)
    require_fitted(model)
    if callable(model.objective):
        raise ConversionError(
            "The XGBoost model has a custom objective, so the meaning of its scores is unknown. "
            "Convert model.get_booster() for rules that give what its predict() gives."
        )
    document = json.loads(model.get_booster().save_raw("json"))
    wrapper = "classifier" if kind == "XGBClassifier" else "regressor"
    foreign = _read(document, wrapper, _own_missing(model.missing, missing))
    return replace(foreign, predict=estimator_output, thresholds_are_values=model.tree_method != "exact")


def _read_saved(document: Any, missing: float | None) -> ForeignModel | None:
    """A file that a scikit-learn wrapper saved behaves as that wrapper did."""
    if not isinstance(document, dict) or "learner" not in document:
        return None
    attributes = document["learner"].setdefault("attributes", {})
    wrapper, classes, rounds = None, None, 0
    if "scikit_learn" in attributes:
        # Before XGBoost 2, this held all of the wrapper's settings.
        settings = json.loads(attributes["scikit_learn"])
        classes = settings.get("classes_")
        wrapper = "classifier" if classes or settings.get("_estimator_type") == "classifier" else "regressor"
        if settings.get("missing") is not None and not math.isnan(settings["missing"]):
            missing = _own_missing(settings["missing"], missing)
        booster = document["learner"]["gradient_booster"]
        sizes = booster.get("gbtree", booster)["model"].get("gbtree_model_param", {})
        limit = attributes.get("best_ntree_limit", settings.get("best_ntree_limit"))
        if limit and "num_parallel_tree" not in sizes:
            # Before 1.6 the file does not give the size of a round, so each tree of a class counts as one.
            attributes["best_iteration"] = str(int(limit) - 1)
        rounds = int(attributes.get("best_iteration", -1)) + 1
    foreign = _read(document, wrapper, missing)
    if classes and len(classes) != len(foreign.classes):
        raise ValueError("its labels do not fit its classes")
    return replace(
        foreign,
        classes=classes or foreign.classes,
        predict=partial(foreign.predict, rounds=rounds),
        load=None if _has_probability_as_raw_base(document) else partial(_load, document),
    )


def _load(document: Any) -> Any:
    return import_module("xgboost").Booster(model_file=bytearray(json.dumps(document), "ascii"))


def _own_missing(own: float | None, given: float | None) -> float | None:
    if given is not None and given != own:
        raise ConversionError(
            f"The model has its own missing={own}. For another, convert model.get_booster()."
        )
    return own


def _has_probability_as_raw_base(document: Any) -> bool:
    """Before 1.3.1, `binary:logitraw` took the logit of `base_score`. Later versions misread such a file."""
    return document["learner"]["objective"]["name"] == "binary:logitraw" and document["version"] < [1, 3, 1]


def _read(document: Any, wrapper: str | None, missing: float | None) -> ForeignModel:
    learner = document["learner"]
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] == "gblinear":
        raise ConversionError("The XGBoost model is linear (booster='gblinear'), so it has no trees.")
    if int(parameters.get("num_target", 1)) > 1:
        raise several_outputs("XGBoost model")
    width, scores = int(parameters["num_feature"]), max(int(parameters["num_class"]), 1)
    require_within_limits(width, scores)
    objective = learner["objective"]["name"]
    link, classifies = _meaning(objective, wrapper, scores)
    base_link = Link.LOGISTIC if _has_probability_as_raw_base(document) else link
    model = booster.get("gbtree", booster)["model"]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * len(model["trees"])
    if len({len(weights), len(model["tree_info"]), len(model["trees"])}) > 1:
        raise ValueError("its lists of trees differ in length")
    count, notes = _trees_in_use(learner, model, scores, wrapper)
    categories = _categories(model, document["version"], width)
    types = learner.get("feature_types") or ["float"] * width
    if any(kind == "c" and known is None for kind, known in zip(types, categories, strict=True)):
        notes.append("The model stores no names for its categories, so the rules read their codes.")
    return ForeignModel(
        title=f"XGBoost {objective}",
        width=width,
        names=learner.get("feature_names") or None,
        trees=list(map(_nodes, model["trees"][:count], map(float, weights))),
        prepare=partial(_prepare, types, categories, missing),
        classes=range(max(scores, 2)) if classifies else (),
        tree_class=model["tree_info"][:count] if scores > 1 else (),
        base=_base_margins(parameters["base_score"], base_link, scores),
        link=link,
        notes=notes,
        predict=partial(_output, objective, missing),
        sparse_is_missing=True,
        thresholds_are_values=True,
        sums_in_float32=True,
    )


def _meaning(objective: str, wrapper: str | None, scores: int) -> tuple[Link, bool]:
    """The link, and whether the model gives classes."""
    link = _LINKS.get(objective)
    if link is None:
        raise ConversionError(f"This release does not know the XGBoost objective {objective!r}.")
    if (scores > 1) != (link is Link.SOFTMAX):
        raise several_outputs("XGBoost model")
    if wrapper == "classifier" and link in (Link.IDENTITY, Link.EXP):
        raise ConversionError(
            f"With the objective {objective!r} an XGBClassifier gives no probabilities. "
            "Convert model.get_booster() for rules that give its scores."
        )
    by_objective = wrapper is None and objective in ("binary:logistic", "binary:hinge")
    return link, scores > 1 or wrapper == "classifier" or by_objective


def _trees_in_use(learner: Any, model: Any, scores: int, wrapper: str | None) -> tuple[int, list[str]]:
    """After early stopping a wrapper predicts with the best round, and a Booster with every round."""
    best, count = learner.get("attributes", {}).get("best_iteration"), len(model["trees"])
    if best is None:
        return count, []
    rounds = int(best) + 1
    up_to_best = rounds * scores * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    if wrapper is not None or up_to_best >= count:
        return max(up_to_best, 0), []
    return count, [f"Like Booster.predict, these rules use every round, though the best was round {rounds}."]


def _base_margins(stored: str, link: Link, scores: int) -> list[float]:
    base = np.array(stored.strip("[]").split(","), np.float64)
    with np.errstate(all="ignore"):
        if link is Link.LOGISTIC:
            base = -np.log(1 / base.astype(np.float32) - 1)
        elif link is Link.EXP:
            base = np.log(base.astype(np.float32))
    return [float(str(margin)) for margin in np.broadcast_to(base, scores)]


def _categories(model: Any, version: list[int], width: int) -> list[Any]:
    """For each column its categories in the order of their codes, or None."""
    columns: list[Any] = []
    for stored in model.get("cats", {}).get("enc", ()):
        values = stored["values"]
        if "offsets" not in stored:
            columns.append(np.array(values).astype(_INTEGER_TYPES[stored["type"]]))
            continue
        text = bytes(value % 256 for value in values)
        if not text.isascii() and version < [3, 4]:
            raise ConversionError(
                f"XGBoost {'.'.join(map(str, version))} stores corrupt names for categories that are not "
                "ASCII, and this model has some. Fit it again with XGBoost 3.4.1 or later."
            )
        columns.append([text[start:end].decode() for start, end in pairwise(stored["offsets"])] or None)
    return columns or [None] * width


def _prepare(
    types: list[str], categories: list[Any], missing: float | None, inputs: list[Input]
) -> list[Input]:
    prepared = []
    for one, kind, known in zip(inputs, types, categories, strict=True):
        if kind == "i" and not one.steps:
            one.column.kind = one.column.kind or Kind.BOOLEAN
        one = one.as_number() if known is None else one.pandas_coded(known)
        if one.sparse_since is not None:  # the cells that a sparse matrix leaves out are missing, not zero
            before, after = one.steps[: one.sparse_since], one.steps[one.sparse_since :]
            one = replace(one, steps=(*before, SkippingZeros(after)))
        one = one.then(TO_FLOAT32)
        if missing is not None and not math.isnan(missing):
            one = one.then(Replace(Kind.FLOAT32.rounded(missing), None))
        prepared.append(one)
    return prepared


def _nodes(tree: Any, weight: float) -> Nodes:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise ConversionError(
            "The XGBoost model has multi-output trees. Fit it with multi_strategy='one_output_per_tree'."
        )
    segments = (tree.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    codes = {
        node: tree["categories"][start : start + size] for node, start, size in zip(*segments, strict=True)
    }
    with np.errstate(over="ignore"):
        # The split is `x < threshold`, and this is the last float64 that passes it.
        cuts = np.nextafter(np.array(tree["split_conditions"], np.float32).astype(np.float64), -np.inf)
    fields = ["split_conditions", "sum_hessian", "split_indices", "default_left"]
    fields += ["left_children", "right_children"]
    nodes: list[ForeignSplit | Rule] = []
    for node, (cut, value, cover, column, missing_left, left, right) in enumerate(
        zip(cuts.tolist(), *(tree[field] for field in fields), strict=True)
    ):
        if left == -1:
            support = Support(weight=float(cover)) if 0 <= cover < math.inf else None
            nodes.append(Rule((), weight * value + 0.0, support))
        elif node in codes:
            listed = including(among_codes(codes[node], not missing_left), _NEGATIVE, False)
            nodes.append(ForeignSplit(column, listed, right, left))
        else:
            nodes.append(ForeignSplit(column, at_most("", cut, bool(missing_left)), left, right))
    return nodes


def _output(
    objective: str, missing: float | None, booster: Any, frame: Any, rounds: int = 0
) -> LibraryOutput:
    """With zero `rounds`, every round is used."""
    predicted = booster.inplace_predict(frame, (0, rounds), missing=math.nan if missing is None else missing)
    return (predicted.astype(int), None) if objective == "multi:softmax" else (None, predicted)


_WRAPPERS = ("Classifier", "Regressor", "RFClassifier", "RFRegressor", "Ranker")
IMPORTER = Importer(
    _read_live, _read_saved, {"xgboost.core.Booster", *(f"xgboost.sklearn.XGB{name}" for name in _WRAPPERS)}
)
