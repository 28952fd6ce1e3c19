"""Conditions, lowering and the evaluator, held to the naive reading of the rules."""

import copy
import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate, reference
from tests.seeds import seeds
from treerules.compile.lower import lower
from treerules.logic.space import Space
from treerules.model.conditions import Ranges, at_most, both, conjunction, either, first_matches, one_of
from treerules.model.extract import extract
from treerules.model.rules import Combine, Rule
from treerules.model.schema import Feature, Kind, Target, shortest_between
from treerules.model.tree import Tree
from treerules.runtime.predict import BLENDED, Outputs
from treerules.runtime.reference import expected_answers
from treerules.tables.reading import read_for


def assert_reads_naively(rules, records):
    frame = generate.frame(records)
    expected = [reference.predict(rules, row) for row in records]
    assert rules.predict(frame).tolist() == (expected if rules.is_classifier else pytest.approx(expected))
    if rules.has_probabilities:
        shares = [reference.predict_proba(rules, row) for row in records]
        np.testing.assert_allclose(rules.predict_proba(frame), shares, atol=1e-12)
    fired = [[reference.fire(rules, block, row)[0] for block in rules.lists] for row in records]
    ids = [[rule.id if rule else BLENDED for rule in row] for row in fired]
    assert Outputs(rules, read_for(rules, frame)).rule_ids().tolist() == ids
    written = expected_answers(rules, read_for(rules, frame))
    assert written.rule_ids.tolist() == ids
    assert written.predictions.tolist() == (expected if rules.is_classifier else pytest.approx(expected))
    assert (written.probabilities is not None) == rules.has_probabilities
    if rules.has_probabilities:
        np.testing.assert_allclose(written.probabilities, shares, atol=1e-12)


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_evaluator_and_reread_text_agree_with_the_naive_reading(kind):
    for seed in seeds(25):
        rules = generate.model(kind, seed)
        assert generate.reread(rules) == rules
        for version in (rules, generate.reread(rules)):
            assert_reads_naively(version, generate.rows(rules, 120, seed))


@pytest.mark.parametrize("kind", ["tree", "nested", "surrogates", "list", "vote", "boosted"])
@pytest.mark.parametrize("flat", [True, False])
def test_flat_and_nested_forms_answer_alike(kind, flat):
    for seed in seeds(15):
        rules = generate.model(kind, seed)
        frame = generate.frame(generate.rows(rules, seed=seed))
        assert tr.parse(tr.to_text(rules, flat=flat)).predict(frame).tolist() == rules.predict(frame).tolist()


def test_rules_from_a_tree_lower_to_a_tree_no_larger():
    for seed in seeds(300):
        rules = generate.single_tree(random.Random(seed), depth=6)
        (tree,) = lower(rules)
        assert len(tree) <= 2 * rules.size.rules - 1
        assert all(len(test) <= 1 for test in tree.tests)


def test_lowering_a_long_overlapping_list_stays_within_its_budget():
    rules = generate.rule_list(random.Random(0), length=400)
    assert len(lower(rules)[0]) <= 12 * 400
    assert_reads_naively(rules, generate.rows(rules, 300))


@pytest.mark.parametrize("blend", [False, True])
def test_a_long_run_of_tests_on_one_feature_is_searched(blend):
    for seed in seeds(20):
        rng = random.Random(seed)
        feature, tree = rng.choice(generate.FEATURES), Tree()
        node = tree.add()
        for index in range(12):
            test = both(generate.condition(rng, feature), generate.condition(rng, feature))
            tree.tests[node] = (test.or_missing(False) if blend else test,)
            tree.set_leaf(tree.add(node, True), Rule((), float(index)))
            if blend:
                tree.shares[node] = 1.0, 12.0 - index
            node = tree.add(node, False)
        tree.set_leaf(node, Rule((), -1.0))
        mode = {"combine": Combine.MEAN, "blend": True} if blend else {}
        rules = extract([tree], flat=False, target=Target("y"), features=(feature,), **mode)
        assert_reads_naively(generate.reread(rules), generate.every_row(rules))


def test_rules_for_many_categories_lower_to_one_test_each():
    lines = [f'if shop = "s{n}" and x {sign} {n} then {n % 7}' for n in range(3000) for sign in ("<=", ">")]
    rules = tr.parse("\n".join([*lines, "else 9"]))
    assert len(lower(rules)[0]) <= 6 * 3000 + 1
    assert_reads_naively(rules, generate.rows(rules, 20))


