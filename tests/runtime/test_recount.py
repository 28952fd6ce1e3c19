import random
from collections import Counter

import numpy as np
import pytest

import treerules as tr
from tests import generate, reference
from tests.seeds import seeds
from treerules.runtime.counting import recount
from treerules.tables.reading import read_for, read_labelled


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_figures_match_a_count_made_row_by_row(kind):
    for seed in seeds(5):
        rules, rng = generate.model(kind, seed), random.Random(seed)
        rows = generate.rows(rules, 60, seed)
        outcomes = np.array([float(rng.randrange(len(rules.classes) or 9)) for _ in rows])
        counted = recount(rules, read_for(rules, generate.frame(rows)), outcomes)
        assert generate.reread(counted) == counted
        for old, new in zip(rules.lists, counted.lists, strict=True):
            assert sum(rule.support.rows for rule in new.leaves()) == pytest.approx(60)
            assert [(r.id, r.outcome) for r in old.leaves()] == [(r.id, r.outcome) for r in new.leaves()]
            if rules.blend:
                continue
            fired = [reference.fire(rules, old, row)[0].id for row in rows]
            tally = Counter(zip(fired, outcomes, strict=True))
            for rule in new.leaves():
                assert rule.support.rows == fired.count(rule.id)
                if rule.support.rows and rule.support.counts:
                    assert rule.support.counts == tuple(tally[rule.id, c] for c in range(len(rules.classes)))


def test_a_blended_row_counts_by_the_shares():
    rules = tr.parse(
        "target y: number\ncombine mean\nmissing blend\nif x <= 1 share 3 then 1.0 else share 1 2.0"
    )
    counted = recount(rules, *read_labelled(rules, generate.frame({"x": [0, None, 5], "y": [1, 1, 1]})))
    assert [rule.support.rows for rule in counted.lists[0].rules] == [1.75, 1.25]


def test_unreached_rules_keep_probabilities_and_unusable_rows_are_left_out():
    rules = tr.parse('if x < 0 then "a" [4 rows: "a"=3, "b"=1] if x < 1 then "b" else "a"')
    data = generate.frame({"x": [5, 5, 5, 5], "y": ["a", "b", None, "other"]})
    counted = recount(rules, *read_labelled(rules, data, "y"), weights=np.array([3.0, 1, 1, 1]))
    assert [rule.support[:2] for rule in counted.lists[0].rules] == [(0, (3, 1)), (0, (0, 1)), (2, (3, 1))]
