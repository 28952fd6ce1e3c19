"""One small table, and a model of each kind with answers that come from outside the code under test."""

import pickle
import sqlite3
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import treerules as tr
from tests import reference

POLICY = """
let dti = debt / income
R1: if income is null                            then missing
R2: if dti > 0.45 or job = "none"                then "bad" because "Too much debt"
R3: if opened >= 2024-07-01 and month(opened) < 10 then "bad" because "A summer account"
    else "good"
"""
LEGACY_SQL = """
SELECT CASE WHEN income < 30 AND job IN ('none', 'clerk') THEN 'bad'
            WHEN COALESCE(income, 0) - debt < 15 THEN 'bad' ELSE 'good' END AS status
FROM loans
"""


def _loans(count=120):
    rng = np.random.default_rng(0)
    income, debt = rng.integers(20, 200, count) / 2, rng.integers(0, 80, count) / 2
    job = rng.choice(["clerk", "none", "owner"], count)
    risk = (debt - 20) / 8 - (income - 55) / 15 + 1.5 * (job == "none") + rng.normal(-1, 0.7, count)
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "income": np.where(np.arange(count) % 13 == 5, np.nan, income),
            "debt": debt,
            "job": job,
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 360, count), "D"),
            "balance": rng.integers(1, 900, count),
            "status": np.where(risk > 0, "bad", "good"),
            "grade": np.digitize(risk, [-3, -1, 1]),
            "loss": (10 * risk).round(1),
        }
    )


LOANS = _loans()
ROWS = LOANS.astype(object).where(LOANS.notna(), None).to_dict("records")


@dataclass
class Kind:
    rules: tr.RuleSet
    answers: list
    probabilities: Any = None
    target: str = "status"
    learnt_with: dict = field(default_factory=dict)
    rule_file: str = ""
    model: Any = None
    file: str = ""
    """What functions and commands are given: the rules and their file, unless they convert for themselves."""

    @property
    def event(self):
        return {"status": "bad", "grade": 3, "loss": "higher"}[self.target]

    @cached_property
    def constant_file(self):
        answer = {"status": '"good"', "grade": "1", "loss": "1.5"}[self.target]
        header = "target grade: 0, 1, 2, 3" * (self.target == "grade")
        return _written(f"{self.target}.rules", f"{header} else {answer}")


def _written(name, text):
    Path(name).write_text(text, "utf-8")
    return name


def _learnt(options):
    options = {"target": "status", "features": ["income", "debt", "job"]} | options
    rules = tr.fit(LOANS, **options)
    answers = [reference.predict(rules, row) for row in ROWS]
    shares = np.array([reference.predict_proba(rules, row) for row in ROWS]) if rules.classes else None
    return Kind(rules, answers, shares, options["target"], options)


def _converted(model):
    columns = LOANS[["income", "debt"]]
    model.fit(columns, LOANS.status)
    return Kind(tr.convert(model), model.predict(columns).tolist(), model.predict_proba(columns))


def _booster():
    """Functions get the fitted model itself, and commands its pickle."""
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=4, num_leaves=3, learning_rate=0.6, n_jobs=1, verbose=-1)
    kind = _converted(model)
    Path("booster.pickle").write_bytes(pickle.dumps(model))
    return replace(kind, model=model, file="booster.pickle")


def _calibrated_mean():
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.tree import DecisionTreeClassifier

    return _converted(CalibratedClassifierCV(DecisionTreeClassifier(max_depth=2, random_state=0), cv=2))


def _policy():
    def answer(row):
        if row["income"] is None:
            return None
        is_bad = row["debt"] / row["income"] > 0.45 or row["job"] == "none" or 7 <= row["opened"].month < 10
        return "bad" if is_bad else "good"

    return Kind(tr.parse(POLICY), list(map(answer, ROWS)), rule_file=_written("policy.rules", POLICY))


def _imported_sql():
    answers = in_sqlite(LEGACY_SQL).status.tolist()
    return Kind(tr.from_sql(LEGACY_SQL, "sqlite"), answers, file=_written("legacy.sql", LEGACY_SQL))


@cache
def _sqlite():
    connection = sqlite3.connect(":memory:")
    LOANS.assign(opened=LOANS.opened.dt.strftime("%Y-%m-%d")).to_sql("loans", connection, index=False)
    return connection


def in_sqlite(query):
    return pd.read_sql(query, _sqlite())


LEARNT = {
    "tree": {"max_depth": 2, "prune": "none"},
    "regression tree": {"target": "loss", "max_depth": 2, "prune": "none"},
    "many-class tree": {"target": "grade", "max_leaves": 5, "prune": "none"},
    "list": {"compact": True, "max_conditions": 4},
    "scorecard": {"algorithm": "scorecard", "max_conditions": 4},
    "blended tree": {"algorithm": "c45", "max_depth": 2},
    "weighted tree": {"max_depth": 2, "prune": "none", "class_weight": {"bad": 4}},
    "forest": {"algorithm": "forest", "n_trees": 3, "max_depth": 2, "max_features": 2},
}
KINDS = {
    **{name: partial(_learnt, options) for name, options in LEARNT.items()},
    "booster": _booster,
    "calibrated mean": _calibrated_mean,
    "policy": _policy,
    "imported SQL": _imported_sql,
}


@cache
def kind_named(name):
    """Its files are written to the working folder."""
    kind = KINDS[name]()
    rule_file = kind.rule_file or _written(f"{name}.rules", str(kind.rules))
    return replace(kind, rule_file=rule_file, file=kind.file or rule_file, model=kind.model or kind.rules)