def test_condition_algebra_and_masks_agree_with_membership():
    rng = random.Random(0)
    for _ in range(400):
        feature = rng.choice(generate.FEATURES)
        a, b = generate.condition(rng, feature), generate.condition(rng, feature)
        space = Space([a, b])
        assert space.mask(both(a, b)) == space.mask(a) & space.mask(b)
        within_b = space.condition(feature.name, space.mask(a), care=space.mask(b))
        values = ["a", "b", "c d", "", "new"] if feature.kind is Kind.TEXT else [-2, -1, 0, 0.1, 1, 2, 2.5, 9]
        for value in [None, *values]:
            assert both(a, b).holds(value) == (a.holds(value) and b.holds(value))
            assert either(a, b).holds(value) == (a.holds(value) or b.holds(value))
            assert a.negated().holds(value) != a.holds(value)
            assert not b.holds(value) or within_b.holds(value) == a.holds(value)


@pytest.mark.parametrize(("kind", "rounded"), [(Kind.FLOAT32, np.float32), (Kind.TRUNCATED, np.trunc)])
def test_cuts_are_the_last_input_that_passes_once_rounded(kind, rounded):
    rng = random.Random(1)
    thresholds = [0.0, -1.0, 1.0, 0.5, -0.5, 1e-45, -1e-45, 3.4028234e38, -3.4028234e38, 1e39, -1e39]
    thresholds += [rng.uniform(-9, 9) * 10 ** rng.randint(-8, 8) for _ in range(500)]
    with np.errstate(over="ignore"):
        for threshold in thresholds:
            limit = np.float32(threshold) if kind is Kind.FLOAT32 else threshold
            for cut, passes in ((kind.cut_at_most, np.less_equal), (kind.cut_below, np.less)):
                last = cut(threshold)
                assert last is None or passes(rounded(last), limit)
                first_past = -math.inf if last is None else math.nextafter(last, math.inf)
                assert last == math.inf or not passes(rounded(first_past), limit)


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(0.36, 0.403, 0.4), (2, 4, 3), (-1, 1, 0), (1, 2, 1.5)]
)
def test_shortest_between(low, high, expected):
    assert shortest_between(low, high) == expected


def test_bounds_on_one_feature_print_as_one_interval():
    nested = 'if age < 60 then { if age < 40 then { if age >= 18 then "a" else "b" } else "c" } else "d"'
    assert "if 18 <= age < 40 " in tr.to_text(tr.parse(nested), flat=True)


def test_nothing_recurses_on_a_deep_tree():
    tree, depth = Tree(), 3000
    node = tree.add()
    for level in range(depth):
        tree.tests[node] = (at_most("x", float(depth - level)),)
        tree.set_leaf(tree.add(node, False), Rule((), float(level)))
        node = tree.add(node, True)
    tree.set_leaf(node, Rule((), -1.0))
    rules = extract([tree], flat=False, target=Target("y"), features=(Feature("x", Kind.NUMBER),))
    for same in (generate.reread(rules), pickle.loads(pickle.dumps(rules)), copy.deepcopy(rules)):
        assert same == rules
        assert same.predict(pd.DataFrame({"x": [0.5, 1.5, 5000]})).tolist() == [-1, depth - 1, 0]


def test_large_batches_use_threads_and_strided_columns():
    rules = tr.parse("if a <= 0.5 and b > 0.25 then 1 else 0")
    values = np.random.default_rng(0).random((100_003, 2))
    assert (rules.predict(values) == ((values[:, 0] <= 0.5) & (values[:, 1] > 0.25))).all()


def test_probabilities_need_counts():
    with pytest.raises(tr.TreeRulesError, match="no probabilities"):
        tr.parse('if x > 1 then "a" else "b"').predict_proba(pd.DataFrame({"x": [1]}))


@pytest.mark.parametrize("kind", [Kind.NUMBER, Kind.TEXT])
def test_many_conditions_on_one_feature_merge_as_their_values_say(kind):
    rng, feature = random.Random(0), Feature("x", kind)
    values = [n / 2 for n in range(-1, 62)] if kind is Kind.NUMBER else list(map(str, range(31)))

    def random_test():
        test = one_of(feature, rng.sample(values[1:-1], rng.choice([1, 1, 2, 9])), rng.random() < 0.2)
        if kind is Kind.NUMBER and rng.random() < 0.4:
            test = Ranges("x", False, tuple(sorted(rng.sample(values, rng.randint(0, 4)))))
        return test.negated() if rng.random() < 0.15 else test

    for _ in range(200):
        tests = [random_test() for _ in range(rng.randint(1, 12))]
        parts, union = first_matches(tests), either(*tests)
        merged = conjunction(test.negated() for test in tests)
        for value in [None, *values]:
            passes = [test.holds(value) for test in tests]
            assert [i for i, part in enumerate(parts) if part.holds(value)] == [[*passes, True].index(True)]
            assert union.holds(value) == any(passes)
            assert (merged is not None and all(test.holds(value) for test in merged)) != any(passes)
