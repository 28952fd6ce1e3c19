"""What the matrix of deployed pipelines is made of: real tables, cases, hard rows and every way to score."""

import math
import warnings
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import pandas as pd

import treerules as tr
from tests.paths import DATA
from tests.python_exports import module_of
from treerules.logic.probes import probe_rows
from treerules.model.conditions import Ranges, simple_parts

TEXTS = ["Home", "Marital", "Records", "Job"]
COMPLETE = ["Seniority", "Time", "Age", "Expenses", "Amount", "Price"]
GAPPY = ["Income", "Assets", "Debt"]
NUMBERS = COMPLETE + GAPPY

_SQL_TYPES = {"f": "FLOAT8", "b": "BOOLEAN"}
_REAL_ROWS = 300
_MOST_PROBES = 600
_ODD_NUMBERS = [math.nan, 0.0, -0.5, -1.0, -3.0, 0.25, 1e7, -1e7]


@cache
def _credit():
    return pd.read_csv(DATA / "credit.csv")


def credit(rows=1500):
    """Loan applications with gaps, and whether each went bad, as 1 or 0."""
    table = _credit().head(rows)
    return table.drop(columns="Status"), (table.Status == "bad").astype(int)


@dataclass
class Case:
    model: object
    rows: pd.DataFrame
    """As the rules read them. `convert` gets them as `data`, unless `options` has its own."""
    options: dict = field(default_factory=dict)
    prepare: Callable = lambda rows: rows
    """From such rows to what the model is given."""
    predict: Callable | None = None
    """The right labels or values for prepared rows, if the model's `predict` does not give them."""
    tolerance: float = 1e-9
    """Above 1e-9, labels are not compared where the two best classes are this close."""

    def answers(self, rows):
        """The model's own predictions, and its probabilities if it has any."""
        with warnings.catch_warnings(action="ignore"):
            given = self._given(rows)
            shares = self.model.predict_proba(given.copy()) if hasattr(self.model, "predict_proba") else None
            return np.ravel((self.predict or self.model.predict)(given)), shares

    def accepts(self, rows):
        try:
            with warnings.catch_warnings(action="ignore"):
                self.model.predict(self._given(rows.copy()))
        except Exception:
            return False
        return True

    def refused(self, name, values):
        """Those of a column's sorted values on which the model raises."""

        def accepts(some):
            rows = self._usual.iloc[[0] * len(some)].reset_index(drop=True)
            return self.accepts(rows.assign(**{name: some.array}))

        def among(some):
            if not len(some) or accepts(some):
                return []
            half = len(some) // 2
            return among(some[:half]) + among(some[half:]) if half else [*some]

        present, edge = values.dropna(), 0
        if present.dtype == float and len(present) > 8 and not accepts(present[:1]):
            # What lies below a step's domain is one stretch, which need not be tried a value at a time.
            edge = bisect(range(len(present)), False, key=lambda index: accepts(present[index : index + 1]))
        return [*present[:edge], *among(present[edge:]), *among(values[values.isna()])]

    @cached_property
    def _usual(self):
        return self.rows.dropna().head(1)

    def _given(self, rows):
        single = {name: "float32" for name, dtype in self.rows.dtypes.items() if dtype == "float32"}
        return self.prepare(rows.astype(single) if single else rows)


