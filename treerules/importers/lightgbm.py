"""LightGBM's models, read from the text that it saves or the JSON that it dumps."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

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
from treerules.importers.steps import Monotone, among_codes, including, set_bits
from treerules.model.conditions import Ranges, at_most
from treerules.model.links import Link
from treerules.model.rules import Combine, Rule, Support
from treerules.model.schema import Kind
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
_MISSING_MODES = {"None": 0, "Zero": _ZERO_IS_MISSING, "NaN": _NAN_IS_MISSING}
_DUMPED_INFINITY = 1e300  # JSON has no infinity
_LINEAR = "The LightGBM model has linear leaves, and a rule gives a constant. Fit it without linear_tree."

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
        return _read_dump(saved)  # which LightGBM itself cannot load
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
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees):
        raise ValueError("some of its trees are absent")
    if any("default_value" in tree for tree in trees):
        raise ConversionError("This file is from an early LightGBM 2.0, whose splits have another meaning.")
    stored = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    declared = re.search(r"^\[categorical_feature: ([0-9,]+)\]", tail, re.MULTILINE)
    as_dumped = {
        "feature_names": header["feature_names"].split(" "),
        "average_output": "average_output" in header,
        "pandas_categorical": stored and json.loads(stored[1]),
        "categorical_feature": declared[1].split(",") if declared else (),
    }
    return _model(header | as_dumped, header["feature_infos"].split(" "), list(map(_nodes, trees)), classes)


def _read_dump(dump: Any) -> ForeignModel:
    seen = [
        ":".join(map(str, info["values"])) or f"[{info['min_value']}:{info['max_value']}]" if info else "none"
        for info in map(dump["feature_infos"].get, dump["feature_names"])
    ]
    return _model(dump, seen, [_dumped_nodes(tree["tree_structure"]) for tree in dump["tree_info"]], None)


def _model(header: Any, seen: list[str], trees: list[Nodes], classes: list[Any] | None) -> ForeignModel:
    """`seen` has each column's training values: `[low:high]`, `code:code:...`, or `none` if constant."""
    scores, width = int(header["num_tree_per_iteration"]), int(header["max_feature_idx"]) + 1
    require_within_limits(width, scores)
    if len(trees) % scores:
        raise ValueError("some of its trees are absent")
    objective, link, scale = _objective(header.get("objective", "custom"), scores)
    if classes is None or scores > max(len(classes), 1):
        classes = list(range(max(scores, 2))) if scores > 1 or objective == "binary" else []
    if classes and (link not in (Link.LOGISTIC, Link.SOFTMAX) or len(classes) != max(scores, 2)):
        raise ConversionError(
            f"The LGBMClassifier's objective {objective!r} gives no probabilities for its "
            f"{len(classes)} classes. Convert model.booster_ for rules that give its scores."
        )
    names, declared = header["feature_names"], set(map(int, header.get("categorical_feature", ())))
    return ForeignModel(
        title=f"LightGBM {objective}",
        width=width,
        names=None if names == [f"Column_{index}" for index in range(width)] else names,
        trees=trees,
        prepare=partial(_prepare, header.get("pandas_categorical") or [], seen, declared),
        classes=classes,
        combine=Combine.MEAN if header["average_output"] else Combine.SUM,
        tree_class=[index % scores for index in range(len(trees))] if scores > 1 else (),
        link=link,
        scale=scale,
        training_midpoints=lambda index: _training_values(seen[index]),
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
        raise ConversionError(_LINEAR)
    values = numbers("leaf_value", float)
    leaves = list(map(_leaf, values, numbers("leaf_count", float) or [math.nan] * len(values)))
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
        yes, no = (child if child >= 0 else len(leaves) - 2 - child for child in children)
        nodes.append(ForeignSplit(column, test, yes, no))
    if len(nodes) != len(leaves) - 1:
        raise ValueError("a tree's leaves do not fit its splits")
    return [*nodes, *leaves]


def _dumped_nodes(root: Any) -> Nodes:
    queue, nodes = [root], list[ForeignSplit | Rule]()
    for node in queue:
        if "leaf_const" in node:
            raise ConversionError(_LINEAR)
        if "split_feature" not in node:
            nodes.append(_leaf(float(node["leaf_value"]), float(node.get("leaf_count", math.nan))))
            continue
        if node["decision_type"] == "==":
            test = among_codes(map(int, node["threshold"].split("||")), missing=False)
        else:
            threshold = float(node["threshold"])
            flags = _DEFAULT_LEFT * bool(node["default_left"]) | _MISSING_MODES[node["missing_type"]]
            test = _numeric_test(threshold * (1 if abs(threshold) < _DUMPED_INFINITY else math.inf), flags)
        nodes.append(ForeignSplit(int(node["split_feature"]), test, len(queue), len(queue) + 1))
        queue += node["left_child"], node["right_child"]
    return nodes


def _leaf(value: float, rows: float) -> Rule:
    return Rule((), value, Support(rows) if 0 <= rows < math.inf else None)


def _numeric_test(threshold: float, flags: int) -> Ranges:
    if not flags & (_ZERO_IS_MISSING | _NAN_IS_MISSING):
        return at_most("", threshold, missing=threshold >= 0)
    test = at_most("", threshold, missing=bool(flags & _DEFAULT_LEFT))
    return including(test, _NEAR_ZERO, test.missing) if flags & _ZERO_IS_MISSING else test


def _prepare(lists: list[Any], seen: list[str], declared: set[int], inputs: list[Input]) -> list[Input]:
    named = dict(zip(_category_columns(lists, seen, declared, inputs), lists, strict=True)) if lists else {}
    for one in inputs:
        if one.column.in_matrix and not one.steps and np.issubdtype(one.dtype, np.integer):
            one.column.float32 = True  # LightGBM casts an array of integers, though not a frame
    coded = [
        one.pandas_coded(named[index]) if index in named else one.as_number()
        for index, one in enumerate(inputs)
    ]
    return [one if one.sparse or one.is_encoded else one.then(_FLUSH_TO_ZERO) for one in coded]


def _training_values(seen: str) -> list[float]:
    return [] if seen == "none" else list(map(float, seen.strip("[]").split(":")))


def _category_columns(lists: list[Any], seen: list[str], declared: set[int], inputs: list[Input]) -> Any:
    """The column of each list of pandas categories. LightGBM saves the lists in order, but not their columns.

    Usually those are the columns that it split as categories. They are not where a category was ordered,
    or `categorical_feature` was given.
    """
    shown = {index for index, one in enumerate(inputs) if not one.steps and one.column.declared_categorical}
    if len(shown) == len(lists):
        return sorted(shown)
    categorical = declared | {index for index, values in enumerate(seen) if values[0] not in "[n"}
    are_text = [any(isinstance(category, str) for category in categories) for categories in lists]

    def fits(column: int, number: int) -> bool:
        """Whether its training values could be codes of that list, and its sample mostly is in it."""
        lowest, cells = 0 if seen[column][0] == "[" else -1, inputs[column].column.sample
        if not all(
            x.is_integer() and lowest <= x < len(lists[number]) for x in _training_values(seen[column])
        ):
            return False
        if inputs[column].steps or cells is None or cells.kind is Kind.TEXT or are_text[number]:
            return True
        return bool(np.isin(cells.values[~cells.missing], lists[number]).mean() > 0.5)

    def has_last_code(column: int, number: int) -> bool:
        return max(_training_values(seen[column]), default=None) == len(lists[number]) - 1

    def fits_as_well(column: int, number: int) -> bool:
        """Text in the wrong column fails on any table, but numbers would be misread in silence."""
        own = usual[0][number]
        rivals = has_last_code(column, number) or not has_last_code(own, number)
        return column == own or (not are_text[number] and rivals and fits(column, number))

    usual = _matches(seen, len(lists), shown | categorical, fits) if len(categorical) <= len(lists) else []
    matches = usual if len(usual) > 1 else _matches(seen, len(lists), shown, fits_as_well if usual else fits)
    if len(matches) != 1:
        raise ConversionError(
            "The LightGBM model does not say which columns its category names belong to, and its splits do "
            "not settle it. Give some of the training rows as data (--data)."
        )
    return matches[0]


def _matches(
    seen: list[str], lists: int, required: set[int], fits: Callable[[int, int], bool]
) -> list[tuple[int, ...]]:
    """Up to two ways to give each list a column, which differ on a column that trees can read."""
    # By the number of lists matched so far, then by what the match means for the trees.
    matches: dict[int, dict[tuple[int, ...], tuple[int, ...]]] = {0: {(): ()}}
    for index, values in enumerate(seen):
        following = {} if index in required else {matched: dict(found) for matched, found in matches.items()}
        for matched, found in matches.items():
            if matched < lists and fits(index, matched):
                longer = following.setdefault(matched + 1, {})
                for effect, columns in found.items():
                    if len(longer) < 2:
                        longer[effect if values == "none" else (*effect, index, matched)] = (*columns, index)
        matches = following
    return list(matches.get(lists, {}).values())


_WRAPPERS = ("Classifier", "Regressor", "Ranker")
IMPORTER = Importer(
    _read_live,
    _read_saved,
    {"lightgbm.basic.Booster", *(f"lightgbm.sklearn.LGBM{name}" for name in _WRAPPERS)},
)
