"""The sweep, the walk and the one-record route, each held to the reference reader."""

import math
import random
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate
from tests.seeds import seeds
from treerules.model.conditions import at_most
from treerules.model.extract import extract
from treerules.model.rules import Combine, Rule
from treerules.model.schema import Feature, Kind, Target
from treerules.model.tree import Tree
from treerules.runtime import sweep
from treerules.runtime.predict import Outputs, visits
from treerules.runtime.reference import expected_answers
from treerules.tables.reading import read_for

NUMBERS = tuple(Feature(name, Kind.NUMBER) for name in "ab")


@pytest.fixture
def always_sweep(monkeypatch):
    monkeypatch.setattr(sweep, "_WALK_STEP", 1e9)


def assert_scores_exactly(rules, frame):
    table = read_for(rules, frame)
    assert np.array_equal(Outputs(rules, table).scores(), expected_answers(rules, table).scores)


@pytest.mark.parametrize("kind", ["vote", "boosted", "mean"])
def test_the_sweep_sums_bit_for_bit(kind, always_sweep):
    swept = 0
    for seed in seeds(25):
        rules = generate.model(kind, seed)
        assert_scores_exactly(rules, generate.frame(generate.rows(rules, 700, seed)))
        swept += bool(rules.cached("sweep", lambda: None))
    assert swept > 0.4 * len(seeds(25))


def test_the_sweep_tells_more_thresholds_apart_than_a_byte_does(always_sweep):
    rng = random.Random(0)
    cuts, trees = [-math.inf, *(rng.gauss(0, 1) for _ in range(1500))], []
    for cut in cuts:
        tree = Tree()
        tree.tests[tree.add()] = (at_most(rng.choice("ab"), cut, rng.random() < 0.5),)
        for side in (True, False):
            tree.set_leaf(tree.add(0, side), Rule((), rng.random()))
        trees.append(tree)
    rules = extract(trees, target=Target("y"), features=NUMBERS, combine=Combine.SUM)
    values = [*cuts, *np.nextafter(cuts, np.inf), math.inf, math.nan]
    assert_scores_exactly(rules, pd.DataFrame({"a": values, "b": values[::-1]}))
    assert rules.cached("sweep", lambda: None).ranks[:, 0].max() > 255


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 100, 129, 256, 257])
def test_the_walk_takes_several_trees_at_once_for_few_rows(rows):
    for kind in ("boosted", "blend", "vote"):
        for seed in seeds(6):
            rules = generate.model(kind, seed)
            assert_scores_exactly(rules, generate.frame(generate.rows(rules, 300, seed))[:rows])


@pytest.mark.parametrize("dtype", ["float32", "int64", "int32", "uint8", ">f8", "float16"])
@pytest.mark.parametrize("rows", [5, 2000])
def test_numbers_are_read_in_their_own_type(dtype, rows, always_sweep):
    rules = tr.parse(
        "combine sum tree { if x0 <= 3.3 then 1.0 else 2.0 } tree { if x1 > 4 then 10.0 else 20.0 }"
    )
    array = (np.random.default_rng(0).integers(0, 80, (rows, 2)) / 10).astype(dtype)
    wide = array.astype(np.float64)
    expected = np.where(wide[:, 0] <= 3.3, 1, 2) + np.where(wide[:, 1] > 4, 10, 20)
    for data in (array, np.asfortranarray(array), {"x0": array[:, 0], "x1": array[:, 1]}):
        assert rules.predict(data).tolist() == expected.tolist()


def test_a_float32_frame_is_not_copied():
    rules, frame = tr.parse("if x > 1 then 1 else 0"), pd.DataFrame({"x": np.ones(9, np.float32)})
    assert np.shares_memory(read_for(rules, frame, as_stored=True).columns["x"].values, frame["x"].to_numpy())


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_one_record_answers_as_a_table_does(kind):
    for seed in seeds(8):
        rules = generate.model(kind, seed)
        records = generate.rows(rules, 30, seed)
        frame = generate.frame(records)
        assert [rules.predict(record).item() for record in records] == rules.predict(frame).tolist()
        if rules.is_classifier and rules.has_probabilities:
            singly = np.vstack([rules.predict_proba([record]) for record in records])
            np.testing.assert_allclose(singly, rules.predict_proba(frame), rtol=1e-15)


def test_a_record_of_unusual_values_goes_to_the_table_reader():
    rules = tr.parse('if x > 1 and job = "a" and owner = true then "yes" else "no"')
    record = {"x": 2, "job": "a", "owner": True}
    for change in ({}, {"x": Decimal(2)}, {"job": np.str_("a")}, {"owner": np.True_}, {"owner": 1}):
        assert rules.predict(record | change).tolist() == ["yes"]
    assert rules.predict({"X": 2, "Job": "a", "owner": True}).tolist() == ["yes"]
    for change in ({"x": pd.NA}, {"job": math.nan}, {"owner": math.nan}):
        assert rules.predict(record | change).tolist() == ["no"]
    for change in ({"x": "2"}, {"job": 1}, {"owner": 2}, {"x": 10**400}, {"x": np.timedelta64(2)}):
        with pytest.raises(tr.TreeRulesError):
            rules.predict(record | change)


def test_threads_do_not_share_a_record():
    rules, wrong = tr.parse("if x > 0 then 1 else 0"), []

    def score(value):
        wrong.extend(value for _ in range(2000) if rules.predict({"x": value})[0] != value)

    threads = [threading.Thread(target=score, args=(value,)) for value in (0, 1, 0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


@pytest.mark.parametrize("kind", ["blend", "boosted"])
def test_visits_weigh_the_leaves_into_the_scores(kind):
    for seed in seeds(15):
        rules = generate.model(kind, seed)
        table = read_for(rules, generate.frame(generate.rows(rules, 100, seed)))
        scores = np.array([rules.scores_of(leaf) for block in rules.lists for leaf in block.leaves()])
        sums = np.zeros((table.rows, rules.score_count)) + (rules.base or 0)
        for tree, rows, leaves, weights in visits(rules, table):
            np.testing.assert_allclose(np.bincount(rows, weights), 1)
            own = sums[:, rules.tree_class[tree], None] if rules.tree_class else sums
            np.add.at(own, rows, weights[:, None] * scores[leaves])
        np.testing.assert_allclose(sums / rules.divisor, expected_answers(rules, table).scores, atol=1e-12)


def test_a_long_run_of_overlapping_ranges_takes_the_first():
    rng = random.Random(1)
    spans = [sorted(rng.sample(range(300), 2)) for _ in range(120)]
    lines = (
        f"if {low} < x <= {min(high, low + 20)} then {index}.0" for index, (low, high) in enumerate(spans)
    )
    rules = tr.parse(" ".join([*lines, "if x > 250 or missing then -2.0 else -1.0"]))
    assert_scores_exactly(rules, pd.DataFrame({"x": [*range(-1, 302), None]}))