def hard_rows(case, rules):
    """Real rows, rows that reach each rule, both floats at every cut, and missing, unseen and far values."""
    numeric = [name for name in case.rows if case.rows[name].dtype.kind in "biuf"]
    types = {name: float if name in numeric else "str" for name in case.rows}
    real = case.rows.astype(types).reset_index(drop=True)

    def some(count, cells):
        typed = {name: pd.Series(own, dtype=object).astype(types[name]) for name, own in cells.items()}
        return real.sample(count, replace=True, random_state=count).reset_index(drop=True).assign(**typed)

    probes = probe_rows(rules, _MOST_PROBES)
    used = {feature.name for feature in rules.used_features}.intersection(real)
    cells = {name: [probes.columns[name].value(row) for row in range(probes.rows)] for name in used}
    parts = [real.tail(_REAL_ROWS), some(probes.rows, cells)]
    tests = [test for test in simple_parts(rules.conditions()) if isinstance(test, Ranges)]
    for name in real:
        values = [None, "never seen", *real[name].dropna().unique()[:50]]
        if case.rows[name].dtype.kind == "b":
            continue
        if name in numeric:
            cuts = np.unique([cut for test in tests if test.feature == name for cut in test.cuts])
            values = [*_ODD_NUMBERS, *cuts, *np.nextafter(cuts, np.inf)]
        parts.append(some(2 * len(values), {name: 2 * values}))
    rows = pd.concat(parts, ignore_index=True)
    rows[numeric] = rows[numeric].clip(-1e30, 1e30)
    for name in () if case.accepts(rows) else rows:
        unusual = rows[name][~rows[name].isin(real[name])].drop_duplicates().sort_values()
        if len(unusual):
            refused = rows[name].isin(case.refused(name, unusual))
            rows.loc[refused, name] = real[name].dropna().iloc[0]
    return rows


@dataclass
class Scored:
    """Rules, some hard rows, and the model's own answers on them."""

    case: Case
    rules: tr.RuleSet
    rows: pd.DataFrame
    predictions: np.ndarray
    probabilities: np.ndarray | None

    @classmethod
    def of(cls, case):
        converted = tr.convert(case.model, **{"data": case.rows, **case.options})
        rules = tr.parse(tr.to_text(converted))
        assert rules == converted
        rows = hard_rows(case, rules)
        flags = {name: "boolean" for name in rows if case.rows[name].dtype.kind == "b"}
        return cls(case, rules, rows.astype(flags), *case.answers(rows))

    @cached_property
    def records(self):
        names, cells = list(self.rows), self.rows.astype(object).to_numpy(na_value=None).tolist()
        return [dict(zip(names, row, strict=True)) for row in cells]

    def assert_matches(self, predictions, probabilities):
        tolerance, theirs = self.case.tolerance, self.predictions
        assert len(set(theirs)) > 1, "a constant model shows nothing"
        if not self.rules.is_classifier:
            np.testing.assert_allclose(predictions, theirs, tolerance, tolerance * np.abs(theirs).max())
            return
        decided = slice(None)
        if self.probabilities is not None:
            assert self.rules.classes == list(self.case.model.classes_)
            np.testing.assert_allclose(probabilities, self.probabilities, rtol=0, atol=tolerance)
            if tolerance > 1e-9:
                decided = np.ptp(np.sort(self.probabilities)[:, -2:], axis=1) > tolerance
        assert np.array(predictions, object)[decided].tolist() == theirs[decided].tolist()


def in_evaluator(scored):
    rules = scored.rules
    return rules.predict(scored.rows), rules.predict_proba(scored.rows) if rules.has_probabilities else None


def in_python(scored):
    module, records = module_of(scored.rules), scored.records
    shares = [list(module.predict_proba(r).values()) for r in records if scored.rules.has_probabilities]
    return list(map(module.predict, records)), shares


def in_sql(scored, dialect, connection):
    """The rows are loaded by the engine's own driver, and scored by the exported query."""
    rows = scored.rows
    types = (f'"{name}" {_SQL_TYPES.get(rows[name].dtype.kind, "TEXT")}' for name in rows)
    if dialect == "postgres":
        connection.rollback()  # so that one case's error fails no other
    connection.execute("DROP TABLE IF EXISTS applications")
    connection.execute(f"CREATE TABLE applications (n INTEGER, {', '.join(types)})")
    if dialect == "duckdb":
        connection.from_df(rows.reset_index()).insert_into("applications")
    else:
        marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * (1 + rows.shape[1]))
        cells = [(n, *record.values()) for n, record in enumerate(scored.records)]
        connection.cursor().executemany(f"INSERT INTO applications VALUES ({marks})", cells)
    sql = tr.to_sql(
        scored.rules, dialect, "applications", keep="n", probabilities=scored.rules.has_probabilities
    )
    answers = sorted(connection.execute(sql).fetchall())
    return [row[1] for row in answers], [row[2:] for row in answers]
