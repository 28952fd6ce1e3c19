"""LightGBM's models, read from the text that it saves."""

import json
import math
import re
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from treerules.importers import lightgbm_dump
from treerules.importers.foreign import (
    ForeignModel,
    ForeignSplit,
    Importer,
    Nodes,
    known_class,
    require_fitted,
    require_within_limits,
)
from treerules.importers.inputs import Input
from treerules.importers.lightgbm_categories import category_columns, training_values
from treerules.importers.steps import Monotone, among_codes, including, set_bits
from treerules.model.conditions import Ranges, at_most
from treerules.model.links import Link
from treerules.model.rules import Combine, Rule, Support
from treerules.util.errors import ConversionError

_OBJECTIVES = {
    Link.IDENTITY: "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg",
    Link.LOGISTIC: "binary multiclassova cross_entropy",
    Link.EXP: "poisson gamma tweedie",
    Link.SOFTMAX: "multiclass",
    Link.SOFTPLUS: "cross_entropy_lambda",
}
_LINKS = {objective: link for link, names in _OBJECTIVES.items() for objective in names.split()}

# The bits of `decision_type`. With neither mode set, a missing value counts as zero.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8

_TINY = float(np.float32(1e-35))
_NEAR_ZERO = Ranges("", False, (math.nextafter(-_TINY, -1), _TINY))
_FLUSH_TO_ZERO = Monotone(lambda values: np.where(np.abs(values) <= _TINY, 0.0, values))


def _read_live(model: Any, missing: float | None) -> ForeignModel | None:
    kind = known_class(model, "lightgbm", ("Booster", "LGBMClassifier", "LGBMModel"))
    if kind is None:
        return None
    if kind == "Booster":
        return _read_text(model.model_to_string())
    require_fitted(model)
    return _read_text(model.booster_.model_to_string(), list(getattr(model, "classes_", ())))


def _read_saved(saved: Any, missing: float | None) -> ForeignModel | None:
    if isinstance(saved, dict) and "tree_info" in saved:
        return _read_text(lightgbm_dump.as_text(saved))  # which LightGBM itself cannot load
    if not (isinstance(saved, bytes) and saved.startswith((b"tree\n", b"tree\r\n"))):
        return None
    text = saved.decode().replace("\r\n", "\n")
    return replace(_read_text(text), load=lambda: import_module("lightgbm").Booster(model_str=text))


