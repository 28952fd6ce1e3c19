"""`verify` passes the exports of policies, and catches faults that are planted in them."""

import json
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import policies
from tests.audit.test_verify_files import FORMS, exported
from tests.seeds import seeds
from treerules.audit.verify.file_features import FileFeatures
from treerules.audit.verify.sql_branches import sql_lists
from treerules.audit.verify.sql_files import SqlFile
from treerules.audit.verify.sql_tokens import Lexer
from treerules.model.conditions import simple_parts
from treerules.targets.sql.dialects import DIALECTS

POLICY = """
let dti = debt / income
R1: if dti > 0.4 then "decline" because "WHEN it's high THEN no"
R2: if email like "%@example.com" or ship != bill then "refer"
R3: if weekday(ordered) >= 6 and ordered - 2024-01-01 > 33 then missing
R4: if date(ordered) < 2020-01-01 then "refer"
R5: else "approve"
"""


@pytest.mark.parametrize("seed", seeds([0, 3, 4, *range(6, 12)], turn=2))
def test_random_policies_pass_fresh_and_saved(seed, tmp_path):
    rules = policies.policy(seed, scorecard=seed % 3 == 2).rules
    for files in ((), exported(rules, tmp_path)):
        result = tr.verify(rules, policies.frame(policies.rows(30)), files=files, max_rows=300)
        assert result.ok and all(check.rows > 30 for check in result.checks), result


def test_a_forest_with_dates_and_derived_features(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, 90, (300, 2)), columns=["debt", "income"])
    data["ordered"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 9000, 300), "h")
    data["late"] = (data.debt > 0.4 * data.income) ^ (data.ordered.dt.day_of_week > 4)
    options = {"algorithm": "forest", "n_trees": 12, "max_depth": 4, "derive": {"dti": "debt / income"}}
    rules = tr.fit(data, target="late", **options)
    assert {"dti", "weekday(ordered)"} <= {feature.name for feature in rules.used_features}
    for files in ((), exported(rules, tmp_path)):
        result = tr.verify(rules, data, files=files, max_rows=200)
        assert result.ok, result


def test_every_rule_and_threshold_is_covered_in_raw_columns(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("debt,income,email,ship,bill,ordered\n1,3,a@b.c,NY,NY,2024-03-02 10:00\n")
    result = tr.verify(tr.parse(POLICY), path)
    assert result.ok and result.data_rows == 1, result
    assert list(result.coverage.values()) == [(5, 5), (4, 4), (6, 6), (0, 0)]


@pytest.mark.parametrize(
    ("form", "right", "wrong"),
    [
        ("sqlite.sql", r"`debt` / NULLIF\(`income`, 0\)", "CAST(`debt` AS INT) / CAST(`income` AS INT)"),
        ("sqlite.sql", r"GLOB '\*@", "LIKE '%@"),
        ("sqlite.sql", r"\+ 6\) % 7 \+ 1", "+ 0) % 7 + 1"),
        ("sqlite.sql", r"`ship` = `bill`", "`ship` = `bill` COLLATE NOCASE"),
        ("sqlite.sql", r"THEN NULL", "THEN 'approve'"),
        ("duckdb.sql", r'NULLIF\("income", 0\)', '"income"'),
        ("duckdb.sql", r" LIKE ", " ILIKE "),
        ("duckdb.sql", r"ISODOW", "DOW"),
        ("duckdb.sql", r"> 0.4e0", ">= 0.4e0"),
        ("duckdb.sql", r"> 0.4e0", "> 0.400001e0"),
        ("duckdb.sql", r"'2020-01-01 00", "'2020-01-01 01"),
        ("duckdb.sql", r"> 33e0", "> 33.001e0"),
        ("plain.py", r"return a / b", "return a // b"),
        ("plain.py", r"\(\?s\)", "(?si)"),
        ("plain.py", r"isoweekday", "weekday"),
        ("plain.py", r"if dti > 0.4", "if dti > 0.400001"),
        ("plain.py", r'return "R4"', 'return "R2"'),
        ("numpy.py", r"0\.4000000000000001", "0.400001"),
        ("saved.rules", r"debt / income", "debt / (income + 1e-9)"),
    ],
)
def test_a_planted_fault_is_caught(tmp_path, form, right, wrong):
    rules = tr.parse(POLICY)
    text, edits = re.subn(right, wrong, FORMS[form](rules))
    (tmp_path / form).write_text(text)
    (check,) = tr.verify(rules, files=tmp_path / form).checks
    assert edits and check.mismatch_count and check.error is None


@pytest.mark.parametrize(
    "test",
    [
        "0.17 < dti < 0.171",
        "debt * 3 - income = -12345",
        "least(debt, income) between 7000 and 7001",
        'email like "x_y%z*%!"',
        "ordered between 2031-05-05 10:00 and 2031-05-05 10:01",
        "year(ordered) = 2047 and hour(ordered) = 13",
        'coalesce(ship, bill) = "Peru"',
        "debt = income * 0.123 and debt > 5",
    ],
)
def test_a_deleted_rule_is_found_from_the_files_own_expressions(tmp_path, test):
    old = tr.parse(POLICY.replace("R5:", f'R9: if {test} then "decline"\nR5:'))
    for check in tr.verify(tr.parse(POLICY), files=exported(old, tmp_path)).checks:
        assert "decline" in [mismatch.found for mismatch in check.mismatches], check


@pytest.mark.parametrize("form", [{}, {"expression": True}])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialects_expressions_are_read_as_the_rules_have_them(dialect, form):
    extra = (
        "if greatest(abs(debt), -income) < coalesce(dti, 1) and hour(ordered) < month(ordered) then missing\n"
    )
    rules = tr.parse(POLICY.replace("R5:", f"{extra}R5:"))
    features, file = FileFeatures(rules), SqlFile(tr.to_sql(rules, dialect, **form), "m.sql", Lexer(dialect))
    lists = sql_lists(file, {feature.name: feature for feature in rules.columns}, features)
    read = {features.schema[test.feature] for block in lists for test in simple_parts(block.conditions)}
    # A let has no name in a bare expression, so what reads one is another expression there.
    assert {
        f.name for f in rules.used_features if f not in read and not (form and "coalesce" in f.name)
    } == set()


def test_a_mismatch_shows_dates_and_missing_answers(tmp_path):
    text = "feature opened: date\nif opened < {} then missing\nelse 1.5"
    tr.save(tr.parse(text.format("2024-01-02")), tmp_path / "old.rules")
    result = tr.verify(tr.parse(text.format("2024-01-01")), files=tmp_path / "old.rules")
    assert result.mismatches[0].values == {"opened": date(2024, 1, 1)}
    assert "prediction is NULL, but should be 1.5\n    opened = 2024-01-01" in str(result)
    assert '"2024-01-01"' in json.dumps(result.to_dict())
