"""The JSON of LightGBM's `dump_model`, rewritten as the text that `save_model` gives."""

import json
import math
from collections import defaultdict
from typing import Any

from treerules.util.limits import MAX_CATEGORIES

_MISSING_MODES = {"None": 0, "Zero": 4, "NaN": 8}
_INFINITY = 1e300  # JSON has none, so LightGBM writes this
_LARGEST_CODE = 100 * MAX_CATEGORIES


def as_text(dump: Any) -> str:
    header = {
        key: dump[key] for key in ("num_tree_per_iteration", "max_feature_idx", "objective") if key in dump
    }
    header["feature_names"] = dump["feature_names"]
    header["feature_infos"] = [_seen(dump["feature_infos"].get(name)) for name in dump["feature_names"]]
    if dump["average_output"]:
        header["average_output"] = ""
    sections = [header, *(_fields(tree["tree_structure"]) for tree in dump["tree_info"])]
    body = "\nTree=\n".join("\n".join(_line(*field) for field in section.items()) for section in sections)
    return f"{body}\nend of trees\npandas_categorical:{json.dumps(dump.get('pandas_categorical'))}"


def _line(key: str, value: Any) -> str:
    return f"{key}={' '.join(map(str, value)) if isinstance(value, list) else value}"


def _seen(values: Any) -> str:
    if values is None:
        return "none"
    return ":".join(map(str, values["values"])) or f"[{values['min_value']}:{values['max_value']}]"


def _fields(root: Any) -> dict[str, Any]:
    fields: dict[str, Any] = defaultdict(list, cat_boundaries=[0])
    splits = []

    def number(node: Any) -> int:
        if "split_feature" in node:
            splits.append(node)
            return len(splits) - 1
        fields["leaf_value"].append(node["leaf_value"])
        fields["leaf_count"].append(node.get("leaf_count", ""))
        fields["is_linear"] = int("leaf_const" in node)
        return -len(fields["leaf_value"])

    number(root)
    for split in splits:
        threshold, categorical = split["threshold"], split["decision_type"] == "=="
        if categorical:
            fields["threshold"].append(len(fields["cat_boundaries"]) - 1)
            fields["cat_threshold"] += _bit_words(list(map(int, threshold.split("||"))))
            fields["cat_boundaries"].append(len(fields["cat_threshold"]))
        else:
            fields["threshold"].append(threshold * math.inf if abs(threshold) >= _INFINITY else threshold)
        flags = categorical + 2 * bool(split["default_left"]) + _MISSING_MODES[split["missing_type"]]
        fields["decision_type"].append(flags)
        fields["split_feature"].append(split["split_feature"])
        for side in ("left_child", "right_child"):
            fields[side].append(number(split[side]))
    return fields


def _bit_words(codes: list[int]) -> list[int]:
    if not 0 <= min(codes) <= max(codes) <= _LARGEST_CODE:
        raise ValueError(f"its category codes are not from 0 to {_LARGEST_CODE:,}")
    words = [0] * (max(codes) // 32 + 1)
    for code in codes:
        words[code // 32] |= 1 << code % 32
    return words