def _read_text(text: str, classes: list[Any] | None = None) -> ForeignModel:
    """A saved model. A wrapper knows its `classes`, which are empty for regression."""
    body, end, tail = text.partition("\nend of trees")
    if not end:  # as before LightGBM 2.1
        body, end, tail = text.partition("\nfeature importances:")
    # The names of categories come last, so a file that has lost its end could pass for one without any.
    if not (end and ("\npandas_categorical:" in tail or tail.rstrip().endswith("end of parameters"))):
        raise ValueError("it is cut short")
    header, *trees = map(_fields, body.split("\nTree="))
    scores, width = int(header["num_tree_per_iteration"]), int(header["max_feature_idx"]) + 1
    require_within_limits(width, scores)
    if len(trees) % scores or ("tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees)):
        raise ValueError("some of its trees are absent")
    objective, link, scale = _objective(header.get("objective", "custom"), scores)
    if classes is None or scores > max(len(classes), 1):
        classes = list(range(max(scores, 2))) if scores > 1 or objective == "binary" else []
    if classes and (link not in (Link.LOGISTIC, Link.SOFTMAX) or len(classes) != max(scores, 2)):
        raise ConversionError(
            f"The LGBMClassifier's objective {objective!r} gives no probabilities for its "
            f"{len(classes)} classes. Convert model.booster_ for rules that give its scores."
        )
    if any("default_value" in tree for tree in trees):
        raise ConversionError("This file is from an early LightGBM 2.0, whose splits have another meaning.")
    names, seen = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    return ForeignModel(
        library="LightGBM",
        variety=objective,
        width=width,
        names=None if names == [f"Column_{index}" for index in range(width)] else names,
        trees=list(map(_nodes, trees)),
        prepare=partial(_prepare, seen, tail),
        classes=classes,
        combine=Combine.MEAN if "average_output" in header else Combine.SUM,
        tree_class=[index % scores for index in range(len(trees))] if scores > 1 else (),
        link=link,
        scale=scale,
        training_midpoints=lambda index: training_values(seen[index]),
    )


def _fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def _objective(line: str, scores: int) -> tuple[str, Link, float]:
    name, *words = line.split()
    if name not in _LINKS:
        raise ConversionError(
            f"The LightGBM model has a custom or unknown objective ({name}), so the meaning of its scores "
            "is unknown. Fit it with a built-in objective."
        )
    if (scores > 1) != name.startswith("multiclass"):
        raise ValueError("its objective does not fit its classes")
    options = dict(word.partition(":")[::2] for word in words)
    link = Link.SQUARE if "sqrt" in options and _LINKS[name] is Link.IDENTITY else _LINKS[name]
    return name, link, float(options.get("sigmoid", 1))


def _nodes(tree: dict[str, str]) -> Nodes:
    def numbers(field: str, kind: Any) -> list[Any]:
        return list(map(kind, tree.get(field, "").split()))

    if tree.get("is_linear", "0") != "0":
        raise ConversionError(
            "The LightGBM model has linear leaves, and a rule gives a constant. Fit it without linear_tree."
        )
    values = numbers("leaf_value", float)
    rows = numbers("leaf_count", float)
    known = len(rows) == len(values) and all(0 <= count < math.inf for count in rows)
    leaves = [Rule((), value, Support(rows[leaf]) if known else None) for leaf, value in enumerate(values)]
    boundaries, words = numbers("cat_boundaries", int), numbers("cat_threshold", int)
    nodes: list[ForeignSplit | Rule] = []
    for column, threshold, flags, *children in zip(
        numbers("split_feature", int),
        numbers("threshold", float),
        *(numbers(field, int) for field in ("decision_type", "left_child", "right_child")),
        strict=True,
    ):
        if flags & _CATEGORICAL:
            start, end = boundaries[int(threshold) : int(threshold) + 2]
            test = among_codes(set_bits(words[start:end]), missing=False)
        else:
            test = _numeric_test(threshold, flags)
        # Leaves are numbered -1, -2 and so on, and here they follow the splits.
        nodes.append(
            ForeignSplit(
                column, test, *(child if child >= 0 else len(leaves) - 2 - child for child in children)
            )
        )
    if len(nodes) != len(leaves) - 1:
        raise ValueError("a tree's leaves do not fit its splits")
    return [*nodes, *leaves]


def _numeric_test(threshold: float, flags: int) -> Ranges:
    if not flags & (_ZERO_IS_MISSING | _NAN_IS_MISSING):
        return at_most("", threshold, missing=threshold >= 0)
    test = at_most("", threshold, missing=bool(flags & _DEFAULT_LEFT))
    return including(test, _NEAR_ZERO, test.missing) if flags & _ZERO_IS_MISSING else test


def _prepare(ranges: list[str], tail: str, inputs: list[Input]) -> list[Input]:
    stored = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    lists = (json.loads(stored[1]) if stored else None) or []
    named = dict(zip(category_columns(lists, ranges, tail, inputs), lists, strict=True))
    for one in inputs:
        if one.column.in_matrix and not one.steps and np.issubdtype(one.dtype, np.integer):
            one.column.float32 = True  # LightGBM casts an array of integers, though not a frame
    coded = [
        one.pandas_coded(named[index]) if index in named else one.as_number()
        for index, one in enumerate(inputs)
    ]
    return [one if one.sparse or one.is_encoded else one.then(_FLUSH_TO_ZERO) for one in coded]


_WRAPPERS = ("Classifier", "Regressor", "Ranker")
IMPORTER = Importer(
    _read_live,
    _read_saved,
    {"lightgbm.basic.Booster", *(f"lightgbm.sklearn.LGBM{name}" for name in _WRAPPERS)},
)
