"""The three kinds of split in a CatBoost model, as its JSON stores them. Columns go by their flat index."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.importers.catboost.hashing import Keys
from treerules.model.table import Flags
from treerules.util.errors import ConversionError

MEAN_COUNTERS = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")
_EMPTY_BUCKET = 2**64 - 1  # saved along with the keys


class Above(NamedTuple):
    """A number, as float32, is above the border."""

    column: int
    border: float


class OneHot(NamedTuple):
    """A category has the hash."""

    column: int
    hash: int


@dataclass(eq=False)
class CounterTable:
    """Training counts for each combination of some categories, and of the outcomes of some plain splits."""

    kind: str
    columns: list[int]
    bits: list[Above | OneHot]
    keys: Keys
    """Sorted."""
    counts: NDArray[np.float64]
    """A row for each key, then zeros for a combination that training never met."""
    denominator: int


class Counter(NamedTuple):
    """A statistic of a table's counts, which CatBoost calls a CTR, is above the border."""

    table: CounterTable
    values: NDArray[np.float32]
    """For each row of the table's counts."""
    border: float

    @property
    def unseen_pass(self) -> bool:
        return bool(self.values[-1] > self.border)

    @property
    def exceptions(self) -> Flags:
        """The keys that go the other way than an unseen one."""
        return (self.values[:-1] > self.border) != self.unseen_pass


Split = Above | OneHot | Counter


@dataclass
class ModelSplits:
    """Every split that the trees can make, and what is known of the columns that they read."""

    by_index: dict[int, Split]
    """By the `split_index` that the trees give."""
    tables: list[CounterTable]
    numeric: list[int]
    categorical: list[int]
    missing_is_high: set[int]
    """The numeric columns in which a missing value is above every border. Elsewhere it is below them."""
    names: list[str]
    """Of the columns; empty strings if the model was fitted on an array."""
    stored_categories: list[str]
    """Of all columns together, if the model was saved with its pool."""


def read_splits(saved: Any) -> ModelSplits:
    info = saved["features_info"]
    numbers, categories = info.get("float_features", []), info.get("categorical_features", [])
    numeric, categorical = ([one["flat_feature_index"] for one in some] for some in (numbers, categories))
    names = {one["flat_feature_index"]: one.get("feature_id", "") for one in numbers + categories}
    splits: list[Split] = []
    for column, feature in zip(numeric, numbers, strict=True):
        splits += [Above(column, border) for border in _as_float32(feature["borders"] or [])]
    for column, feature in zip(categorical, categories, strict=True):
        splits += [OneHot(column, int(value)) for value in feature.get("values") or ()]
    tables: dict[str, CounterTable] = {}
    for counter in info.get("ctrs", ()):
        if (name := counter["identifier"]) not in tables:
            tables[name] = _table(counter, saved["ctr_data"][name], numeric, categorical)
        values = _statistic(counter, tables[name])
        splits += [Counter(tables[name], values, border) for border in _as_float32(counter["borders"])]
    _require_distinct_tables(saved)
    return ModelSplits(
        dict(enumerate(splits)),
        list(tables.values()),
        numeric,
        categorical,
        {
            column
            for column, feature in zip(numeric, numbers, strict=True)
            if feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
        },
        [names[column] for column in range(len(numeric) + len(categorical))],
        [str(entry["value"]) for entry in info.get("cat_features_hash") or ()],
    )


def _as_float32(numbers: list[Any]) -> list[float]:
    if np.isnan(rounded := np.array(numbers, np.float32)).any():
        raise ValueError("a border is not a number")
    return rounded.tolist()


def _table(counter: Any, stored: Any, numeric: list[int], categorical: list[int]) -> CounterTable:
    columns, bits = [], list[Above | OneHot]()
    for element in counter["elements"]:
        if element["combination_element"] == "cat_feature_value":
            columns.append(categorical[element["cat_feature_index"]])
        elif element["combination_element"] == "float_feature":
            bits.append(Above(numeric[element["float_feature_index"]], *_as_float32([element["border"]])))
        else:
            bits.append(OneHot(categorical[element["cat_feature_index"]], int(element["value"])))
    rows = np.array(stored["hash_map"], object).reshape(-1, stored["hash_stride"])
    keys = np.array(list(map(int, rows[:, 0])), np.uint64)
    order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY_BUCKET)]
    counts = np.vstack([rows[order, 1:].astype(np.float64), np.zeros(rows.shape[1] - 1)])
    return CounterTable(
        counter["ctr_type"], columns, bits, keys[order], counts, stored["counter_denominator"]
    )


def _statistic(counter: Any, table: CounterTable) -> NDArray[np.float32]:
    """A smoothed ratio of counts. Each step rounds to float32 as CatBoost's does, or ties would differ."""
    counts, target = table.counts, counter["target_border_idx"]
    if table.kind == "Borders":
        part, whole = counts[:, target + 1 :].sum(axis=1), counts.sum(axis=1)
    elif table.kind == "Buckets":
        part, whole = counts[:, target], counts.sum(axis=1)
    elif table.kind in ("Counter", "FeatureFreq"):
        part, whole = counts[:, 0], np.full(len(counts), table.denominator)
    elif table.kind in MEAN_COUNTERS:
        part, whole = counts.T
    else:
        raise ConversionError(f"The CatBoost model has counters of type {table.kind}, which are unsupported.")
    prior, prior_weight, shift, scale = (
        np.float32(counter[name]) for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    with np.errstate(all="ignore"):
        return ((part.astype(np.float32) + prior) / (whole.astype(np.float32) + prior_weight) + shift) * scale


def _require_distinct_tables(saved: Any) -> None:
    """The JSON names a table by its type and columns alone, and keeps only one of those that share them."""
    options = saved["model_info"].get("params", {}).get("cat_feature_params", {})
    lists = [options.get("simple_ctrs", ()), options.get("combinations_ctrs", ())]
    binnings = defaultdict(set)
    for index, counters in enumerate([*lists, *options.get("per_feature_ctrs", {}).values()]):
        for counter in counters:
            binnings[index, counter["ctr_type"]].add(str(counter.get("target_binarization")))
    used = [str({**counter, "borders": None}) for counter in saved["features_info"].get("ctrs", ())]
    if used and (len(set(used)) < len(used) or any(len(found) > 1 for found in binnings.values())):
        raise ConversionError(
            "The CatBoost model has several counter tables of one type for the same columns, which is "
            "unsupported, since its JSON keeps only one. Give each type of counter one TargetBorderCount, "
            "and sum models without KeepAllTables."
        )
