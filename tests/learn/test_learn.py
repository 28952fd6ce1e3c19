"""The grower against brute force and scikit-learn, and every learner against its exports."""

import itertools
import math
import os
import random
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treerules as tr
from tests import generate
from tests.agreement import assert_exports_agree
from tests.paths import ROOT
from tests.python_exports import module_of
from tests.seeds import seeds
from treerules.learn import decisions, grower, presort
from treerules.learn.kernels.layout import CACHED_ROWS
from treerules.learn.learners import make_grower
from treerules.learn.options import MISSING, PRUNING, Options
from treerules.learn.preparing import prepare
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for

PENGUINS = pd.read_csv(ROOT / "examples" / "penguins.csv")
CREDIT = pd.read_csv(ROOT / "tests" / "data" / "credit.csv")


def mixed_table(seed, rows=40, classes=3, gaps=0.15):
    """Few distinct values, so that ties, constant columns and conflicting duplicates all occur."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "n": rng.integers(0, 7, rows) / 10,
            "wide": rng.normal(size=rows),
            "t": rng.choice(list("abcde"), rows),
            "b": pd.array(rng.random(rows) < 0.5, "boolean"),
            "size": pd.Categorical.from_codes(rng.integers(0, 3, rows), ["S", "M", "L"], ordered=True),
            "code": pd.Categorical(rng.choice([3, 10, 42], rows)),
            "same": 1.0,
        }
    )
    y = rng.integers(0, classes, rows) if classes else rng.integers(0, 30, rows) / 4
    return frame.mask(rng.random(frame.shape) < gaps), y


def loss(criterion, y, weights):
    if criterion == "squared_error":
        return (weights * (y - np.average(y, weights=weights)) ** 2).sum()
    if criterion == "absolute_error":
        return min((weights * abs(y - centre)).sum() for centre in y)
    shares = np.array([weights[y == label].sum() for label in set(y)]) / weights.sum()
    return weights.sum() * (
        1 - (shares**2).sum() if criterion == "gini" else -(shares * np.log2(shares)).sum()
    )


def two_way_splits(column):
    values = list(column.dropna().sort_values().unique())
    if column.name in ("t", "code"):
        sides = [side for size in range(len(values) + 1) for side in itertools.combinations(values, size)]
    else:
        sides = [values[:size] for size in range(len(values) + 1)]
    cells, gaps = column.astype(object).where(column.notna(), None).tolist(), column.isna().to_numpy()
    for side, with_missing in itertools.product(sides, (False, True)):
        yield np.array([cell is not None and cell in side for cell in cells]) | (gaps & with_missing)


def leaf_of(rules, frame):
    return Outputs(rules, read_for(rules, frame)).rule_ids()[:, 0]


@pytest.mark.parametrize(
    ("criterion", "classes"),
    [("gini", 2), ("gini", 4), ("entropy", 2), ("entropy", 3), ("squared_error", 0), ("absolute_error", 0)],
)
def test_the_chosen_split_is_the_best_there_is(criterion, classes):
    for seed in seeds(12):
        frame, y = mixed_table(seed, classes=classes)
        weights = np.random.default_rng(seed).uniform(0.2, 3, len(y)) if seed % 2 else np.ones(len(y))
        # No order of the levels is sure to hold the best subset for a median.
        for name in frame.columns.drop(["t", "code"] if criterion == "absolute_error" else []):
            options = {"criterion": criterion, "max_depth": 1, "prune": "none", "sample_weight": weights}
            found = leaf_of(tr.fit(frame[[name]], y, **options), frame) == 1

            def left(side, y=y, weights=weights):
                return sum(loss(criterion, y[part], weights[part]) for part in (side, ~side) if part.any())

            assert left(found) == pytest.approx(min(map(left, two_way_splits(frame[name]))))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error"])
def test_whole_trees_match_scikit_learn(criterion):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 5)).astype(np.float32)
    y = x[:, 0] * x[:, 1] + rng.normal(size=len(x))
    regression = criterion.endswith("error")
    y, weights = y if regression else np.digitize(y, [-0.5, 0.5]), rng.uniform(0.5, 2, len(x))
    if criterion != "absolute_error":
        x[rng.random(x.shape) < 0.05] = np.nan
    peer = (DecisionTreeRegressor if regression else DecisionTreeClassifier)(criterion=criterion)
    peer.set_params(max_depth=4, min_samples_leaf=20, min_samples_split=90).fit(x, y, weights)
    rules = tr.fit(
        x, y, criterion=criterion, max_depth=4, min_leaf=20, min_split=90, prune="none", sample_weight=weights
    )
    # Means are rounded to a hundredth of their rows' deviation.
    assert rules.predict(x) == pytest.approx(
        peer.predict(x), abs=0.005 * (criterion == "squared_error") + 1e-6
    )


@pytest.mark.parametrize("limit", [{"max_leaves": 9}, {"alpha": 2.0}, {"min_gain": 0.0}])
def test_size_limits_match_scikit_learn(limit):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(400, 4)).astype(np.float32)
    y = x[:, 0] + rng.normal(size=len(x))
    peer = DecisionTreeRegressor(
        max_leaf_nodes=limit.get("max_leaves"), ccp_alpha=limit.get("alpha", 0) / len(x)
    )
    model = tr.TreeRegressor(prune="alpha" if "alpha" in limit else "none", **limit).fit(x, y)
    assert model.predict(x) == pytest.approx(peer.fit(x, y).predict(x))


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45", "forest"])
@pytest.mark.parametrize("missing", MISSING)
def test_every_learner_and_strategy_survives_every_export(algorithm, missing):
    options = {"n_trees": 3} if algorithm == "forest" else {"prune": "none"}
    for seed in seeds(4, turn=list(MISSING).index(missing)):
        frame, y = mixed_table(seed, 60, 0 if seed == 3 and algorithm in ("cart", "forest") else 2 + seed)
        rules = tr.fit(frame, y, algorithm=algorithm, missing=missing, **options)
        assert_exports_agree(rules, generate.frame(generate.rows(rules, 80, seed)))
        if algorithm != "forest":
            assert sum(leaf.support.rows for leaf in rules.lists[0].leaves()) == pytest.approx(60, abs=1e-3)
        if algorithm != "forest" and missing not in ("blend", "halt"):
            reached = pd.Series(leaf_of(rules, frame)).value_counts().to_dict()
            assert reached == {
                leaf.id: leaf.support.rows for leaf in rules.lists[0].leaves() if leaf.support.rows
            }


def test_two_hundred_awkward_tables_give_rules_that_read_back_and_compile():
    for seed in seeds(200):
        rng = random.Random(seed)
        frame, y = mixed_table(
            seed, rng.choice([1, 2, 6, 25]), rng.choice([1, 2, 3]), rng.choice([0, 0.2, 0.7])
        )
        prune = rng.choice(
            [method for method in PRUNING if len(y) > 2 or method not in ("pre", "reduced_error")]
        )
        rules = tr.fit(
            frame.assign(full=0),
            y,
            task="classification",
            algorithm=rng.choice(["cart", "id3", "c45"]),
            criterion=rng.choice(["gini", "entropy", "gain_ratio"]),
            missing=rng.choice(list(MISSING)),
            prune=prune,
            alpha=0.5 if prune == "alpha" else None,
            holdout=0.3 if prune in ("pre", "reduced_error") else None,
        )
        assert generate.reread(rules) == rules
        module = module_of(rules)
        records = generate.rows(rules, 10, seed)
        assert [module.predict(row) for row in records] == rules.predict(generate.frame(records)).tolist()


def test_the_five_ways_with_a_missing_value():
    frame = pd.DataFrame({"x": [1.0] * 6 + [9.0] * 4 + [None] * 2, "twin": [0] * 5 + [1] * 5 + [0, 1]})
    y = ["a"] * 6 + ["b"] * 4 + ["c"] * 2
    rows = pd.DataFrame({"x": [None, None], "twin": [0, 1]})

    def learnt(missing):
        return tr.fit(frame, y, missing=missing, max_depth=1, prune="none")

    assert learnt("branch").predict(rows).tolist() == ["c", "c"]
    assert learnt("surrogate").predict(rows).tolist() == ["a", "b"]
    assert learnt("common").predict(rows).tolist() == ["a", "a"]
    assert learnt("side").predict(rows).tolist() == ["b", "b"]
    for missing in ("blend", "halt"):
        assert learnt(missing).predict_proba(rows)[0] == pytest.approx([6 / 12, 4 / 12, 2 / 12], abs=1e-5)
    assert tr.fit(frame, y, drop_incomplete=True).classes == ["a", "b"]


@pytest.mark.parametrize(
    "options", [{"prune": "none"}, {"algorithm": "id3"}, {"algorithm": "c45"}, {"missing": "surrogate"}]
)
def test_sharing_a_tree_among_threads_changes_nothing(options, monkeypatch):
    monkeypatch.setattr(grower, "CELLS_WORTH_A_THREAD", 500)
    monkeypatch.setattr(grower, "worker_count", lambda: 3)
    shared = tr.fit(CREDIT, "Status", **options)
    monkeypatch.setattr(grower, "worker_count", lambda: 1)
    assert tr.fit(CREDIT, "Status", **options) == shared


def test_values_that_differ_in_their_last_bits_are_told_apart():
    rng = np.random.default_rng(0)
    for x in (
        1 + rng.permutation(3000) * 2.0**-52,
        np.array([-np.inf, -1e308, -5e-324, 0.0, 5e-324, 1e308, np.inf]),
    ):
        y = np.argsort(np.argsort(x)) // 3 % 2 if len(x) > 9 else np.arange(len(x)) % 2
        rules = tr.fit(x[:, None], y, prune="none")
        assert (generate.reread(rules).predict(x[:, None]) == y).all()
    assert tr.fit(np.array([[0.0], [-0.0]]), [0, 1], prune="none").size.rules == 1


def test_a_large_offset_in_the_target_changes_no_split():
    frame, y = mixed_table(0, 200, classes=0)
    plain, shifted = (tr.fit(frame, y + offset, max_depth=3, prune="none") for offset in (0, 1e9))
    assert (leaf_of(plain, frame) == leaf_of(shifted, frame)).all()


@pytest.mark.parametrize("options", [{}, {"algorithm": "forest", "n_trees": 5}])
def test_row_order_does_not_matter(options):
    shuffled = PENGUINS.sample(frac=1, random_state=1)
    assert tr.fit(shuffled, "species", ties="sorted", **options) == tr.fit(
        PENGUINS, "species", ties="sorted", **options
    )


def test_classes_are_sorted_and_keep_their_type():
    x = pd.DataFrame({"x": [0, 1, 2] * 4})
    for labels in (["pear", "apple", "fig"], [7, -1, 3], [True, False, True]):
        rules = generate.reread(tr.fit(x, labels * 4, prune="none"))
        assert [(label, type(label)) for label in rules.classes] == [
            (c, type(c)) for c in sorted(set(labels))
        ]
        assert [rules.classes[i] for i in rules.predict_proba(x[:3]).argmax(axis=1)] == labels


@pytest.mark.parametrize("algorithm", ["id3", "c45"])
def test_an_unseen_category_takes_the_parents_majority(algorithm):
    frame = pd.DataFrame({"weather": ["sun"] * 4 + ["rain"] * 3 + ["snow"] * 3})
    rules = tr.fit(frame, ["out"] * 4 + ["in"] * 6, algorithm=algorithm)
    assert rules.predict(pd.DataFrame({"weather": ["fog", "sun"]})).tolist() == ["in", "out"]


def test_an_unseen_category_takes_the_heavier_side_of_a_subset():
    rules = tr.fit(pd.DataFrame({"size": list("SSSSSMML")}), list("aaaaabbb"), prune="none")
    assert rules.predict(pd.DataFrame({"size": ["XL", "L", None]})).tolist() == ["a", "b", "a"]


def test_ordered_categories_split_by_their_order():
    sizes = pd.Categorical(list("SML") * 3, list("SML"), ordered=True)
    assert tr.fit(pd.DataFrame({"size": sizes}), list("aba") * 3, prune="none").size.rules == 3
    assert tr.fit(pd.DataFrame({"size": sizes.as_unordered()}), list("aba") * 3, prune="none").size.rules == 2


def test_a_column_of_many_meaningless_categories_does_not_take_over():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"zip": rng.integers(400, size=2000).astype(str), "x": rng.normal(size=2000)})
    y = frame.x.to_numpy() + 2 * rng.normal(size=2000) > 0
    for penalty, root in ((None, "x"), (False, "zip")):
        rules = tr.fit(
            frame, y, max_depth=1, subset_penalty=penalty, prune="cv" if penalty is None else "none"
        )
        assert [feature.name for feature in rules.used_features] == [root]


def test_weights_count_as_repeated_rows():
    frame, y = mixed_table(3, 80)
    weights = np.random.default_rng(0).integers(0, 4, 80)
    options = {"prune": "none", "ties": "sorted", "max_depth": 4}
    repeated = tr.fit(frame.iloc[np.repeat(range(80), weights)], np.repeat(y, weights), **options)
    weighted = tr.fit(frame.assign(w=weights), y, sample_weight="w", **options)
    assert weighted.predict_proba(frame) == pytest.approx(repeated.predict_proba(frame))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prune": "pessimistic"},
        {"prune": "error_based"},
        {"holdout": 0.3},
        {"prune": "pre", "holdout": 0.3},
    ],
)
def test_each_pruning_shrinks_a_noisy_tree_and_helps_on_new_rows(criterion, options):
    train, test = CREDIT[:3000], CREDIT[3000:]
    full, pruned = (tr.fit(train, "Status", criterion=criterion, **o) for o in ({"prune": "none"}, options))
    assert pruned.size.rules < 0.7 * full.size.rules
    assert (pruned.predict(test) == test.Status).mean() > (full.predict(test) == test.Status).mean() - 0.005


def test_error_based_pruning_on_quinlans_example():
    # Leaves of 6, 9 and 1 pure rows are expected to err 3.27 times, and one leaf of 16/1 only 2.51.
    frame, y = pd.DataFrame({"spending": list("n" * 6 + "y" * 9 + "u")}), ["dem"] * 15 + ["rep"]
    assert tr.fit(frame, y, algorithm="c45", prune="none").size.rules == 3
    assert tr.fit(frame, y, algorithm="c45").size.rules == 1


def test_pessimistic_pruning_at_its_boundary():
    # Two pure leaves cost 1 + sqrt(1 * 19 / 20) = 1.97: one error (1.5) is less, and two (2.5) are more.
    for rare, size in ((1, 1), (2, 2)):
        y = [0] * (20 - rare) + [1] * rare
        assert tr.fit(pd.DataFrame({"x": y}), y, prune="pessimistic").size.rules == size


def test_subtree_raising_recounts_the_rows_it_moves():
    complete = CREDIT.dropna()
    raised, kept = (tr.fit(complete, "Status", algorithm="c45", subtree_raising=on) for on in (True, False))
    assert raised.size.rules < kept.size.rules
    reached = pd.Series(leaf_of(raised, complete)).value_counts().to_dict()
    assert reached == {leaf.id: leaf.support.rows for leaf in raised.lists[0].leaves() if leaf.support.rows}


def test_a_forest_is_the_same_on_any_workers_and_its_out_of_bag_score_is_honest():
    options = {"algorithm": "forest", "n_trees": 40, "max_depth": 8, "seed": 3}
    train, test = CREDIT[:2500], CREDIT[2500:]
    forest = tr.fit(train, "Status", n_jobs=1, **options)
    assert tr.fit(train, "Status", n_jobs=3, **options) == forest
    with joblib.parallel_config(backend="loky"):
        assert tr.fit(train, "Status", n_jobs=2, **options) == forest
    assert tr.fit(train, "Status", **{**options, "seed": 4}) != forest
    accuracy = (forest.predict(test) == test.Status).mean()
    assert accuracy > 0.76
    assert math.isclose(float(forest.notes[-1].split()[2]), accuracy, abs_tol=0.03)


def test_columns_and_rows_left_out_are_named():
    frame = pd.DataFrame(
        {
            "customer_id": range(20),
            "amount": np.arange(20) * 3,
            "store_id": [1, 2] * 10,
            "name": [f"n{i}" for i in range(20)],
            "day": pd.date_range("2024-01-01", periods=20),
            "opened": ["03/01/2024", "4 Jan 2024"] * 10,
            "y": [None, "a", "b", "a"] * 5,
        }
    )
    rules = tr.fit(frame, "y")
    assert list(rules.schema) == ["amount", "store_id"]
    for words in (
        "customer_id: it looks like an identifier",
        "name: it looks",
        "day holds dates",
        "opened",
        "5 rows",
    ):
        assert any(words in note for note in rules.notes)
    assert list(tr.fit(frame, "y", features=["customer_id"]).schema) == ["customer_id"]


def test_the_task_is_inferred_and_can_be_overridden():
    x = pd.DataFrame({"x": range(60)})
    assert tr.fit(x, np.arange(60) % 3).classes == [0, 1, 2]
    assert tr.fit(x, np.arange(60) % 3, task="regression").classes == []
    assert tr.fit(x, np.arange(60) * 7).classes == []
    assert len(tr.fit(x, np.arange(60) // 2, task="classification").classes) == 30


@pytest.mark.parametrize(
    ("target", "options", "cure"),
    [
        ("body_mass_g", {"algorithm": "c45"}, "Use algorithm cart or forest"),
        ("body_mass_g", {"prune": "pessimistic"}, "use cv or reduced_error"),
        ("body_mass_g", {"criterion": "gini"}, "Use squared_error"),
        ("body_mass_g", {"class_weight": "balanced"}, "use sample weights"),
        ("species", {"prune": "reduced_error"}, "`validation` table or a `holdout`"),
        ("species", {"prune": "alpha"}, "needs `alpha`"),
        ("species", {"prune": "none", "alpha": 1}, "Use prune alpha"),
        ("species", {"n_trees": 5}, "Use algorithm forest"),
        ("species", {"algorithm": "forest", "prune": "cv"}, "max_depth"),
        ("species", {"algorithm": "forest", "missing": "blend", "combine": "vote"}, "Use combine mean"),
        ("species", {"algorithm": "kart"}, "Did you mean 'cart'"),
        ("species", {"max_depth": -1}, "0 or more"),
        ("species", {"min_samples_leaf": 3}, "Use min_leaf"),
        ("species", {"max_rules": 3}, "Add compact"),
        ("species", {"task": "regression"}, "--task classification"),
        ("species", {"ignore": ["iland"]}, "Did you mean 'island'"),
        ("species", {"class_weight": {"Adelia": 2}}, "Did you mean 'Adelie'"),
        ("species", {"sample_weight": "bill_depth_mm"}, "Row"),
        ("specie", {}, "Did you mean 'species'"),
        ([1, 2], {}, "one value for each"),
    ],
)
def test_a_contradiction_says_what_to_use(target, options, cure):
    with pytest.raises(tr.TreeRulesError, match=cure):
        tr.fit(PENGUINS, target, **options)


def test_kernels_run_where_no_cache_folder_is_writable():
    # With this locator alone, numba finds nowhere to keep a module's cache.
    code = "import treerules as tr; print(tr.parse('if x > 1 then 2 else 3').predict({'x': [5]})[0])"
    environment = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    assert (done.stdout, "Compiling" in done.stderr) == ("2\n", True)


def test_a_target_taken_from_the_frame_is_not_also_a_feature():
    assert tr.fit(PENGUINS, PENGUINS.species) == tr.fit(PENGUINS, "species")


def test_columns_may_be_numbered_and_validation_may_be_a_pair():
    frame = CREDIT.set_axis(range(14), axis=1)
    train, valid = frame[:3000], frame[3000:]
    by_pair = tr.fit(train, 13, validation=(valid.drop(columns=13), valid[13]))
    assert by_pair == tr.fit(train, "13", validation=valid)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_magnitudes_whose_squares_are_no_floats_are_refused(scale):
    values = np.linspace(1, 2, len(PENGUINS)) * scale
    for arguments in ({"target": values}, {"target": "species", "sample_weight": values}):
        with pytest.raises(tr.TreeRulesError, match="Rescale"):
            tr.fit(PENGUINS, **arguments)


def test_compact_with_tree_options_compacts_that_tree():
    tree, short = (tr.fit(CREDIT, "Status", max_depth=2, prune="none", compact=on) for on in (False, True))
    assert 0 < short.size.conditions < tree.size.conditions
    assert set(short.used_features) <= set(tree.used_features)


def test_entropy_passes_over_no_cut_that_could_win():
    for seed in seeds(30):
        rng = np.random.default_rng(seed)
        x, weights = np.arange(3000.0), rng.exponential(size=3000) + 0.01
        odds = rng.dirichlet(np.ones(2 + seed % 3) * rng.choice([0.3, 50]), rng.integers(1, 6))
        y = np.concatenate([rng.choice(len(p), 3000 // len(odds), p=p) for p in odds])
        low = np.cumsum((y[:, None] == np.unique(y)) * weights[:, None], axis=0)
        sides = [side.clip(1e-300) for side in (low[:-1], low[-1] - low[:-1])]
        left = sum((side * np.log2(side.sum(axis=1, keepdims=True) / side)).sum(axis=1) for side in sides)
        threshold = tr.splits(x[:, None], y, sample_weight=weights).threshold.iloc[0]
        assert left[int(threshold)] == pytest.approx(left.min(), abs=1e-5)


@pytest.mark.parametrize("seed", seeds(20))
def test_gini_passes_over_no_cut_that_could_win(seed):
    rng = np.random.default_rng(seed)
    rows, min_leaf, factor = rng.integers(30, 3000), rng.integers(1, 12), rng.choice([0.1, 1, 7.3])
    x = np.round(rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 4)) * rng.choice([0.02, 1]), seed % 4)
    y = np.arange(rows) % 2 if seed % 5 == 0 else (x[:, 3] + rng.normal(size=rows) > 0.5).astype(int)
    weights = {0: 1.0, 1: float(factor)}
    ours = tr.fit(x, y, prune="none", max_depth=1, min_leaf=min_leaf, class_weight=weights)
    peer = (
        DecisionTreeClassifier(max_depth=1, min_samples_leaf=min_leaf, class_weight=weights).fit(x, y).tree_
    )
    counts = np.array([rule.support.counts for rule in ours.lists[0].rules]) * [1, factor]
    loss = (2 * counts.prod(axis=1) / counts.sum(axis=1)).sum()
    assert loss == pytest.approx(peer.impurity[1:] @ peer.weighted_n_node_samples[1:], rel=1e-9)


def test_a_constant_column_changes_no_rule():
    assert tr.fit(CREDIT.assign(remark="checked"), "Status").lists == tr.fit(CREDIT, "Status").lists


def test_alternating_labels_grow_a_shallow_tree_that_still_fits_every_row():
    x = np.arange(6000.0)
    training = prepare({"x": x}, x % 2)
    tree = make_grower(training, Options(prune="none").resolved(True)).grow()
    assert tree.nodes["depth"].max() < 500
    assert tr.fit({"x": x}, x % 2, prune="none").predict({"x": x}).tolist() == (x % 2).tolist()


def test_a_deep_node_still_takes_an_uneven_cut_where_there_is_no_other():
    x = np.eye(1000, 300)
    y = x.any(axis=1)
    assert tr.fit(x, y, prune="none").predict(x).tolist() == y.tolist()


@pytest.mark.parametrize("missing", ["branch", "side", "halt"])
def test_a_wide_split_writes_the_rules_of_a_chain(missing, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"c": [f"c{n}" if n else None for n in rng.integers(40, size=400)], "x": rng.random(400)}
    )
    y = rng.integers(3, size=400)
    halved = tr.fit(frame, y, algorithm="id3", missing=missing, max_depth=2)
    monkeypatch.setattr(decisions, "_LONGEST_CHAIN", 1000)
    chained = tr.fit(frame, y, algorithm="id3", missing=missing, max_depth=2)
    assert halved == chained
    assert halved.predict(frame).tolist() == chained.predict(frame).tolist()


def test_categories_that_float64_would_merge_are_refused():
    codes = pd.Categorical([2**60, 2**60 + 1] * 10)
    with pytest.raises(tr.TreeRulesError, match="Give them as text"):
        tr.fit(pd.DataFrame({"code": codes}), [0, 1] * 10)


@pytest.mark.parametrize(
    ("criterion", "classes"), [("gini", 2), ("entropy", 2), ("entropy", 4), ("gini", 17)]
)
def test_nodes_too_large_for_the_cache_match_scikit_learn(criterion, classes):
    rng = np.random.default_rng(classes)
    x = rng.integers(5000, size=(CACHED_ROWS + 10_001, 3))
    y = (x[:, :2].sum(axis=1) + rng.integers(5000, size=len(x))) * classes // 15_000
    options = {"criterion": criterion, "max_depth": 3, "class_weight": {1: 2}}
    rules, peer = tr.fit(x, y, prune="none", **options), DecisionTreeClassifier(**options).fit(x, y)
    weighted = rules.predict_proba(x) * np.where(peer.classes_ == 1, 2, 1)
    assert np.allclose(weighted / weighted.sum(axis=1, keepdims=True), peer.predict_proba(x))


def test_more_rows_than_an_entry_can_number_are_refused(monkeypatch):
    monkeypatch.setattr(presort, "MAX_TRAINING_ROWS", 300)
    with pytest.raises(tr.TreeRulesError, match="at most 300 rows"):
        tr.fit(PENGUINS, "species")


@pytest.mark.parametrize("target", ["Status", "Amount"])
def test_sorting_held_out_rows_by_subtree_changes_nothing(target, monkeypatch):
    plain = tr.fit(CREDIT, target, folds=2)
    monkeypatch.setattr("treerules.learn.cross_validation._CACHED_NODES", 50)
    assert tr.fit(CREDIT, target, folds=2) == plain
