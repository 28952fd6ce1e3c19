"""Policies in both Python modules, held to the meaning of their words."""

import csv
import subprocess
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import policies
from tests.language.test_policies import APPROVED, POLICY
from tests.python_exports import assert_passes_ruff, module_of, oldest_python
from tests.seeds import seeds

ROWS = policies.rows()
FRAME = policies.frame(ROWS)


@pytest.mark.parametrize("seed", seeds(120))
def test_both_modules_answer_as_a_random_policy_says(seed):
    policy = policies.policy(seed, scorecard=seed % 6 == 0)
    rules, wanted = policy.rules, list(map(policy.answer, ROWS))
    plain, vectorised = module_of(rules), module_of(rules, numpy=True)
    assert policies.plain(np.array([plain.explain(row)["prediction"] for row in ROWS], object)) == wanted
    for table in (FRAME, {name: [row[name] for row in ROWS] for name in FRAME}):
        assert policies.plain(vectorised.explain(table)["prediction"]) == wanted


@pytest.mark.parametrize("seed", seeds(6))
def test_an_ensemble_on_derived_features_is_written_as_masks(seed):
    rng = np.random.default_rng(seed)
    tests = [
        lambda: f"debt / arrears > {rng.integers(-3, 9)}",
        lambda: f"applied < 2024-01-{rng.integers(1, 32):02}",
        lambda: f"weekday(opened) > {rng.integers(1, 7)} or missing",
        lambda: 'email like "a%"',
        lambda: 'coalesce(state, email) = "NY"',
    ]
    trees = (
        "".join(f"if {rng.choice(tests)()} then {rng.random()} " for _ in range(6)) + "else 0.5"
        for _ in range(40)
    )
    rules = tr.parse("combine sum " + "".join(f"tree {{ {tree} }}" for tree in trees))
    assert "_SPLITS" in tr.to_python(rules)
    assert list(map(module_of(rules).predict, ROWS)) == rules.predict(FRAME).tolist()


def test_explain_gives_the_name_the_words_and_the_reason():
    rules, row = tr.parse(POLICY), APPROVED | {"arrears": 3}
    assert module_of(rules).explain(row) == {
        "prediction": "decline",
        "rule": "R01",
        "conditions": ["dti > 0.4 or arrears > 2"],
        "reason": "Debt is too high for the income",
    }
    found = module_of(rules, numpy=True).explain(pd.DataFrame([row, APPROVED]))
    assert found["rule"].tolist() == ["R01", 7]
    assert found["reason"].tolist() == ["Debt is too high for the income", None]
    nested = tr.parse("if x > 1 then { A: if y then 1 B: else 2 } C: else 3")
    assert module_of(nested).explain({"x": 2, "y": False})["conditions"][0] == "x > 1"


def test_integers_are_computed_as_floats():
    rules = tr.parse("if a * a - b > 0 then 1 else 0")
    row = {"a": 2**27 + 1, "b": (2**27 + 1) ** 2 - 1}
    assert module_of(rules).predict(row) == rules.predict(row)[0] == 0


@pytest.mark.parametrize(
    "value",
    [
        "2024-01-01T00:30:00.25Z",
        "2024-01-01 01:30:00.250000999+01",
        "2023-12-31 19:00:00.25-0530",
        datetime(2024, 1, 1, 0, 30, 0, 250000, UTC),
        datetime(2024, 1, 1, 9, 30, 0, 250000, timezone(timedelta(hours=9))),
        np.datetime64("2024-01-01T00:30:00.250000999"),
        pd.Timestamp("2024-01-01 01:30:00.25", tz="Europe/Paris"),
    ],
    ids=str,
)
def test_a_timestamp_is_taken_in_utc(value):
    rules = tr.parse("if x = 2024-01-01 00:30:00.25 then 1 else 0")
    assert module_of(rules).predict({"x": value}) == 1
    assert module_of(rules, numpy=True).predict({"x": [value, date(2024, 1, 1), None]}).tolist() == [1, 0, 0]
    assert module_of(rules, numpy=True).predict(pd.DataFrame({"x": [value]})).tolist() == [1]


@pytest.mark.parametrize("value", ["01/02/2024", 20240101, "soon"])
def test_any_other_date_is_refused(value):
    with pytest.raises(TypeError, match="'x' takes dates"):
        module_of(tr.parse("if x > 2024-01-01 then 1 else 0")).predict({"x": value})


def test_the_script_passes_ruff_and_runs_on_the_oldest_python(tmp_path):
    oldest = oldest_python()
    rows = [row for row in ROWS if "NY " not in row.values()]  # the script trims text
    with (tmp_path / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([FRAME.columns, *map(dict.values, rows)])
    for seed in seeds(8):
        policy, script = policies.policy(seed), tmp_path / f"policy_{seed}.py"
        script.write_text(tr.to_python(policy.rules), "utf-8")
        script.with_stem(f"batch_{seed}").write_text(tr.to_python(policy.rules, numpy=True), "utf-8")
        ran = subprocess.run(
            [oldest, "-I", "-S", script, tmp_path / "rows.csv"], capture_output=True, text=True
        )
        wanted = ["" if (answer := policy.answer(row)) is None else str(answer) for row in rows]
        assert [cell for (cell,) in csv.reader(ran.stdout.splitlines()[1:])] == wanted, ran.stderr
    assert_passes_ruff(tmp_path)
