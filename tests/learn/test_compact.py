"""`compact`, `compact_curve` and `fit(compact=True)`, as users call them."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate, reference
from tests.paths import PENGUINS_CSV
from tests.seeds import seeds
from treerules.model.conditions import Ranges
from treerules.runtime.counting import recount
from treerules.tables.reading import read_labelled
from treerules.util.errors import DataError, OptionError

pytestmark = pytest.mark.usefixtures("short_search")

PLANTED = tr.parse(
    """
    target y: "a", "b", "c"
    if x0 > 0.7 and shop in {"s1", "s4", "s7"} then "a"
    if x1 <= 0.35 and (x2 > 0.5 or missing) then "b"
    else "c"
    """
)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 5)).round(3), columns=[f"x{i}" for i in range(5)])
    frame.loc[rng.random(rows) < 0.15, "x2"] = np.nan
    frame["shop"] = [f"s{code}" for code in rng.integers(9, size=rows)]
    return frame.assign(y=PLANTED.predict(frame))


def noisy(frame, share, seed=0):
    rng = np.random.default_rng(seed)
    return frame.assign(y=np.where(rng.random(len(frame)) < share, rng.permutation(frame.y), frame.y))


def held_out(rules, name):
    (note,) = (note for note in rules.notes if note.startswith("Held-out"))
    return float(re.search(rf"{name}.*? (-?\d+(\.\d+)?)", note)[1])


def agreement(rules, frame):
    return np.mean(rules.predict(frame) == frame.y.to_numpy())


@pytest.fixture(scope="module")
def penguins():
    return pd.read_csv(PENGUINS_CSV)


@pytest.fixture(scope="module")
def short(penguins):
    return tr.fit(penguins, target="species", compact=True)


@pytest.fixture(scope="module")
def deep():
    frame = noisy(table(1200), 0.15)
    return tr.fit(frame, target="y", prune="none", standalone=True), frame


def test_a_planted_list_is_found_through_noise():
    rules = tr.fit(noisy(table(3000), 0.2), target="y", compact=True)
    assert rules.size == PLANTED.size
    assert agreement(rules, table(3000, seed=1)) > 0.985


def test_the_result_reads_back_and_carries_true_counts(short, penguins):
    assert tr.parse(tr.to_text(short)) == short
    rows = penguins.astype(object).where(penguins.notna(), None).to_dict("records")
    assert list(short.predict(penguins)) == [reference.predict(short, row) for row in rows]
    assert sum(rule.support.rows for rule in short.lists[0].rules) == len(penguins)
    assert all(rule.support.rows > 0 for rule in short.lists[0].rules[:-1])
    likeliest = np.array(short.classes)[short.predict_proba(penguins).argmax(axis=1)]
    assert list(likeliest) == list(short.predict(penguins))
    assert short.size.conditions < 10 and held_out(short, "accuracy") > 0.95


@pytest.mark.parametrize("target", ["y", "x0"])
def test_weighted_support_is_what_the_evaluator_counts(target):
    frame = noisy(table(90), 0.2).assign(w=np.arange(90) % 3 + 1)
    rules = tr.fit(frame, target=target, sample_weight="w", compact=True, max_conditions=5)
    assert recount(rules, *read_labelled(rules, frame), frame.w.to_numpy(float)) == rules


def test_no_shorter_threshold_splits_the_column_and_its_float32_form_alike(short, penguins):
    tests = [test for test in short.conditions() if isinstance(test, Ranges)]
    assert tests
    for test in tests:
        column = penguins[test.feature].to_numpy()
        values = np.array([column, column.astype(np.float32)])
        for cut in test.cuts:
            digits = len(f"{cut:g}".replace(".", "").strip("0"))
            for shorter in (float(f"{value:.{digits - 1}g}") for value in cut * np.linspace(0.5, 2, 300)):
                assert digits == 1 or ((values <= shorter) != (values <= cut)).any()


def test_the_held_out_score_is_no_training_score():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 6))).add_prefix("x").assign(y=np.arange(300) % 2)
    rules = tr.fit(frame, target="y", compact=True)
    assert held_out(rules, "accuracy") < 0.58 < agreement(rules, frame)


def test_a_deep_tree_shrinks_and_gets_better(deep):
    tree, frame = deep
    rules, fresh = tr.compact(tree, frame, target="y"), table(2000, seed=1)
    assert rules.size.conditions <= 8 < tree.size.conditions / 50
    assert agreement(rules, fresh) > 0.97 > agreement(tree, fresh)
    assert 0.8 < held_out(rules, "accuracy") < 0.95 and 0.8 < held_out(rules, "agreement") < 0.95


def test_imitation_needs_no_target_column_and_recovers_a_small_model():
    rules = tr.compact(PLANTED, table(1500).drop(columns="y"))
    assert rules.size == PLANTED.size
    assert agreement(rules, table(3000, seed=1)) > 0.997
    assert "accuracy" not in " ".join(rules.notes)


@pytest.mark.parametrize("kind", generate.MAKERS)
@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.full_search
def test_any_model_becomes_one_list_that_is_no_longer(kind, seed):
    model = generate.model(kind, seed)
    frame = generate.frame(generate.rows(model, 60))
    rules = tr.compact(model, frame, max_conditions=12)
    assert generate.reread(rules) == rules
    assert len(rules.lists) == 1 and rules.target == model.target
    assert rules.size.conditions <= min(12, model.size.conditions)
    said, answers = model.predict(frame), rules.predict(frame)
    if model.is_classifier:
        assert np.mean(said == answers) >= pd.Series(said).value_counts(normalize=True).max()
    else:
        assert np.mean((said - answers) ** 2) <= np.var(said) * 1.001 + 1e-6


def test_a_foreign_booster_is_imitated():
    ensemble = pytest.importorskip("sklearn.ensemble")
    frame = table(1000).drop(columns="shop").fillna(0).assign(y=lambda f: (f.x0 > 0.6) & (f.x1 <= 0.5))
    model = ensemble.GradientBoostingClassifier(n_estimators=20).fit(frame.drop(columns="y"), frame.y)
    rules = tr.compact(model, frame)
    assert rules.size.conditions == 2 and rules.classes == [False, True]
    assert agreement(rules, frame) == 1


def test_regression_finds_steps():
    frame, rng = table(1500), np.random.default_rng(0)
    truth = frame.y.map({"a": 1e6 + 50, "b": 1e6 - 20, "c": 1e6})
    rules = tr.fit(frame.assign(y=truth + rng.normal(scale=5, size=len(frame))), target="y", compact=True)
    assert rules.size.conditions <= 8
    assert np.median(np.abs(rules.predict(frame) - truth)) < 0.5
    assert 4.5 < held_out(rules, "RMSE") < 6.5


@pytest.mark.parametrize(
    "caps", [{"max_rules": 1}, {"max_rules": 2}, {"max_conditions": 0}, {"max_conditions": 3}]
)
def test_caps_hold(penguins, caps):
    size = tr.fit(penguins, target="species", compact=True, **caps).size
    assert size.rules == caps.get("max_rules", size.rules)
    assert size.conditions == caps.get("max_conditions", size.conditions)


def test_one_condition_is_the_best_stump(deep):
    tree, frame = deep
    frame = frame.assign(y=np.where(frame.x3 + 0.5 * frame.x4 > 0.7, "a", "b"))
    is_a = (frame.y == "a").to_numpy()
    best = max(np.mean((x > cut) == is_a) for x in frame[["x3", "x4"]].to_numpy().T for cut in x)
    assert agreement(tr.compact(tree, frame, target="y", max_conditions=1), frame) > best - 0.01


def rare_table(rows, seed):
    """Fraud is outnumbered everywhere, even in the corner where nearly all of it lies."""
    rng, frame = np.random.default_rng(seed), table(rows, seed)
    chance = np.where((frame.x0 > 0.8) & (frame.x1 > 0.7), 0.25, 0.002)
    return frame.assign(y=np.where(rng.random(rows) < chance, "fraud", "fine"))


def recall(rules, frame):
    return agreement(rules, frame[frame.y == "fraud"])


def test_a_rare_class_does_not_vanish():
    rules, fresh = tr.fit(rare_table(5000, 0), target="y", compact=True), rare_table(20000, 1)
    assert recall(rules, fresh) > 0.15 and agreement(rules, fresh) > 0.94
    assert any("fraud" in note and "weight" in note for note in rules.notes)


def test_a_rare_class_that_is_pure_chance_is_named_and_gets_no_rule():
    rules = tr.fit(noisy(rare_table(5000, 0), 1), target="y", compact=True)
    assert rules.size.conditions == 0
    assert any(note.startswith("No rule predicts fraud") for note in rules.notes)


def test_class_weights_buy_recall():
    rules = tr.fit(rare_table(5000, 0), target="y", compact=True, class_weight="balanced")
    fresh = rare_table(20000, 1)
    assert recall(rules, fresh) > 0.8 and agreement(rules, fresh) > 0.9


def test_sample_weights_decide_between_two_halves():
    frame = table(600).assign(y=lambda f: np.where((f.x0 > 0.5) == (f.index % 2 == 0), "a", "b"))
    rules = tr.fit(frame, target="y", compact=True, sample_weight=np.where(frame.index % 2 == 0, 20, 1))
    assert agreement(rules, frame[::2]) > 0.95


def test_rows_with_gaps_and_new_categories_get_an_answer(short):
    blank = pd.DataFrame({feature.name: [None, None] for feature in short.features}).assign(
        island=[None, "New"]
    )
    assert set(short.predict(blank)) <= set(short.classes)


def test_many_classes():
    x = np.random.default_rng(0).random((2000, 2))
    y = (x[:, 0] * 15).astype(int) * 8 + (x[:, 1] * 8).astype(int)
    assert np.mean(tr.fit(x, y, task="classification", compact=True).predict(x) == y) > 0.9


def test_a_needle_in_a_table_too_large_to_search_whole():
    x = np.random.default_rng(0).random((130_000, 2))
    rules = tr.fit(x, x[:, 1] > 0.9997, compact=True)
    assert list(rules.predict(x)) == list(x[:, 1] > 0.9997) and rules.size.conditions == 1


def test_many_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(150, size=5000)
    frame = pd.DataFrame({"town": [f"t{code}" for code in codes], "y": codes % 10 == 3})
    rules = tr.fit(frame, target="y", compact=True)
    assert agreement(rules, frame) == 1 and rules.size.conditions <= 3


@pytest.mark.parametrize(
    "frame",
    [
        {"x": [1.0], "y": ["a"]},
        {"x": [1.0, 2.0], "y": ["a", "b"]},
        {"x": [1.0, 2, 3, 4, 5, 6], "y": ["a"] * 6},
        {"x": [1.0, 2, 3, 4, 5, 6], "y": [2.5] * 6},
        {"x": [-np.inf] * 4 + [0.0] * 4 + [np.inf] * 4, "y": list("aaaabbbbcccc")},
        {"x": [1e308, -1e308] * 6, "y": [1e-50, 3e-50] * 6},
        {"x": [1.0, np.nan] * 6, "y": [1e50, -1e50] * 6},
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_and_extreme_tables(frame):
    frame = pd.DataFrame(frame)
    task = "regression" if frame.y.dtype == float else "classification"
    rules = tr.fit(frame, target="y", compact=True, task=task)
    assert generate.reread(rules) == rules
    if len(frame) > 2:
        assert list(rules.predict(frame)) == list(frame.y)


def test_a_model_without_conditions():
    rules = tr.compact(tr.parse('target y: "a", "b", "c"\nelse "a"'), table(200), target="y")
    assert [rule.outcome for rule in rules.lists[0].rules] == ["c"]


def test_the_curve_rises_and_its_rows_can_be_had(deep):
    tree, frame = deep
    curve = tr.compact_curve(tree, frame, target="y", sizes=[1, 4])
    assert list(curve.conditions) == [1, 4] and curve.accuracy[1] > curve.accuracy[0] + 0.05
    rules = tr.compact(tree, frame, target="y", max_conditions=4, penalty=curve.penalty[1])
    assert held_out(rules, "accuracy") == round(curve.accuracy[1], 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rules": 0}, "max_rules"),
        ({"max_conditions": 2.5}, "max_conditions"),
        ({"penalty": float("nan")}, "penalty"),
        ({"seed": -1}, "seed"),
        ({"class_weight": {"z": 2}}, "no class 'z'"),
        ({"target": "shop"}, "as a feature"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(OptionError, match=message):
        tr.compact(PLANTED, table(20), **options)


def test_a_monotone_column_that_only_the_table_has():
    with pytest.raises(DataError, match="the model has no column 'z'"):
        tr.compact(tr.parse("if x > 1 then 2.5\nelse 0.5"), {"x": [0, 2], "z": [1, 2]}, monotone={"z": 1})


def test_targets_that_are_missing_or_unknown():
    frame = table(40)
    with pytest.raises(DataError, match="none of the rules' classes"):
        tr.compact(PLANTED, frame.assign(y="z"), target="y")
    frame.loc[:2, "y"] = [None, "z", "z"]
    assert tr.compact(PLANTED, frame, target="y").notes[0].startswith("Left out 3 rows")


def test_the_same_rules_on_any_number_of_threads(cli, short):
    one = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = cli("fit", PENGUINS_CSV, "--target", "species", "--compact", env=one)
    assert tr.parse(done.stdout).lists == short.lists
    assert "Held-out accuracy" in done.stderr


def test_the_command(cli, tmp_path):
    tr.save(PLANTED, tmp_path / "m.rules")
    table(100).to_csv(tmp_path / "t.csv", index=False)
    done = cli("compact", "m.rules", "t.csv", "--max-rules", 2, "--class-weight", "a=9", "-o", "short.rules")
    assert done.returncode == 0 and "agreement" in done.stderr
    assert tr.load(tmp_path / "short.rules").size.rules == 2
    curve = pd.read_csv(io.StringIO(cli("compact", "m.rules", "t.csv", "--target", "y", "--curve").stdout))
    assert list(curve.max_conditions)[:3] == [1, 2, 4] and len(curve) < 6
    refused = cli("compact", "m.rules", "t.csv", "-o", "t.csv", "--curve")
    assert refused.returncode == 2 and len(pd.read_csv(tmp_path / "t.csv")) == 100
