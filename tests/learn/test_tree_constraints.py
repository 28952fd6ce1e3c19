"""`monotone` and `min_leaf`, held to what the written rules do with rows."""

import itertools

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate, reference
from treerules.util.errors import TreeRulesError


def table(seed, rows=400):
    """The score rises with `up` and falls with `down`, but for waves that tempt a tree to say otherwise."""
    rng = np.random.default_rng(seed)
    up, down, other = rng.integers(0, 12, rows), rng.integers(0, 9, rows) / 4, rng.integers(0, 4, rows)
    kind = rng.choice(list("abcdef"), rows, p=[0.4, 0.3, 0.2, 0.06, 0.03, 0.01])
    score = up / 4 + np.sin(up * 1.5 + other) - down + np.cos(down * 5) + (kind == "b") + (kind > "d") * 3
    frame = pd.DataFrame({"up": up, "down": down, "other": other, "kind": kind})
    frame = frame.mask(rng.random(frame.shape) < [0.1, 0.02, 0.1, 0.02])
    return frame, score + rng.normal(size=rows), rng.uniform(0.05, 4, rows)


MONOTONE = [
    {},
    {"prune": "none"},
    {"prune": "none", "max_leaves": 9},
    {"holdout": 0.3},
    {"algorithm": "forest", "n_trees": 5},
    {"algorithm": "forest", "n_trees": 5, "combine": "mean"},
]
FOR_CLASSES = [
    {"prune": "none", "criterion": "entropy"},
    {"prune": "error_based"},
    {"prune": "none", "class_weight": "balanced"},
    {"prune": "none", "threshold": 0.3},
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("classes", "options"),
    [*itertools.product([False, True], MONOTONE), *((True, options) for options in FOR_CLASSES)],
)
def test_monotone_holds_along_every_line_of_rows(classes, options, seed):
    frame, score, weights = table(seed)
    answers, event = (np.where(score > 0.5, "a", "b") if seed < 2 else np.where(score > 0.5, "b", "a")), {}
    if classes:
        event = {"positive": "a" if seed < 2 else "b"}
    rules = tr.fit(
        frame,
        answers if classes else score,
        monotone={"up": 1, "down": -1},
        sample_weight=weights if seed % 2 else None,
        **options | event,
    )
    rules = generate.reread(rules)
    axes = [np.arange(-1, 13, 0.5), np.arange(-1, 10) / 4, range(4), list("abcdefz")]
    rows = pd.DataFrame(itertools.product(*([*axis, None] for axis in axes)), columns=frame.columns)
    outputs = [rules.predict(rows)]
    if classes:
        positive = event["positive"]
        outputs = [
            rules.predict_proba(rows)[:, rules.classes.index(positive)],
            1.0 * (outputs[0] == positive),
        ]
    for output in outputs:
        grid = output.reshape([len(axis) + 1 for axis in axes])
        assert (np.diff(grid[:-1], axis=0) >= 0).all() and (np.diff(grid[:, :-1], axis=1) <= 0).all()
    assert np.ptp(outputs[0]) > 0 and {"up", "down"} & {feature.name for feature in rules.used_features}


@pytest.mark.parametrize("seed", range(5))
def test_a_monotone_stump_is_the_best_cut_that_rises(seed):
    rng = np.random.default_rng(seed)
    x, y = np.arange(60), rng.normal(size=60)
    rising = [cut for cut in range(1, 60) if y[:cut].mean() < y[cut:].mean()]
    best = min(rising, key=lambda cut: y[:cut].var() * cut + y[cut:].var() * (60 - cut), default=60)
    answers = tr.fit({"x": x}, y, monotone={"x": 1}, max_depth=1, prune="none").predict({"x": x})
    assert (answers == answers[0]).sum() == best


def test_missing_values_may_go_against_the_direction():
    x = np.r_[np.arange(20.0), [np.nan] * 20]
    for y in (1.5 * np.isnan(x), -1.5 * np.isnan(x)):
        assert tr.fit({"x": x}, y, monotone={"x": 1}, prune="none").predict({"x": x}).tolist() == y.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "id3"},
        {"algorithm": "c45"},
        {"missing": "surrogate"},
        {"missing": "blend"},
        {"subtree_raising": True},
    ],
)
def test_monotone_is_refused_where_it_would_not_hold(options):
    frame, score, _ = table(0)
    with pytest.raises(TreeRulesError, match="monotone"):
        tr.fit(frame, score > 0, monotone={"up": 1}, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("missing", ["side", "branch", "surrogate", "common", "blend"])
@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45", "forest"])
def test_every_rule_has_min_leaf_rows(algorithm, missing, seed):
    frame, score, weights = table(seed)
    options = {"cart": {"prune": "none"}, "forest": {"n_trees": 2}}.get(algorithm, {})
    options |= [{}, {"sample_weight": weights}, {"class_weight": {True: 3}}, {}][seed]
    least = [2, 7, 15, 30][seed]
    rules = tr.fit(frame, score > 0.5, algorithm=algorithm, missing=missing, min_leaf=least, **options)
    assert rules.leaf_count > len(rules.lists)
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for block in rules.lists:
        assert min(support.rows for support in block.answers.supports) >= least - 1e-6
        if missing != "blend":
            fired = [reference.fire(rules, block, row)[0].id for row in rows]
            assert min(map(fired.count, block.answers.ids)) >= least


def test_a_rare_category_does_not_stop_a_multiway_split():
    kinds = ["a"] * 10 + ["b"] * 10 + ["c"] * 12 + ["d"]
    rules = tr.fit({"kind": kinds}, kinds, algorithm="id3", min_leaf=5)
    assert sorted(support.rows for support in rules.lists[0].answers.supports) == [10, 11, 12]


def test_the_estimators_count_real_rows_under_whole_weights():
    frame, score, weights = table(0)
    model = tr.TreeRegressor(min_leaf=10, prune="none").fit(frame, score, np.ceil(weights))
    assert np.unique(model.predict(frame), return_counts=True)[1].min() >= 10


def test_monotone_bounds_reach_the_subtrees_that_threads_share():
    rng = np.random.default_rng(0)
    x = rng.random((40_000, 2))
    y = x[:, 0] + np.sin(9 * x[:, 0] + 6 * x[:, 1]) + rng.normal(size=len(x))
    rules = tr.fit(x, y, monotone={"x0": 1}, prune="none", max_depth=7)
    rows = np.array(list(itertools.product(np.linspace(0, 1, 100), repeat=2)))
    assert (np.diff(rules.predict(rows).reshape(100, 100), axis=0) >= 0).all() and rules.leaf_count > 20
