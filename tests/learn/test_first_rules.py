"""`first`: given rules stay on top, and the rest is what the learner makes of the rows that they leave."""

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.commands import run
from treerules.util.errors import TreeRulesError

POLICY = """
7: if customer_id in {"003", "010", "011"} then "bad"
3: if x > 80 and kind = "a" then "good"
else "no such class"
"""


def table(seed, rows=500):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"{row:03}" for row in range(rows)],
            "x": rng.integers(0, 100, rows),
            "z": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(2)),
            "kind": rng.choice(list("abc"), rows),
        }
    )
    risk = 0.05 + 0.7 * (frame.x > 70) * (frame.z.fillna(0) > -0.5)
    return frame.assign(y=np.where(rng.random(rows) < risk, "bad", "good"))


def by_hand(frame):
    blocked = frame.customer_id.isin(["003", "010", "011"]).to_numpy()
    return blocked, ~blocked & ((frame.x > 80) & (frame.kind == "a")).to_numpy()


pytestmark = pytest.mark.usefixtures("short_search")
LEARNERS = [{}, {"algorithm": "id3", "max_depth": 3}, {"algorithm": "c45"}, {"missing": "surrogate"}]


@pytest.mark.parametrize(("seed", "options"), list(enumerate([*LEARNERS, {"compact": True}])))
def test_the_rest_is_learnt_from_the_rows_left(seed, options):
    frame, fresh = table(seed), table(99)
    blocked, cleared = by_hand(frame)
    rules = tr.fit(frame, "y", first=POLICY, **options)
    rest = tr.fit(frame[~blocked & ~cleared], "y", **options)
    expected = np.select(by_hand(fresh), ["bad", "good"], rest.predict(fresh).astype(str))
    assert rules.predict(fresh).tolist() == expected.tolist()
    assert tr.parse(str(rules)) == rules

    kept, given = rules.lists[0].rules[:2], tr.parse(POLICY).lists[0].rules[:2]
    assert [(rule.id, rule.conditions) for rule in kept] == [(rule.id, rule.conditions) for rule in given]
    for rule, rows in zip(kept, (blocked, cleared), strict=True):
        assert rule.support.counts == ((frame.y[rows] == "bad").sum(), (frame.y[rows] == "good").sum())
    assert min(rules.lists[0].answers.ids[2:]) == 8


def test_a_file_is_read_with_the_types_of_the_rules(tmp_path):
    frame = table(0)
    frame.loc[5, "y"] = None
    frame.assign(customer_id=range(500)).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "first.rules").write_text('if Customer_ID in {"10", "11"} then "bad"\nelse "good"')
    rules = tr.fit(tmp_path / "t.csv", "y", first=tmp_path / "first.rules", ignore=["customer_id"])
    assert rules.lists[0].rules[0].support.rows == 2
    assert rules.predict(tmp_path / "t.csv")[10:12].tolist() == ["bad", "bad"]


def test_their_labels_stay_under_a_threshold_and_their_flags_count_against_the_budget():
    frame = table(1, 3000)
    policy = 'if x < 8 then "bad"\nif x > 97 then "good"\nelse "good"'
    for cutoff in ({"threshold": 0.3}, {"flag_at_most": 0.15}):
        flags = tr.fit(frame, "y", first=policy, positive="bad", **cutoff).predict(frame) == "bad"
        assert flags[frame.x < 8].all() and not flags[frame.x > 97].any()
    assert flags.mean() <= 0.15
    with pytest.raises(TreeRulesError, match="alone flag"):
        tr.fit(frame, "y", first=policy, positive="bad", flag_at_most=0.05)


def test_compact_keeps_them_above_a_model_that_does_not_read_their_columns():
    frame = table(2)
    model = tr.fit(frame, "y", max_depth=3, prune="none")
    blocked, cleared = by_hand(frame)
    for target in ("y", None):
        answers = tr.compact(model, frame, target, first=POLICY).predict(frame)
        assert set(answers[blocked]) == {"bad"} and set(answers[cleared]) == {"good"}


def test_regression_validation_and_tests_for_missing():
    frame = table(3).drop(columns="y").assign(y=lambda t: t.x * 1.5)
    check = frame[::3].assign(y=lambda t: t.y.where(t.z.notna(), -1e6))
    rules = tr.fit(frame, "y", first="if z is missing then 0\nelse 1", validation=check)
    rest = tr.fit(frame.dropna(), "y", validation=check.dropna())
    assert rules.predict(frame).tolist() == np.where(frame.z.isna(), 0, rest.predict(frame)).tolist()


@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        (POLICY, {"algorithm": "forest"}, "a forest is many"),
        ('if x > -1 then "bad"\nelse "good"', {}, "none is left"),
        ('if x > 5 then "refer"\nelse "good"', {}, "no class 'refer'"),
        ('if y = "bad" then "bad"\nelse "good"', {}, "is the target"),
        ('if w > 5 then "bad"\nelse "good"', {}, "no column 'w'"),
        ("absent.rules", {}, "absent.rules"),
    ],
)
def test_refusals(first, options, message):
    with pytest.raises(TreeRulesError, match=message):
        tr.fit(table(0), "y", first=first, **options)


def test_the_commands_take_a_file(tmp_path):
    data, first, learnt = (tmp_path / name for name in ("t.csv", "first.rules", "learnt.rules"))
    table(0).to_csv(data, index=False)
    first.write_text(POLICY)
    run("fit", data, "--target", "y", "--first", first, "-o", learnt)
    assert tr.load(learnt).lists[0].answers.ids[:3] == [7, 3, 8]
    run("compact", learnt, data, "--first", first, "-o", tmp_path / "short.rules")
    assert tr.load(tmp_path / "short.rules").lists[0].answers.ids[:3] == [7, 3, 8]
