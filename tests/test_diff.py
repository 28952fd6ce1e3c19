import random
from dataclasses import replace

import pytest

import treerules as tr
from tests import generate, reference
from treerules.core.conditions import holds
from treerules.core.rules import Block

SINGLE = ("tree", "nested", "surrogates", "list")


def edited(rules, rng):
    """One rule dropped, moved or given another's outcome."""
    listed = list(rules.lists[0].rules)
    for _ in range(rng.randint(1, 2)):
        if len(listed) > 1:
            rule = listed.pop(rng.randrange(len(listed) - 1))
            other = rule._replace(outcome=rng.choice(list(rules.lists[0].leaves())).outcome, id=None)
            listed[(at := rng.randrange(len(listed))) : at] = rng.choice([[], [rule], [other]])
    return replace(rules, lists=(Block(listed).numbered(),))


def pair(kind, seed):
    rng = random.Random(seed)
    features = tuple(rng.sample(generate.FEATURES, 2))
    old = generate.model(kind, seed, features)
    return old, edited(old, rng) if seed % 2 else generate.model(rng.choice(SINGLE), seed + 1, features)


def typed(value):
    return value, isinstance(value, bool)


@pytest.mark.parametrize("kind", SINGLE)
def test_regions_hold_exactly_the_rows_that_differ(kind):
    for seed in range(24):
        old, new = pair(kind, seed)
        rows = generate.every_row(old, new)
        found = tr.diff(old, new, generate.frame(rows))
        assert found.proved
        header = "".join(f"feature `{f.name}`: {f.kind}\n" for f in old.features)
        text = "".join(f"if {change.when} then 0\n" for change in found.changes if change.when)
        parsed = iter(tr.parse(f"{header}{text} else 0").lists[0].rules)
        regions = [next(parsed).conditions if change.when else () for change in found.changes]
        counts = [0] * len(regions)
        for row in rows:
            before, after = typed(reference.predict(old, row)), typed(reference.predict(new, row))
            inside = [i for i, region in enumerate(regions) if all(holds(test, row) for test in region)]
            expected = [] if before == after else [(before, after)]
            assert [(typed(found.changes[i].old), typed(found.changes[i].new)) for i in inside] == expected
            for i in inside:
                counts[i] += 1
        assert [change.rows for change in found.changes] == counts
        assert (found.rows, found.flipped, found.same) == (len(rows), sum(counts), not sum(counts))
        for change, region in zip(found.changes, regions, strict=True):
            assert all(holds(test, change.example) for test in region)
            assert [reference.predict(side, change.example) for side in (old, new)] == [
                change.old,
                change.new,
            ]


@pytest.mark.parametrize("kind", SINGLE)
def test_a_simplified_model_is_proved_alike(kind):
    for seed in range(10):
        rules = generate.model(kind, seed)
        found = tr.diff(rules, tr.simplify(rules))
        assert found.same and found.proved, seed


@pytest.mark.parametrize("kind", ["blend", "vote", "mean", "boosted"])
def test_ensembles_and_blends_are_tried_and_not_proved(kind):
    for seed in range(3):
        old, new = generate.model(kind, seed), generate.model(kind, seed + 10)
        alike = tr.diff(old, tr.simplify(old))
        assert alike.same and not alike.proved and alike.probes and "no proof" in str(alike)
        rows = generate.rows(old, 50)
        found = tr.diff(old, new, generate.frame(rows))
        assert found.changes and not found.proved and "no proof" in str(found)
        assert found.flipped == sum(
            typed(reference.predict(old, row)) != typed(reference.predict(new, row)) for row in rows
        )
        for change in found.changes:
            assert reference.predict(old, change.example) == pytest.approx(change.old)
            assert reference.predict(new, change.example) == pytest.approx(change.new)
