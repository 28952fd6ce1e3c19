"""Reasons are equal in `predict`, both Python modules and SQL, and follow the SHAP values of brute force."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest

import treerules as tr
from tests import generate, policies
from tests.python_exports import assert_passes_ruff, module_of
from tests.seeds import seeds
from tests.shapley import brute_force

POLICY = """
R1: if debt > 50 or late then "decline" because "=Debt, or 'late' {t} payments"
R2: if age < 21 then "refer" because "Too young"
R3: if debt > 20 and age < 30 then "decline"
else "approve"
"""
CARD = """
target status: "bad", "good"
score for "bad"
link logistic
if debt > 20 then add 1 because "Debt"
if age < 30 then add 1.5
if debt > 50 then add 1 because "Debt"
if late then add 1.5 because "Late"
if age > 40 then add -3 because "Settled"
"""
ROWS = [
    {"debt": 60.0, "age": 20.0, "late": True},
    {"debt": 0.0, "age": 20.0, "late": False},
    {"debt": 30.0, "age": 25.0, "late": False},
    {"debt": 0.0, "age": 50.0, "late": None},
]


def predicted(rules, frame, **options):
    return rules.predict(frame, **options).drop(columns="prediction").to_numpy().tolist()


def agreed(rules, rows, frame=None, **options):
    frame = generate.frame(rows) if frame is None else frame
    found = predicted(rules, frame, **options)
    assert list(map(module_of(rules, **options).reasons, rows)) == found
    assert module_of(rules, numpy=True, **options).reasons(frame).tolist() == found
    return found


def some_class(rules):
    return rules.classes[0] if rules.classes else None


def twins():
    """Two features whose SHAP values are equal in theory, and are summed in different orders."""
    tree = "tree {{ if {} > 0 then {{ if {} > 0 then 0.7 [3 rows] else 0.1 [7 rows] }} else 0.1 [9 rows] }}\n"
    return tr.parse("combine sum\n" + "".join(tree.format(*pair) for pair in ("ab", "ba", "ba", "ab")))


def test_a_list_gives_the_text_of_its_rule():
    rules, first = tr.parse(POLICY), "=Debt, or 'late' {t} payments"
    declined = [[first, None], [None, None], ["debt > 20 and age < 30", None], [None, None]]
    assert agreed(rules, ROWS, reasons=2, toward="decline") == declined
    assert agreed(rules, ROWS, reasons=1)[1] == ["Too young"]


def test_a_scorecard_gives_its_largest_terms_and_adds_those_of_one_text():
    rules = tr.parse(CARD)
    found = [["Debt", "age < 30", "Late"], ["age < 30", None, None], ["age < 30", "Debt", None], [None] * 3]
    assert agreed(rules, ROWS, reasons=3) == found
    assert agreed(rules, ROWS, reasons=1, toward="good") == [[None], [None], [None], ["Settled"]]


def test_a_feature_has_its_own_text_in_the_file():
    rules = tr.parse("""
    feature debt: number because "D1: \\"debt\\""
    feature age: number
    feature late: boolean because "L1"
    let burden = debt / age because "B1"
    if burden > 2 then add 3
    if late and debt > 50 then add 2
    if age < 30 and debt > 0 then add 1
    """)
    assert generate.reread(rules) == rules and rules.format_version == 2
    assert agreed(rules, ROWS[:1], reasons=3) == [["B1", 'D1: "debt"; L1', "age < 30 and debt > 0"]]
    assert tr.simplify(rules).schema["burden"].reason == "B1"


def test_equal_values_go_in_the_order_of_the_features():
    assert agreed(twins(), [{"a": 1.0, "b": 1.0}, {"a": 0.0, "b": 0.0}], reasons=2) == [
        ["a", "b"],
        [None] * 2,
    ]
    assert agreed(twins(), [{"a": 0.0, "b": 0.0}], reasons=3, toward="lower") == [["a", "b", None]]


@pytest.mark.parametrize("kind", ["nested", "blend", "vote", "mean", "boosted"])
def test_reasons_are_the_largest_shap_values_with_shared_texts_added(kind):
    for seed in seeds(4):
        rules = generate.model(kind, seed)
        texts = {"x": "Money", "loan amount": "Money", "job": "Job"}
        rules = replace(rules, features=tuple(replace(f, reason=texts.get(f.name)) for f in rules.features))
        rows, toward = generate.rows(rules, 5), rules.classes[-1] if rules.classes else None
        for row, found in zip(rows, agreed(rules, rows, reasons=3, toward=toward), strict=True):
            totals = Counter()
            for name, value in brute_force(rules, row, rules.score_count - 1).items():
                totals[texts.get(name, name)] += value * (name != "base")
            expected = sorted((value for value in totals.values() if value > 1e-9), reverse=True)[:3]
            assert [totals[text] for text in found if text] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("kind", [kind for kind in generate.MAKERS if kind != "pool"])
def test_python_agrees(kind):
    for seed in seeds(4):
        rules = generate.model(kind, seed)
        agreed(rules, generate.rows(rules, 25), reasons=3, toward=some_class(rules))


@pytest.mark.parametrize("scorecard", [False, True])
def test_python_agrees_on_policies(scorecard):
    rows = policies.rows(40)
    for seed in seeds(10):
        agreed(tr.parse(policies.policy(seed, scorecard).text), rows, policies.frame(rows), reasons=2)


def test_a_falling_calibration_or_transform_turns_the_direction():
    tree = "tree { if x > 0 then 1.0 [1 row] else 0.0 [1 row] }"
    falling = f'target y: "a", "b"\ncombine sum\ncalibrate for "b" sigmoid slope -1 intercept 0.5\n{tree}'
    found = tr.parse(falling).predict({"x": [1, 0]}, reasons=1, toward="a")
    assert found.to_numpy().tolist() == [["a", "x"], ["b", None]]
    assert predicted(tr.parse(f"combine sum\ntransform multiply -1\n{tree}"), {"x": [1, 0]}, reasons=1) == [
        [None],
        ["x"],
    ]


def test_refusals():
    bare = tr.parse("combine sum\ntree { if x > 0 then 1.0 else 0.0 }")
    named = tr.parse('if x > 0 then "bad" [1 row]\nelse "good" [1 row]')
    wide = tr.parse("".join(f"if x > {i} then add 1\n" for i in range(201)))
    deep = tr.parse("".join(f"if x{i} > 0 then {i}.0 [1 row]\n" for i in range(65)) + "else 0.0 [1 row]")
    for call, message in (
        (lambda: bare.predict({"x": [1]}, reasons=1), "evaluate RULES DATA --write"),
        (lambda: named.predict({"x": [1]}, reasons=1), "toward which class"),
        (lambda: named.predict({"x": [1]}, toward="bad"), "Give their number"),
        (lambda: named.predict({"x": [1]}, reasons="2"), "whole number"),
        (lambda: tr.to_python(named, reasons=0), "use 1 to 100"),
        (lambda: tr.to_python(twins(), reasons=1, toward="up"), "higher, lower"),
        (lambda: tr.to_sql(twins(), "sqlite", reasons=1), "not for SQLite"),
        (lambda: tr.to_sql(twins(), reasons=1, expression=True), "a SELECT or a view"),
        (lambda: tr.to_sql(twins(), reasons=1, keep="reason_1"), "cannot tell apart"),
        (lambda: tr.to_sql(wide, reasons=1), "at most 200 reasons"),
        (lambda: tr.to_sql(deep, reasons=1), "64 decisions deep"),
        (lambda: tr.to_sql(replace(bare, lists=bare.lists * 5001), reasons=1), "at most 10,000 rules"),
    ):
        with pytest.raises(tr.TreeRulesError, match=message):
            call()


def test_modules_pass_ruff_as_python_3_8(tmp_path):
    for index, rules in enumerate([tr.parse(POLICY), tr.parse(CARD), twins(), generate.model("blend", 0)]):
        for numpy in (False, True):
            source = tr.to_python(rules, numpy=numpy, reasons=2, toward=some_class(rules))
            (tmp_path / f"model_{index}_{numpy:d}.py").write_text(source)
    assert_passes_ruff(tmp_path, "--target-version=py38")


def test_commands_and_scripts_write_the_same_file(cli, tmp_path):
    (tmp_path / "m.rules").write_text(POLICY)
    pd.DataFrame(ROWS).to_csv(tmp_path / "rows.csv", index=False)
    options = "--reasons", 2, "--toward", "decline"
    lines = cli("predict", "m.rules", "rows.csv", *options).stdout.splitlines()
    assert lines[:3] == [
        "prediction,reason_1,reason_2",
        "decline,\"'=Debt, or 'late' {t} payments\",",
        "refer,,",
    ]
    for form in [], ["--numpy"]:
        cli("export", "m.rules", "-o", "m.py", *options, *form)
        assert (
            subprocess.check_output(
                [sys.executable, "m.py", "rows.csv"], cwd=tmp_path, text=True
            ).splitlines()
            == lines
        )
