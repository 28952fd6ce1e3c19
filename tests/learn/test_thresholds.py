"""Learnt thresholds, on tables that hold their numbers as float32."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.paths import PENGUINS_CSV
from treerules.model.conditions import Ranges, simple_parts

pytestmark = pytest.mark.usefixtures("short_search")

PENGUINS = pd.read_csv(PENGUINS_CSV)
LEARNERS = {
    "cart": {},
    "unpruned": {"prune": "none"},
    "surrogates": {"prune": "none", "missing": "surrogate"},
    "id3": {"algorithm": "id3"},
    "forest": {"algorithm": "forest", "n_trees": 10},
    "compact": {"compact": True},
}


def cuts(rules):
    tests = (test for test in simple_parts(rules.conditions()) if isinstance(test, Ranges))
    return {(test.feature, cut) for test in tests for cut in test.cuts}


def crossed(rules, frame):
    """The thresholds that some value passes or fails only once it is rounded."""
    rounded = frame.select_dtypes("number").astype(np.float32).astype(np.float64)
    return [
        (name, cut) for name, cut in cuts(rules) if ((frame[name] <= cut) != (rounded[name] <= cut)).any()
    ]


@pytest.mark.parametrize("learner", LEARNERS)
def test_real_columns_give_the_same_labels(learner):
    rules = tr.fit(PENGUINS, "species", **LEARNERS[learner])
    assert crossed(rules, PENGUINS) == []
    assert max(len(repr(cut)) for _, cut in cuts(rules)) <= len("4012.5")
    as_real = ", ".join(f"{name}::REAL AS {name}" for name in PENGUINS.select_dtypes("number"))
    with duckdb.connect() as connection:
        connection.register("frame", PENGUINS)
        connection.execute(f"CREATE TABLE data AS SELECT * REPLACE ({as_real}) FROM frame")
        labels = [label for (label,) in connection.execute(tr.to_sql(rules)).fetchall()]
    assert labels == rules.predict(PENGUINS).tolist()


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("offset", "decimals"), [(0, 1), (0, 2), (-1234, 1), (50_000, 2), (0, 15)])
def test_no_value_crosses_a_threshold_by_rounding(learner, offset, decimals):
    rng = np.random.default_rng(decimals)
    x = rng.normal(size=(400, 3))
    frame = pd.DataFrame((x + offset).round(decimals), columns=list("abc"))
    rules = tr.fit(frame, x[:, 0] * x[:, 1] + x[:, 2] > 0.2, **LEARNERS[learner])
    assert len(cuts(rules)) > 1
    assert crossed(rules, frame) == []


def test_a_threshold_leaves_a_run_of_values_that_float32_cannot_tell_apart():
    seconds = 1_700_000_000 + np.arange(1000.0)
    frame = pd.DataFrame({"t": np.r_[seconds, np.tile(seconds[[0, -1]], 50)], "g": [0] * 1000 + [1] * 100})
    rules = tr.fit(frame, np.r_[np.zeros(1000), np.tile([1, 2], 50)], prune="none")
    assert {name for name, _ in cuts(rules)} == {"t", "g"}
    assert crossed(rules, frame) == []


@pytest.mark.parametrize("learner", ["cart", "compact"])
def test_a_cut_that_needs_float64_is_still_learnt(learner):
    frame = pd.DataFrame({"t": 1_700_000_000 + np.arange(200.0) // 10})
    late = frame.t > 1_700_000_009
    assert tr.fit(frame, late.to_numpy(), **LEARNERS[learner]).predict(frame).tolist() == late.tolist()


@pytest.mark.parametrize("decimals", [1, 15])
def test_a_long_table_has_no_crossed_threshold_either(decimals):
    x = np.random.default_rng(0).normal(size=(60_000, 2))
    frame = pd.DataFrame((x + 100).round(decimals), columns=list("ab"))
    assert crossed(tr.fit(frame, x[:, 0] * x[:, 1] > 0.2, prune="none", max_depth=7), frame) == []
