"""The default text of a tree: no implied conditions, and no more digits than the data needs."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.commands import run
from tests.paths import PENGUINS_CSV
from treerules.learn.thresholds import short_cuts
from treerules.model.conditions import holds

PENGUINS = pd.read_csv(PENGUINS_CSV)


def decimals(number):
    return max(0, -Decimal(repr(float(number))).normalize().as_tuple().exponent)


def rules_that_hold(rules, row):
    return sum(all(holds(test, row) for test in rule.conditions) for rule in rules.lists[0].rules[:-1])


@pytest.mark.parametrize("missing", ["side", "branch", "common", "halt"])
@pytest.mark.parametrize("target", ["sex", "body_mass_g"])
def test_the_short_text_is_the_same_tree(target, missing):
    frame = PENGUINS.dropna(subset=target)
    short, long = (
        tr.parse(str(tr.fit(frame, target, max_depth=5, prune="none", missing=missing, standalone=alone)))
        for alone in (None, True)
    )
    assert short.size.rules == long.size.rules and short.size.conditions < long.size.conditions
    assert not tr.diff(short, long).changes
    assert np.allclose(tr.importances(short).sort_index(), tr.importances(long).sort_index())
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    assert max(rules_that_hold(long, row) for row in rows) == 1
    assert [finding for finding in tr.check(short) if finding.kind in ("unreachable", "redundant")] == []


def test_id3_is_standalone_and_the_command_has_the_flag():
    assert tr.fit(PENGUINS, "sex", algorithm="id3") == tr.fit(
        PENGUINS, "sex", algorithm="id3", standalone=True
    )
    text = run("fit", PENGUINS_CSV, "--target", "species", "--standalone")
    assert tr.parse(text).size == tr.fit(PENGUINS, "species", standalone=True).size


@pytest.mark.parametrize("places", [0, 1, 2, 5])
def test_a_cut_lies_in_its_gap_and_is_no_longer_than_its_neighbours(places):
    rng = np.random.default_rng(places)
    steps = rng.integers(-3000, 3000, 2000)
    low, high = (
        steps / 10**places,
        (steps + rng.integers(1, 40, 2000) ** rng.integers(3, size=2000)) / 10**places,
    )
    cuts = short_cuts(low, high)
    assert ((low <= cuts) & (cuts < high)).all()
    assert all(
        decimals(cut) <= max(decimals(a), decimals(b)) for cut, a, b in zip(cuts, low, high, strict=True)
    )


@pytest.mark.parametrize(
    "options", [{"prune": "none"}, {"algorithm": "id3"}, {"algorithm": "forest", "n_trees": 3}]
)
@pytest.mark.parametrize("offset", [-50, 2**24])
def test_whole_columns_get_whole_thresholds(options, offset):
    rng = np.random.default_rng(0)
    rules = tr.fit(rng.integers(0, 100, (200, 2)) + offset, rng.random(200) < 0.5, **options)
    assert {cut % 1 for test in rules.tests for cut in test.cuts} == {0}


@pytest.mark.parametrize("scale", [1e-7, 1, 1e9])
def test_a_value_is_the_mean_of_its_rows_to_a_hundredth_of_their_deviation(scale):
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(5), 50)
    y = scale * 10.0**x * (1 + 0.1 * rng.normal(size=len(x)) * (x > 0) + 0.123456789)
    answers = tr.fit({"x": x}, y, prune="none").predict({"x": range(5)})
    groups = y.reshape(5, 50)
    assert answers[0] == y[0]
    assert (abs(answers - groups.mean(axis=1)) <= groups.std(axis=1) / 200)[1:].all()
    assert all(len(Decimal(repr(value)).normalize().as_tuple().digits) <= 5 for value in answers[1:].tolist())
