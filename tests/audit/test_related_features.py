"""Brute force over small policies whose tests are closely related, so that the audits prove a great deal."""

import itertools
import math
import random
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.seeds import seeds
from treerules.audit.explain.counterfactual import smallest_change
from treerules.tables.reading import read_for

SEEDS = (*seeds(30), 97, 284)
NUMBERS = (-math.inf, -2.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 1e308, math.inf, None)
MOMENTS = tuple(
    map(datetime.fromisoformat, ("2023-12-31 23:00", "2024-01-01", "2024-01-01 07:00", "2024-02-03"))
)
TEXTS = ("a", "ab", "abb", "b", "ba", "", None)
WORLDS = [
    (
        {"a": ("number", NUMBERS), "b": ("number", NUMBERS), "c": ("number", NUMBERS)},
        "a > 0; a <= 1; b > 0; b = 0; b < 0; c >= 1; a is null; b is null; a < b; b < a; a = b; a <= c; "
        "r > 1; a / b < 2; r is null; a - b > 0; a * b >= 1; abs(a) < 1; least(a, c) > 0; "
        "coalesce(a, b, 1) > 0; r > c; b / a > 1; -a + c < 1",
        "let r = a / b\n",
    ),
    (
        {
            "a": ("timestamp", (*MOMENTS, None)),
            "d": ("date", (*MOMENTS[1::2], None)),
            "s": ("text", TEXTS),
            "v": ("text", TEXTS),
        },
        "a >= 2024-01-01; date(a) = 2024-01-01; year(a) = 2024; hour(a) < 6; weekday(a) > 5; month(a) = 1; "
        "a < d; date(a) = d; d <= 2024-01-01; a - d > 0; a is null; "
        's like "a%"; s like "ab%"; s like "_b"; s like "%b"; s = "ab"; s in ("a", "b"); s = v; v = "a"; '
        's is null; coalesce(s, v) like "a%"',
        "",
    ),
]


class World:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.columns, tests, lets = WORLDS[seed % 2]
        self.tests = self.rng.sample(tests.split("; "), 6)
        self.header = "".join(f"feature {name}: {kind}\n" for name, (kind, _) in self.columns.items()) + lets
        every = itertools.product(*(values for _, values in self.columns.values()))
        self.frame = pd.DataFrame(every, columns=list(self.columns))

    def formula(self, depth=2):
        pick = self.rng.random()
        if not depth or pick < 0.4:
            return self.rng.choice(self.tests)
        if pick < 0.5:
            return f"not ({self.formula(depth - 1)})"
        word = self.rng.choice([" and ", " or ", " or "])
        return f"({word.join(self.formula(depth - 1) for _ in range(self.rng.randint(2, 3)))})"

    def rules(self, scorecard=False):
        conditions = [" and ".join(self.formula() for _ in range(self.rng.randint(1, 2))) for _ in range(4)]
        answers = ["add 1", "add -2"] if scorecard else ["0.5", "1.5", "1.5", "missing"]
        lines = [
            f"if {own} then {self.rng.choice(answers)}\n" for own in conditions[: self.rng.randint(1, 4)]
        ]
        return tr.parse(self.header + "".join(lines) + "else 0.5" * (not scorecard))

    def answers(self, rules, frame=None):
        return np.nan_to_num(rules.predict(self.frame if frame is None else frame), nan=-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_simplify_and_diff(seed):
    world = World(seed)
    old, new = world.rules(seed % 5 == 0), world.rules(seed % 5 == 0)
    short = tr.parse(str(tr.simplify(old)))
    assert (world.answers(short) == world.answers(old)).all() and tr.diff(old, short).same
    found, flips = tr.diff(old, new, world.frame), (world.answers(old) != world.answers(new)).sum()
    assert not found.proved or sum(change.rows for change in found.changes) == flips
    for change in (own for own in found.changes[:3] if own.when and not own.unless_earlier):
        region = tr.parse(f"{world.header}if {change.when} then 1.5\nelse 0.5")
        assert (world.answers(region) == 1.5).sum() == change.rows
    for change in tr.diff(old, new).changes:
        row = {name: [change.example.get(name)] for name in world.columns}
        assert [world.answers(own, row)[0] for own in (old, new)] == [
            -9 if own is None else own for own in change[1:3]
        ]


@pytest.mark.parametrize("seed", SEEDS)
def test_check(seed):
    world = World(seed)
    rules = world.rules()
    table, taken = read_for(rules, world.frame), {}
    left = np.arange(table.rows)
    for rule in rules.lists[0].rules:
        taken[rule.id] = table.passing(rule.conditions, left)
        left = np.setdiff1d(left, taken[rule.id])
    for finding in tr.check(rules):
        if finding.kind in ("unreachable", "contradiction"):
            assert not len(taken[finding.rule])
        elif finding.kind == "redundant":
            conditions, every = rules.lists[0].rules[finding.rule - 1].conditions, np.arange(table.rows)
            without = (conditions[:index] + conditions[index + 1 :] for index in range(len(conditions)))
            assert len(table.passing(conditions, every)) in {
                len(table.passing(own, every)) for own in without
            }


@pytest.mark.parametrize("seed", SEEDS)
def test_monotone(seed):
    world = World(seed)
    rules, direction = world.rules(seed % 3 == 0), world.rng.choice([1, -1])
    found = [
        own for own in tr.check(rules, monotone={"a": direction}) if own.kind in ("monotone", "unproved")
    ]
    for finding in (own for own in found if own.rows):
        low, high = rules.predict({name: [row.get(name) for row in finding.rows] for name in world.columns})
        assert direction * low > direction * high
    if not found:
        frame = world.frame[world.frame.a.notna() & ~world.frame.isin([math.inf, -math.inf]).any(axis=1)]
        answers = direction * rules.predict(frame).reshape(frame.a.nunique(), -1)
        assert not (answers < np.fmax.accumulate(answers)).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_smallest_change(seed):
    world = World(seed)
    rules, index = world.rules(), world.rng.randrange(len(world.frame))
    row, answers = read_for(rules, world.frame).row(index), world.answers(rules)
    change = smallest_change(rules, row)
    changed = row | {edit.feature: edit.new for edit in change.edits}
    (answer,) = world.answers(rules, {name: [changed.get(name)] for name in world.columns})
    assert (answer != answers[index]) == bool(change.edits)
    assert change.edits or not change.proven or len(set(answers)) == 1
