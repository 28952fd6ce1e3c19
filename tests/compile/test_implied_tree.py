"""A tree written without what earlier rules imply: the same leaves, as short as can be, and still a tree."""

import itertools
import random

import numpy as np
import pytest

import treerules as tr
from tests import generate, reference
from tests.python_exports import module_of
from treerules.compile.lower import lower
from treerules.compile.outline import outline
from treerules.model.conditions import at_most, holds
from treerules.model.extract import extract
from treerules.model.rules import Rule, Support
from treerules.model.schema import Feature, Kind, Target
from treerules.model.tree import Tree

NUMBERS = tuple(Feature(name, Kind.NUMBER) for name in "xyz")


def both_forms(seed):
    return [generate.single_tree(random.Random(seed), standalone=alone, depth=5) for alone in (False, True)]


def threshold_tree(rng, leaves, names="xyz", even=False):
    """Every leaf can be reached, and has a value of its own."""
    tree, values = Tree(), itertools.count()
    pending = [(tree.add(), leaves, dict.fromkeys(names, (0.0, 1.0)))]
    while pending:
        node, size, box = pending.pop()
        if size == 1:
            tree.set_leaf(node, Rule((), float(next(values)), Support(float(rng.randint(5, 9)))))
            continue
        name, low = rng.choice(names), size // 2 if even else rng.randint(1, size - 1)
        start, end = box[name]
        cut = (start + end) / 2
        tree.tests[node] = (at_most(name, cut, rng.random() < 0.5),)
        pending.append((tree.add(node, True), low, box | {name: (start, cut)}))
        pending.append((tree.add(node, False), size - low, box | {name: (cut, end)}))
    return tree


def written(tree, standalone=False):
    return extract([tree], standalone=standalone, target=Target("t"), features=NUMBERS)


@pytest.mark.parametrize("seed", range(60))
def test_the_leaves_are_those_of_the_standalone_rules_and_each_path_holds_for_its_own_rows(seed):
    short, long = both_forms(seed)
    loaded = generate.reread(short)
    assert short.size.rules == long.size.rules
    shape, rows = outline(loaded), generate.rows(long, 100, seed)
    assert not shape.is_list or short.size.rules == 1
    assert sum(not test for test in lower(loaded)[0].tests) == short.size.rules
    for row in rows:
        mine, theirs = (reference.fire(rules, rules.lists[0], row)[0] for rules in (loaded, long))
        assert (mine.outcome, mine.support) == (theirs.outcome, theirs.support)
        met = [id_ for id_, node in shape.by_id.items() if all(holds(t, row) for t in shape.path(node))]
        assert met == [mine.id]
    frame = generate.frame(rows)
    assert short.predict(frame).tolist() == loaded.predict(frame).tolist() == long.predict(frame).tolist()


@pytest.mark.parametrize("seed", range(40))
def test_no_other_order_of_branches_is_shorter(seed):
    tree = threshold_tree(random.Random(seed), 9, "xy")
    inner = [node for node, test in enumerate(tree.tests) if test]

    def conditions(node, low_first, bounds):
        if not tree.tests[node]:
            return len(bounds)
        first, second = (tree.yes[node], tree.no[node])[:: 1 if low_first[node] else -1]
        bound = tree.tests[node][0].feature, low_first[node]
        return conditions(first, low_first, bounds | {bound}) + conditions(second, low_first, bounds)

    orders = itertools.product((False, True), repeat=len(inner))
    fewest = min(conditions(0, dict(zip(inner, order, strict=True)), set()) for order in orders)
    assert written(tree).size.conditions == fewest


@pytest.mark.parametrize(("seed", "leaves"), [*((seed, 14) for seed in range(30)), (0, 600)])
def test_the_saved_list_gives_the_splits_and_importances_of_the_tree(seed, leaves):
    tree = threshold_tree(random.Random(seed), leaves)
    short, long = (generate.reread(written(tree, standalone)) for standalone in (False, True))

    def regions(rules):
        shape = outline(rules)
        return {frozenset(shape.path(node)) for node in range(len(shape.nodes))}

    assert regions(short) == regions(long)
    assert np.allclose(tr.importances(short).sort_index(), tr.importances(long).sort_index())
    tests = [tests for tests in lower(short)[0].tests if tests]
    assert len(tests) == leaves - 1 and all(len(test.cuts) == 1 for (test,) in tests)


def test_many_thresholds_on_one_feature_are_searched_by_halves():
    (tree,) = lower(generate.reread(written(threshold_tree(random.Random(0), 256, "x", even=True))))
    depths = {0: 0}
    for node, test in enumerate(tree.tests):
        depths |= dict.fromkeys((tree.yes[node], tree.no[node]), depths[node] + 1) if test else {}
    assert max(depths.values()) <= 9


def test_a_tree_stays_one_below_other_rules():
    rules = tr.parse(
        "if y > 1 and z > 1 then 1.0\nif x > 5 and y > 0 then 2.0\nif x > 5 then 3.0\n"
        "if z > 0 then 4.0\nelse 5.0"
    )
    assert not outline(rules).is_list and len(lower(rules)[0]) == 9


def test_a_rule_out_of_its_list_is_shown_with_its_whole_path():
    rules = tr.parse("if x > 5 and y > 0 then 1.0\nif x > 5 then 2.0\nif z > 0 then 3.0\nelse 4.0")
    row, path = {"x": 1, "y": 1, "z": 1}, "(x <= 5 or missing) and z > 0"
    module = module_of(rules)
    assert " and ".join(tr.explain(rules, row).conditions) == tr.to_frame(rules).conditions[2] == path
    assert " and ".join(module.explain(row)["conditions"]) == path
